// Cases for the ops that draw random numbers.
#include "conformance/cases/catalogue.hpp"

namespace samewise::conformance {
namespace {

struct Draw {
  const char* name;
  Shape shape;
  int64_t offset;
  Maker counter = data::random().make;
};

Form drawing(sw_op op, sw_dtype dtype, const Draw& draw, double rate = 0.3) {
  Form form{draw.name,
            {{{2}, data::random().make, SW_U32}, {{4}, draw.counter, SW_U32}},
            {{"offset", draw.offset}}};
  if (op == SW_OP_DROPOUT) {
    form.operands.insert(form.operands.begin(), {draw.shape});
    form.attributes.emplace_back("rate", rate);
    return form;
  }
  form.attributes.emplace_back("shape", draw.shape);
  if (op != SW_OP_RANDOM_BITS) form.attributes.emplace_back("type", dtype);
  return form;
}

}  // namespace

void add_sampling_cases(Catalogue& catalogue) {
  constexpr double top = 0xFFFFFFFF;
  const std::vector<Draw> draws = {{"start", {3, 43}, 0},
                                   {"offset", {67}, 7},
                                   {"far_offset", {35}, (int64_t{1} << 35) + 2},
                                   {"carry", {67}, 1, repeating({top - 3, 5, 0, 0})},
                                   {"long_carry", {67}, 0, repeating({top - 3, top, top, 9})},
                                   {"scalar", {}, 3},
                                   {"empty", {0, 2}, 0},
                                   {"large", {70001}, 5}};
  for (const sw_op op : {SW_OP_RANDOM_BITS, SW_OP_UNIFORM, SW_OP_NORMAL, SW_OP_DROPOUT}) {
    for (const sw_dtype dtype : dtypes_of(op)) {
      const bool is_main = bit_width(dtype) == 32;
      for (const Draw& draw : draws) {
        catalogue.add(op, dtype, drawing(op, dtype, draw), data::random(),
                      quick_if(is_main || &draw <= &draws[1]));
      }
      if (op != SW_OP_DROPOUT) continue;
      catalogue.add(op, dtype, drawing(op, dtype, draws[0]), data::special());
      catalogue.add(op, dtype, drawing(op, dtype, {"keep_all", {67}, 0}, 0), data::special(),
                    quick_if(is_main));
      catalogue.add_presentations(op, dtype, drawing(op, dtype, draws[0]), data::random(),
                                  quick_if(is_main));
    }
  }
}

}  // namespace samewise::conformance
