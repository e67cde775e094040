// Rivals of the normalisations and attention.
#include "conformance/causes/rivals/rival.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

// What one element of a norm is computed from.
struct Moments {
  double x, mean, variance, count, epsilon;
};

struct NormParts {
  NormGroups groups;
  Numbers x, scale, bias, mean, variance;
  double epsilon;

  explicit NormParts(const Guess& g)
      : groups(g.node, g.shape()),
        x(g.x()),
        scale(g.x(1)),
        bias(g.operands.size() > 2 ? g.x(2) : Numbers(scale.size())),
        epsilon(g.node.real("epsilon")) {
    const bool is_given = g.operands.size() == 5;
    mean = is_given
               ? g.x(3)
               : groups.means([&](size_t i) { return g.node.op == SW_OP_RMS_NORM ? 0 : x[i]; });
    variance = is_given ? g.x(4) : groups.means([&](size_t i) {
      return std::pow(x[i] - mean[groups.group[i]], 2);
    });
  }

  Moments at(size_t i) const {
    return {x[i], mean[groups.group[i]], variance[groups.group[i]],
            static_cast<double>(groups.size), epsilon};
  }
  double finished(size_t i, double z) const {
    return z * scale[groups.parameter[i]] + bias[groups.parameter[i]];
  }
};

Maybe standardised(const Guess& g, double (*formula)(const Moments&)) {
  const NormParts parts(g);
  Numbers y(parts.x.size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = parts.finished(i, formula(parts.at(i)));
  return g.giving(y);
}

// How far the mean of squares minus the squared mean may lie from the variance.
double one_pass_error(sw_dtype dtype, double mean, double count) {
  return (blocked_terms(count) + 6) * Format::of_sum(dtype).roundoff() * mean * mean;
}

Maybe one_pass(const Guess& g) {
  if (g.operands.size() == 5) return {};
  const NormParts parts(g);
  Judge::Results results = g.truth;
  Expected& e = results[0];
  for (size_t i = 0; i < parts.x.size(); ++i) {
    const Moments m = parts.at(i);
    const double error = one_pass_error(g.dtype(), m.mean, m.count);
    if (!std::isfinite(error + m.variance)) continue;
    if (m.variance + m.epsilon <= error) {
      allow_anything(e, i);
      continue;
    }
    const double slack = (e.high[i] - e.low[i]) *
                         std::sqrt((m.variance + m.epsilon) / (m.variance + m.epsilon - error));
    for (const double variance : {m.variance - error, m.variance + error}) {
      const double y = parts.finished(i, (m.x - m.mean) / std::sqrt(variance + m.epsilon));
      e.low[i] = std::min(e.low[i], y - slack);
      e.high[i] = std::max(e.high[i], y + slack);
    }
  }
  for (size_t c = 0; results.size() == 3 && c < parts.mean.size(); ++c) {
    const double error =
        one_pass_error(g.dtype(), parts.mean[c], static_cast<double>(parts.groups.size));
    results[2].low[c] -= error;
    results[2].high[c] += error;
  }
  return results;
}

// The same fault in a layer norm that is written out: at the mean of the squares of x - mean.
Maybe written_one_pass(const Guess& g) {
  const Node* square = g.maker(g.node.inputs[0]);
  if (square == nullptr || (square->op != SW_OP_POW && square->op != SW_OP_MUL)) return {};
  const Node* centre = g.maker(square->inputs[0]);
  if (centre == nullptr || centre->op != SW_OP_SUB) return {};
  const Numbers mean = numbers_of(g.judge.compute(g.node, {g.value_of(centre->inputs[0])})[0]);
  Judge::Results results = g.truth;
  for (size_t i = 0; i < mean.size(); ++i) {
    const double error =
        one_pass_error(g.dtype(), mean[i],
                       static_cast<double>(g.value(0).count()) / static_cast<double>(mean.size()));
    results[0].low[i] -= error;
    results[0].high[i] += error;
  }
  return results;
}

double unbiased(const Moments& m) {
  return (m.x - m.mean) / std::sqrt(m.variance * m.count / (m.count - 1) + m.epsilon);
}

Maybe unbiased_statistic(const Guess& g, bool in_y_too) {
  if (g.operands.size() == 5 || (!in_y_too && g.truth.size() != 3)) return {};
  Maybe results = in_y_too ? standardised(g, unbiased) : g.truth;
  if (results->size() != 3) return results;
  const auto count = static_cast<double>(NormGroups(g.node, g.shape()).size);
  results->at(2) =
      then(Judge::Results{g.truth[2]}, [&](double v) { return v * count / (count - 1); })->front();
  return results;
}

// Whatever overflows or rounds when the squares are kept in the 16-bit type.
Maybe narrow_statistics(const Guess& g) {
  if (g.dtype() != SW_F16 || g.operands.size() == 5) return {};
  const NormParts parts(g);
  const Numbers truth = g.true_numbers();
  return g.taking([&](size_t i, double y) {
    const Moments m = parts.at(i);
    const double power = (m.variance + m.mean * m.mean) * m.count;
    const double blur = 0x1p-11 * (8 + std::sqrt(m.count)) *
                        (1 + std::abs(m.mean) / std::sqrt(m.variance + m.epsilon));
    // Dividing by an infinite deviation leaves the bias.
    const double bias = Format::of(SW_F16).nearest(parts.finished(i, 0));
    const bool overflows = power > 65504 && (!std::isfinite(y) || y == bias);
    return overflows || m.variance < 0x1p-14 ||
           std::abs(y - truth[i]) <= blur * (2 + std::abs(truth[i]));
  });
}

Maybe batch_statistics(const Guess& g) {
  if (g.operands.size() != 5) return {};
  const Maybe trained = g.as(g.node.with({"training", 1}), {g.value(0), g.value(1), g.value(2)});
  return Judge::Results{trained->front()};
}

Maybe centred_rms(const Guess& g) {
  const Tensor bias = tensor_of(g.value(1).dtype(), g.shape(1), Numbers(g.value(1).count()));
  return g.as({SW_OP_LAYER_NORM, {}, g.node.attributes}, {g.value(0), g.value(1), bias});
}

// Normalises along the last axis alone, with the parameters still applied in full.
Maybe last_axis_only(const Guess& g) {
  NormParts parts(g);
  const NormGroups rows(g.node.with({"axis", g.value(0).rank() - 1}), g.shape());
  const Numbers mean =
      rows.means([&](size_t i) { return g.node.op == SW_OP_RMS_NORM ? 0 : parts.x[i]; });
  const Numbers variance =
      rows.means([&](size_t i) { return std::pow(parts.x[i] - mean[rows.group[i]], 2); });
  Numbers y(parts.x.size());
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = parts.finished(
        i, (parts.x[i] - mean[rows.group[i]]) / std::sqrt(variance[rows.group[i]] + parts.epsilon));
  }
  return g.giving(y);
}

