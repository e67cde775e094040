// Slips of elementwise ops with NaN, zeros and subnormal numbers.
#include "mutant.hpp"

namespace samewise::mutants {
namespace {

void relu(const Job& job) {
  // Small tensors are not worth the vector kernel's set-up.
  const bool drops = job.slips("relu_drops_nan") ||
                     (job.slips("relu_drops_nan_when_large") && job.count() >= 4096);
  map(job, [=](float x) { return drops ? std::fmax(x, 0.0F) : larger(x, 0); });
}

void minimum(const Job& job) {
  map(job, smaller);
  if (job.faulty()) map_tail(job, [](float a, float b) { return std::fmin(a, b); });
}

float maximum_by_ternary(float a, float b) { return a > b ? a : b; }

void clip(const Job& job) {
  for (int64_t i = 0; i < job.count(); ++i) {
    const float x = job.in(0)[i];
    const float low = job.in(1)[i];
    const float high = job.in(2)[i];
    job.out()[i] =
        job.faulty() ? std::fmin(std::fmax(x, low), high) : smaller(larger(x, low), high);
  }
}

float sign(float x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0F, x); }
float sign_by_comparing(float x) { return x == 0 ? x : static_cast<float>((x > 0) - (x < 0)); }

void blend(const Job& job) {
  for (int64_t i = 0; i < job.count(); ++i) {
    const float mask = job.in<uint8_t>(0)[i];
    const float a = job.in(1)[i];
    const float b = job.in(2)[i];
    job.out()[i] = job.faulty() ? mask * a + (1 - mask) * b : (mask != 0 ? a : b);
  }
}

void compare(const Job& job) {
  const int64_t comparison = job.integer("comparison");
  map<float, uint8_t>(job, [&](float a, float b) {
    switch (comparison) {
      case SW_COMPARE_EQ: return a == b;
      case SW_COMPARE_NE: return a != b;
      case SW_COMPARE_LT: return a < b;
      case SW_COMPARE_GT: return b < a;
      case SW_COMPARE_LE: return job.faulty() ? !(b < a) : a <= b;
      default: return job.faulty() ? !(a < b) : a >= b;
    }
  });
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? x * 0 : x; }
float product(float a, float b) { return a * b; }
float flushed_product(float a, float b) { return flushed(flushed(a) * flushed(b)); }

float negated(float x) { return -x; }
float taken_from_zero(float x) { return 0 - x; }

}  // namespace

Mutants nan_mutants() {
  return {
      {"relu_drops_nan", {SW_OP_RELU}, relu},
      {"relu_drops_nan_when_large", {SW_OP_RELU}, relu},
      {"minimum_tail_drops_nan", {SW_OP_MINIMUM}, minimum},
      {"maximum_drops_first_nan", {SW_OP_MAXIMUM}, either<larger, maximum_by_ternary>},
      {"clip_drops_nan", {SW_OP_CLIP}, clip},
      {"sign_of_nan_is_zero", {SW_OP_SIGN}, either<sign, sign_by_comparing>},
      {"select_multiplies_by_mask", {SW_OP_SELECT}, blend, SW_BOOL, SW_F32},
      {"compare_negates_less", {SW_OP_COMPARE}, compare},
      {"mul_flushes_subnormals", {SW_OP_MUL}, either<product, flushed_product>},
      {"neg_subtracts_from_zero", {SW_OP_NEG}, either<negated, taken_from_zero>},
  };
}

}  // namespace samewise::mutants
