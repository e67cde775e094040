#include "conformance/latitude/node_rules.hpp"

#include "conformance/judge/bands.hpp"

namespace samewise::conformance {
namespace {

// A fast transform spreads its rounding over all of one spectrum, and its factors are not exactly
// 0 or 1 where ours are. So the error goes with the spectrum's largest value and its length.
void allow_any_fourier_algorithm(const LoweredNode& own, Expected& e) {
  const Shape shape = e.value.shape();
  int64_t axis = -2;
  if (own.node.op_type == "DFT") {
    const std::optional<Tensor> given = own.operand(2);
    axis = given ? words_of(*given)[0] : own.integer("axis", own.model.opset() < 20 ? 1 : -2);
  }
  if (axis < 0) axis += std::ssize(shape);
  const int64_t parts = shape.back();
  const int64_t step = dense_strides(shape)[axis];
  const auto spectrum_of = [&](size_t i) {
    return (i / (step * shape[axis]) * step + i % step) / parts;
  };
  Numbers largest(e.truth.size());
  for (size_t i = 0; i < e.truth.size(); ++i) {
    largest[spectrum_of(i)] = std::max(largest[spectrum_of(i)], finite_size(e.truth[i]));
  }
  // A one-sided spectrum has half the transform's length.
  const double roundings = 8 * (2 * static_cast<double>(shape[axis]) + 8);
  const double error = roundings * Format::of_sum(e.value.dtype()).roundoff();
  for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, error * largest[spectrum_of(i)]);
}

// ONNX defines a window by cosines in f32, which cancel at its ends. Ours is a table made in f64.
void allow_table_in_f32(const LoweredNode&, Expected& e) {
  for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, 16 * Format::of(SW_F32).roundoff());
}

// A position is worked out in f32, so it may be off by some roundoffs of the image's size, and the
// result by that share of the step between two neighbours. ONNX names no rounding for integers.
void allow_inexact_positions(const LoweredNode& own, Expected& e) {
  const std::optional<Tensor> image = own.operand(0);
  if (own.roundings == 0) return;
  if (!is_float(e.value.dtype())) {
    for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, 1);
    return;
  }
  if (!image || image->count() == 0 || image->rank() == 0) return;
  const double step = 2 * std::ranges::max(mapped(numbers_of(*image), finite_size));
  const auto length = static_cast<double>(std::ranges::max(image->shape()));
  const double radius = 4 * Format::of(SW_F32).roundoff() * (length + 4) * step;
  for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, radius);
}

// The statistics of a norm have the type that stash_type names, even if the data's is wider.
void allow_stashed_precision(const LoweredNode& own, Expected& e) {
  const sw_dtype stash = sum_type_of(own);
  if (!is_wide_float(stash) || e.truth.empty()) return;
  const double roundoff = Format::of(stash).roundoff();
  if (roundoff <= Format::of_sum(e.value.dtype()).roundoff()) return;
  const double radius = 16 * roundoff * std::ranges::max(mapped(e.truth, finite_size));
  for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, radius);
}

// A fast form of a function that levels off at 1 is accurate in absolute terms. Alone that is
// `open`, and here it is carried through the nodes that follow, which may multiply it.
void allow_absolute_error(const LoweredNode& own, Expected& e) {
  if (own.model.nodes().size() == 1) return;
  const double radius = 4 * Format::of_sum(e.value.dtype()).roundoff();
  for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, radius);
}

// accuracy_level lets the activations be narrowed: 2 to f16, 3 to bf16, and 4 to 8 bits with a
// scale for each block.
bool allow_narrow_activations(const LoweredNode& own, Expected& x) {
  const int64_t level = own.integer("accuracy_level", 0);
  if (level < 2) return false;
  const int64_t depth = std::max<int64_t>(x.value.shape().back(), 1);
  const int64_t block = level == 4 ? own.integer("block_size", 1) : 1;
  // Half a step of 127, with room for a scale that is rounded; or a rounding of either factor.
  const double share =
      level == 4 ? 0.51 / 127 : 2 * Format::of(level == 2 ? SW_F16 : SW_BF16).roundoff();
  const Numbers sizes = mapped(x.truth, finite_size);
  for (int64_t row = 0; row < std::ssize(sizes); row += depth) {
    for (int64_t start = row; start < row + depth; start += block) {
      const int64_t end = std::min(start + block, row + depth);
      const double largest = *std::max_element(sizes.begin() + start, sizes.begin() + end);
      for (int64_t i = start; i < end; ++i) widen_band(x, i, share * largest);
    }
  }
  return true;
}

