// The bound of batch_norm_grad.
// Each result is a polynomial in dy, the scale, x - mean and 1 / s. With all signs made positive,
// the polynomial bounds both what rounding does and what uncertain operands do. This admits any
// arrangement that takes the mean from x before it multiplies.
#include "conformance/judge/bounds.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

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

Judge::Results norm_gradient_bound(const JudgedNode& judged) {
  const std::vector<Ball> in = balls_of(judged);
  std::vector<Numbers> truth = judged.in_f64(centres_of(in));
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
