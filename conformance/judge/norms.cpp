// Bounds of the normalisations. They admit two passes and Welford's method, but not the mean of
// squares minus the squared mean, whose error grows with the square of mean / spread.
#include "conformance/judge/bounds.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

// The root, the division, the scale and the bias, in any arrangement.
constexpr double finishing_roundings = 12;

struct Statistics {
  double mean;
  double mean_error;
  double variance;
  double least_variance;
  double most_variance;
};

std::vector<Statistics> statistics_of(const JudgedNode& judged, const NormGroups& groups,
                                      const Ball& x, bool centres) {
  const Format accumulator = Format::of_sum(judged.dtypes[0]);
  const auto square = [](double a) { return a * a; };
  const Numbers mean = groups.means([&](size_t i) { return centres ? x.centre[i] : 0; });
  const Numbers size = groups.means([&](size_t i) { return centres ? std::abs(x.centre[i]) : 0; });
  const Numbers variance =
      groups.means([&](size_t i) { return square(x.centre[i] - mean[groups.group[i]]); });
  const Numbers inherited = groups.means([&](size_t i) { return square(x.radius_at(i)); });
  const auto count = static_cast<double>(groups.size);
  const double summing = (blocked_terms(count) + 4) * accumulator.roundoff();
  std::vector<Statistics> all;
  for (int64_t g = 0; g < groups.count; ++g) {
    const double shift = summing * size[g] + accumulator.tiny();
    const double spread = std::sqrt(variance[g]);
    const double uncertainty = std::sqrt(inherited[g]);
    const double error =
        shift * (2 * spread + shift) + summing * variance[g] + 2 * accumulator.tiny();
    Statistics s{mean[g], shift + (centres ? uncertainty : 0), variance[g],
                 std::max(0.0, square(std::max(0.0, spread - uncertainty)) - error),
                 square(spread + uncertainty) + error};
    const bool overflows = std::max(s.most_variance, size[g]) * count > accumulator.max;
    if (overflows) s.mean_error = s.most_variance = infinity;
    all.push_back(s);
  }
  return all;
}

Judge::Results with_given_statistics(const JudgedNode& judged, const std::vector<Ball>& in,
                                     Numbers truth) {
  const NormGroups groups(judged.node, judged.shapes[0]);
  const Format accumulator = Format::of_sum(judged.dtypes[0]);
  const double epsilon = judged.node.real("epsilon");
  const double terms = judged.operands[0]->terms;
  Numbers radius(truth.size());
  std::vector<size_t> unbounded;
  for (size_t i = 0; i < radius.size(); ++i) {
    const int64_t c = groups.parameter[i];
    const double a = std::abs(in[1].centre[c] / std::sqrt(in[4].centre[c] + epsilon));
    const double b = std::abs(in[3].centre[c]) * a + std::abs(in[2].centre[c]);
    const double ax = std::isfinite(in[0].centre[i]) ? a * std::abs(in[0].centre[i]) : 0;
    radius[i] = (finishing_roundings * (ax + b) + terms * b) * accumulator.roundoff() +
                a * in[0].radius_at(i) + (1 + a) * accumulator.tiny();
    const bool is_certain = std::all_of(in.begin() + 1, in.end(), [&](const Ball& parameter) {
      return parameter.radius_at(c) == 0;
    });
    if (!is_certain || std::isinf(a) || ax + b > accumulator.max ||
        scaled_terms_overflow(judged.dtypes[0], in[0].radius_at(i), terms, a))
      unbounded.push_back(i);
  }
  Expected result = around(judged.dtypes[0], judged.shapes[0], std::move(truth), radius);
  for (const size_t i : unbounded) allow_anything(result, i);
  result.terms = std::max(terms, 1.0);
  return {std::move(result)};
}

// `centres` says that the mean is subtracted.
Judge::Results norm_bands(const JudgedNode& judged, bool centres) {
  const std::vector<Ball> in = balls_of(judged);
  std::vector<Numbers> truth = judged.in_f64(list_of(in, &Ball::centre));
  if (in.size() == 5) return with_given_statistics(judged, in, std::move(truth[0]));

  const NormGroups groups(judged.node, judged.shapes[0]);
  const std::vector<Statistics> statistics = statistics_of(judged, groups, in[0], centres);
  const Format accumulator = Format::of_sum(judged.dtypes[0]);
  const double epsilon = judged.node.real("epsilon");
  Numbers radius(truth[0].size());
  for (size_t i = 0; i < radius.size(); ++i) {
    const Statistics& s = statistics[groups.group[i]];
    const int64_t p = groups.parameter[i];
    const double distance = std::abs(in[0].centre[i] - s.mean);
    const double uncertainty = s.mean_error + in[0].radius_at(i);
    const double z = distance / std::sqrt(s.variance + epsilon);
    const double most = (distance + uncertainty) / std::sqrt(s.least_variance + epsilon);
    const double least = (distance - uncertainty) / std::sqrt(s.most_variance + epsilon);
    const double scale = std::abs(in[1].centre[p]);
    const double bias = in.size() > 2 ? std::abs(in[2].centre[p]) : 0;
    radius[i] = scale * std::max(most - z, z - least) + most * in[1].radius_at(p) +
                finishing_roundings * accumulator.roundoff() * (most * scale + bias) +
                (in.size() > 2 ? in[2].radius_at(p) : 0) + (1 + scale) * accumulator.tiny();
  }
  Judge::Results results = {
      around(judged.dtypes[0], judged.shapes[0], std::move(truth[0]), radius)};
  results[0].terms = 1;
  if (truth.size() == 1) return results;

  Numbers mean_errors(truth[1].size());
  Numbers variance_errors(truth[2].size());
  for (size_t c = 0; c < statistics.size(); ++c) {
    const Statistics& s = statistics[c];
    mean_errors[c] = s.mean_error;
    variance_errors[c] = std::max(s.most_variance - s.variance, s.variance - s.least_variance);
  }
  results.push_back(around(judged.dtypes[1], judged.shapes[1], std::move(truth[1]), mean_errors));
  results.push_back(
      around(judged.dtypes[2], judged.shapes[2], std::move(truth[2]), variance_errors));
  return results;
}

