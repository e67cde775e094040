#include "conformance/diff/masks.hpp"

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// A mask is far below zero, so it needs no wide gap to be told from logits: -1e4 may lie beside 90.
double size_beside_negative_mask(const Numbers& numbers) {
  constexpr double highest_mask = -900;
  constexpr double least_gap = 4;
  double mask = infinity;
  double rest = -1;
  for (const double x : numbers) {
    if (!std::isfinite(x)) continue;
    if (x <= highest_mask) {
      mask = std::min(mask, -x);
    } else {
      rest = std::max(rest, std::abs(x));
    }
  }
  if (std::isinf(mask) || rest < 0 || mask < least_gap * rest) return infinity;
  return rest > 0 ? rest : 1;
}

}  // namespace

double unmasked_size(const Numbers& numbers) {
  constexpr double wide_gap = 256;
  return std::min(size_beside_negative_mask(numbers), size_below_masks(numbers, wide_gap));
}

Distance output_distance(const Tensors& expected, const Tensors& actual) {
  Distance worst = Distance::largest(expected, actual);
  if (worst.relative == 0 || std::isinf(worst.relative)) return worst;
  for (size_t k = 0; k < expected.size(); ++k) {
    const Numbers e = numbers_of(expected[k]);
    const double size = unmasked_size(e);
    if (std::isinf(size)) continue;
    const Numbers a = numbers_of(actual[k]);
    double error = 0;
    for (size_t i = 0; i < e.size(); ++i) {
      if (std::abs(e[i]) <= size) error = std::max(error, std::abs(e[i] - a[i]) / size);
    }
    if (error <= worst.relative) continue;
    if (k != worst.output) worst = Distance::largest({expected[k]}, {actual[k]});
    worst.relative = error;
    worst.output = k;
  }
  return worst;
}

}  // namespace samewise::conformance
