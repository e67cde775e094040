// Compares outputs with an expectation.
#include <fmt/format.h>

#include <cstring>

#include "conformance/judge/judge.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// Fewer errors than this say too little about their variance.
constexpr int64_t min_samples = 64;

bool band_allows(const Expected& e, size_t i, double y) {
  if (std::isnan(y)) return std::isnan(e.low[i]) || (e.also[i] & also_nan) != 0;
  if (std::isinf(y) && (e.also[i] & also_infinite) != 0) return true;
  if (!(y >= e.low[i] && y <= e.high[i])) return false;
  return (e.also[i] & signed_zero) == 0 || std::signbit(y) == std::signbit(e.low[i]);
}

// Calls `report` with the index of each element whose bits are not allowed. It makes no copy, since
// a tensor may have billions of elements.
template <class Report>
void find_wrong_bits(const Expected& e, const Tensor& actual, Report report) {
  constexpr int64_t block = 1024;
  const sw_dtype dtype = actual.dtype();
  const int64_t size = element_size(dtype);
  const int64_t count = actual.count();
  const auto* want = static_cast<const std::byte*>(e.value.data());
  const auto* got = static_cast<const std::byte*>(actual.data());
  Numbers a(std::min(block, count));
  Numbers b(a.size());
  for (int64_t first = 0; first < count; first += block) {
    const int64_t length = std::min(block, count - first);
    if (std::memcmp(want + first * size, got + first * size, length * size) == 0) continue;
    check(sw_dtype_decode(dtype, want + first * size, length, a.data()));
    check(sw_dtype_decode(dtype, got + first * size, length, b.data()));
    for (int64_t j = 0; j < length; ++j) {
      if (std::memcmp(want + (first + j) * size, got + (first + j) * size, size) == 0) continue;
      if (std::isnan(a[j]) && std::isnan(b[j])) continue;
      if (!(e.any_zero_sign && a[j] == 0 && b[j] == 0)) report(first + j);
    }
  }
}

double share_of_bound(const Expected& e, size_t i, double y, bool allowed) {
  const double error = y - e.truth[i];
  const double share = error / ((error > 0 ? e.high[i] : e.low[i]) - e.truth[i]);
  if (allowed) return share > 0 && share <= 1 ? share : 0;
  return share > 1 ? share : infinity;
}

// In units of u times the terms' magnitudes, the errors of n independent roundings have a root
// mean square of at most sqrt(n / 3), in any order, and a mean that vanishes as samples are added.
void judge_typical_error(const Expected& e, const Numbers& y, Judgement& judgement) {
  const Format format = Format::of(e.value.dtype());
  double samples = 0;
  double sum = 0;
  double squares = 0;
  for (size_t i = 0; i < y.size(); ++i) {
    if (!(e.unit[i] > Format::of_sum(e.value.dtype()).tiny()) || !std::isfinite(y[i])) continue;
    const double error = y[i] - e.truth[i];
    const bool is_away_from_zero = (error > 0) == (e.truth[i] > 0);
    const double explained =
        format.spacing(y[i]) / 2 + (is_away_from_zero ? 0 : e.truncation * std::abs(e.truth[i]));
    const double excess = std::max(0.0, std::abs(error) - explained) / e.unit[i];
    if (!std::isfinite(excess) || e.also[i] != 0) continue;
    samples += 1;
    sum += is_away_from_zero ? excess : -excess;
    squares += excess * excess;
  }
  if (samples < min_samples) return;
  const double typical = std::sqrt(squares / samples);
  const double typical_limit = 2 + 0.75 * std::sqrt(e.terms);
  const double bias_limit = 2 + std::sqrt(e.terms) * (0.25 + 4 / std::sqrt(samples));
  if (typical > typical_limit) {
    judgement.fault = Judgement::Fault::typical_error;
    judgement.detail =
        fmt::format("the typical error is {:.3g} times what {:.0f} roundings explain",
                    typical / typical_limit, e.terms);
  } else if (std::abs(sum) / samples > bias_limit) {
    judgement.fault = Judgement::Fault::bias;
    judgement.detail =
        fmt::format("the errors lean {} zero, {:.3g} times as far as chance explains",
                    sum > 0 ? "away from" : "toward", std::abs(sum) / samples / bias_limit);
  }
}

std::string form_problem(const Expectation& expectation, const Tensors& outputs) {
  if (outputs.size() != expectation.outputs.size()) {
    return fmt::format("gives {} outputs, not {}", outputs.size(), expectation.outputs.size());
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Tensor& want = expectation.outputs[k].value;
    if (outputs[k].dtype() == want.dtype() && outputs[k].shape() == want.shape()) continue;
    return fmt::format("gives {} {}, not {} {}", dtype_name(outputs[k].dtype()),
                       shape_text(outputs[k].shape()), dtype_name(want.dtype()),
                       shape_text(want.shape()));
  }
  return "";
}

}  // namespace

std::vector<uint8_t> outside(const Expected& expected, const Tensor& actual) {
  std::vector<uint8_t> wrong(actual.count());
  if (expected.is_exact()) {
    find_wrong_bits(expected, actual.plain(), [&](int64_t i) { wrong[i] = 1; });
    return wrong;
  }
  const Numbers y = numbers_of(actual);
  for (size_t i = 0; i < y.size(); ++i) wrong[i] = band_allows(expected, i, y[i]) ? 0 : 1;
  return wrong;
}

Judgement compare(const Expectation& expectation, const Tensors& outputs) {
  if (std::string problem = form_problem(expectation, outputs); !problem.empty()) {
    return {.verdict = Verdict::drift,
            .fault = Judgement::Fault::form,
            .worst = infinity,
            .detail = std::move(problem)};
  }
  Judgement judgement;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Expected& e = expectation.outputs[k];
    const Tensor actual = outputs[k].plain();
    const auto note = [&](int64_t i, bool allowed, double share) {
      if (judgement.wrong == 0 && (!allowed || share > judgement.worst)) {
        judgement.output = k;
        judgement.index = i;
      }
      judgement.wrong += allowed ? 0 : 1;
      judgement.worst = std::max(judgement.worst, share);
    };
    judgement.count += actual.count();
    if (e.is_exact()) {
      find_wrong_bits(e, actual, [&](int64_t i) { note(i, false, infinity); });
      continue;
    }
    const Numbers y = numbers_of(actual);
    for (size_t i = 0; i < y.size(); ++i) {
      const bool allowed = band_allows(e, i, y[i]);
      note(static_cast<int64_t>(i), allowed, share_of_bound(e, i, y[i], allowed));
    }
    find_wrong_bits(e, actual, [&](int64_t) { judgement.verdict = Verdict::within_bound; });
    if (expectation.judges_typical_error && !e.unit.empty()) judge_typical_error(e, y, judgement);
  }
  if (judgement.wrong > 0) judgement.fault = Judgement::Fault::bound;
  if (judgement.passed() && expectation.sample_test) {
    judgement.detail = expectation.sample_test(outputs);
    if (!judgement.detail.empty()) judgement.fault = Judgement::Fault::distribution;
  }
  if (!judgement.passed()) judgement.verdict = Verdict::drift;
  return judgement;
}

}  // namespace samewise::conformance