// The root, the divisions, the products and the differences.
constexpr double gradient_roundings = 16;

struct GradientSizes {
  Numbers dx, dscale, dbias;
  Numbers largest;  // By channel: of anything on the way.
};

// `slack` is 1 for operands at the far ends of their bands, and 0 for their centres. What may be
// flushed or may underflow counts as uncertain by the smallest normal number.
GradientSizes gradient_sizes(const JudgedNode& judged, const std::vector<Ball>& in,
                             const NormGroups& groups, size_t channels, double slack) {
  const double tiny = slack * Format::of_sum(judged.dtypes[0]).tiny();
  const auto uncertainty = [&](size_t k, size_t i) {
    return slack == 0 ? 0 : in[k].radius_at(i) + tiny;
  };
  const auto size = [&](size_t k, size_t i) {
    return std::abs(in[k].centre[i]) + uncertainty(k, i);
  };
  Numbers reciprocal(channels);
  for (size_t c = 0; c < channels; ++c) {
    reciprocal[c] =
        1 / std::sqrt(in[3].centre[c] + judged.node.real("epsilon") - uncertainty(3, c));
  }
  const Numbers none(channels);
  GradientSizes sizes{Numbers(in[0].centre.size()), none, none, none};
  Numbers z(sizes.dx.size());
  for (size_t i = 0; i < z.size(); ++i) {
    const int64_t c = groups.parameter[i];
    const double distance =
        std::abs(in[0].centre[i] - in[2].centre[c]) + uncertainty(0, i) + uncertainty(2, c);
    z[i] = (distance + tiny) * reciprocal[c] + tiny;
    sizes.dbias[c] += size(4, i);
    sizes.dscale[c] += size(4, i) * z[i] + tiny * (1 + reciprocal[c]);
    sizes.largest[c] += (1 + size(4, i)) * (1 + distance + z[i]);
  }
  const auto count = static_cast<double>(groups.size);
  for (size_t i = 0; i < z.size(); ++i) {
    const int64_t c = groups.parameter[i];
    const double shares = sizes.dbias[c] / count + z[i] * (sizes.dscale[c] / count + tiny);
    sizes.dx[i] = (size(4, i) + shares + 4 * tiny) * (size(1, c) * reciprocal[c] + tiny) + tiny;
  }
  return sizes;
}

}  // namespace

Judge::Results norm_bound(const JudgedNode& judged) { return norm_bands(judged, true); }
Judge::Results rms_norm_bound(const JudgedNode& judged) { return norm_bands(judged, false); }

// Each result is a polynomial in dy, the scale, x - mean and 1 / s. With all signs made positive,
// the polynomial bounds both what rounding does and what uncertain operands do. This admits any
// arrangement that takes the mean from x before it multiplies.
Judge::Results norm_gradient_bound(const JudgedNode& judged) {
  const std::vector<Ball> in = balls_of(judged);
  std::vector<Numbers> truth = judged.in_f64(list_of(in, &Ball::centre));
  const NormGroups groups(judged.node, judged.shapes[0]);
  const Format accumulator = Format::of_sum(judged.dtypes[0]);
  const GradientSizes near = gradient_sizes(judged, in, groups, truth[1].size(), 0);
  const GradientSizes far = gradient_sizes(judged, in, groups, truth[1].size(), 1);
  const double terms = blocked_terms(static_cast<double>(groups.size));
  const double roundings = (terms + gradient_roundings) * accumulator.roundoff();

  Judge::Results results;
  for (const auto member : {&GradientSizes::dx, &GradientSizes::dscale, &GradientSizes::dbias}) {
    const size_t k = results.size();
    Numbers radius(truth[k].size());
    for (size_t i = 0; i < radius.size(); ++i) {
      const double most = (far.*member)[i];
      const double on_the_way = k == 2 ? 0 : far.largest[k == 0 ? groups.parameter[i] : i];
      const bool overflows = std::max(most, on_the_way) * 1.001 > accumulator.max;
      radius[i] =
          overflows ? infinity : most * roundings * (1 + roundings) + (most - (near.*member)[i]);
    }
    results.push_back(around(judged.dtypes[k], judged.shapes[k], std::move(truth[k]), radius));
    results.back().terms = k == 0 ? 1 : std::max(terms, 1.0);
  }
  return results;
}

}  // namespace samewise::conformance
