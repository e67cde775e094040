// Batch norm in training, and its gradient. Each takes two passes over memory: one sums, a block of
// rows at a time in f32 and across blocks in f64, and one applies what was found.
#include <cmath>
#include <samewise/sdk/layout.hpp>

#include "training/loops.hpp"
#include "training/training.hpp"

namespace samewise::onednn {
namespace {

// A tensor with its channels last, cut into blocks of rows, and those into a part for each thread.
class ChannelRows {
 public:
  ChannelRows(Plan& plan, const Node& node, const View& x) : order_(x.order()), shape_(x.shape) {
    const int64_t axis = sdk::Layout(node.text("layout")).channel;
    erase(order_, axis);
    order_.push_back(axis);
    channels = x.shape[axis];
    rows = x.count() / channels;
    blocks_ = divide_up(rows, block_rows);
    parts_ = std::min(blocks_, static_cast<int64_t>(plan.threads));
    // Parts are a cache line apart.
    totals = plan.allocate(SW_F64, {parts_, 2 * channels + 8});
  }

  View arranged(Plan& plan, const View& x) const { return working_copy(plan, x, order_); }
  std::optional<View> arranged(Plan& plan, const std::optional<View>& x) const {
    return x ? std::optional(arranged(plan, *x)) : std::nullopt;
  }
  View allocate(Plan& plan) const { return plan.allocate(SW_F32, shape_, order_); }
  View vector(Plan& plan) const { return plan.allocate(SW_F32, {channels}); }

  // Calls visit(block, offset).
  template <class Visit>
  void for_each_block(const Frame& frame, const Visit& visit) const {
    frame.for_each(blocks_, block_rows * channels, [&](int64_t index, uint32_t) {
      visit(block(index), index * block_rows * channels);
    });
  }

  // Calls add(block, offset, scratch, first, second), which adds to two totals for each channel.
  template <class Add>
  void sum_blocks(const Frame& frame, const Add& add) const {
    frame.for_each(parts_, rows / parts_ * channels, [&](int64_t part, uint32_t worker) {
      double* first = frame.at<double>(totals) + part * totals.strides[0];
      std::fill_n(first, 2 * channels, 0.0);
      for (int64_t i = blocks_ * part / parts_; i < blocks_ * (part + 1) / parts_; ++i) {
        add(block(i), i * block_rows * channels, frame.scratch_of<float>(worker), first,
            first + channels);
      }
    });
  }

  std::pair<double, double> totals_of(const Frame& frame, int64_t channel) const {
    std::pair<double, double> sums;
    for (int64_t part = 0; part < parts_; ++part) {
      const double* first = frame.at<double>(totals) + part * totals.strides[0];
      sums.first += first[channel];
      sums.second += first[channels + channel];
    }
    return sums;
  }

  int64_t scratch_size() const { return 3 * channels * int64_t{sizeof(float)}; }

  int64_t rows, channels;
  View totals;

 private:
  static constexpr int64_t block_rows = 32;

  RowBlock block(int64_t index) const {
    return {std::min(block_rows, rows - index * block_rows), channels};
  }

