// Rivals of the normalisations and attention.
#include "conformance/causes/registry.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance::rivals {
namespace {

// What one element of a norm is computed from.
struct Moments {
  double x, mean, variance, count, epsilon;
};

struct NormParts {
  View v;
  NormGroups groups{v.node, v.shape()};
  Numbers x = v.x();
  Numbers scale = v.x(1);
  Numbers bias = v.operands.size() > 2 ? v.x(2) : Numbers(scale.size());
  double epsilon = v.node.real("epsilon");
  bool is_given = v.operands.size() == 5;
  Numbers mean =
      is_given ? v.x(3)
               : groups.means([this](size_t i) { return v.node.op == SW_OP_RMS_NORM ? 0 : x[i]; });
  Numbers variance = is_given ? v.x(4) : groups.means([this](size_t i) {
    return std::pow(x[i] - mean[groups.group[i]], 2);
  });

  Moments at(size_t i) const {
    return {x[i], mean[groups.group[i]], variance[groups.group[i]],
            static_cast<double>(groups.size), epsilon};
  }
  double finished(size_t i, double z) const {
    return z * scale[groups.parameter[i]] + bias[groups.parameter[i]];
  }
};

Prediction standardised(const NormParts& parts, double (*formula)(const Moments&)) {
  Numbers y(parts.x.size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = parts.finished(i, formula(parts.at(i)));
  return parts.v.giving(y);
}

// How far the mean of squares minus the squared mean may lie from the variance.
double one_pass_error(sw_dtype dtype, double mean, double count) {
  return (blocked_terms(count) + 6) * Format::of_sum(dtype).roundoff() * mean * mean;
}

Prediction one_pass(View v) {
  if (v.operands.size() == 5) return {};
  const NormParts parts{v};
  Judge::Results results = v.truth;
  Expected& e = results[0];
  for (size_t i = 0; i < parts.x.size(); ++i) {
    const Moments m = parts.at(i);
    const double error = one_pass_error(v.dtype(), m.mean, m.count);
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
        one_pass_error(v.dtype(), parts.mean[c], static_cast<double>(parts.groups.size));
    results[2].low[c] -= error;
    results[2].high[c] += error;
  }
  return results;
}

// The same fault in a layer norm that is written out: at the mean of the squares of x - mean.
Prediction unfused_one_pass(View v) {
  const Node* square = v.producer(v.node.inputs[0]);
  if (square == nullptr || (square->op != SW_OP_POW && square->op != SW_OP_MUL)) return {};
  const Node* centre = v.producer(square->inputs[0], SW_OP_SUB);
  if (centre == nullptr) return {};
  const Numbers mean = numbers_of(v.run(v.node, {v.value_of(centre->inputs[0])}));
  Judge::Results results = v.truth;
  for (size_t i = 0; i < mean.size(); ++i) {
    const double error =
        one_pass_error(v.dtype(), mean[i],
                       static_cast<double>(v.value(0).count()) / static_cast<double>(mean.size()));
    results[0].low[i] -= error;
    results[0].high[i] += error;
  }
  return results;
}

double unbiased(const Moments& m) {
  return (m.x - m.mean) / std::sqrt(m.variance * m.count / (m.count - 1) + m.epsilon);
}

Prediction unbiased_statistic(View v, bool in_y_too) {
  if (v.operands.size() == 5 || (!in_y_too && v.truth.size() != 3)) return {};
  Prediction results = in_y_too ? standardised({v}, unbiased) : v.truth;
  if (results->size() != 3) return results;
  const auto count = static_cast<double>(NormGroups(v.node, v.shape()).size);
  results->at(2) =
      then(Judge::Results{v.truth[2]}, [&](double x) { return x * count / (count - 1); })->front();
  return results;
}

// Whatever overflows or rounds when the squares are kept in the 16-bit type.
Prediction narrow_statistics(View v) {
  if (v.dtype() != SW_F16 || v.operands.size() == 5) return {};
  const NormParts parts{v};
  return v.accepting([&](Wrong w) {
    const Moments m = parts.at(w.index);
    const double power = (m.variance + m.mean * m.mean) * m.count;
    const double blur = 0x1p-11 * (8 + std::sqrt(m.count)) *
                        (1 + std::abs(m.mean) / std::sqrt(m.variance + m.epsilon));
    // Dividing by an infinite deviation leaves the bias.
    const double bias = Format::of(SW_F16).nearest(parts.finished(w.index, 0));
    const bool overflows = power > 65504 && (!std::isfinite(w.got) || w.got == bias);
    return overflows || m.variance < 0x1p-14 ||
           std::abs(w.got - w.truth) <= blur * (2 + std::abs(w.truth));
  });
}

Prediction batch_statistics(View v) {
  if (v.operands.size() != 5) return {};
  const Prediction trained =
      v.as(v.node.with({"training", 1}), {v.value(0), v.value(1), v.value(2)});
  return Judge::Results{trained->front()};
}

Prediction centred_rms(View v) {
  const Tensor bias = filled(v.value(1).dtype(), v.shape(1), 0);
  return v.as({SW_OP_LAYER_NORM, {}, v.node.attributes}, {v.value(0), v.value(1), bias});
}

// Normalises along the last axis alone, with the parameters still applied in full.
Prediction last_axis_only(View v) {
  NormGroups rows(v.node.with({"axis", v.value(0).rank() - 1}), v.shape());
  rows.parameter = NormGroups(v.node, v.shape()).parameter;
  return standardised({v, rows}, [](const Moments& m) {
    return (m.x - m.mean) / std::sqrt(m.variance + m.epsilon);
  });
}

// Attention whose query i sees the keys up to i + lead.
Prediction causal_mask_shifted(View v, int64_t shift) {
  if (v.is("causal", SW_CAUSAL_NONE)) return {};
  Shape scores = v.shape();
  const int64_t queries = scores.end()[-2];
  const int64_t keys = scores.back() = v.shape(1).end()[-2];
  const int64_t lead = shift + (v.is("causal", SW_CAUSAL_BOTTOM_RIGHT) ? keys - queries : 0);
  Numbers bias = v.operands.size() == 4 ? v.x(3) : Numbers(element_count(scores));
  for (int64_t i = 0; i < std::ssize(bias); ++i) {
    if (i % keys > i / keys % queries + lead) bias[i] = -infinity;
  }
  return v.as(v.node.with({"causal", SW_CAUSAL_NONE}),
              {v.value(0), v.value(1), v.value(2), tensor_of(v.dtype(), scores, bias)});
}

}  // namespace

void add_norms(Registry& r) {
  const Ops norms = {SW_OP_LAYER_NORM, SW_OP_RMS_NORM, SW_OP_GROUP_NORM, SW_OP_BATCH_NORM};
  const Ops centring = {SW_OP_LAYER_NORM, SW_OP_GROUP_NORM, SW_OP_BATCH_NORM};
  const Ops attention = {SW_OP_ATTENTION};
  using M = const Moments&;
  const auto by = [](double (*formula)(M)) {
    return [=](View v) { return standardised({v}, formula); };
  };

  r.cause("one-pass-variance",
          "computes the variance in one pass, as E[x^2] - E[x]^2, which cancels when the mean is "
          "large")
      .rival(centring, one_pass, general)
      .rival({SW_OP_MEAN}, unfused_one_pass, general);
  r.cause("epsilon-outside-root", "adds epsilon outside the square root")
      .rival(norms, by([](M m) { return (m.x - m.mean) / (std::sqrt(m.variance) + m.epsilon); }));
  r.cause("epsilon-as-floor", "takes the larger of the variance and epsilon instead of their sum")
      .rival(norms,
             by([](M m) { return (m.x - m.mean) / std::sqrt(std::max(m.variance, m.epsilon)); }));
  r.cause("unbiased-variance", "uses the unbiased variance, dividing by n - 1 instead of n")
      .rival(norms, curried(unbiased_statistic, true))
      .rival(norms, curried(unbiased_statistic, false));
  r.cause("variance-not-rooted", "divides by the variance instead of its root")
      .rival(norms, by([](M m) { return (m.x - m.mean) / (m.variance + m.epsilon); }));
  r.cause("mean-not-subtracted", "does not subtract the mean")
      .rival(centring, by([](M m) { return m.x / std::sqrt(m.variance + m.epsilon); }))
      .rival(centring,
             by([](M m) { return m.x / std::sqrt(m.variance + m.mean * m.mean + m.epsilon); }));
  r.cause("mean-subtracted", "subtracts the mean, which rms_norm does not")
      .rival({SW_OP_RMS_NORM}, centred_rms);
  r.cause("scale-ignored", "ignores the scale")
      .rival(norms, filling(1, 1))
      .rival(attention, setting({"scale", 1.0}))
      .rival(attention, [](View v) {
        return v.with({"scale", 1 / std::sqrt(static_cast<double>(v.shape().back()))});
      });
  r.cause("bias-ignored", "ignores the bias")
      .rival(centring, filling(2, 0))
      .rival(attention, filling(3, 0));
  r.cause("bias-scaled", "adds the bias before the scale is applied").rival(attention, [](View v) {
    return v.with_operand(3, [&](double bias) { return bias * v.node.real("scale"); });
  });
  r.cause("batch-statistics-used",
          "normalises by the batch's own statistics instead of the given ones")
      .rival({SW_OP_BATCH_NORM}, batch_statistics);
  r.cause("wrong-axis", "works along the wrong axis")
      .rival({SW_OP_LAYER_NORM, SW_OP_RMS_NORM}, last_axis_only);
  r.cause("groups-ignored", "ignores the groups")
      .rival({SW_OP_GROUP_NORM}, setting({"groups", 1}))
      .rival({SW_OP_GROUP_NORM}, [](View v) { return v.with({"groups", v.value(1).count()}); });
  r.cause("accumulates-in-f16", "accumulates in f16, where sums lose precision and overflow",
          blames_precision | sums_in_f16)
      .rival(norms, narrow_statistics, vague);
  r.cause("causal-mask-ignored", "ignores the causal mask")
      .choice(attention, "causal", SW_CAUSAL_NONE);
  r.cause("causal-mask-misaligned", "aligns the causal mask wrongly")
      .choice(attention, "causal", SW_CAUSAL_TOP_LEFT)
      .choice(attention, "causal", SW_CAUSAL_BOTTOM_RIGHT)
      .rival(attention, curried(causal_mask_shifted, 1))
      .rival(attention, curried(causal_mask_shifted, -1));
  r.cause("epsilon-ignored", "ignores the given epsilon, and uses a fixed one or none");
  for (const double epsilon : {0.0, 1e-12, 1e-6, 1e-5, 1e-3})
    r.rival(norms, setting({"epsilon", epsilon}));
}

}  // namespace samewise::conformance::rivals
