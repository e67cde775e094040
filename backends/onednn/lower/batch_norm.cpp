// Batch norm in training, and its gradient. Each takes two passes over memory: one sums, a block of
// rows at a time in f32 and across blocks in f64, and one applies what was found.
#include <cmath>

#include "lower/moments.hpp"
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// A tensor with its channels last, cut into blocks of rows, and those into a part for each thread.
class ChannelRows {
 public:
  ChannelRows(Plan& plan, const Node& node, const View& x) : shape_(x.shape) {
    const int64_t axis = sdk::Layout(node.text("layout")).channel;
    order_ = moved_last(x.order(), {axis});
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
  void for_each_block(const RunContext& ctx, const Visit& visit) const {
    ctx.for_each(blocks_, block_rows * channels, [&](int64_t index, uint32_t) {
      visit(block(index), index * block_rows * channels);
    });
  }

  // Calls add(block, offset, scratch, first, second), which adds to two totals for each channel.
  template <class Add>
  void sum_blocks(const RunContext& ctx, const Add& add) const {
    ctx.for_each(parts_, rows / parts_ * channels, [&](int64_t part, uint32_t worker) {
      double* first = ctx.at<double>(totals) + part * totals.strides[0];
      std::fill_n(first, 2 * channels, 0.0);
      for (int64_t i = blocks_ * part / parts_; i < blocks_ * (part + 1) / parts_; ++i) {
        add(block(i), i * block_rows * channels, ctx.scratch_of<float>(worker), first,
            first + channels);
      }
    });
  }

  std::pair<double, double> totals_of(const RunContext& ctx, int64_t channel) const {
    std::pair<double, double> sums;
    for (int64_t part = 0; part < parts_; ++part) {
      const double* first = ctx.at<double>(totals) + part * totals.strides[0];
      sums.first += first[channel];
      sums.second += first[channels + channel];
    }
    return sums;
  }

  int64_t scratch_size() const { return 3 * channels * int64_t{sizeof(float)}; }

  int64_t rows, channels;
  View totals;

 private:
  static constexpr int64_t block_rows = moment_block_rows;

  RowBlock block(int64_t index) const {
    return {std::min(block_rows, rows - index * block_rows), channels};
  }

  Ints order_, shape_;
  int64_t blocks_, parts_;
};

const float* at_or_null(const RunContext& ctx, const std::optional<View>& x, int64_t offset) {
  return x ? ctx.at<float>(*x) + offset : nullptr;
}

struct BatchStatistics {
  View mean, variance, reciprocal;
  View residue;  // What the rounding of the mean takes from z.
};

BatchStatistics batch_statistics(Plan& plan, const ChannelRows& rows, const View& x,
                                 double epsilon) {
  const BatchStatistics s{rows.vector(plan), rows.vector(plan), rows.vector(plan),
                          rows.vector(plan)};
  const auto run = [=](const RunContext& ctx) {
    const float* origin = ctx.at<float>(x);
    const int64_t channels = rows.channels;
    rows.sum_blocks(ctx, [&](RowBlock block, int64_t offset, auto... scratch_and_totals) {
      add_moments(block, origin + offset, origin, scratch_and_totals...);
    });
    const auto count = static_cast<double>(rows.rows);
    for (int64_t c = 0; c < channels; ++c) {
      const auto [total, total_square] = rows.totals_of(ctx, c);
      const auto [shift, variance] = Moments(total, total_square, count);
      const double reciprocal = 1 / std::sqrt(variance + epsilon);
      const auto mean = static_cast<float>(origin[c] + shift);
      ctx.at<float>(s.mean)[c] = mean;
      ctx.at<float>(s.variance)[c] = static_cast<float>(variance);
      ctx.at<float>(s.reciprocal)[c] = static_cast<float>(reciprocal);
      ctx.at<float>(s.residue)[c] =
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

  ChannelStatistics statistics(const RunContext& ctx) const {
    return {ctx.at<float>(mean), ctx.at<float>(reciprocal)};
  }

  void sum(const RunContext& ctx) const {
    const int64_t channels = rows.channels;
    for (int64_t c = 0; c < channels; ++c) {
      const double root = std::sqrt(ctx.at<float>(variance)[c] + epsilon);
      ctx.at<float>(reciprocal)[c] = static_cast<float>(1 / root);
      ctx.at<float>(slope)[c] = static_cast<float>(ctx.at<float>(scale)[c] / root);
    }
    rows.sum_blocks(ctx, [&](RowBlock block, int64_t offset, float* sums, double* total,
                             double* total_product) {
      const NormGradInput seed{ctx.at<float>(given) + offset, at_or_null(ctx, addend, offset),
                               at_or_null(ctx, gate, offset), ctx.at<float>(dy) + offset};
      training_loops().gradient_sums(block, statistics(ctx), seed, ctx.at<float>(x) + offset, sums,
                                     sums + channels);
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) {
        total[c] += sums[c];
        total_product[c] += sums[channels + c];
      }
    });
    const auto count = static_cast<double>(rows.rows);
    for (int64_t c = 0; c < channels; ++c) {
      const auto [total, total_product] = rows.totals_of(ctx, c);
      ctx.at<float>(dbias)[c] = static_cast<float>(total);
      ctx.at<float>(dscale)[c] = static_cast<float>(total_product);
      ctx.at<float>(mean_dy)[c] = static_cast<float>(total / count);
      ctx.at<float>(mean_dy_z)[c] = static_cast<float>(total_product / count);
    }
  }

  void apply(const RunContext& ctx) const {
    const NormSlopes slopes{ctx.at<float>(mean_dy), ctx.at<float>(mean_dy_z), ctx.at<float>(slope)};
    rows.for_each_block(ctx, [&](RowBlock block, int64_t offset) {
      training_loops().norm_gradient(block, statistics(ctx), slopes, ctx.at<float>(x) + offset,
                                     ctx.at<float>(dy) + offset, ctx.at<float>(dx) + offset);
    });
  }
};

}  // namespace

bool is_training_norm(const Node& node) {
  const bool trains = node.op() == SW_OP_BATCH_NORM && node.flag("training");
  return (trains || node.op() == SW_OP_BATCH_NORM_GRAD) && sdk::element_count(node.input(0)) != 0;
}

Views lower_batch_norm(Plan& plan, const Node& node, const Views& in,
                       const NormEpilogue& epilogue) {
  const ChannelRows rows(plan, node, in[0]);
  const View x = rows.arranged(plan, in[0]);
  const BatchStatistics s = batch_statistics(plan, rows, x, node.real("epsilon"));
  const std::optional<View> addend = rows.arranged(plan, epilogue.addend);
  const View scale = working_copy(plan, in[1], {0});
  const View bias = working_copy(plan, in[2], {0});
  const View y = rows.allocate(plan);
  Step step{.name = "batch_norm", .reads = {x}, .writes = {y}};
  if (addend) step.reads.push_back(*addend);
  step.overwritable = step.reads.size();
  step.reads.insert(step.reads.end(), {scale, bias, s.mean, s.reciprocal, s.residue});
  step.run = [=, has_relu = epilogue.has_relu](const RunContext& ctx) {
    const ChannelStatistics by{ctx.at<float>(s.mean), ctx.at<float>(s.reciprocal)};
    rows.for_each_block(ctx, [&](RowBlock block, int64_t offset) {
      const NormOutput output{ctx.at<float>(s.residue), ctx.at<float>(scale), ctx.at<float>(bias),
                              at_or_null(ctx, addend, offset), has_relu};
      training_loops().normalise(block, by, output, ctx.at<float>(x) + offset,
                                 ctx.at<float>(y) + offset);
    });
  };
  plan.add(std::move(step));
  return {converted(plan, y, in[0].dtype), converted(plan, s.mean, in[1].dtype),
          converted(plan, s.variance, in[1].dtype)};
}

Views lower_batch_norm_grad(Plan& plan, const Node& node, const Views& in,
                            const NormGradPrologue& prologue) {
  const ChannelRows rows(plan, node, in[0]);
  const auto g = std::make_shared<NormGradient>(NormGradient{
      rows, node.real("epsilon"), rows.arranged(plan, in[0]), working_copy(plan, in[1], {0}),
      working_copy(plan, in[2], {0}), working_copy(plan, in[3], {0}), rows.arranged(plan, in[4]),
      rows.arranged(plan, prologue.addend), rows.arranged(plan, prologue.gate)});
  g->dy = g->gate ? rows.allocate(plan) : g->given;
  g->dx = rows.allocate(plan);
  for (View* vector :
       {&g->dscale, &g->dbias, &g->reciprocal, &g->mean_dy, &g->mean_dy_z, &g->slope}) {
    *vector = rows.vector(plan);
  }
  Step step{.name = "batch_norm_grad sums",
            .reads = {g->given},
            .run = [g](const RunContext& ctx) { g->sum(ctx); },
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
  plan.add(std::move(step));
  plan.add({.name = "batch_norm_grad",
            .reads = {g->dy, g->x, g->mean, g->reciprocal, g->mean_dy, g->mean_dy_z, g->slope},
            .writes = {g->dx},
            .run = [g](const RunContext& ctx) { g->apply(ctx); },
            .overwritable = 2});
  return {converted(plan, g->dx, in[0].dtype), converted(plan, g->dscale, in[1].dtype),
          converted(plan, g->dbias, in[1].dtype), g->dy};
}

}  // namespace samewise::onednn
