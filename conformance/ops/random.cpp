// The ops that draw random numbers.
#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

struct Draw {
  const char* name;
  Shape shape;
  int64_t offset;
  Generator counter = data::random().make;
};

NodeSpec random_spec(const OpCases& cases, const Draw& draw, double rate = 0.3) {
  NodeSpec spec{draw.name,
                {{{2}, data::random().make, SW_U32}, {{4}, draw.counter, SW_U32}},
                {{"offset", draw.offset}}};
  if (cases.op == SW_OP_DROPOUT) {
    spec.operands.insert(spec.operands.begin(), {draw.shape});
    spec.attributes.emplace_back("rate", rate);
    return spec;
  }
  spec.attributes.emplace_back("shape", draw.shape);
  if (cases.has_attribute("type")) spec.attributes.emplace_back("type", cases.dtype);
  return spec;
}

void add_draws(const OpCases& cases) {
  constexpr double top = 0xFFFFFFFF;
  const std::vector<Draw> draws = {{"start", {3, 43}, 0},
                                   {"offset", {67}, 7},
                                   {"far_offset", {35}, (int64_t{1} << 35) + 2},
                                   {"carry", {67}, 1, repeating({top - 3, 5, 0, 0})},
                                   {"long_carry", {67}, 0, repeating({top - 3, top, top, 9})},
                                   {"scalar", {}, 3},
                                   {"empty", {0, 2}, 0},
                                   {"large", {70001}, 5}};
  const bool is_main = bit_width(cases.dtype) == 32;
  for (const Draw& draw : draws) {
    cases.add(random_spec(cases, draw), data::random(), is_main || &draw <= &draws[1]);
  }
  if (cases.op != SW_OP_DROPOUT) return;
  cases.add(random_spec(cases, draws[0]), data::special());
  cases.add(random_spec(cases, {"keep_all", {67}, 0}, 0), data::special(), is_main);
  cases.add_each_storage(random_spec(cases, draws[0]), data::random(), is_main);
}

}  // namespace

OpFamily random_family() {
  using enum Property;
  return {{
      {SW_OP_RANDOM_BITS, add_draws, monotone_bound, random, no_overflow, nothing_open},
      {SW_OP_UNIFORM, add_draws, monotone_bound, random, no_overflow, nothing_open},
      {SW_OP_NORMAL, add_draws, normal_bound, random, no_overflow, nothing_open},
      {SW_OP_DROPOUT, add_draws, dropout_bound, random, no_overflow, nothing_open},
  }};
}

}  // namespace samewise::conformance
