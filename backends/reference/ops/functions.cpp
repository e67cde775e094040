// Transcendental functions and smooth activations: the C library's, in a wider type.
#include <cmath>
#include <numbers>

#include "elementwise.hpp"

namespace samewise::reference {
namespace {

template <auto Formula>
void wider(const Call& call) {
  with_wider_float(call.in().dtype, [&]<class Real>(Real) { map<Real>(call, Formula); });
}

template <class Real>
Real sigmoid(Real x) {
  return 1 / (1 + std::exp(-x));
}

// x * gate, for a gate that falls to 0 faster than x grows.
template <class Real>
Real gated(Real x, Real gate) {
  return x == -std::numeric_limits<Real>::infinity() ? -Real{0} : x * gate;
}

// 1 + erf(t) is erfc(-t), which does not cancel in the tail.
template <class Real>
Real gelu_by_erf(Real x) {
  return gated(x, std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2);
}

// Likewise, (1 + tanh(t)) / 2 is sigmoid(2 t).
template <class Real>
Real gelu_by_tanh(Real x) {
  constexpr Real root_of_2_over_pi = std::numbers::sqrt2_v<Real> * std::numbers::inv_sqrtpi_v<Real>;
  constexpr auto cubic = static_cast<Real>(0.044715L);
  return gated(x, sigmoid(2 * root_of_2_over_pi * (x + cubic * x * x * x)));
}

void gelu(const Call& call) {
  if (call.integer("form") == SW_GELU_ERF)
    return wider<[](auto x) { return gelu_by_erf(x); }>(call);
  wider<[](auto x) { return gelu_by_tanh(x); }>(call);
}

template <class Real>
Real softplus(Real x) {
  return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x));
}

// C libraries give 1 for 1^NaN and NaN^0 only if the NaN is quiet.
template <class Real>
Real power(Real a, Real b) {
  return a == 1 || b == 0 ? 1 : std::pow(a, b);
}

}  // namespace

Kernels function_kernels() {
  return {
      {SW_OP_EXP, wider<[](auto x) { return std::exp(x); }>},
      {SW_OP_EXPM1, wider<[](auto x) { return std::expm1(x); }>},
      {SW_OP_LOG, wider<[](auto x) { return std::log(x); }>},
      {SW_OP_LOG1P, wider<[](auto x) { return std::log1p(x); }>},
      {SW_OP_POW, wider<[](auto a, auto b) { return power(a, b); }>},
      {SW_OP_ERF, wider<[](auto x) { return std::erf(x); }>},
      {SW_OP_SIN, wider<[](auto x) { return std::sin(x); }>},
      {SW_OP_COS, wider<[](auto x) { return std::cos(x); }>},
      {SW_OP_TAN, wider<[](auto x) { return std::tan(x); }>},
      {SW_OP_ASIN, wider<[](auto x) { return std::asin(x); }>},
      {SW_OP_ACOS, wider<[](auto x) { return std::acos(x); }>},
      {SW_OP_ATAN, wider<[](auto x) { return std::atan(x); }>},
      {SW_OP_ATAN2, wider<[](auto a, auto b) { return std::atan2(a, b); }>},
      {SW_OP_SINH, wider<[](auto x) { return std::sinh(x); }>},
      {SW_OP_COSH, wider<[](auto x) { return std::cosh(x); }>},
      {SW_OP_TANH, wider<[](auto x) { return std::tanh(x); }>},
      {SW_OP_ASINH, wider<[](auto x) { return std::asinh(x); }>},
      {SW_OP_ACOSH, wider<[](auto x) { return std::acosh(x); }>},
      {SW_OP_ATANH, wider<[](auto x) { return std::atanh(x); }>},
      {SW_OP_SIGMOID, wider<[](auto x) { return sigmoid(x); }>},
      {SW_OP_SILU, wider<[](auto x) { return gated(x, sigmoid(x)); }>},
      {SW_OP_GELU, gelu},
      {SW_OP_SOFTPLUS, wider<[](auto x) { return softplus(x); }>},
      {SW_OP_RSQRT, wider<[](auto x) { return 1 / std::sqrt(x); }>},
  };
}

}  // namespace samewise::reference
