// Functions that are computed by a formula that overflows, cancels or is too coarse.
#include <numbers>

#include "mutant.hpp"

namespace samewise::mutants {
namespace {

void gelu(const Job& job) {
  const bool by_tanh = job.faulty() || job.integer("form") == SW_GELU_TANH;
  map(job, [=](float x) {
    const float odd = by_tanh ? std::tanh(0.7978845608F * x * (1 + 0.044715F * x * x))
                              : std::erf(x * 0.7071067812F);
    return x == -infinity ? -0.0F : 0.5F * x * (1 + odd);
  });
}

float tanh_by_quotient(float x) {
  const float rise = std::expm1(2 * x);
  return rise / (rise + 2);
}

float stable_softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }
float plain_softplus(float x) { return std::log1p(std::exp(x)); }

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float sigmoid_by_quotient(float x) { return std::exp(x) / (1 + std::exp(x)); }

float expm1_by_exp(float x) { return std::exp(x) - 1; }
float log1p_by_log(float x) { return std::log(1 + x); }
float pow_by_log(float a, float b) { return std::exp(b * std::log(a)); }
double exp_in_f32(double x) { return std::exp(static_cast<float>(x)); }

float sin_by_one_step(float x) {
  return std::sin(std::remainder(x, 2 * std::numbers::pi_v<float>));
}

// One term short of full accuracy.
float exp_by_short_polynomial(float x) {
  if (!(std::abs(x) < 87)) return std::exp(x);
  const float n = std::nearbyint(x * std::numbers::log2e_v<float>);
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;
  const float series = 1 + r * (1 + r * (0.5F + r * (1 / 6.0F + r * (1 / 24.0F + r / 120))));
  return std::ldexp(series, static_cast<int>(n));
}

// The polynomial holds up to 4, so the argument is clamped, with max and min that drop a NaN.
float erf_of_clamped(float x) { return std::erf(std::fmax(std::fmin(x, 4.0F), -4.0F)); }

void leaky_relu(const Job& job) {
  const auto alpha = static_cast<float>(job.real("alpha"));
  map(job, [&](float x) { return job.faulty() ? larger(x * alpha, x) : (x < 0 ? x * alpha : x); });
}

// As max(x, 0) + alpha * max(-x, 0), where the second term has to be subtracted.
void leaky_relu_by_parts(const Job& job) {
  const float alpha = static_cast<float>(job.real("alpha")) * (job.faulty() ? -1.0F : 1.0F);
  map(job, [&](float x) { return x < 0 ? x * alpha : x; });
}

double exp_in_f64(double x) { return std::exp(x); }

}  // namespace

Mutants formula_mutants() {
  return {
      {"gelu_always_tanh", {SW_OP_GELU}, gelu},
      {"tanh_overflows", {SW_OP_TANH}, either<tanhf, tanh_by_quotient>},
      {"softplus_overflows", {SW_OP_SOFTPLUS}, either<stable_softplus, plain_softplus>},
      {"sigmoid_overflows", {SW_OP_SIGMOID}, either<sigmoid, sigmoid_by_quotient>},
      {"expm1_cancels", {SW_OP_EXPM1}, either<expm1f, expm1_by_exp>},
      {"log1p_cancels", {SW_OP_LOG1P}, either<log1pf, log1p_by_log>},
      {"pow_through_log", {SW_OP_POW}, either<powf, pow_by_log>},
      {"exp_f64_through_f32", {SW_OP_EXP}, either<exp_in_f64, exp_in_f32, double>, SW_F64},
      {"exp_short_polynomial", {SW_OP_EXP}, either<expf, exp_by_short_polynomial>},
      {"sin_reduces_in_f32", {SW_OP_SIN}, either<sinf, sin_by_one_step>},
      {"erf_clamps_nan", {SW_OP_ERF}, either<erff, erf_of_clamped>},
      {"leaky_relu_takes_maximum", {SW_OP_LEAKY_RELU}, leaky_relu},
      {"leaky_relu_negates_slope", {SW_OP_LEAKY_RELU}, leaky_relu_by_parts},
  };
}

}  // namespace samewise::mutants
