#include "conformance/diff/node_bounds.hpp"

#include "conformance/judge/bands.hpp"

namespace samewise::conformance {
namespace {

// The node, with the reference's values around it.
struct OnnxNode {
  const SplitModel& split;
  const Judge& judge;
  const onnx::Node& node;
  const Submodel& part;

  bool has(size_t operand) const {
    return operand < node.inputs.size() && !node.inputs[operand].empty();
  }
  Tensor operand(size_t index) const { return split.recorded(node.inputs[index]); }
  int64_t integer(std::string_view name, int64_t fallback) const {
    const auto found = node.attributes.find(name);
    return found != node.attributes.end() ? std::get<int64_t>(found->second) : fallback;
  }
};

double finite_size(double x) { return std::isfinite(x) ? std::abs(x) : 0; }

void widen_band(Expected& e, size_t i, double radius) {
  const Format format = Format::of(e.value.dtype());
  e.low[i] = format.down(e.low[i] - radius);
  e.high[i] = format.up(e.high[i] + radius);
  e.also[i] &= ~signed_zero;
}

// A fast transform spreads its rounding over all of one spectrum, and its factors are not exactly
// 0 or 1 where ours are. So the error goes with the spectrum's largest value and its length.
void allow_any_fourier_algorithm(const OnnxNode& site, NodeBounds& bounds) {
  Expected& e = bounds.expectation.outputs[0];
  bounds.can_use_rivals = false;
  const Shape shape = e.value.shape();
  int64_t axis = -2;
  if (site.node.op_type == "DFT") {
    const int64_t usual = site.split.model().definition().opset < 20 ? 1 : -2;
    axis = site.has(2) ? words_of(site.operand(2))[0] : site.integer("axis", usual);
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
void allow_window_in_f32(const OnnxNode&, NodeBounds& bounds) {
  bounds.can_use_rivals = false;
  Expected& e = bounds.expectation.outputs[0];
  for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, 16 * Format::of(SW_F32).roundoff());
}

// accuracy_level lets the activations be narrowed: 2 to f16, 3 to bf16, and 4 to 8 bits with a
// scale for each block.
void allow_narrow_activations(const OnnxNode& site, NodeBounds& bounds) {
  const int64_t level = site.integer("accuracy_level", 0);
  Case upto = site.part.c;
  const auto product = std::ranges::find(upto.nodes, sw_op{SW_OP_MATMUL}, &Node::op);
  if (level < 2 || product == upto.nodes.end()) return;
  bounds.can_use_rivals = false;
  upto.outputs = product->inputs;
  const Tensors factors = site.judge.compute(upto);
  Numbers slack = mapped(numbers_of(factors[0]), finite_size);
  const int64_t depth = site.integer("K", 1);
  const int64_t block = level == 4 ? site.integer("block_size", 1) : 1;
  // Half a step of 127, with room for a scale that is rounded; or a rounding of either factor.
  const double share =
      level == 4 ? 0.51 / 127 : 2 * Format::of(level == 2 ? SW_F16 : SW_BF16).roundoff();
  for (auto row = slack.begin(); row != slack.end(); row += depth) {
    for (int64_t start = 0; start < depth; start += block) {
      const std::span part(row + start, row + std::min(start + block, depth));
      std::ranges::fill(part, share * std::ranges::max(part));
    }
  }
  const Tensors sizes = {
      tensor_of(SW_F32, factors[0].shape(), slack),
      tensor_of(SW_F32, factors[1].shape(), mapped(numbers_of(factors[1]), finite_size))};
  const Numbers radius =
      numbers_of(site.judge.compute(product->with({"result_type", SW_F32}), sizes)[0]);
  for (size_t i = 0; i < radius.size(); ++i)
    widen_band(bounds.expectation.outputs[0], i, radius[i]);
}

// Past a sample's last token, the rows of the result and of the cache are padding.
void allow_any_padding(const OnnxNode& site, NodeBounds& bounds) {
  const Ints last = words_of(site.operand(5));
  for (size_t k = 0; k < site.part.outputs.size(); ++k) {
    Expected& e = bounds.expectation.outputs[k];
    const Shape shape = e.value.shape();
    Numbers scrambled = numbers_of(e.value);
    bool has_padding = false;
    for (int64_t i = 0; i < std::ssize(scrambled); ++i) {
      const int64_t sample = i / (std::ssize(scrambled) / shape[0]);
      if (i / shape.back() % shape.end()[-2] <= last[sample]) continue;
      allow_anything(e, i);
      scrambled[i] = 0.37 * static_cast<double>(1 + i % 3) - 1.5 * scrambled[i];
      has_padding = true;
    }
    if (!has_padding) continue;
    bounds.scrambled[site.part.outputs[k]] = tensor_of(e.value.dtype(), shape, scrambled);
  }
}

// Whether our lowering is one of many formulas that mix the operands' elements.
bool is_one_of_many_formulas(const Case& c) {
  int steps = 0;
  bool mixes = false;
  const Graph graph = c.graph();
  for (const sw_node* node : graph.nodes()) {
    if (!is_float(node->outputs[0]->dtype)) continue;
    const sw_accuracy accuracy = sw_node_accuracy(node);
    const OpRecord& record = record_of(node->op);
    const bool is_composite = (sw_op_by_id(node->op)->traits & SW_TRAIT_COMPOSITE) != 0;
    mixes = mixes || accuracy == SW_ACCURACY_SUM || record.has(Property::picks_elements);
    steps +=
        accuracy != SW_ACCURACY_EXACT || (record.has(Property::rounds) && !is_composite) ? 1 : 0;
  }
  return mixes && steps >= 3;
}

// Another formula cancels at other elements than ours, so its errors go with the largest result.
void allow_any_formula(const OnnxNode&, NodeBounds& bounds) {
  for (Expected& e : bounds.expectation.outputs) {
    if (!is_float(e.value.dtype()) || e.truth.empty()) continue;
    const double largest = std::ranges::max(mapped(e.truth, finite_size));
    const double radius = 64 * Format::of_sum(e.value.dtype()).roundoff() * largest;
    for (size_t i = 0; i < e.truth.size(); ++i) widen_band(e, i, radius);
  }
}

}  // namespace

std::optional<NodeBounds> bounds_of_node(const SplitModel& split, const Judge& judge, size_t node,
                                         const Submodel& part, const Expectation& lowered) {
  using Allowance = void (*)(const OnnxNode&, NodeBounds&);
  static const std::map<std::string, Allowance> by_op = {
      {"BlackmanWindow", allow_window_in_f32},  {"HammingWindow", allow_window_in_f32},
      {"HannWindow", allow_window_in_f32},      {"DFT", allow_any_fourier_algorithm},
      {"STFT", allow_any_fourier_algorithm},    {"GroupQueryAttention", allow_any_padding},
      {"MatMulNBits", allow_narrow_activations}};
  const OnnxNode site{split, judge, split.model().nodes()[node], part};
  std::vector<Allowance> allowances;
  if (is_one_of_many_formulas(part.c)) allowances.push_back(allow_any_formula);
  if (by_op.contains(site.node.op_type)) allowances.push_back(by_op.at(site.node.op_type));
  if (allowances.empty() || !is_float(lowered.outputs[0].value.dtype())) return std::nullopt;
  NodeBounds bounds{.expectation = {},
                    .can_use_rivals = part.c.nodes.size() <= SplitModel::most_bounded_nodes};
  for (const Expected& e : lowered.outputs) {
    bounds.expectation.outputs.push_back(is_float(e.value.dtype()) ? banded(e) : e);
  }
  for (const Allowance allow : allowances) allow(site, bounds);
  return bounds;
}

}  // namespace samewise::conformance
