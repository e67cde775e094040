// The ops that draw random numbers.
#include "conformance/cases/case_list.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

struct Draw {
  const char* name;
  Shape shape;
  int64_t offset;
  Generator counter = data::random().make;
};

NodeSpec random_spec(sw_op op, sw_dtype dtype, const Draw& draw, double rate = 0.3) {
  NodeSpec spec{draw.name,
                {{{2}, data::random().make, SW_U32}, {{4}, draw.counter, SW_U32}},
                {{"offset", draw.offset}}};
  if (op == SW_OP_DROPOUT) {
    spec.operands.insert(spec.operands.begin(), {draw.shape});
    spec.attributes.emplace_back("rate", rate);
    return spec;
  }
  spec.attributes.emplace_back("shape", draw.shape);
  if (has_attribute(op, "type")) spec.attributes.emplace_back("type", dtype);
  return spec;
}

void add_draws(CaseList& cases, sw_op op, sw_dtype dtype) {
  constexpr double top = 0xFFFFFFFF;
  const std::vector<Draw> draws = {{"start", {3, 43}, 0},
                                   {"offset", {67}, 7},
                                   {"far_offset", {35}, (int64_t{1} << 35) + 2},
                                   {"carry", {67}, 1, repeating({top - 3, 5, 0, 0})},
                                   {"long_carry", {67}, 0, repeating({top - 3, top, top, 9})},
                                   {"scalar", {}, 3},
                                   {"empty", {0, 2}, 0},
                                   {"large", {70001}, 5}};
  const bool is_main = bit_width(dtype) == 32;
  for (const Draw& draw : draws) {
    cases.add(op, dtype, random_spec(op, dtype, draw), data::random(),
              quick_if(is_main || &draw <= &draws[1]));
  }
  if (op != SW_OP_DROPOUT) return;
  cases.add(op, dtype, random_spec(op, dtype, draws[0]), data::special());
  cases.add(op, dtype, random_spec(op, dtype, {"keep_all", {67}, 0}, 0), data::special(),
            quick_if(is_main));
  cases.add_each_storage(op, dtype, random_spec(op, dtype, draws[0]), data::random(),
                         quick_if(is_main));
}

}  // namespace

OpFamily random_family() {
  using enum Property;
  const AddCases draws = for_each_type(add_draws);
  return {{
      {SW_OP_RANDOM_BITS, draws, monotone_bound, random, no_overflow, nothing_open},
      {SW_OP_UNIFORM, draws, monotone_bound, random, no_overflow, nothing_open},
      {SW_OP_NORMAL, draws, normal_bound, random, no_overflow, nothing_open},
      {SW_OP_DROPOUT, draws, dropout_bound, random, no_overflow, nothing_open},
  }};
}

}  // namespace samewise::conformance
