// Helpers for the op families' files: the usual values of a record's fields.
#pragma once

#include "gradients/backward.hpp"
#include "graph/axes.hpp"

namespace samewise::core {

inline Signature unary() { return {"(x) -> y", 1}; }
inline Signature binary() { return {"(a, b) -> y", 2}; }

Dtypes floats();
Dtypes integers();
Dtypes numbers();
Dtypes every_dtype();

inline AttributeDef int_attribute(const char* name, const char* meaning) {
  return {name, SW_ATTRIBUTE_INT, meaning};
}
inline AttributeDef ints_attribute(const char* name, const char* meaning) {
  return {name, SW_ATTRIBUTE_INTS, meaning};
}
inline AttributeDef float_attribute(const char* name, const char* meaning) {
  return {name, SW_ATTRIBUTE_FLOAT, meaning};
}
inline AttributeDef choice_attribute(const char* name, const char* meaning,
                                     std::vector<Choice> choices) {
  return {name, SW_ATTRIBUTE_INT, meaning, std::move(choices)};
}
inline AttributeDef flag_attribute(const char* name, const char* meaning) {
  return choice_attribute(name, meaning, {{"false", 0}, {"true", 1}});
}
inline AttributeDef axis_attribute() {
  return int_attribute("axis", "An axis of x, counted from 0.");
}
inline AttributeDef shape_attribute() { return ints_attribute("shape", "The result's shape."); }
AttributeDef type_attribute(const char* name, const char* meaning, const Dtypes& dtypes);
AttributeDef rounding_attribute(const char* meaning);
AttributeDef data_layout_attribute(const char* name);

// Joins lists of types, or of attributes that several ops share.
template <class T>
std::vector<T> operator+(std::vector<T> list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

inline constexpr Accuracy exact{SW_ACCURACY_EXACT};
inline constexpr Accuracy exact_but_zero_sign{.level = SW_ACCURACY_EXACT, .any_zero_sign = true};
inline constexpr Accuracy any_sum_order{SW_ACCURACY_SUM};
constexpr Accuracy within_ulps(double ulps, double tiny_floor = 0, double input_floor = 0) {
  return {SW_ACCURACY_ULP, ulps, tiny_floor, input_floor};
}
// For Accuracy::only_picks: whether the "reduction" neither adds nor multiplies.
bool reduction_picks(const Attributes& attributes);

// A check: all operands have one type, which is also the result's.
Types same_type(const Call& call);

inline constexpr Kind primitive{};
constexpr Kind composite(Terms (*decompose)(Expansion&)) { return {decompose}; }

// A parameter of a formula.
using In = const Term&;
// 16-bit types go through f32.
constexpr Gradient formula(decltype(Gradient::formula) slope) { return {.formula = slope}; }
inline constexpr Gradient decomposition_gradient{.by_decomposition = true};
inline constexpr Gradient no_gradient{
    .error = "it has no gradient; put stop_gradient on its operands or its results"};

// For a cost.
inline double count_of(const Value* value) { return static_cast<double>(value->type.count()); }

// The record of an elementwise op.
OpDef elementwise_op(OpId id, Signature signature, Dtypes dtypes, Accuracy accuracy, Kind kind,
                     Required<Gradient> gradient, const char* meaning,
                     std::vector<AttributeDef> attributes = {},
                     Types (*check)(const Call&) = same_type);

}  // namespace samewise::core
