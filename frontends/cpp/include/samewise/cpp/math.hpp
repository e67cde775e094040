// Elementwise ops and reductions. Shapes broadcast as in NumPy; types never change by themselves.
#pragma once

#include <cstring>
#include <numeric>
#include <samewise/cpp/movement.hpp>

namespace samewise {

// A value, or a number that takes the other operand's type. It notes the caller's source line,
// which an operator cannot do by itself.
class Operand {
 public:
  Operand(Value value, const Where& where = Where::current())
      : held_(std::move(value)), where_(where) {}
  Operand(double number, const Where& where = Where::current()) : held_(number), where_(where) {}
  template <std::integral T>
  Operand(T number, const Where& where = Where::current())
      : held_(static_cast<double>(number)), bits_(number), is_whole_(true), where_(where) {}

  const Value* value() const { return std::get_if<Value>(&held_); }
  const Where& where() const { return where_; }

  Value like(const Value& other) const {
    if (value() != nullptr) return *value();
    const double number = std::get<double>(held_);
    const sw_dtype dtype = other.dtype();
    const Tensor scalar = Tensor::from_doubles(dtype, {}, {number});
    // As doubles, 2^63 and the largest i64 are one number.
    const bool wraps =
        dtype == SW_I64 && number > 0 && (!is_whole_ ? number >= 0x1p63 : bits_ > INT64_MAX);
    if (wraps || (!is_float(dtype) && scalar.to_doubles()[0] != number)) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the number " + std::to_string(number) + " is no " + dtype_name(dtype), where_);
    }
    // A double holds only 53 of the bits.
    if (is_whole_ && (dtype == SW_I64 || dtype == SW_U64)) std::memcpy(scalar.data(), &bits_, 8);
    return other.graph().constant(scalar, where_);
  }

 private:
  std::variant<Value, double> held_;
  uint64_t bits_ = 0;
  bool is_whole_ = false;
  Where where_;
};

// Adds an elementwise op, broadcasting its operands. Numbers take the type of the last value.
inline Value elementwise(sw_op op, const std::vector<Operand>& operands,
                         const Attributes& attributes = {}) {
  const Where where = operands.empty() ? Where() : operands[0].where();
  const Value* model = nullptr;
  Shape shape;
  for (const Operand& operand : operands) {
    if (operand.value() == nullptr) continue;
    model = operand.value();
    if (!model->has_shape(shape)) shape = broadcast_shapes(shape, model->shape(), where);
  }
  if (model == nullptr) throw Error(SW_INVALID_ARGUMENT, "no operand is a value", where);
  Values inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) {
    inputs.push_back(broadcast(operand.like(*model), shape, where));
  }
  return apply(op, inputs, attributes, where);
}

inline Value operator+(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_ADD, {a, b});
}
inline Value operator-(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_SUB, {a, b});
}
inline Value operator*(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_MUL, {a, b});
}
inline Value operator&(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_AND, {a, b});
}
inline Value operator|(const Operand& a, const Operand& b) { return elementwise(SW_OP_OR, {a, b}); }
inline Value operator^(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_XOR, {a, b});
}
inline Value operator-(const Operand& x) { return elementwise(SW_OP_NEG, {x}); }
inline Value operator~(const Operand& x) { return elementwise(SW_OP_NOT, {x}); }

// Integers truncate, as in C++.
inline Value operator/(const Operand& a, const Operand& b) {
  const Value* typed = a.value() != nullptr ? a.value() : b.value();
  const bool whole = typed != nullptr && is_integer(typed->dtype());
  return elementwise(SW_OP_DIV, {a, b},
                     {{"division", whole ? SW_DIVISION_TRUNCATE : SW_DIVISION_TRUE}});
}
inline Value operator%(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_REM, {a, b}, {{"division", SW_DIVISION_TRUNCATE}});
}

inline Value compare(const Operand& a, int64_t comparison, const Operand& b) {
  return elementwise(SW_OP_COMPARE, {a, b}, {{"comparison", comparison}});
}
inline Value operator<(const Operand& a, const Operand& b) { return compare(a, SW_COMPARE_LT, b); }
inline Value operator<=(const Operand& a, const Operand& b) { return compare(a, SW_COMPARE_LE, b); }
inline Value operator>(const Operand& a, const Operand& b) { return compare(a, SW_COMPARE_GT, b); }
inline Value operator>=(const Operand& a, const Operand& b) { return compare(a, SW_COMPARE_GE, b); }
// Named, because containers and algorithms expect == to give a bool.
inline Value equal(const Operand& a, const Operand& b) { return compare(a, SW_COMPARE_EQ, b); }
inline Value not_equal(const Operand& a, const Operand& b) { return compare(a, SW_COMPARE_NE, b); }

inline Value select(const Operand& condition, const Operand& a, const Operand& b) {
  return elementwise(SW_OP_SELECT, {condition, a, b});
}
inline Value clip(const Operand& x, const Operand& low, const Operand& high) {
  return elementwise(SW_OP_CLIP, {x, low, high});
}
inline Value minimum(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_MINIMUM, {a, b});
}
inline Value maximum(const Operand& a, const Operand& b) {
  return elementwise(SW_OP_MAXIMUM, {a, b});
}

// These take no plain number first, so they never compete with <cmath>.
inline Value pow(const Value& a, const Operand& b) {
  return elementwise(SW_OP_POW, {{a, b.where()}, b});
}
inline Value atan2(const Value& a, const Operand& b) {
  return elementwise(SW_OP_ATAN2, {{a, b.where()}, b});
}

