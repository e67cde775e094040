// A shortcut for sweeps over billions of values.
#include <bit>

#include "conformance/judge/bands.hpp"

namespace samewise::conformance {

std::optional<Verdict> screen(const Judge& judge, const Case& c, const Tensors& outputs) {
  const sw_op_info& op = c.nodes.at(0).info();
  const Tensor x = c.sources.at(0).tensor;
  if (c.nodes.size() != 1 || op.accuracy != SW_ACCURACY_ULP || x.dtype() != SW_F32 ||
      outputs.size() != 1 || outputs[0].dtype() != SW_F32 || outputs[0].shape() != x.shape()) {
    return std::nullopt;
  }
  const Tensor reference = judge.compute(c)[0];
  const std::span<const float> inputs = x.elements<const float>();
  const std::span<const float> want = reference.elements<const float>();
  const std::span<const float> got = outputs[0].elements<const float>();
  // The reference is half a step from the truth, and steps double in size at a power of two.
  const auto safe_steps = static_cast<int64_t>((op.ulps - 1) / 2);
  const auto safe_floor = static_cast<float>(op.tiny_floor * 0x1p-126);
  bool is_exact = true;
  std::vector<float> suspects;
  std::vector<float> their_results;
  for (size_t i = 0; i < want.size(); ++i) {
    const int64_t steps =
        int64_t{std::bit_cast<uint32_t>(got[i])} - std::bit_cast<uint32_t>(want[i]);
    if (steps == 0 || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    is_exact = false;
    const bool is_near =
        std::abs(steps) <= safe_steps || (got[i] == 0 && std::abs(want[i]) < safe_floor);
    if (is_near && std::isfinite(inputs[i]) && std::isfinite(want[i])) continue;
    suspects.push_back(inputs[i]);
    their_results.push_back(got[i]);
  }
  const Shape shape = {std::ssize(suspects)};
  const Expectation rest = judge.expect(Case::of(c.nodes[0], {Tensor::of(shape, suspects)}));
  if (!compare(rest, {Tensor::of(shape, their_results)}).passed()) return std::nullopt;
  return is_exact ? Verdict::exact : Verdict::within_bound;
}

}  // namespace samewise::conformance
