// A group norm on a tensor whose channels are last, as a convolution leaves them. It takes two
// passes and keeps that layout, where a norm by rows would transpose it twice.
#include <cmath>

#include "fuse/fuse.hpp"
#include "lower/moments.hpp"

namespace samewise::onednn {
namespace {

struct GroupNormJob {
  // The count of parts does not depend on that of threads, so neither do the bits.
  static constexpr int64_t most_parts = 16;
  enum Row : uint8_t { mean_row, reciprocal_row, residue_row, statistic_rows };

  View x, y;         // [sample, row, channel]
  View scale, bias;  // For each channel.
  int64_t groups;
  double epsilon;
  bool has_relu;
  View totals = {};      // [sample, part, 2 * channel], in f64.
  View statistics = {};  // [sample, Row, channel]

  int64_t samples = x.shape[0], rows = x.shape[1], channels = x.shape[2];
  int64_t blocks = divide_up(rows, moment_block_rows);
  int64_t parts = std::min(blocks, most_parts);

  // Calls visit(block, offset) on an item's blocks.
  template <class Visit>
  void for_each_block(int64_t item, const Visit& visit) const {
    const int64_t part = item % parts;
    for (int64_t i = blocks * part / parts; i < blocks * (part + 1) / parts; ++i) {
      const int64_t row = i * moment_block_rows;
      visit(RowBlock{std::min(moment_block_rows, rows - row), channels},
            (item / parts * rows + row) * channels);
    }
  }

  const float* origin_of(const RunContext& ctx, int64_t sample) const {
    return ctx.at<float>(x) + sample * rows * channels;
  }
  float* statistic(const RunContext& ctx, int64_t sample, Row row) const {
    return ctx.at<float>(statistics) + (sample * statistic_rows + row) * channels;
  }

  void sum(const RunContext& ctx, int64_t item, uint32_t worker) const {
    double* total = ctx.at<double>(totals) + item * 2 * channels;
    std::fill_n(total, 2 * channels, 0.0);
    for_each_block(item, [&](RowBlock block, int64_t offset) {
      add_moments(block, ctx.at<float>(x) + offset, origin_of(ctx, item / parts),
                  ctx.scratch_of<float>(worker), total, total + channels);
    });
  }

  // The channels' moments become those of their group, about its first channel's origin.
  void combine(const RunContext& ctx, int64_t sample, int64_t group) const {
    const int64_t width = channels / groups, first = group * width;
    const float* origin = origin_of(ctx, sample);
    const auto count = static_cast<double>(rows);
    double total = 0, total_square = 0;
    for (int64_t c = first; c < first + width; ++c) {
      const double shift = double{origin[c]} - origin[first];
      total += count * shift;
      total_square += count * shift * shift;
      for (int64_t item = sample * parts; item < (sample + 1) * parts; ++item) {
        const double* own = ctx.at<double>(totals) + item * 2 * channels + c;
        total += own[0];
        total_square += own[channels] + 2 * shift * own[0];
      }
    }
    const auto [shift, variance] = Moments(total, total_square, count * static_cast<double>(width));
    const double reciprocal = 1 / std::sqrt(variance + epsilon);
    const auto mean = static_cast<float>(origin[first] + shift);
    const auto fill = [&](Row row, double value) {
      std::fill_n(statistic(ctx, sample, row) + first, width, static_cast<float>(value));
    };
    fill(mean_row, mean);
    fill(reciprocal_row, reciprocal);
    fill(residue_row, (double{mean} - origin[first] - shift) * reciprocal);
  }

  void normalise(const RunContext& ctx, int64_t item) const {
    const auto row = [&](Row which) { return statistic(ctx, item / parts, which); };
    const NormOutput output{row(residue_row), ctx.at<float>(scale), ctx.at<float>(bias), nullptr,
                            has_relu};
    for_each_block(item, [&](RowBlock block, int64_t offset) {
      training_loops().normalise(block, {row(mean_row), row(reciprocal_row)}, output,
                                 ctx.at<float>(x) + offset, ctx.at<float>(y) + offset);
    });
  }

  void operator()(const RunContext& ctx) const {
    const int64_t cost = rows / parts * channels;
    ctx.for_each(samples * parts, cost, [&](int64_t i, uint32_t worker) { sum(ctx, i, worker); });
    ctx.for_each(samples * groups, parts * channels / groups,
                 [&](int64_t i, uint32_t) { combine(ctx, i / groups, i % groups); });
    ctx.for_each(samples * parts, cost, [&](int64_t i, uint32_t) { normalise(ctx, i); });
  }
};

// What follows a norm that has no scale and bias of its own, as PyTorch's exporters write it.
struct GroupNormEpilogue {
  std::optional<View> scale, bias;  // Constants in the result's shape.
  bool has_relu = false;

  bool absorb(const Plan& plan, const Node& node, const sw_value& result) {
    if (has_relu) return false;
    if (node.op() == SW_OP_RELU) return has_relu = true;
    if (bias || !(node.op() == SW_OP_ADD || (node.op() == SW_OP_MUL && !scale))) return false;
    const View* operand = plan.constants.view(node.other_input(result));
    if (operand == nullptr || !operand->varies_only_along({1})) return false;
    (node.op() == SW_OP_MUL ? scale : bias) = *operand;
    return true;
  }

