// Quantisers whose range does not suit the values.
#include "conformance/conversion/causes/loss.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

// A step is coarse if it is over this share of a typical magnitude. For normally distributed values
// in 8 bits it is about 0.05.
constexpr double coarse_share = 0.2;
// Outliers are this far beyond that magnitude. In 4 bits every step is coarse, without any.
constexpr double outlier_factor = 10;
// `reduce_range`, or a symmetric range for values of one sign, honestly leaves half of it unused.
constexpr double wide_factor = 3;

// The median magnitude, but for zeros, which every quantiser keeps.
double typical_of(const Tensor& floats) {
  const std::span<const float> x = span_of(floats);
  Numbers sizes;
  for (const int64_t i : sample_of(floats.count())) {
    if (x[i] != 0 && std::isfinite(x[i])) sizes.push_back(std::abs(x[i]));
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

// How many times finer the step would be with a scale for each index of the axis.
double gain_by_channel(const Tensor& floats, int64_t axis) {
  Storage channels{.bits = 8, .scales = Numbers(floats.shape().at(axis), 0)};
  channels.lay_along(floats.shape(), axis);
  const float* x = span_of(floats).data();
  double* largest = channels.scales.data();
  channels.all_of(floats.count(), [&](int64_t i, size_t k) {
    largest[k] = std::max<double>(largest[k], std::abs(x[i]));
    return true;
  });
  return std::ranges::max(channels.scales) / channels.typical_step();
}

std::string channel_advice(const Tensor& floats, int64_t axis) {
  const double gain = floats.rank() > 1 ? gain_by_channel(floats, axis) : 1;
  if (!(gain >= 1.5)) return "a scale for each channel would not help";
  return fmt::format("a scale for each channel would make the step {:.0f} times finer", gain);
}

// A tensor with its quantiser.
struct Grid {
  std::string what;
  Tensor values;
  double step;
  double levels;
  Range range;  // What it can hold,
  double used;  // and how many of its steps the values span.
  onnx::Names nodes;

  std::optional<Diagnosis> coarseness(const std::function<std::string()>& advice) const {
    const double typical = typical_of(values);
    const bool is_wide = used * wide_factor < levels && step > coarse_share / 2 * typical;
    const bool has_outliers =
        step > coarse_share * typical && step * levels / 2 > outlier_factor * typical;
    if (typical == 0 || (!is_wide && !has_outliers)) return std::nullopt;
    const auto [low, high] = std::ranges::minmax(span_of(values));
    if (is_wide)
      return named("coarse-step/range",
                   {what, three_digits(step), range_text(range), range_text({low, high})}, nodes,
                   {}, what);
    return named("coarse-step",
                 {what, three_digits(step),
                  fmt::format("reach {}, while a typical value is {}",
                              three_digits(std::max(-low, high)), three_digits(typical)),
                  advice()},
                 nodes);
  }
};

// With the scale and zero point that a dynamic one chooses.
Rounding settled(Rounding quantiser, const Numbers& values) {
  if (quantiser.scale != 0) return quantiser;
  const Range range = range_of(quantiser, values);
  quantiser.scale = range.width() > 0 ? static_cast<float>(range.width() / 255) : 1;
  quantiser.zero_point = std::nearbyint(-range.low / quantiser.scale);
  return quantiser;
}

double on_grid(const Rounding& quantiser, double x) {
  const double steps = x / quantiser.scale;
  return quantiser.scale * (is_float(quantiser.dtype) ? Format::of(quantiser.dtype).nearest(steps)
                                                      : std::nearbyint(steps));
}

Tensor quantised(const Tensor& tensor, const Rounding& given) {
  const Numbers values = numbers_of(tensor);
  const Rounding quantiser = settled(given, values);
  const Range range = range_of(quantiser);
  return tensor_of(tensor.dtype(), tensor.shape(), mapped(values, [&](double x) {
                     return on_grid(quantiser, std::clamp(x, range.low, range.high));
                   }));
}

struct Suspect {
  Diagnosis diagnosis;
  double effect;

  // A range that was chosen badly comes before outliers, which no choice of a range cures.
  std::pair<bool, double> rank() const {
    return {diagnosis.cause.entry->key != "coarse-step", effect};
  }
};

std::optional<Suspect> suspect_activation(const Loss& loss, const Rounding& given) {
  const Part& part = loss.pair.converted.part;
  const Tensor tensor = floats_of(loss.values.at(given.tensor));
  const Numbers values = numbers_of(tensor);
  const Rounding quantiser = settled(given, values);
  const Range range = range_of(quantiser);
  const auto inside = [&](double x) { return std::clamp(x, range.low, range.high); };
  double clipped = 0;
  double rounded = 0;
  for (const double x : values) {
    const double kept = inside(x);
    const double error = kept != x ? kept - x : on_grid(quantiser, x) - x;
    (std::abs(kept - x) > quantiser.scale ? clipped : rounded) += error * error;
  }
  const std::string what = "the activations of " + part.describe(quantiser.node);
  if (clipped > rounded) {
    const double effect = loss.effect_of_result(given.tensor, mapped(tensor, inside));
    if (loss.is_explained_by(effect))
      return Suspect{clipping(what, range, values, quantiser.node), effect};
  }
  if (is_float(quantiser.dtype)) return std::nullopt;
  const Grid grid{what,
                  tensor,
                  std::abs(quantiser.scale),
                  std::ldexp(1.0, bit_width(quantiser.dtype)),
                  range,
                  range_of({}, values).width() / std::abs(quantiser.scale),
                  {quantiser.node}};
  const std::optional<Diagnosis> coarse = grid.coarseness(
      [&] { return channel_advice(tensor, tensor.rank() == 4 ? 1 : tensor.rank() - 1); });
  if (!coarse) return std::nullopt;
  // If it is the only one, the run without it was the experiment.
  const bool is_alone =
      loss.pair.converted.quantisers.size() == 1 && loss.pair.converted.narrow_results.empty();
  return Suspect{*coarse, is_alone ? loss.by_activations
                                   : loss.effect_of_result(given.tensor, quantised(tensor, given))};
}

std::optional<Suspect> suspect_weight(const Loss& loss, const std::string& name,
                                      const PairedWeight& pair) {
  const PlainForm& form = loss.pair.converted;
  const Storage& storage = form.storage.at(name);
  const auto is_coarse = [](const Storage& x) { return x.bits > 0 && x.bits < 32; };
  const Part part = form.part.without_identities();
  if (!is_coarse(storage) || part.readers(name).empty()) return std::nullopt;
  const onnx::Node& reader = part.nodes[part.readers(name)[0]];
  const Tensor& values = pair.right ? pair.right : pair.stored;
  const float* x = span_of(pair.stored).data();
  Range codes;
  storage.all_of(values.count(), [&](int64_t i, size_t k) {
    const double code = x[i] / storage.scales[k];
    codes = {std::min(codes.low, code), std::max(codes.high, code)};
    return true;
  });
  const double levels = std::ldexp(1.0, static_cast<int>(storage.bits));
  const double step = storage.typical_step();
  // Rounding can hide one step at each end.
  const Grid grid{fmt::format("the weight \"{}\" of {}", storage.name, part.describe(reader.name)),
                  values,
                  step,
                  levels,
                  {-step * levels / 2, step * levels / 2},
                  codes.width() + 1,
                  {reader.name, storage.node}};
  const std::optional<Diagnosis> coarse = grid.coarseness([&] {
    if (storage.scales.size() == 1)
      return channel_advice(values, channel_axis(reader, values.rank()));
    return fmt::format("it already has a scale for each {}",
                       storage.block > 0 ? "block" : "channel");
  });
  if (!coarse) return std::nullopt;
  const bool is_alone = std::ranges::count_if(form.storage, [&](const auto& entry) {
                          return is_coarse(entry.second);
                        }) == 1;
  return Suspect{*coarse, is_alone || !pair.right ? loss.by_weights
                                                  : loss.effect_of_weight(name, pair.stored)};
}

}  // namespace

std::optional<Diagnosis> find_quantiser_fault(const Loss& loss) {
  std::optional<Suspect> worst;
  const auto consider = [&](std::optional<Suspect> suspect) {
    if (!suspect || !loss.is_explained_by(suspect->effect)) return;
    if (!worst || suspect->rank() > worst->rank()) worst = std::move(suspect);
  };
  if (loss.is_explained_by(loss.by_activations)) {
    for (const Rounding& quantiser : loss.pair.converted.quantisers)
      consider(suspect_activation(loss, quantiser));
  }
  if (loss.is_explained_by(loss.by_weights)) {
    for (const auto& [name, pair] : loss.pair.weights) consider(suspect_weight(loss, name, pair));
  }
  return worst ? std::optional(worst->diagnosis) : std::nullopt;
}

bool quantisers_account_for(const Loss& loss) {
  Part part = loss.pair.converted.part;
  for (const Rounding& quantiser : loss.pair.converted.quantisers) {
    const Tensor rounded = quantised(part.value(quantiser.tensor), quantiser);
    part.inputs[quantiser.tensor] = rounded;
  }
  return distance(loss.actual, part.run()) <= 0.7 * loss.by_activations;
}

Diagnosis name_misreading(const PlainForm& form) {
  const auto& [made, read] = form.misreadings.at(0);
  const bool is_scale = made.scale != read.scale;
  const auto text = [&](const Rounding& x) {
    return three_digits(is_scale ? x.scale : x.zero_point);
  };
  // The one at fault is that whose range suits the values less.
  const Range values = range_of({}, numbers_of(form.part.value(made.tensor)));
  const auto misfit = [&](const Rounding& x) {
    const Range range = range_of(x);
    return (std::abs(range.low - values.low) + std::abs(range.high - values.high)) /
           (range.width() + values.width());
  };
  const bool is_made_here = !form.part.inputs.contains(made.tensor);
  onnx::Names nodes = {read.node, made.node};
  if (is_made_here && misfit(made) > misfit(read)) std::swap(nodes[0], nodes[1]);
  return named("changed-operand/quantisation",
               {is_scale ? "scale" : "zero point", form.part.describe(made.node), text(made),
                fmt::format("{} dequantises with {}", form.part.describe(read.node), text(read))},
               nodes, {}, made.tensor);
}

}  // namespace samewise::conformance::conversion::causes
