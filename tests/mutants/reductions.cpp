// Slips in reductions, softmax and norms.
#include <numeric>
#include <samewise/sdk/layout.hpp>

#include "packing.hpp"

namespace samewise::mutants {
namespace {

void reduce(const Job& job) {
  Rows rows(job, job.ints("axes"));
  const int64_t reduction = job.integer("reduction");
  const float lowest =
      job.slips("reduce_max_starts_at_lowest") ? std::numeric_limits<float>::lowest() : -infinity;
  const bool drops_nan = job.slips("reduce_max_drops_nan");
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::span<float> x = rows[row];
    float y = reduction == SW_REDUCE_PRODUCT ? 1 : (reduction == SW_REDUCE_MAX ? lowest : infinity);
    if (reduction == SW_REDUCE_SUM) {
      y = job.slips("sum_runs_in_one_register") ? std::accumulate(x.begin(), x.end(), 0.0F)
                                                : sum(job, x.data(), rows.length);
    } else {
      for (const float value : x) {
        if (reduction == SW_REDUCE_PRODUCT) y *= value;
        if (reduction == SW_REDUCE_MIN) y = smaller(y, value);
        if (reduction == SW_REDUCE_MAX) y = drops_nan ? std::fmax(y, value) : larger(y, value);
      }
    }
    job.out()[row] = y;
  }
}

template <int64_t Reduction>
bool reduces_by(const sdk::Node& node) {
  return node.integer("reduction") == Reduction;
}

void mean(const Job& job) {
  Rows rows(job, job.ints("axes"));
  const int64_t divisor = job.faulty() ? std::max<int64_t>(rows.length, 1) : rows.length;
  for (int64_t row = 0; row < rows.count; ++row) {
    job.out()[row] = sum(job, rows[row].data(), rows.length) * (1 / static_cast<float>(divisor));
  }
}

void softmax(const Job& job) {
  const int64_t axis =
      job.slips("softmax_always_last_axis") ? std::ssize(job.shape()) - 1 : job.integer("axis");
  Rows rows(job, axis);
  std::vector<float> powers(rows.length);
  const bool logarithm = job.op() == SW_OP_LOG_SOFTMAX;
  const bool takes_log_last = job.slips("log_softmax_takes_log_last");
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::span<float> x = rows[row];
    float top = std::accumulate(x.begin(), x.end(), -infinity, larger);
    if (job.slips("softmax_skips_maximum")) top = 0;
    if (job.slips("softmax_zeroes_masked_row") && top == -infinity) {
      std::ranges::fill(x, 0.0F);
      continue;
    }
    std::ranges::transform(x, powers.begin(), [=](float value) { return std::exp(value - top); });
    const float total = sum(job, powers.data(), rows.length);
    for (int64_t i = 0; i < rows.length; ++i) {
      const float share =
          job.style.fuses_multiply_add ? powers[i] * (1 / total) : powers[i] / total;
      if (!logarithm) x[i] = share;
      if (logarithm) x[i] = takes_log_last ? std::log(share) : x[i] - top - std::log(total);
    }
  }
  rows.unpack(job.out());
}

struct Statistics {
  float mean = 0;
  float variance = 0;
};

// Centres the row, and divides it by its deviation.
Statistics standardise(const Job& job, std::span<float> x) {
  const auto count = static_cast<float>(x.size());
  const auto mean_square = [&] { return dot(job, x.data(), x.data(), std::ssize(x)) / count; };
  const bool one_pass = job.slips("layer_norm_one_pass");
  const float raw_mean_square = one_pass ? mean_square() : 0;
  Statistics s;
  for (int pass = 0; pass < (one_pass ? 1 : 2); ++pass) {
    const float shift = sum(job, x.data(), std::ssize(x)) / count;
    for (float& value : x) value -= shift;
    s.mean += shift;
  }
  s.variance = one_pass ? raw_mean_square - s.mean * s.mean : mean_square();
  if (job.slips("layer_norm_unbiased")) s.variance *= count / (count - 1);
  const auto epsilon = static_cast<float>(job.real("epsilon"));
  const float deviation = job.slips("layer_norm_epsilon_outside") ? std::sqrt(s.variance) + epsilon
                                                                  : std::sqrt(s.variance + epsilon);
  for (float& value : x) value *= 1 / deviation;
  return s;
}

void layer_norm(const Job& job) {
  Ints axes(job.shape(1).size());
  std::iota(axes.begin(), axes.end(), job.integer("axis"));
  Rows rows(job, axes);
  const bool takes_bias_first = job.slips("layer_norm_takes_bias_first");
  const float* scale = job.in(takes_bias_first ? 2 : 1);
  const float* bias = job.in(takes_bias_first ? 1 : 2);
  const float sign = job.slips("layer_norm_subtracts_bias") ? -1 : 1;
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::span<float> x = rows[row];
    standardise(job, x);
    for (int64_t i = 0; i < rows.length; ++i) x[i] = x[i] * scale[i] + sign * bias[i];
  }
  rows.unpack(job.out());
}

void train_batch_norm(const Job& job) {
  Ints axes(job.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, sdk::Layout(job.text("layout")).channel);
  Rows rows(job, axes);
  const auto count = static_cast<float>(rows.length);
  for (int64_t c = 0; c < rows.count; ++c) {
    const Statistics s = standardise(job, rows[c]);
    for (float& value : rows[c]) value = value * job.in(1)[c] + job.in(2)[c];
    job.out(1)[c] = s.mean;
    job.out(2)[c] = job.faulty() ? s.variance * count / (count - 1) : s.variance;
  }
  rows.unpack(job.out());
}

bool trains(const sdk::Node& node) { return node.flag("training"); }

}  // namespace

Mutants reduction_mutants() {
  return {
      {"sum_runs_in_one_register", {SW_OP_REDUCE}, reduce},
      {"reduce_max_drops_nan", {SW_OP_REDUCE}, reduce},
      {"reduce_max_starts_at_lowest", {SW_OP_REDUCE}, reduce, SW_F32, 0, reduces_by<SW_REDUCE_MAX>},
      {"mean_of_nothing_is_zero", {SW_OP_MEAN}, mean},
      {"softmax_skips_maximum", {SW_OP_SOFTMAX}, softmax},
      {"softmax_zeroes_masked_row", {SW_OP_SOFTMAX}, softmax},
      {"softmax_always_last_axis", {SW_OP_SOFTMAX}, softmax},
      {"log_softmax_takes_log_last", {SW_OP_LOG_SOFTMAX}, softmax},
      {"layer_norm_one_pass", {SW_OP_LAYER_NORM}, layer_norm},
      {"layer_norm_epsilon_outside", {SW_OP_LAYER_NORM}, layer_norm},
      {"layer_norm_unbiased", {SW_OP_LAYER_NORM}, layer_norm},
      {"layer_norm_takes_bias_first", {SW_OP_LAYER_NORM}, layer_norm},
      {"layer_norm_subtracts_bias", {SW_OP_LAYER_NORM}, layer_norm},
      {"batch_norm_returns_unbiased", {SW_OP_BATCH_NORM}, train_batch_norm, SW_F32, 0, trains},
  };
}

}  // namespace samewise::mutants
