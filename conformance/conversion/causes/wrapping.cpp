// Integers that a Cast to a narrower type wraps.
#include "conformance/conversion/causes/loss.hpp"

namespace samewise::conformance::conversion::causes {

std::optional<Diagnosis> find_wrapping(const Part& region, const Tensors& expected,
                                       const Tensors& actual) {
  const SplitModel& split = region.source->split();
  for (const onnx::Node& cast : region.nodes) {
    if (cast.op_type != "Cast" || !split.has_tensor(cast.inputs[0])) continue;
    const sw_dtype from = split.dtype_of(cast.inputs[0]);
    const sw_dtype to = split.dtype_of(cast.outputs[0]);
    if (!is_integer(from) || !is_integer(to) || bit_width(to) > bit_width(from)) continue;
    const Range range = Range::of(numbers_of(region.value(cast.inputs[0])));
    if (range.low >= lowest(to) && range.high <= highest(to)) continue;
    Part wide = region;
    wide.redirect(cast.outputs[0], cast.inputs[0]);
    const auto found = if_valid([&]() -> std::optional<Diagnosis> {
      if (distance(expected, wide.run()) > distance(expected, actual) / 2) return std::nullopt;
      return overflowing(to, region.describe(cast.name), range, cast.name);
    });
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace samewise::conformance::conversion::causes