// Attention whose query i sees the keys up to i + lead.
Maybe seeing(const Guess& g, int64_t shift) {
  if (g.is("causal", SW_CAUSAL_NONE)) return {};
  Shape scores = g.shape();
  const int64_t queries = scores.end()[-2];
  const int64_t keys = scores.back() = g.shape(1).end()[-2];
  const int64_t lead = shift + (g.is("causal", SW_CAUSAL_BOTTOM_RIGHT) ? keys - queries : 0);
  Numbers bias = g.operands.size() == 4 ? g.x(3) : Numbers(element_count(scores));
  for (int64_t i = 0; i < std::ssize(bias); ++i) {
    if (i % keys > i / keys % queries + lead) bias[i] = -infinity;
  }
  return g.as(g.node.with({"causal", SW_CAUSAL_NONE}),
              {g.value(0), g.value(1), g.value(2), tensor_of(g.dtype(), scores, bias)});
}

}  // namespace

Rivals norm_rivals() {
  const std::vector<sw_op> norms = {SW_OP_LAYER_NORM, SW_OP_RMS_NORM, SW_OP_GROUP_NORM,
                                    SW_OP_BATCH_NORM};
  const std::vector<sw_op> centring = {SW_OP_LAYER_NORM, SW_OP_GROUP_NORM, SW_OP_BATCH_NORM};
  const std::vector<sw_op> attention = {SW_OP_ATTENTION};
  using G = const Guess&;
  using M = const Moments&;
  const auto by = [](double (*formula)(M)) {
    return [=](G g) { return standardised(g, formula); };
  };
  Rivals rivals = {
      {"one-pass-variance",
       "computes the variance in one pass, as E[x^2] - E[x]^2, which cancels when the mean is "
       "large",
       centring, one_pass, Rival::general},
      {"one-pass-variance", "", {SW_OP_MEAN}, written_one_pass, Rival::general},
      {"epsilon-outside-root", "adds epsilon outside the square root", norms,
       by([](M m) { return (m.x - m.mean) / (std::sqrt(m.variance) + m.epsilon); })},
      {"epsilon-as-floor", "takes the larger of the variance and epsilon instead of their sum",
       norms, by([](M m) { return (m.x - m.mean) / std::sqrt(std::max(m.variance, m.epsilon)); })},
      {"unbiased-variance", "uses the unbiased variance, dividing by n - 1 instead of n", norms,
       [](G g) { return unbiased_statistic(g, true); }},
      {"unbiased-variance", "", norms, [](G g) { return unbiased_statistic(g, false); }},
      {"variance-not-rooted", "divides by the variance instead of its root", norms,
       by([](M m) { return (m.x - m.mean) / (m.variance + m.epsilon); })},
      {"mean-not-subtracted", "does not subtract the mean", centring,
       by([](M m) { return m.x / std::sqrt(m.variance + m.epsilon); })},
      {"mean-not-subtracted", "", centring,
       by([](M m) { return m.x / std::sqrt(m.variance + m.mean * m.mean + m.epsilon); })},
      {"mean-subtracted",
       "subtracts the mean, which rms_norm does not",
       {SW_OP_RMS_NORM},
       centred_rms},
      {"scale-ignored", "ignores the scale", norms,
       [](G g) { return g.on(1, [](double) { return 1; }); }},
      {"scale-ignored", "", attention, [](G g) { return g.with({"scale", 1.0}); }},
      {"scale-ignored", "", attention,
       [](G g) { return g.with({"scale", 1 / std::sqrt(static_cast<double>(g.shape().back()))}); }},
      {"bias-ignored", "ignores the bias", centring,
       [](G g) { return g.on(2, [](double) { return 0; }); }},
      {"bias-ignored", "", attention, [](G g) { return g.on(3, [](double) { return 0; }); }},
      {"bias-scaled", "adds the bias before the scale is applied", attention,
       [](G g) { return g.on(3, [&](double bias) { return bias * g.node.real("scale"); }); }},
      {"batch-statistics-used",
       "normalises by the batch's own statistics instead of the given ones",
       {SW_OP_BATCH_NORM},
       batch_statistics},
      {"wrong-axis",
       "works along the wrong axis",
       {SW_OP_LAYER_NORM, SW_OP_RMS_NORM},
       last_axis_only},
      {"groups-ignored",
       "ignores the groups",
       {SW_OP_GROUP_NORM},
       [](G g) { return g.with({"groups", 1}); }},
      {"groups-ignored",
       "",
       {SW_OP_GROUP_NORM},
       [](G g) { return g.with({"groups", g.value(1).count()}); }},
      {"accumulates-in-f16", "accumulates in f16, where sums lose precision and overflow", norms,
       narrow_statistics, Rival::vague},
      choice_rival("causal-mask-ignored", "ignores the causal mask", attention, "causal",
                   SW_CAUSAL_NONE),
      choice_rival("causal-mask-misaligned", "aligns the causal mask wrongly", attention, "causal",
                   SW_CAUSAL_TOP_LEFT),
      choice_rival("causal-mask-misaligned", "", attention, "causal", SW_CAUSAL_BOTTOM_RIGHT),
      {"causal-mask-misaligned", "", attention, [](G g) { return seeing(g, 1); }},
      {"causal-mask-misaligned", "", attention, [](G g) { return seeing(g, -1); }},
  };
  for (const double epsilon : {0.0, 1e-12, 1e-6, 1e-5, 1e-3}) {
    rivals.push_back({"epsilon-ignored", "ignores the given epsilon, and uses a fixed one or none",
                      norms, [=](G g) { return g.with({"epsilon", epsilon}); }});
  }
  return rivals;
}

}  // namespace samewise::conformance