  View applied_to(Plan& plan, const View& x) const {
    Chain chain(plan, x.shape);
    Term y = chain.read(x);
    if (scale) y = chain.apply(SW_OP_MUL, {y, chain.read(*scale)});
    if (bias) y = chain.apply(SW_OP_ADD, {y, chain.read(*bias)});
    return chain.write(has_relu ? chain.apply(SW_OP_RELU, {y}) : y, "group_norm's epilogue");
  }
};

bool only_standardises(Plan& plan, const Node& norm) {
  const auto is_all = [&](size_t operand, float number) {
    const View* view = plan.constants.view(norm.input(operand));
    return view != nullptr && std::ranges::count(plan.read_vector(*view), number) == view->count();
  };
  return norm.output().dtype == SW_F32 && is_all(1, 1) && is_all(2, 0);
}

// `given` has its samples and then its channels first. The norm's vectors may have one entry for
// several channels.
std::optional<View> channels_last_norm(Plan& plan, const Node& norm, const View& given,
                                       const GroupNormEpilogue& after) {
  const Ints order = joined(joined({0}, axis_range(2, given.rank())), {1});
  const int64_t channels = given.shape[1];
  const Ints shape = {given.shape[0], given.count() / given.shape[0] / channels, channels};
  if (channels < 4 || shape[1] < 8 || !given.is_dense(order)) return std::nullopt;
  const auto for_each_channel = [&](size_t operand, const std::optional<View>& other) {
    const View vector = other ? other->permuted({1}) : plan.view_of(norm.input(operand));
    const View repeated = vector.broadcast_along({0}, {vector.count(), channels / vector.count()});
    return working_copy(plan, repeated, {0, 1});
  };
  const View y = plan.allocate(SW_F32, given.shape, order);
  GroupNormJob job{.x = plan.reshape(working_copy(plan, given, order).permuted(order), shape),
                   .y = plan.reshape(y.permuted(order), shape),
                   .scale = for_each_channel(1, after.scale),
                   .bias = for_each_channel(2, after.bias),
                   .groups = norm.integer("groups"),
                   .epsilon = norm.real("epsilon"),
                   .has_relu = after.has_relu};
  job.totals = plan.allocate(SW_F64, {job.samples, job.parts, 2 * channels});
  job.statistics = plan.allocate(SW_F32, {job.samples, GroupNormJob::statistic_rows, channels});
  plan.add({.name = "group_norm",
            .reads = {job.x, job.scale, job.bias},
            .writes = {job.y, job.totals, job.statistics},
            .run = job,
            .scratch_size = 3 * channels * int64_t{sizeof(float)},
            .overwritable = 1});
  return converted(plan, y, given.dtype);
}

// PyTorch exports a group norm as a reshape to [N, groups, rest], a norm of each group, and a
// reshape back. Gives those nodes, or else the norm alone.
sdk::Indices with_reshapes(const sdk::Dataflow& flow, const Grouping& grouping, size_t index) {
  const Node norm = flow.node(index);
  const size_t before = flow.producer(norm.input(0)), after = flow.sole_reader(norm.output());
  for (const size_t node : {before, after}) {
    if (!flow.has_op(node, SW_OP_RESHAPE) || !grouping.is_free(node)) return {index};
  }
  const Ints whole = sdk::shape(flow.node(before).input(0)), cut = sdk::shape(norm.input(0));
  const bool fits = flow.sole_reader(norm.input(0)) == index && whole.size() > 2 &&
                    whole == result_shape(flow.node(after)) && whole[0] == cut[0] &&
                    whole[1] % cut[1] == 0;
  return fits ? sdk::Indices{before, index, after} : sdk::Indices{index};
}

}  // namespace

void group_channel_norm(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index) {
  const Node norm = flow.node(index);
  if (norm.op() != SW_OP_GROUP_NORM || sdk::element_count(norm.output()) == 0) return;
  Ints axes = channels_first(sdk::Layout(norm.text("layout")));
  sdk::Indices members = {index};
  GroupNormEpilogue after;
  if (axes == row_major(std::ssize(axes))) {
    members = with_reshapes(flow, grouping, index);
    axes = row_major(flow.node(members[0]).input(0).rank);
    if (only_standardises(plan, norm)) {
      const sdk::Indices rest = grouping.with_epilogue(
          members.back(),
          [&](const Node& node, const sw_value& y) { return after.absorb(plan, node, y); });
      members.insert(members.end(), rest.begin() + 1, rest.end());
    }
  }
  grouping.add(members, [norm, axes, after](Plan& plan, const Nodes& nodes) {
    const View x = plan.view_of(nodes[0].input(0));
    const sw_value& result = nodes.back().output();
    if (const std::optional<View> y = channels_last_norm(plan, norm, x.permuted(axes), after)) {
      plan.define(result, y->permuted(inverse(axes)));
    } else {
      const Views in = {plan.reshape(x, result_shape(norm)), plan.view_of(norm.input(1)),
                        plan.view_of(norm.input(2))};
      const View whole = plan.reshape(lower_group_norm(plan, norm, in), x.shape);
      plan.define(result, after.applied_to(plan, whole));
    }
    return true;
  });
}

}  // namespace samewise::onednn
