// Edits that quantise or round at other places than the nodes say.
#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

// Each block of a row has one scale, by which its largest magnitude is 127.
Tensor in_eight_bits(const Tensor& tensor, int64_t block, bool rounds_to_even) {
  if (tensor.rank() == 0 || tensor.dtype() != SW_F32) does_not_apply();
  Numbers x = numbers_of(tensor);
  const int64_t row = tensor.shape().back();
  for (int64_t start = 0; start < std::ssize(x);) {
    const std::span part(x.begin() + start, std::min(block, row - start % row));
    float largest = 0;
    for (const double value : part)
      largest = std::max(largest, static_cast<float>(std::abs(value)));
    for (double& value : part) {
      const float steps = largest > 0 ? static_cast<float>(value) * (127 / largest) : 0;
      value = (rounds_to_even ? std::nearbyint(steps) : std::round(steps)) * (largest / 127);
    }
    start += std::ssize(part);
  }
  return tensor_of(tensor.dtype(), tensor.shape(), x);
}

void offer_quantised_input(Catalogue& c, const NodeFacts& n, int64_t own_block) {
  for (const int64_t block : {own_block, int64_t{32}, int64_t{INT32_MAX}}) {
    for (const bool rounds_to_even : {true, false}) {
      if (block < 1) continue;
      c.offer(
          Stage::misread, "input-quantised", {c.operand_text(n, 0)}, [=, at = n.index](Program& p) {
            p.change_operand(
                at, 0, [&](const Tensor& t) { return in_eight_bits(t, block, rounds_to_even); });
          });
    }
  }
}

// An integer kernel needs integer weights, so a rewrite spreads 256 steps over their range.
void offer_quantised_weights(Catalogue& c, const NodeFacts& n) {
  if (!n.has(1) || n.operands[1].count() == 0 || !c.is_constant(n.node.inputs[1])) return;
  c.offer(Stage::misread, "input-quantised/weights", {c.operand_text(n, 1)},
          [at = n.index](Program& p) {
            p.change_operand(at, 1, [](const Tensor& t) {
              const auto [least, most] = std::ranges::minmax(numbers_of(t));
              const double low = std::min(least, 0.0);
              const double scale = (std::max(most, 0.0) - low) / 255;
              if (!std::isnormal(scale)) does_not_apply();
              const double first = std::nearbyint(low / scale);
              return mapped(t, [&](double w) {
                return scale * std::clamp(std::nearbyint(w / scale), first, first + 255);
              });
            });
          });
}

// `chain` is QuantizeLinear and DequantizeLinear, twice.
void offer_common_range(Catalogue& c, const std::array<const NodeFacts*, 4>& chain) {
  double low = -infinity;
  double high = infinity;
  for (const NodeFacts* n : chain) {
    if (!n->has(1) || !n->has(2) || n->operands[1].count() != 1) return;
    const sw_dtype dtype = n->operands[2].dtype();
    const double scale = numbers_of(n->operands[1])[0];
    const double zero = numbers_of(n->operands[2])[0];
    low = std::max(low, (lowest(dtype) - zero) * scale);
    high = std::min(high, (highest(dtype) - zero) * scale);
  }
  const sw_dtype dtype = chain[0]->operands[2].dtype();
  const double scale = (high - low) / (highest(dtype) - lowest(dtype));
  if (!(scale > 0)) return;
  c.offer(Stage::misread, "merged-wrongly/ranges", {},
          [=, first = chain[0]->index, middle = chain[2]->index, last = chain[3]->index,
           codes = chain[0]->node.outputs[0]](Program& p) {
            for (const size_t at : {first, last}) {
              p.change_operand(
                  at, 1, [&](const Tensor& t) { return mapped(t, [&](double) { return scale; }); });
              p.change_operand(at, 2, [&](const Tensor& t) {
                return mapped(t, [&](double) { return std::round(lowest(dtype) - low / scale); });
              });
            }
            p.bypass(middle, codes);
          });
}

// Its readers then compute in the wider type, and so do their other operands.
void offer_unrounded_cast(Catalogue& c, const NodeFacts& cast) {
  const sw_dtype wide = cast.operands[0].dtype();
  const sw_dtype narrow = cast.results[0].dtype();
  if (!is_float(wide) || !is_float(narrow) || bit_width(narrow) >= bit_width(wide)) return;
  std::vector<std::pair<size_t, size_t>> others;
  for (const NodeFacts& n : c.nodes) {
    for (size_t i = 0; i < n.operands.size(); ++i) {
      if (n.has(i) && n.operands[i].dtype() == narrow && c.maker_of(n.node.inputs[i]) == nullptr)
        others.emplace_back(n.index, i);
    }
  }
  if (others.empty()) return;
  c.offer(Stage::plain, "casts-elided/one", {cast.name},
          [=, at = cast.index, x = cast.node.inputs[0]](Program& p) {
            for (const auto& [reader, i] : others)
              p.change_operand(reader, i, [&](const Tensor& t) { return converted(t, wide); });
            p.bypass(at, x);
          });
}

}  // namespace

void offer_requantisations(Catalogue& c) {
  const auto maker = [&](const NodeFacts* n, size_t operand, std::string_view op) {
    const NodeFacts* found = n != nullptr && operand < n->operands.size()
                                 ? c.maker_of(n->node.inputs[operand])
                                 : nullptr;
    return found != nullptr && found->is(op) ? found : nullptr;
  };
  for (const NodeFacts& n : c.nodes) {
    if (!n.has(0) || n.results.empty() || !n.results[0]) continue;
    if (n.is("Cast")) offer_unrounded_cast(c, n);
    const NodeFacts* weights = n.is("MatMul Gemm")   ? maker(&n, 1, "DequantizeLinear")
                               : n.is("MatMulNBits") ? &n
                                                     : nullptr;
    if (weights != nullptr) offer_quantised_input(c, n, weights->integer("block_size", 0));
    if (n.is("Conv ConvTranspose Gemm MatMul") && maker(&n, 0, "DequantizeLinear") != nullptr)
      offer_quantised_weights(c, n);
    const NodeFacts* second = n.is("DequantizeLinear") ? maker(&n, 0, "QuantizeLinear") : nullptr;
    const NodeFacts* between = maker(second, 0, "DequantizeLinear");
    if (const NodeFacts* first = maker(between, 0, "QuantizeLinear"))
      offer_common_range(c, {first, between, second, &n});
  }
}

}  // namespace samewise::conformance::nearby