#define SAMEWISE_UNARY(name, op)                                             \
  inline Value name(const Value& x, const Where& where = Where::current()) { \
    return apply(op, {x}, {}, where);                                        \
  }
SAMEWISE_UNARY(abs, SW_OP_ABS)
SAMEWISE_UNARY(sign, SW_OP_SIGN)
SAMEWISE_UNARY(sqrt, SW_OP_SQRT)
SAMEWISE_UNARY(rsqrt, SW_OP_RSQRT)
SAMEWISE_UNARY(exp, SW_OP_EXP)
SAMEWISE_UNARY(expm1, SW_OP_EXPM1)
SAMEWISE_UNARY(log, SW_OP_LOG)
SAMEWISE_UNARY(log1p, SW_OP_LOG1P)
SAMEWISE_UNARY(erf, SW_OP_ERF)
SAMEWISE_UNARY(sin, SW_OP_SIN)
SAMEWISE_UNARY(cos, SW_OP_COS)
SAMEWISE_UNARY(tan, SW_OP_TAN)
SAMEWISE_UNARY(asin, SW_OP_ASIN)
SAMEWISE_UNARY(acos, SW_OP_ACOS)
SAMEWISE_UNARY(atan, SW_OP_ATAN)
SAMEWISE_UNARY(sinh, SW_OP_SINH)
SAMEWISE_UNARY(cosh, SW_OP_COSH)
SAMEWISE_UNARY(tanh, SW_OP_TANH)
SAMEWISE_UNARY(asinh, SW_OP_ASINH)
SAMEWISE_UNARY(acosh, SW_OP_ACOSH)
SAMEWISE_UNARY(atanh, SW_OP_ATANH)
SAMEWISE_UNARY(relu, SW_OP_RELU)
SAMEWISE_UNARY(sigmoid, SW_OP_SIGMOID)
SAMEWISE_UNARY(silu, SW_OP_SILU)
SAMEWISE_UNARY(softplus, SW_OP_SOFTPLUS)
#undef SAMEWISE_UNARY

inline Value round(const Value& x, int64_t rounding = SW_ROUND_HALF_TO_EVEN,
                   const Where& where = Where::current()) {
  return apply(SW_OP_ROUND, {x}, {{"rounding", rounding}}, where);
}

inline Value leaky_relu(const Value& x, double alpha, const Where& where = Where::current()) {
  return apply(SW_OP_LEAKY_RELU, {x}, {{"alpha", alpha}}, where);
}

inline Value gelu(const Value& x, int64_t form = SW_GELU_ERF,
                  const Where& where = Where::current()) {
  return apply(SW_OP_GELU, {x}, {{"form", form}}, where);
}

// As a cast in C++, where that is defined: a float to an integer truncates, an integer wraps, and
// a float overflows to infinity.
inline Value cast(const Value& x, sw_dtype to, const Where& where = Where::current()) {
  if (x.dtype() == to) return x;
  const bool truncates = is_float(x.dtype()) && is_integer(to);
  const bool wraps = is_integer(x.dtype()) && is_integer(to);
  return apply(SW_OP_CAST, {x},
               {{"to", to},
                {"rounding", truncates ? SW_ROUND_TOWARD_ZERO : SW_ROUND_HALF_TO_EVEN},
                {"overflow", is_float(to) ? SW_OVERFLOW_INFINITY
                             : wraps      ? SW_OVERFLOW_WRAP
                                          : SW_OVERFLOW_SATURATE}},
               where);
}

inline Ints all_axes(const Value& x) {
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

namespace detail {

inline Value reduction(sw_op op, const Value& x, Ints axes, Attributes attributes, bool keep_axes,
                       const Where& where) {
  for (int64_t& axis : axes) axis = x.axis(axis);
  std::sort(axes.begin(), axes.end());
  attributes.emplace_back("axes", axes);
  attributes.emplace_back("result_type", x.dtype());
  Value y = apply(op, {x}, attributes, where);
  if (!keep_axes) return y;
  Shape kept = x.shape();
  for (const int64_t axis : axes) kept[axis] = 1;
  return reshape(y, kept, where);
}

}  // namespace detail

// With `keep_axes`, the reduced axes stay, with size 1.
inline Value reduce(const Value& x, int64_t reduction, const Ints& axes, bool keep_axes = false,
                    const Where& where = Where::current()) {
  return detail::reduction(SW_OP_REDUCE, x, axes, {{"reduction", reduction}}, keep_axes, where);
}

inline Value sum(const Value& x, const Ints& axes, bool keep_axes = false,
                 const Where& where = Where::current()) {
  return reduce(x, SW_REDUCE_SUM, axes, keep_axes, where);
}

inline Value mean(const Value& x, const Ints& axes, bool keep_axes = false,
                  const Where& where = Where::current()) {
  return detail::reduction(SW_OP_MEAN, x, axes, {}, keep_axes, where);
}

inline Value arg_reduce(const Value& x, int64_t reduction, int64_t axis, int64_t tie = SW_TIE_FIRST,
                        const Where& where = Where::current()) {
  return apply(SW_OP_ARG_REDUCE, {x},
               {{"reduction", reduction}, {"axis", x.axis(axis)}, {"tie", tie}}, where);
}

}  // namespace samewise
