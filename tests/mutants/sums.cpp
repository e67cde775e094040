// Sums and dot products in each style. No mutant's fault is here.
#include <array>

#include "mutant.hpp"

namespace samewise::mutants {
namespace {

constexpr int64_t longest_block = 2048;

template <int Lanes, class Add>
[[gnu::always_inline]] inline float sum_in_lanes(int64_t count, const Add& add) {
  std::array<float, Lanes> partial{};
  int64_t i = 0;
  for (; i + Lanes <= count; i += Lanes) {
    for (int lane = 0; lane < Lanes; ++lane) partial[lane] = add(partial[lane], i + lane);
  }
  for (int half = Lanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) partial[lane] += partial[lane + half];
  }
  float total = partial[0];
  for (; i < count; ++i) total = add(total, i);
  return total;
}

template <class Add>
[[gnu::always_inline]] inline float sum_block(const Style& style, int64_t count, const Add& add) {
  switch (style.partial_sums) {
    case 1: return sum_in_lanes<1>(count, add);
    case 2: return sum_in_lanes<2>(count, add);
    case 4: return sum_in_lanes<4>(count, add);
    case 8: return sum_in_lanes<8>(count, add);
    default: return sum_in_lanes<16>(count, add);
  }
}

[[gnu::target_clones("fma", "default")]] float fused_dot_block(const Style& style, const float* a,
                                                               const float* b, int64_t count) {
  return sum_block(style, count,
                   [=](float total, int64_t i) { return std::fma(a[i], b[i], total); });
}

}  // namespace

float sum(const Job& job, const float* terms, int64_t count) {
  const int64_t half = count / 2;
  if (count > longest_block) return sum(job, terms, half) + sum(job, terms + half, count - half);
  return sum_block(job.style, count, [=](float total, int64_t i) { return total + terms[i]; });
}

float dot(const Job& job, const float* a, const float* b, int64_t count) {
  const int64_t half = count / 2;
  if (count > longest_block)
    return dot(job, a, b, half) + dot(job, a + half, b + half, count - half);
  if (job.style.fuses_multiply_add) return fused_dot_block(job.style, a, b, count);
  return sum_block(job.style, count, [=](float total, int64_t i) { return total + a[i] * b[i]; });
}

}  // namespace samewise::mutants
