// packed_matmul and cache_attention.
#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

struct PackedSizes {
  int64_t rows, columns, blocks, block;
};

NodeSpec packed_product(const std::string& name, int64_t bits, const PackedSizes& n) {
  return {std::to_string(bits) + "_bits/" + name,
          {{{n.rows, n.blocks * n.block}},
           {{n.columns, n.blocks, n.block * bits / 8}, whole_numbers(0, 255), SW_U8},
           {{n.columns, n.blocks}, uniformly(-0.25, 0.5)},
           {{n.columns, n.blocks}, whole_numbers(0, (1 << bits) - 1), SW_U8}},
          {{"bits", bits}}};
}

void add_packed_products(const OpCases& cases, int64_t bits) {
  const bool is_usual = cases.is_f32 && bits == 4;
  const NodeSpec plain = packed_product("blocks", bits, {3, 19, 3, 32});
  cases.add(plain, data::random(), cases.is_f32 || bits == 4);
  // One block's size must not decide another's step.
  const Data apart{"blocks_apart", by_element([](const Element& e) {
                     return e.random.bell() * (e.index / 32 % 3 == 1 ? 200 : 0.5);
                   })};
  cases.add_each(plain,
                 {apart,
                  data::positive(),
                  data::with("nan", nans, 200),
                  data::with("infinities", infinities, 200),
                  {"zeros", repeating({0})}},
                 is_usual);
  cases.add_each_storage(plain, data::random(), is_usual);

  // Scales that are powers of two leave no weight to be rounded.
  NodeSpec symmetric = packed_product("symmetric", bits, {1, 70, 2, 32});
  symmetric.operands[2].make = repeating({0.25, -0.5, 2, 0.125, 1});
  symmetric.operands[3] = {{70, 2}, repeating({std::ldexp(0.5, bits)}), SW_U8, Shape{}};
  cases.add(symmetric, data::integers(), cases.is_f32);
  cases.add(symmetric, data::random(), cases.is_f32, Storage::constants);
  // Two products of the largest code and the largest activation overflow 16 bits.
  NodeSpec largest = packed_product("largest", bits, {2, 5, 1, 256});
  largest.operands[1].make = repeating({255});
  largest.operands[3].make = repeating({0, 255});
  cases.add(largest, {"ones", repeating({1})}, cases.is_f32);
  for (const NodeSpec& spec : {packed_product("short_blocks", bits, {2, 33, 5, 16}),
                               packed_product("odd_block", bits, {2, 3, 2, 12}),
                               packed_product("one_block", bits, {7, 9, 1, 400}),
                               packed_product("no_blocks", bits, {2, 3, 0, 32}),
                               packed_product("no_rows", bits, {0, 3, 1, 32}),
                               packed_product("many_rows", bits, {157, 70, 2, 32}),
                               packed_product("wide", bits, {1, 1031, 3, 64})}) {
    cases.add(spec, data::random(), is_usual);
  }
}

void add_packed_matmuls(const OpCases& cases) {
  for (const OpCases& variant : cases.variants()) {
    for (const int64_t bits : {4, 8, 2}) add_packed_products(variant, bits);
  }
}

struct CacheSizes {
  int64_t heads, shared, queries, capacity, depth, width;
};

// Past each sample's length the cache holds NaN, which no result may show.
NodeSpec cached(const char* name, const CacheSizes& n, const Numbers& lengths, int64_t window = 0) {
  const int64_t batch = std::ssize(lengths);
  const Generator entries = by_element([=](const Element& e) {
    const int64_t key = e.index / e.shape[3];
    const double length = lengths[key / n.capacity / n.shared];
    return static_cast<double>(key % n.capacity) < length ? e.random.bell() : not_a_number;
  });
  return {name,
          {{{batch, n.heads, n.queries, n.depth}},
           {{batch, n.shared, n.capacity, n.depth}, entries},
           {{batch, n.shared, n.capacity, n.width}, entries},
           {{batch}, repeating(lengths), SW_I64}},
          {{"scale", 0.375}, {"window", window}}};
}

void add_cache_attentions(const OpCases& all) {
  for (const OpCases& cases : all.variants()) {
    const NodeSpec token = cached("token", {6, 2, 1, 12, 8, 7}, {9, 4});
    const NodeSpec prompt = cached("prompt", {4, 2, 7, 16, 5, 3}, {13, 7});
    for (const NodeSpec& spec : {token, prompt}) {
      cases.add(spec, data::random());
      cases.add_each(spec, {data::scaled("sharp", 100), data::with("nan", nans, 60)}, cases.is_f32);
    }
    for (const NodeSpec& spec :
         {cached("two_tokens", {2, 2, 2, 9, 4, 4}, {6}), cached("full", {3, 1, 1, 5, 4, 4}, {5}),
          cached("lengths_outside", {2, 1, 1, 5, 4, 4}, {-3, 0, 9}),
          cached("fewer_keys", {2, 1, 6, 8, 4, 4}, {3, 0}),
          cached("token_window", {2, 1, 2, 200, 4, 4}, {190, 3}, 70),
          cached("prompt_window", {2, 1, 30, 50, 4, 4}, {41}, 5),
          cached("no_capacity", {2, 1, 1, 0, 4, 4}, {0}),
          cached("long_cache", {6, 2, 1, 400, 72, 19}, {333}),
          cached("long_prompt", {2, 1, 67, 300, 16, 19}, {259})}) {
      cases.add(spec, data::random(), cases.is_f32);
    }
    cases.add_each_storage(cached("stored", {4, 2, 1, 6, 8, 7}, {6, 6}), data::random(), not_quick);
  }
}

}  // namespace

OpFamily decoder_family() {
  using enum Property;
  return {{{SW_OP_PACKED_MATMUL, add_packed_matmuls, packed_matmul_bound, ordinary, no_overflow,
            nothing_open},
           {SW_OP_CACHE_ATTENTION, add_cache_attentions, decomposition_bound, ordinary, no_overflow,
            nothing_open}}};
}

}  // namespace samewise::conformance
