#include "conformance/conversion/lossy_inputs.hpp"

#include "conformance/conversion/causes/plain_form.hpp"
#include "conformance/conversion/causes/wording.hpp"
#include "conformance/conversion/ranking.hpp"

namespace samewise::conformance::conversion {
namespace {

InputLoss described_loss(const std::string& name, const Match& match, const Numbers& values) {
  const std::string place = fmt::format("the input \"{}\"", name);
  const sw_dtype dtype = match.converted_form.dtype;
  const causes::Range range = causes::Range::of(values);
  if (const std::optional<Quantisation>& steps = match.quantisation) {
    const causes::Range held = causes::range_of({"", "", dtype, steps->scale, steps->zero_point});
    const double step = std::abs(steps->scale);
    if (range.low < held.low - step || range.high > held.high + step)
      return {name, causes::clipping(place, held, values, name).cause};
    return {name, {find_cause("quantisation-noise"), {place, "values"}}, true};
  }
  if (range.low < lowest(dtype) || range.high > highest(dtype)) {
    return {name, causes::overflowing(dtype, place, range, name).cause};
  }
  if (!is_float(dtype))
    return {name, {find_cause("changed-type/input"), {name, dtype_name(dtype)}}};
  return {name,
          {find_cause("underflow"),
           {dtype_name(dtype), place, causes::three_digits(mean_magnitude(values)),
            causes::three_digits(Format::of(dtype).tiny())}}};
}

}  // namespace

std::vector<InputLoss> input_losses(const Alignment& alignment) {
  const SteppedModel& original = alignment.original();
  std::vector<InputLoss> losses;
  for (size_t i = 0; i < alignment.ports().inputs().size(); ++i) {
    const std::string& name = alignment.converted().model().inputs()[i].name;
    if (!alignment.is_lossy(name)) continue;
    const Match& match = alignment.matches().at(name);
    Tensors inputs = original.split().inputs();
    Tensor& input = inputs[alignment.ports().inputs()[i]];
    InputLoss& loss = losses.emplace_back(described_loss(name, match, numbers_of(input)));
    input = match.as_original(match.as_converted(input));
    loss.effect =
        effect_of_run(alignment, [&] { return original.engine().run(original.model(), inputs); });
  }
  return losses;
}

}  // namespace samewise::conformance::conversion
