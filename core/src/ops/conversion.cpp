#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

bool is_any_float(sw_dtype dtype) { return is_float(dtype) || is_float8(dtype); }

Types check_cast(const Call& call) {
  const sw_dtype from = call.operands[0].dtype;
  const sw_dtype to = call.dtype("to");
  const std::string pair = join(dtype_text(from), " to ", dtype_text(to));
  if (call.integer("rounding") != SW_ROUND_HALF_TO_EVEN &&
      !(is_any_float(from) && is_integer(to))) {
    invalid("\"rounding\" must be half_to_even for ", pair,
            "; only a float to an integer has a choice");
  }
  const int64_t overflow = call.integer("overflow");
  if (overflow == SW_OVERFLOW_WRAP && !(is_integer(from) && is_integer(to))) {
    invalid("\"overflow\" cannot be wrap for ", pair, "; only an integer to an integer wraps");
  }
  if (overflow == SW_OVERFLOW_INFINITY && !is_any_float(to)) {
    invalid("\"overflow\" cannot be infinity for ", pair, "; the result is no float");
  }
  return {{to, call.operands[0].shape}};
}

Types check_bitcast(const Call& call) {
  const sw_dtype to = call.dtype("to");
  if (element_size(to) != element_size(call.operands[0].dtype)) {
    invalid(dtype_text(to), " is not as wide as ", dtype_text(call.operands[0].dtype));
  }
  return {{to, call.operands[0].shape}};
}

}  // namespace

OpDefs conversion_ops() {
  const Dtypes all_but_bool = numbers() + Dtypes{SW_F8E4M3FN, SW_F8E5M2};
  return {
      {.op = SW_OP_CAST,
       .name = "cast",
       .signature = "(x) -> y",
       .meaning = "Converts the value. To a float there is one rounding, half to even: f64 to "
                  "f16 does not pass through f32. A float to an integer saturates, and NaN gives "
                  "0. To bool, all but zero is true, so NaN is true.",
       .operands = {1},
       .dtypes = every_dtype(),
       .attributes = {type_attribute("to", "The result's type.", every_dtype()),
                      rounding_attribute("For a float to an integer; else half_to_even."),
                      choice_attribute("overflow",
                                       "To a float: infinity (NaN in f8e4m3fn, which has none), "
                                       "or saturate, which also clamps an infinite x. An integer "
                                       "to an integer: wrap or saturate. Else saturate.",
                                       {{"infinity", SW_OVERFLOW_INFINITY},
                                        {"saturate", SW_OVERFLOW_SATURATE},
                                        {"wrap", SW_OVERFLOW_WRAP}})},
       .traits = SW_TRAIT_ELEMENTWISE,
       .check = check_cast},
      {.op = SW_OP_BITCAST,
       .name = "bitcast",
       .signature = "(x) -> y",
       .meaning = "Reads the same bits as another type of the same width.",
       .operands = {1},
       .dtypes = all_but_bool,
       .attributes = {type_attribute("to", "The result's type.", all_but_bool)},
       .traits = SW_TRAIT_ELEMENTWISE,
       .check = check_bitcast},
  };
}

}  // namespace samewise::core