  Ints order_, shape_;
  int64_t blocks_, parts_;
};

const float* at_or_null(const Frame& frame, const std::optional<View>& x, int64_t offset) {
  return x ? frame.at<float>(*x) + offset : nullptr;
}

View parameter_vector(Plan& plan, const View& x) { return working_copy(plan, x, {0}); }

struct BatchStatistics {
  View mean, variance, reciprocal;
  View residue;  // What the rounding of the mean takes from z.
};

// The totals are of distances from the first row. That row is within sqrt(rows) deviations of the
// mean, so the variance loses little of f64's precision.
BatchStatistics batch_statistics(Plan& plan, const ChannelRows& rows, const View& x,
                                 double epsilon) {
  const BatchStatistics s{rows.vector(plan), rows.vector(plan), rows.vector(plan),
                          rows.vector(plan)};
  const auto run = [=](const Frame& frame) {
    const float* origin = frame.at<float>(x);
    const int64_t channels = rows.channels;
    rows.sum_blocks(frame, [&](RowBlock block, int64_t offset, float* mean, double* total,
                               double* total_square) {
      float* sums = mean + channels;
      float* squares = sums + channels;
      training_loops().moments(block, origin + offset, mean, sums, squares);
      const auto count = static_cast<double>(block.rows);
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        const double shift = double{mean[c]} - origin[c];
        total[c] += count * shift + sums[c];
        total_square[c] += squares[c] + shift * (count * shift + 2.0 * sums[c]);
      }
    });
    const auto count = static_cast<double>(rows.rows);
    for (int64_t c = 0; c < channels; ++c) {
      const auto [total, total_square] = rows.totals_of(frame, c);
      const double shift = total / count;
      const double variance = std::max(total_square / count - shift * shift, 0.0);
      const double reciprocal = 1 / std::sqrt(variance + epsilon);
      const auto mean = static_cast<float>(origin[c] + shift);
      frame.at<float>(s.mean)[c] = mean;
      frame.at<float>(s.variance)[c] = static_cast<float>(variance);
      frame.at<float>(s.reciprocal)[c] = static_cast<float>(reciprocal);
      frame.at<float>(s.residue)[c] =
          static_cast<float>((double{mean} - origin[c] - shift) * reciprocal);
    }
  };
  plan.add({.name = "batch_norm statistics",
            .reads = {x},
            .writes = {s.mean, s.variance, s.reciprocal, s.residue, rows.totals},
            .run = run,
            .scratch_size = rows.scratch_size()});
  return s;
}

// The gradient of a batch norm, as its two steps share it.
struct NormGradient {
  ChannelRows rows;
  double epsilon;
  View x, scale, mean, variance, given;
  std::optional<View> addend, gate;
  View dy = {};  // `given`, unless there is a gate.
  View dscale = {}, dbias = {}, reciprocal = {}, mean_dy = {}, mean_dy_z = {}, slope = {}, dx = {};

  Standardiser standardiser(const Frame& frame) const {
    return {frame.at<float>(mean), frame.at<float>(reciprocal)};
  }

  void sum(const Frame& frame) const {
    const int64_t channels = rows.channels;
    for (int64_t c = 0; c < channels; ++c) {
      const double root = std::sqrt(frame.at<float>(variance)[c] + epsilon);
      frame.at<float>(reciprocal)[c] = static_cast<float>(1 / root);
      frame.at<float>(slope)[c] = static_cast<float>(frame.at<float>(scale)[c] / root);
    }
    rows.sum_blocks(frame, [&](RowBlock block, int64_t offset, float* sums, double* total,
                               double* total_product) {
      const NormSeed seed{frame.at<float>(given) + offset, at_or_null(frame, addend, offset),
                          at_or_null(frame, gate, offset), frame.at<float>(dy) + offset};
      training_loops().seed_sums(block, standardiser(frame), seed, frame.at<float>(x) + offset,
                                 sums, sums + channels);
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        total[c] += sums[c];
        total_product[c] += sums[channels + c];
      }
    });
    const auto count = static_cast<double>(rows.rows);
    for (int64_t c = 0; c < channels; ++c) {
      const auto [total, total_product] = rows.totals_of(frame, c);
      frame.at<float>(dbias)[c] = static_cast<float>(total);
      frame.at<float>(dscale)[c] = static_cast<float>(total_product);
      frame.at<float>(mean_dy)[c] = static_cast<float>(total / count);
      frame.at<float>(mean_dy_z)[c] = static_cast<float>(total_product / count);
    }
  }

  void apply(const Frame& frame) const {
    const NormSlopes slopes{frame.at<float>(mean_dy), frame.at<float>(mean_dy_z),
                            frame.at<float>(slope)};
    rows.for_each_block(frame, [&](RowBlock block, int64_t offset) {
      training_loops().norm_gradient(block, standardiser(frame), slopes,
                                     frame.at<float>(x) + offset, frame.at<float>(dy) + offset,
                                     frame.at<float>(dx) + offset);
    });
  }
};

