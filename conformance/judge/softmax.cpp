// Bounds of softmax, log_softmax and attention.
#include "conformance/judge/bounds.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

// One row of scores. In units of the roundoff, e^(x - m) is off by 8 for the function, and by
// 3 |x - m| for the rounding of the difference and of its product with log2(e).
struct ScoreRow {
  Numbers score;
  Numbers radius;
  double roundoff;

  double top = -infinity;
  double total = 0;
  double total_error = 0;  // Of the logarithm of the total.

  void accumulate() {
    top = -infinity;
    total = 0;
    for (const double x : score) top = std::max(top, x);
    double raised = 0;
    double lowered = 0;
    for (size_t j = 0; j < score.size(); ++j) {
      const double power = std::exp(score[j] - top);
      const double error = exponent_error(j);
      total += power;
      raised += error < 1 ? power * std::expm1(error) : std::exp(score[j] - top + error);
      lowered -= power * std::expm1(-error);
    }
    // A one-pass kernel rescales its total as the maximum rises, with a few more exponentials.
    const double adding = (blocked_terms(static_cast<double>(score.size())) + 24) * roundoff;
    total_error = std::max(std::log1p(raised / total), -std::log1p(-lowered / total)) + adding;
  }

  double exponent_error(size_t j) const {
    return score[j] == -infinity ? 0 : radius[j] + (8 + 3 * (top - score[j])) * roundoff;
  }

  double weight(size_t j) const { return std::exp(score[j] - top) / total; }

  double weight_error(size_t j) const {
    const double error = exponent_error(j) + total_error;
    if (error < 1) return weight(j) * std::expm1(error);
    return std::exp(score[j] - top + error) / total;
  }

  double logarithm_error(size_t j) const {
    if (score[j] == -infinity) return total_error;
    // The second term is for x - (m + log(total)), which rounds at the size of m.
    return exponent_error(j) + total_error +
           (10 * std::abs(std::log(total)) + std::abs(top)) * roundoff;
  }
};

// Attention on dense, row-major operands.
struct AttentionBound {
  const JudgedNode& judged;
  std::vector<Ball> in = balls_of(judged);
  Format accumulator = Format::of_sum(judged.dtypes[0]);
  double narrowing = narrowing_error(judged.judge.allow(), judged.dtypes[0]);
  int64_t queries = judged.value(0).shape().end()[-2];
  int64_t depth = judged.value(0).shape().back();
  int64_t keys = judged.value(1).shape().end()[-2];
  int64_t width = judged.value(2).shape().back();

  Expected expect() const {
    Numbers truth = std::move(judged.in_f64(list_of(in, &Ball::centre))[0]);
    Numbers radius(truth.size());
    const Ball& v = in[2];
    const double mixing = (static_cast<double>(keys) + 4) * accumulator.roundoff() + narrowing;
    for (int64_t query = 0; query * width < std::ssize(truth); ++query) {
      const ScoreRow row = scores(query);
      for (int64_t j = 0; j < keys; ++j) {
        const double weight = row.weight(j);
        const double error = row.weight_error(j) + accumulator.tiny();
        for (int64_t e = 0; e < width; ++e) {
          const int64_t at = (query / queries * keys + j) * width + e;
          const double size = std::abs(v.centre[at]);
          radius[query * width + e] += (error + mixing * weight) * size +
                                       (weight + error) * v.radius_at(at) + accumulator.tiny();
        }
      }
    }
    Expected result = around(judged.dtypes[0], judged.shapes[0], std::move(truth), radius);
    // The values of unseen keys may be skipped, so a NaN among them need not show.
    const bool may_skip = judged.node.integer("causal") != SW_CAUSAL_NONE || in.size() == 4;
    if (may_skip && std::ranges::any_of(v.centre, is_non_finite))
      return anything_like(result.value);
    result.terms = static_cast<double>(keys);
    return result;
  }

  ScoreRow scores(int64_t query) const {
    const double scale = judged.node.real("scale");
    const int64_t causal = judged.node.integer("causal");
    const int64_t lead = causal == SW_CAUSAL_BOTTOM_RIGHT ? keys - queries : 0;
    const double rounding = (static_cast<double>(depth) + 6) * accumulator.roundoff();
    ScoreRow row{Numbers(keys, -infinity), Numbers(keys), accumulator.roundoff()};
    for (int64_t j = 0; j < keys; ++j) {
      if (causal != SW_CAUSAL_NONE && j > query % queries + lead) break;
      double sum = 0;
      double size = 0;
      double widest = 0;
      for (int64_t d = 0; d < depth; ++d) {
        const int64_t q = query * depth + d;
        const int64_t k = (query / queries * keys + j) * depth + d;
        sum += in[0].centre[q] * in[1].centre[k];
        size += std::abs(in[0].centre[q] * in[1].centre[k]);
        widest += (std::abs(in[0].centre[q]) + in[0].radius_at(q)) *
                  (std::abs(in[1].centre[k]) + in[1].radius_at(k));
      }
      const double bias = in.size() == 4 ? in[3].centre[query * keys + j] : 0;
      row.score[j] = sum * scale + bias;
      row.radius[j] = std::abs(scale) * (widest - size + (rounding + narrowing) * widest) +
                      3 * accumulator.roundoff() * std::abs(bias) +
                      (in.size() == 4 ? in[3].radius_at(query * keys + j) : 0);
      if (widest * std::max(std::abs(scale), 1.0) > accumulator.max) row.radius[j] = infinity;
    }
    row.accumulate();
    return row;
  }
};

Judge::Results softmax_bands(const JudgedNode& judged, bool is_log) {
  const Ball x(*judged.operands[0]);
  const Format accumulator = Format::of_sum(judged.dtypes[0]);
  const Rows rows(judged.shapes[0], judged.node.integer("axis"));
  Numbers radius(x.centre.size());
  ScoreRow row{Numbers(rows.length), Numbers(rows.length), accumulator.roundoff()};
  for (int64_t r = 0; r < rows.count; ++r) {
    for (int64_t j = 0; j < rows.length; ++j) {
      row.score[j] = x.centre[rows.index(r, j)];
      row.radius[j] = x.radius_at(rows.index(r, j));
    }
    row.accumulate();
    for (int64_t j = 0; j < rows.length; ++j) {
      radius[rows.index(r, j)] =
          is_log ? row.logarithm_error(j) : row.weight_error(j) + 2 * accumulator.tiny();
    }
  }
  Expected result =
      around(judged.dtypes[0], judged.shapes[0], std::move(judged.in_f64({x.centre})[0]), radius);
  result.terms = 1;
  return {std::move(result)};
}

}  // namespace

Judge::Results softmax_bound(const JudgedNode& judged) { return softmax_bands(judged, false); }
Judge::Results log_softmax_bound(const JudgedNode& judged) { return softmax_bands(judged, true); }

Judge::Results attention_bound(const JudgedNode& judged) {
  return {AttentionBound{judged}.expect()};
}

}  // namespace samewise::conformance
