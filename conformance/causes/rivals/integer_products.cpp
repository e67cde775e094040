// Rivals of matmul and conv on 8-bit integers.
#include "conformance/causes/registry.hpp"
#include "conformance/judge/groups.hpp"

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

// The same in a convolution, whose taps are paired with the channels innermost or outermost.
Prediction saturated_taps(View v, bool is_channel_innermost) {
  const bool has_zeros = v.operands.size() == 4;
  if (v.dtype() != SW_U8 || v.value(1).dtype() != SW_I8 || v.value(1).count() == 0 ||
      (has_zeros && v.value(2).count() != 1)) {
    return {};
  }
  const std::string& layout = v.node.text("kernel_layout");
  const Rows filters(v.shape(1), static_cast<int64_t>(layout.find('O')));
  const Rows results(v.truth[0].value.shape(),
                     static_cast<int64_t>(v.node.text("data_layout").find('C')));
  // Each pair of taps costs a convolution.
  if (filters.count > 160) return {};
  const std::string spatial = std::string("DHW").substr(5 - layout.size());
  const Numbers w = v.x(1);
  Ints taps(w.size());
  for (const char letter : is_channel_innermost ? spatial + "I" : "I" + spatial) {
    const Rows rows(v.shape(1), static_cast<int64_t>(layout.find(letter)));
    for (int64_t i = 0; i < std::ssize(w); ++i) taps[i] = taps[i] * rows.length + rows.position(i);
  }
  Tensors tensors = v.values();
  if (has_zeros) tensors[3] = filled(SW_I8, v.shape(3), 0);
  const double zero = has_zeros ? v.x(2)[0] : 0;
  Numbers y = v.true_numbers();
  for (int64_t pair = 0; 2 * pair + 1 < filters.count; ++pair) {
    Numbers own(w.size());
    Numbers sums(filters.length);
    for (int64_t i = 0; i < std::ssize(w); ++i)
      sums[filters.position(i)] += own[i] = taps[i] / 2 == pair ? w[i] : 0;
    tensors[1] = tensor_of(SW_I8, v.shape(1), own);
    const Numbers centred = numbers_of(v.run(v.node, tensors));
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const double raw = centred[i] + zero * sums[results.position(i)];
      y[i] += std::clamp(raw, -32768.0, 32767.0) - raw;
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
      .rival({SW_OP_CONV}, curried(saturated_taps, true), patchy)
      .rival({SW_OP_CONV}, curried(saturated_taps, false), patchy)
      .rival(products, some_saturated_pairs, vague);
  r.cause("accumulates-in-i16", "sums 8-bit products in 16 bits, where they wrap", blames_precision)
      .rival(products, narrow_accumulator);
  r.cause("zero-point-ignored")
      .rival(products, curried(without_zero_points, false))
      .rival(products, curried(without_zero_points, true));
}

}  // namespace samewise::conformance::rivals
