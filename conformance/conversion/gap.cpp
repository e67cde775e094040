#include "conformance/conversion/gap.hpp"

#include <fmt/format.h>

#include "conformance/diff/masks.hpp"

namespace samewise::conformance::conversion {
namespace {

constexpr Gap unrelated{1, infinity, infinity};

struct Sizes {
  double below_masks = 0;
  double mean = 0;
  double norm = 0;
};

Sizes sizes_of(const auto& numbers) {
  constexpr double least_mask = 256;
  const auto up_to = [&](double limit) {
    Sizes sizes;
    double count = 0;
    for (const double x : numbers) {
      const double size = std::abs(x);
      if (!(size <= limit)) continue;
      sizes.below_masks = std::max(sizes.below_masks, size);
      sizes.mean += size;
      sizes.norm += size * size;
      ++count;
    }
    return Sizes{sizes.below_masks, sizes.mean / std::max(count, 1.0), std::sqrt(sizes.norm)};
  };
  const Sizes all = up_to(std::numeric_limits<double>::max());
  if (all.below_masks <= least_mask) return all;
  const double limit = unmasked_size({numbers.begin(), numbers.end()});
  return std::isinf(limit) ? all : up_to(limit);
}

bool is_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

double typical_term(double expected, double mean, double actual) {
  const double ratio = (expected - actual) / (std::abs(expected) + mean);
  const double square = ratio * ratio;
  return square < 1 ? square : is_same_number(expected, actual) ? 0 : 1;
}

double root_of_mean(double sum, size_t count) {
  return std::sqrt(sum / static_cast<double>(std::max<size_t>(count, 1)));
}

template <class T>
Gap gap_of(std::span<const T> expected, std::span<const T> actual) {
  if (expected.size() != actual.size()) return unrelated;
  const Sizes sizes = sizes_of(expected);
  double terms = 0;
  double squares = 0;
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double right = expected[i];
    double error = std::abs(right - actual[i]);
    if (std::isnan(error)) error = is_same_number(right, actual[i]) ? 0 : infinity;
    // A mask's own rounding is no error in what it hides.
    const double size = std::abs(right);
    if (size > sizes.below_masks && std::isfinite(error)) error *= sizes.below_masks / size;
    terms += typical_term(right, sizes.mean, actual[i]);
    squares += error * error;
    largest = std::max(largest, error);
  }
  const auto over = [](double error, double size) { return size > 0 ? error / size : error; };
  return {root_of_mean(terms, expected.size()), over(std::sqrt(squares), sizes.norm),
          over(largest, sizes.below_masks)};
}

}  // namespace

double mean_magnitude(const Numbers& expected) { return sizes_of(expected).mean; }

double typical_gap(const Numbers& expected, double mean, const Numbers& actual) {
  double sum = 0;
  for (size_t i = 0; i < expected.size(); ++i) sum += typical_term(expected[i], mean, actual[i]);
  return root_of_mean(sum, expected.size());
}

// A wide type's sums gather more roundings than one that only stores them.
double rounding_gap(double roundoff) { return std::max(4 * roundoff, 0x1p-16); }

Gap Gap::between(const Numbers& expected, const Numbers& actual) {
  return gap_of<double>(expected, actual);
}

Gap Gap::between(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return unrelated;
  if (have_the_same_bits({expected}, {actual})) return {};
  if (expected.dtype() != SW_F32 || actual.dtype() != SW_F32) {
    return between(numbers_of(expected), numbers_of(actual));
  }
  return gap_of<float>(expected.plain().elements<const float>(),
                       actual.plain().elements<const float>());
}

Gap Gap::between(const Tensors& expected, const Tensors& actual) {
  if (expected.size() != actual.size()) return unrelated;
  Gap worst;
  for (size_t k = 0; k < expected.size(); ++k) {
    const Gap own = between(expected[k], actual[k]);
    worst = {std::max(worst.typical, own.typical), std::max(worst.rms, own.rms),
             std::max(worst.largest, own.largest)};
  }
  return worst;
}

double cosine_of(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return 0;
  const Numbers e = numbers_of(expected);
  const Numbers a = numbers_of(actual);
  if (std::ranges::equal(e, a, is_same_number)) return 1;
  const double unmasked = unmasked_size(e);
  double product = 0;
  double own = 0;
  double other = 0;
  for (size_t i = 0; i < e.size(); ++i) {
    if (!std::isfinite(e[i]) || !std::isfinite(a[i])) {
      if (!is_same_number(e[i], a[i])) return 0;
      continue;
    }
    // A mask only counts by how much it changed.
    const bool is_mask = std::abs(e[i]) > unmasked;
    const double x = is_mask ? 0 : e[i];
    const double y = is_mask ? (a[i] / e[i] - 1) * unmasked : a[i];
    product += x * y;
    own += x * x;
    other += y * y;
  }
  const double cosine = product / std::sqrt(own) / std::sqrt(other);
  return std::isfinite(cosine) ? std::clamp(cosine, -1.0, 1.0) : 0;
}

double to_three_digits(double x) { return std::strtod(fmt::format("{:.3g}", x).c_str(), nullptr); }

}  // namespace samewise::conformance::conversion
