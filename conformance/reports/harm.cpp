#include "conformance/reports/harm.hpp"

#include <map>

#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

constexpr double least_large_error = 0.01;
// Beside a model's other numbers, a result below this is as good as zero.
constexpr double least_error_scale = 1e-3;
constexpr int64_t most_measured_elements = int64_t{1} << 24;

bool is_ordinary_value(double x) { return x == 0 || (std::abs(x) >= 1e-20 && std::abs(x) <= 1e6); }

bool is_rare_type(sw_dtype dtype) {
  return dtype == SW_F64 || is_float8(dtype) || dtype == SW_I16 || dtype == SW_U16 ||
         dtype == SW_U32 || dtype == SW_U64;
}

// For each element of an output, whether the operands that may reach it are ordinary.
std::vector<bool> has_ordinary_operands(const Case& c, const Tensor& output) {
  std::vector<bool> is_ordinary(output.count(), true);
  const bool is_elementwise = is_all_elementwise(c);
  for (const Source& source : c.sources) {
    const Tensor& x = source.tensor;
    const bool lines_up = is_elementwise && x.shape() == output.shape();
    // A few integers are mostly parameters, as a slice's end of 2^63 - 1 is. The constants of other
    // ops are mostly masks and limits.
    const bool is_parameter =
        !is_float(x.dtype()) && x.rank() <= 1 && x.count() > 0 && x.count() <= SW_MAX_RANK;
    if (!lines_up && (is_parameter || source.is_constant) && !(is_elementwise && x.count() == 1))
      continue;
    const Numbers numbers = numbers_of(x);
    if (lines_up) {
      for (size_t i = 0; i < numbers.size(); ++i)
        is_ordinary[i] = is_ordinary[i] && is_ordinary_value(numbers[i]);
    } else if (numbers.empty() || !std::ranges::all_of(numbers, is_ordinary_value)) {
      is_ordinary.assign(is_ordinary.size(), false);
    }
  }
  return is_ordinary;
}

double median_magnitude(Numbers numbers) {
  std::erase_if(numbers, [](double x) { return !is_ordinary_value(x); });
  if (numbers.empty()) return 0;
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  std::ranges::nth_element(numbers, middle, {}, [](double x) { return std::abs(x); });
  return std::abs(*middle);
}

void add_damage(const Case& c, const Expected& expected, const Tensor& actual, Damage& damage) {
  const std::vector<uint8_t> wrong = outside(expected, actual);
  const Numbers truth = numbers_of(expected.value);
  const Numbers given = numbers_of(actual);
  const std::vector<bool> is_ordinary = has_ordinary_operands(c, actual);
  const double scale = std::max(median_magnitude(truth), least_error_scale);
  for (size_t i = 0; i < wrong.size(); ++i) {
    if (wrong[i] == 0 || (is_float(actual.dtype()) && truth[i] == 0 && given[i] == 0)) continue;
    const double difference = std::abs(given[i] - truth[i]);
    const double error =
        std::isfinite(difference) ? difference / std::max(std::abs(truth[i]), scale) : infinity;
    const Harm harm = error < least_large_error                       ? Harm::small
                      : is_ordinary[i] && is_ordinary_value(truth[i]) ? Harm::severe
                                                                      : Harm::special;
    damage = {std::max(damage.harm, harm), std::max(damage.relative, error)};
  }
}

}  // namespace

bool is_all_elementwise(const Case& c) {
  const auto is_elementwise = [](const Node& node) {
    return (node.info().traits & SW_TRAIT_ELEMENTWISE) != 0;
  };
  return std::ranges::any_of(c.nodes, is_elementwise) &&
         std::ranges::all_of(c.nodes, [&](const Node& node) {
           return node.op == SW_OP_BROADCAST || is_elementwise(node);
         });
}

Damage damage_of(const Case& c, const Expectation& expectation, const Outcome& outcome) {
  if (!outcome.ran())
    return {outcome.status == Outcome::Status::error ? Harm::error : Harm::severe};
  int64_t size = size_of(c);
  bool is_rare = is_rare_type(c.dtype);
  bool is_empty = false;
  for (const Expected& expected : expectation.outputs) {
    size += expected.value.count();
    is_rare = is_rare || is_rare_type(expected.value.dtype());
    is_empty = is_empty || expected.value.count() == 0;
  }
  if (size > most_measured_elements) return {Harm::special};

  const Judgement::Fault fault = compare(expectation, outcome.outputs).fault;
  if (fault == Judgement::Fault::typical_error || fault == Judgement::Fault::bias)
    return {Harm::small};
  Damage damage{Harm::zero_sign};
  if (fault == Judgement::Fault::bound) {
    for (size_t k = 0; k < outcome.outputs.size(); ++k)
      add_damage(c, expectation.outputs[k], outcome.outputs[k], damage);
  } else {
    damage = {is_empty ? Harm::special : Harm::severe, infinity};
  }
  if (is_rare) damage.harm = std::min(damage.harm, Harm::special);
  return damage;
}

void rank_by_harm(Report& report) {
  std::map<std::pair<std::string, std::string>, const Result*> failures;
  for (const Result& result : report.results) {
    if (fails(result.verdict, true)) failures[{result.backend, result.case_id}] = &result;
  }
  for (Finding& finding : report.findings) {
    std::optional<std::pair<Harm, double>> worst;
    for (const std::string& id : finding.case_ids) {
      const auto found = failures.find({finding.backend, id});
      if (found == failures.end()) continue;
      const std::pair own(harm_of(*found->second), found->second->relative);
      worst = std::max(worst.value_or(own), own);
    }
    if (worst) std::tie(finding.harm, finding.relative) = *worst;
  }
  // Only the decade of an error counts, and none above 10%: there its size is chance.
  std::ranges::stable_sort(report.findings, std::greater{}, [](const Finding& f) {
    const bool has_outputs = f.relative > 0 || harm_of(f) != Harm::severe;
    const double decade =
        has_outputs ? std::floor(std::log10(std::clamp(f.relative, 1e-30, 0.5))) : -1;
    return std::tuple(harm_of(f), decade, std::ranges::count(f.types, "f32"), f.case_ids.size());
  });
}

}  // namespace samewise::conformance
