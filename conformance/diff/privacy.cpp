#include "conformance/diff/privacy.hpp"

#include <fmt/format.h>

#include "conformance/causes/cause_search.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/diff/distance.hpp"
#include "conformance/diff/split_model.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// What the inputs become. Weights always become noise.
enum class Synthetic {
  halves,   // Small multiples of 0.5.
  noise,    // With the real numbers' mean and spread, each to a power of two.
  extremes  // Noise, with zeros and the type's smallest and largest numbers in it.
};

// Toward zero, so that an index stays in range.
double to_power_of_two(double x) {
  return x == 0 ? 0 : std::copysign(std::ldexp(1.0, std::ilogb(x)), x);
}

Numbers synthetic_integers(Numbers numbers, sw_dtype dtype, Random& random) {
  double low = std::min(to_power_of_two(std::ranges::min(numbers)), 0.0);
  double high = dtype == SW_BOOL ? 1 : std::max(to_power_of_two(std::ranges::max(numbers)), 0.0);
  // Quantised numbers fill their type.
  if (bit_width(dtype) == 8 && 2 * high > highest(dtype)) {
    std::tie(low, high) = std::pair(lowest(dtype), highest(dtype));
  }
  for (double& x : numbers) x = std::min(std::floor(random.uniform(low, high + 1)), high);
  return numbers;
}

Numbers synthetic_floats(Numbers numbers, sw_dtype dtype, Synthetic kind, Random& random) {
  Numbers finite = numbers;
  std::erase_if(finite, [](double x) { return !std::isfinite(x); });
  if (finite.empty()) return numbers;
  const auto count = static_cast<double>(finite.size());
  double mean = 0;
  double deviation = 0;
  for (const double x : finite) mean += x / count;
  for (const double x : finite) deviation += std::abs(x - mean) / count;
  const double centre = std::abs(mean) > 2 * deviation ? to_power_of_two(mean) : 0;
  const double spread = deviation > 0 ? 2 * to_power_of_two(deviation) : std::abs(centre) / 2;
  const bool has_negatives = std::ranges::min(finite) < 0;
  const Format format = Format::of(dtype);
  const Numbers extremes = {0, format.spacing(0), format.tiny(), format.max};
  for (double& x : numbers) {
    if (!std::isfinite(x)) continue;
    x = kind == Synthetic::halves ? std::round(4 * random.bell()) / 2
                                  : centre + spread * random.bell();
    if (kind == Synthetic::extremes && random.one_in(2)) x = random.sign() * random.pick(extremes);
    x = std::clamp(has_negatives ? x : std::abs(x), -format.max, format.max);
  }
  return numbers;
}

Tensor synthetic_input(const Tensor& real, Synthetic kind, Random& random) {
  if (real.count() == 0) return real;
  const sw_dtype dtype = real.dtype();
  return tensor_of(dtype, real.shape(),
                   is_float(dtype) ? synthetic_floats(numbers_of(real), dtype, kind, random)
                                   : synthetic_integers(numbers_of(real), dtype, random));
}

// One number, or copies of it, is mostly part of a formula, which noise would turn into another.
Tensor synthetic_weight(const Tensor& real, Synthetic kind, Random& random) {
  const Numbers numbers = numbers_of(real);
  // One byte may also be two 4-bit numbers.
  const bool may_be_packed =
      kind == Synthetic::extremes && real.dtype() == SW_U8 && real.rank() > 0;
  if (numbers.empty() || may_be_packed ||
      std::ranges::count(numbers, numbers[0]) != std::ssize(numbers)) {
    return synthetic_input(real, Synthetic::noise, random);
  }
  const double x = numbers[0];
  const double first_digit =
      std::abs(x) == highest(real.dtype()) || std::abs(x) == to_power_of_two(std::abs(x))
          ? x
          : std::strtod(fmt::format("{:.0e}", x).c_str(), nullptr);
  return tensor_of(real.dtype(), real.shape(), Numbers(numbers.size(), first_digit));
}

std::optional<Case> with_synthetic_model(const Case& c, Synthetic kind, Random& random) {
  const onnx::Model real = onnx::Model::parse(c.onnx_model, c.id);
  const std::optional<onnx::Definition> other = onnx::with_other_weights(
      real.definition(),
      [&](const Tensor& weight) { return synthetic_weight(weight, kind, random); });
  if (!other) return std::nullopt;
  const auto synthetic_call = [&](Tensors inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_shape = real.decides_shapes(i) && is_integer(inputs[i].dtype()) &&
                            inputs[i].rank() <= 1 && inputs[i].count() <= SW_MAX_RANK;
      if (!is_shape) inputs[i] = synthetic_input(inputs[i], kind, random);
    }
    return inputs;
  };
  Case changed = case_of(real.with_definition(*other), synthetic_call(c.inputs()),
                         {.check_indices_now = true, .threads = 0});
  changed.earlier_calls = list_of(c.earlier_calls, synthetic_call);
  changed.id = c.id;
  changed.onnx_model = onnx::serialize(*other);
  changed.as_deployed = c.as_deployed;
  return changed;
}

