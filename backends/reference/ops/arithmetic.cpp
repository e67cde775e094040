// Arithmetic, and the activations that are exact.
#include "elementwise.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

// Whether a truncated quotient lies above the floored one.
template <class Number>
bool rounded_up(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

// An Integer has room for MIN / -1, which then wraps to MIN.
void divide(const Call& call) {
  if (!is_integer(call.in().dtype)) {
    return map<double>(call, [](double a, double b) { return a / b; });
  }
  const bool floors = call.integer("division") == SW_DIVISION_FLOOR;
  map<Integer>(call, [=](Integer a, Integer b) -> Integer {
    if (b == 0) return 0;
    return floors && rounded_up(a % b, b) ? a / b - 1 : a / b;
  });
}

void take_remainder(const Call& call) {
  const bool floors = call.integer("division") == SW_DIVISION_FLOOR;
  if (is_integer(call.in().dtype)) {
    return map<Integer>(call, [=](Integer a, Integer b) {
      if (b == 0) return a;
      return floors && rounded_up(a % b, b) ? a % b + b : a % b;
    });
  }
  map<double>(call, [=](double a, double b) {
    const double rest = std::fmod(a, b);
    return floors ? std::copysign(rounded_up(rest, b) ? rest + b : rest, b) : rest;
  });
}

void absolute(const Call& call) {
  if (is_integer(call.in().dtype)) return map<Integer>(call, [](auto x) { return x < 0 ? -x : x; });
  map<double>(call, [](double x) { return std::abs(x); });
}

template <class Number>
Number sign(Number x) {
  if (x < 0) return -1;
  return x > 0 ? 1 : x;
}

void round_elements(const Call& call) {
  const int64_t rounding = call.integer("rounding");
  map<double>(call, [=](double x) { return round_to_whole(x, rounding); });
}

void leaky_relu(const Call& call) {
  const double alpha = rounded_to(call.in().dtype, call.real("alpha"));
  map<double>(call, [=](double x) { return x < 0 ? x * alpha : x; });
}

template <auto Formula>
void exact(const Call& call) {
  map_exactly(call, Formula);
}

}  // namespace

Kernels arithmetic_kernels() {
  return {
      {SW_OP_ADD, exact<[](auto a, auto b) { return a + b; }>},
      {SW_OP_SUB, exact<[](auto a, auto b) { return a - b; }>},
      {SW_OP_MUL, exact<[](auto a, auto b) { return times(a, b); }>},
      {SW_OP_DIV, divide},
      {SW_OP_REM, take_remainder},
      {SW_OP_NEG, exact<[](auto x) { return -x; }>},
      {SW_OP_ABS, absolute},
      {SW_OP_SIGN, exact<[](auto x) { return sign(x); }>},
      {SW_OP_SQRT,
       [](const Call& call) { map<double>(call, [](double x) { return std::sqrt(x); }); }},
      {SW_OP_MINIMUM, exact<[](auto a, auto b) { return minimum(a, b); }>},
      {SW_OP_MAXIMUM, exact<[](auto a, auto b) { return maximum(a, b); }>},
      {SW_OP_ROUND, round_elements},
      {SW_OP_RELU, exact<[](auto x) { return maximum(x, decltype(x){0}); }>},
      {SW_OP_LEAKY_RELU, leaky_relu},
      {SW_OP_CLIP,
       exact<[](auto x, auto low, auto high) { return minimum(maximum(x, low), high); }>},
  };
}

}  // namespace samewise::reference
