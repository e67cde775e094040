#include "ops/family.hpp"

namespace samewise::core {
namespace {

Dtypes those(bool (*test)(sw_dtype)) {
  Dtypes set;
  for (const DtypeInfo& info : all_dtypes()) {
    if (test(info.dtype)) set.push_back(info.dtype);
  }
  return set;
}

}  // namespace

Dtypes floats() { return those(is_float); }
Dtypes integers() { return those(is_integer); }
Dtypes numbers() { return integers() + floats(); }
Dtypes every_dtype() {
  return those([](sw_dtype) { return true; });
}

AttributeDef type_attribute(const char* name, const char* meaning, const Dtypes& dtypes) {
  std::vector<Choice> choices;
  for (const sw_dtype dtype : dtypes) {
    const DtypeInfo& info = *find_dtype(dtype);
    choices.push_back({info.name, dtype, info.since});
  }
  return choice_attribute(name, meaning, std::move(choices));
}

AttributeDef rounding_attribute(const char* meaning) {
  return choice_attribute("rounding", meaning,
                          {{"half_to_even", SW_ROUND_HALF_TO_EVEN},
                           {"half_away_from_zero", SW_ROUND_HALF_AWAY_FROM_ZERO},
                           {"half_up", SW_ROUND_HALF_UP},
                           {"half_down", SW_ROUND_HALF_DOWN},
                           {"floor", SW_ROUND_FLOOR},
                           {"ceil", SW_ROUND_CEIL},
                           {"toward_zero", SW_ROUND_TOWARD_ZERO}});
}

AttributeDef data_layout_attribute(const char* name) {
  return {name, SW_ATTRIBUTE_STRING,
          "The axes of x and of the result: N, C and the spatial letters (W, HW or DHW), in any "
          "order, such as NCHW or NHWC. It names axes; strides give the order in memory."};
}

Types same_type(const Call& call) {
  for (const Type& operand : call.operands) {
    if (operand.dtype != call.operands[0].dtype) {
      invalid("the operands' types differ; nothing is promoted, so add a cast");
    }
  }
  return {call.operands[0]};
}

bool reduction_picks(const Attributes& attributes) {
  const int64_t reduction = attributes.integer("reduction");
  return reduction != SW_REDUCE_SUM && reduction != SW_REDUCE_PRODUCT;
}

OpDef elementwise_op(OpId id, Signature signature, Dtypes dtypes, Accuracy accuracy, Kind kind,
                     Required<Gradient> gradient, const char* meaning,
                     std::vector<AttributeDef> attributes, Types (*check)(const Call&)) {
  return {.id = id,
          .signature = signature,
          .meaning = meaning,
          .dtypes = std::move(dtypes),
          .attributes = std::move(attributes),
          .accuracy = accuracy,
          .check = check,
          .kind = kind,
          .gradient = gradient,
          .axes = Axes{same_axis, same_axis, true}};
}

}  // namespace samewise::core