Case with_synthetic_sources(Case c, Synthetic kind, Random& random, bool is_body = false) {
  for (Source& source : c.sources) {
    if (source.is_constant) {
      source.tensor = synthetic_weight(source.tensor, kind, random);
    } else if (!is_body) {
      source.tensor = synthetic_input(source.tensor, kind, random);
    }
  }
  for (Tensors& call : c.earlier_calls) {
    for (Tensor& input : call) input = synthetic_input(input, kind, random);
  }
  for (Node& node : c.nodes) {
    for (auto& body : node.bodies) {
      body = std::make_shared<const Case>(with_synthetic_sources(*body, kind, random, true));
    }
  }
  return c;
}

// Of the real numbers, only these are left: NaNs and infinities, what decides a shape, and the
// first digit of a constant that is one number, such as an epsilon. Nothing if that cannot be done.
std::optional<Case> with_synthetic_data(const Case& c, Synthetic kind, Random& random) {
  std::optional<Case> changed;
  try {
    changed = c.onnx_model.empty() ? with_synthetic_sources(c, kind, random)
                                   : with_synthetic_model(c, kind, random);
  } catch (const Error& error) {
    // The numbers may break a rule of the op, such as the range of an index.
    if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_DECLINED) throw;
  }
  if (changed) changed->has_random_data = !c.as_deployed && kind == Synthetic::noise;
  return changed;
}

// The same fault, on a case like this one.
std::optional<Finding> synthetic_finding(const Finding& real, const Case& like, Subject& subject,
                                         Random& random, const SameFault& same_fault) {
  const bool kills = real.verdict == Verdict::crash || real.verdict == Verdict::hang;
  // A few elements show a fault only by luck, but cost little to try.
  const int draws = kills || size_of(like) > 256 ? 1 : 8;
  for (int draw = 0; draw < draws; ++draw) {
    for (const Synthetic kind : {Synthetic::noise, Synthetic::halves, Synthetic::extremes}) {
      const std::optional<Case> c = with_synthetic_data(like, kind, random);
      if (!c) continue;
      if (auto found = same_fault(*c, subject.run(*c))) return found;
      if (kills) return std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace

void redact(Finding& finding) {
  finding.private_cause = finding.cause;
  finding.private_example = std::exchange(finding.example, "");
  finding.cause.is_redacted = true;
  finding.is_withheld = !finding.smallest.sources.empty();
  finding.smallest = {};
  finding.expected = finding.actual = {};
  finding.samples = {};
}

SameFault error_as_large(const Finding& real, const Judge& judge, Subject& subject, uint64_t seed) {
  const double error = Distance::between(real.expected, real.actual).relative;
  return [&judge, &subject, seed, error, cause = real.cause](
             const Case& c, const Outcome& outcome) -> std::optional<Finding> {
    if (!outcome.ran()) return std::nullopt;
    Finding found{
        .cause = cause, .smallest = c, .expected = judge.compute(c), .actual = outcome.outputs};
    if (4 * Distance::between(found.expected, found.actual).relative < error) return std::nullopt;
    if (cause.has(breaks_no_bound)) return found;
    const std::optional<Cause> own = explain_distance(judge, subject, c, outcome.outputs, seed);
    if (!own || own->id() != cause.id() || own->key != cause.key) return std::nullopt;
    found.cause = *own;
    return found;
  };
}

void replace_user_data(Finding& finding, const Case& whole, Subject& subject, uint64_t seed,
                       const SameFault& same_fault) {
  const Finding real = finding;
  redact(finding);
  Random random(seed, "made-up data");
  auto found = synthetic_finding(real, real.smallest, subject, random, same_fault);
  if (!found && size_of(whole) > size_of(real.smallest))
    found = synthetic_finding(real, whole, subject, random, same_fault);
  if (!found) return;
  finding.is_withheld = false;
  finding.cause = found->cause;
  finding.example = found->example;
  finding.smallest = found->smallest;
  finding.expected = found->expected;
  finding.actual = found->actual;
  finding.samples = found->samples;
}

}  // namespace samewise::conformance