// Past a sample's last token, the rows of the result and of the cache are padding.
void allow_any_padding(const LoweredNode& own, Expected& e) {
  const std::optional<Tensor> lengths = own.operand(5);
  if (!lengths) return;
  const Ints last = words_of(*lengths);
  const Shape shape = e.value.shape();
  const int64_t count = e.value.count();
  for (int64_t i = 0; i < count; ++i) {
    if (i / shape.back() % shape.end()[-2] > last[i / (count / shape[0])]) allow_anything(e, i);
  }
}

// ONNX gives a NaN no place in an order, and does not say whether two are equal.
bool orders_a_nan(const LoweredNode& own) {
  for (size_t k = 0; k < own.node.inputs.size(); ++k) {
    const std::optional<Tensor> x = own.operand(k);
    if (x && std::ranges::any_of(numbers_of(*x), is_nan)) return true;
  }
  return false;
}

}  // namespace

const NodeRules& rules_of(const onnx::Node& node) {
  static constexpr NodeRules none;
  static constexpr NodeRules table{.widen_result = allow_table_in_f32, .has_own_algorithm = true};
  static constexpr NodeRules fourier{.widen_result = allow_any_fourier_algorithm,
                                     .has_own_algorithm = true};
  static constexpr NodeRules stashes{.widen_result = allow_stashed_precision,
                                     .sum_type = "stash_type"};
  static constexpr NodeRules samples{.widen_result = allow_inexact_positions};
  static constexpr NodeRules levels_off{.widen_result = allow_absolute_error};
  static const std::map<std::string, NodeRules> by_op = {
      {"BlackmanWindow", table},
      {"DFT", fourier},
      {"Erf", levels_off},
      {"GridSample", samples},
      {"GroupNormalization", stashes},
      {"GroupQueryAttention", {.widen_result = allow_any_padding}},
      {"HammingWindow", table},
      {"HannWindow", table},
      {"LayerNormalization", stashes},
      {"MatMulNBits", {.widen_factor = allow_narrow_activations}},
      {"MelWeightMatrix", table},
      {"NonMaxSuppression", {.is_undefined = orders_a_nan}},
      {"RMSNormalization", stashes},
      {"Resize", samples},
      {"RoiAlign", samples},
      {"STFT", fourier},
      {"Sigmoid", levels_off},
      {"SimplifiedLayerNormalization", stashes},
      {"Tanh", levels_off},
      {"Unique", {.is_undefined = orders_a_nan}},
      {"Upsample", samples}};
  const auto found = by_op.find(node.op_type);
  return found != by_op.end() ? found->second : none;
}

sw_dtype sum_type_of(const LoweredNode& own) {
  const std::string_view attribute = rules_of(own.node).sum_type;
  if (attribute.empty()) return 0;
  return onnx::dtype_of_element_type(own.integer(attribute, onnx::element_type_of(SW_F32)));
}

void widen_band(Expected& banded, size_t i, double radius) {
  if (!(radius > 0)) return;
  banded.low[i] -= radius;
  banded.high[i] += radius;
  if (is_float(banded.value.dtype())) {
    const Format format = Format::of(banded.value.dtype());
    // A mask of the lowest number stays finite, so that the softmax after it stays bounded.
    if (banded.low[i] > -format.max) banded.low[i] = format.down(banded.low[i]);
    if (banded.high[i] < format.max) banded.high[i] = format.up(banded.high[i]);
  }
  banded.also[i] &= ~signed_zero;
  banded.unit.clear();
}

}  // namespace samewise::conformance