Step summing_step(const std::shared_ptr<const NormGradient>& g) {
  Step step{.name = "batch_norm_grad sums",
            .reads = {g->given},
            .run = [g](const Frame& frame) { g->sum(frame); },
            .scratch_size = g->rows.scratch_size()};
  if (g->addend) step.reads.push_back(*g->addend);
  if (g->gate) {
    step.reads.push_back(*g->gate);
    step.writes.push_back(g->dy);
    step.overwritable = step.reads.size();
  }
  step.reads.insert(step.reads.end(), {g->x, g->scale, g->mean, g->variance});
  step.writes.insert(step.writes.end(), {g->dscale, g->dbias, g->reciprocal, g->mean_dy,
                                         g->mean_dy_z, g->slope, g->rows.totals});
  return step;
}

}  // namespace

Views lower_batch_norm(Plan& plan, const Node& node, const Views& in, const NormEnding& ending) {
  const ChannelRows rows(plan, node, in[0]);
  const View x = rows.arranged(plan, in[0]);
  const BatchStatistics s = batch_statistics(plan, rows, x, node.real("epsilon"));
  const std::optional<View> addend = rows.arranged(plan, ending.addend);
  const View scale = parameter_vector(plan, in[1]);
  const View bias = parameter_vector(plan, in[2]);
  const View y = rows.allocate(plan);
  Step step{.name = "batch_norm", .reads = {x}, .writes = {y}};
  if (addend) step.reads.push_back(*addend);
  step.overwritable = step.reads.size();
  step.reads.insert(step.reads.end(), {scale, bias, s.mean, s.reciprocal, s.residue});
  step.run = [=, rectifies = ending.rectifies](const Frame& frame) {
    const Standardiser by{frame.at<float>(s.mean), frame.at<float>(s.reciprocal)};
    rows.for_each_block(frame, [&](RowBlock block, int64_t offset) {
      const NormOutput output{frame.at<float>(s.residue), frame.at<float>(scale),
                              frame.at<float>(bias), at_or_null(frame, addend, offset), rectifies};
      training_loops().normalise(block, by, output, frame.at<float>(x) + offset,
                                 frame.at<float>(y) + offset);
    });
  };
  plan.add(std::move(step));
  return {converted(plan, y, in[0].dtype), converted(plan, s.mean, in[1].dtype),
          converted(plan, s.variance, in[1].dtype)};
}

Views lower_batch_norm_grad(Plan& plan, const Node& node, const Views& in,
                            const NormOpening& opening) {
  const ChannelRows rows(plan, node, in[0]);
  const auto g = std::make_shared<NormGradient>(NormGradient{
      rows, node.real("epsilon"), rows.arranged(plan, in[0]), parameter_vector(plan, in[1]),
      parameter_vector(plan, in[2]), parameter_vector(plan, in[3]), rows.arranged(plan, in[4]),
      rows.arranged(plan, opening.addend), rows.arranged(plan, opening.gate)});
  g->dy = g->gate ? rows.allocate(plan) : g->given;
  g->dx = rows.allocate(plan);
  for (View* vector :
       {&g->dscale, &g->dbias, &g->reciprocal, &g->mean_dy, &g->mean_dy_z, &g->slope}) {
    *vector = rows.vector(plan);
  }
  plan.add(summing_step(g));
  plan.add({.name = "batch_norm_grad",
            .reads = {g->dy, g->x, g->mean, g->reciprocal, g->mean_dy, g->mean_dy_z, g->slope},
            .writes = {g->dx},
            .run = [g](const Frame& frame) { g->apply(frame); },
            .overwritable = 2});
  return {converted(plan, g->dx, in[0].dtype), converted(plan, g->dscale, in[1].dtype),
          converted(plan, g->dbias, in[1].dtype), g->dy};
}

}  // namespace samewise::onednn
