// Rivals of matmul and conv on 8-bit integers.
#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {
namespace {

// Adds each two neighbouring products in 16 bits, with saturation, as vpmaddubsw does.
Prediction saturated_pairs(View v) {
  if (!is_integer(v.dtype())) return {};
  const Numbers a = v.x();
  const Numbers b = v.x(1);
  const int64_t rows = v.shape().end()[-2];
  const int64_t depth = v.shape().back();
  const int64_t columns = v.shape(1).back();
  Numbers y = v.true_numbers();
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const double* row = a.data() + i / columns * depth;
    const double* column = b.data() + i / columns / rows * depth * columns + i % columns;
    for (int64_t k = 0; k + 1 < depth; k += 2) {
      const double pair = row[k] * column[k * columns] + row[k + 1] * column[(k + 1) * columns];
      y[i] += std::clamp(pair, -32768.0, 32767.0) - pair;
    }
  }
  return v.giving(y);
}

// Which products are paired depends on the kernel, so this only asks that some could saturate.
Prediction some_saturated_pairs(View v) {
  if (!is_integer(v.dtype())) return {};
  const auto largest = [](const Numbers& x) {
    return x.empty() ? 0 : std::ranges::max(mapped(x, [](double a) { return std::abs(a); }));
  };
  // A signed left operand is first shifted to be unsigned.
  const double left = largest(v.x()) + (v.dtype() == SW_I8 ? 128 : 0);
  return v.accepting([can = 2 * left * largest(v.x(1)) > 32767](Wrong) { return can; });
}

Prediction without_zero_points(View v, bool left_too) {
  if (v.operands.size() < 4) return {};
  Tensors tensors = v.values();
  for (size_t k = left_too ? 2 : 3; k < 4; ++k) {
    tensors[k] = filled(tensors[k].dtype(), v.shape(k), 0);
  }
  return v.as(v.node, tensors);
}

Prediction narrow_accumulator(View v) {
  if (!is_integer(v.dtype())) return {};
  return v.giving(
      mapped_words(v.truth[0].value, [](int64_t y) { return static_cast<int16_t>(y); }));
}

}  // namespace

void add_integer_products(Registry& r) {
  const Ops products = {SW_OP_MATMUL, SW_OP_CONV};

  r.cause("pairs-saturate", "adds pairs of 8-bit products in 16 bits, where they saturate",
          blames_precision)
      .rival({SW_OP_MATMUL}, saturated_pairs, patchy)
      .rival(products, some_saturated_pairs, vague);
  r.cause("accumulates-in-i16", "sums 8-bit products in 16 bits, where they wrap", blames_precision)
      .rival(products, narrow_accumulator);
  r.cause("zero-point-ignored")
      .rival(products, curried(without_zero_points, false))
      .rival(products, curried(without_zero_points, true));
}

}  // namespace samewise::conformance::rivals
