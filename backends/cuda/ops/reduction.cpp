// Reductions and scans. Softmax and the norms are a reduction and then a chain, where they do not
// fit the kernel of rows.cpp.
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// The most elements that an item of a reduction takes. Each load stalls, and only a large job has
// enough other items to hide that latency.
int64_t max_lane_length_for(const View& x) { return x.count() > 1 << 20 ? 64 : 12; }

// Gives the summary's results, each dense and without `axes`.
Views summarise(Builder& b, ReduceArguments task, const View& x, Ints axes) {
  const Ints kept = other_axes(axes, x.rank());
  const Ints shape = picked(x.shape, kept);
  const int64_t rows = sdk::element_count(shape);
  axes = picked(axes, x.permuted(axes).order());
  task.type = x.dtype;
  task.length = sdk::element_count(picked(x.shape, axes));
  task.rows = walk_of(x.permuted(kept));
  task.along = walk_of(x.permuted(axes));
  task.lanes_are_adjacent = std::abs(task.along.strides[task.along.rank - 1]) == 1;
  std::vector<BufferRef> operands = {x};
  const int64_t max_lane_length = max_lane_length_for(x);
  while (task.length > max_lane_length) {
    task.lanes = (task.length - 1) / max_lane_length + 1;
    const View partials = b.allocate(SW_U8, {rows, task.lanes, sizeof(Partial)});
    b.launch(task, rows * task.lanes, {operands[0], partials});
    operands = {partials};
    task.reads_partials = true;
    task.length = task.lanes;
    task.rows = walk_of({.shape = {rows}, .strides = {task.lanes_are_adjacent ? task.lanes : 1}});
    task.along = walk_of({.shape = {task.lanes}, .strides = {task.lanes_are_adjacent ? 1 : rows}});
  }
  task.lanes = 1;
  const bool has_three = task.summary == Summary::moments || task.summary == Summary::squares;
  Views results(has_three ? 3 : task.summary == Summary::softmax ? 2 : 1);
  for (View& result : results) operands.emplace_back(result = b.allocate(task.result_type, shape));
  b.launch(task, rows, operands);
  return results;
}

// Chunks are totalled, the totals are scanned, and each chunk starts from what came before it.
View scan(Builder& b, ScanArguments task, const View& x) {
  const Lines chunks{task.lines.outer, (task.lines.length - 1) / task.chunk + 1, task.lines.inner};
  const int64_t items = chunks.outer * chunks.length * chunks.inner;
  View before;
  if (chunks.length > 1) {
    const sw_dtype wide = wide_type(task.type);
    const View totals = b.allocate(wide, {items});
    b.launch(task, items, {x, {}, {}, totals});
    before = scan(b, {{}, chunks, task.reduction, wide, wide, true, false}, totals);
  }
  View y = b.allocate(task.result_type, x.shape);
  b.launch(task, items, {x, y, before});
  return y;
}

// A result of `summarise`, at each element that it summarises.
Term& over_rows(Builder& b, const View& statistic, const Ints& axes, const Ints& shape) {
  return b.load(statistic.broadcast_along(other_axes(axes, std::ssize(shape)), shape));
}

struct Normalised {
  Term& y;
  View mean, variance;
};

// A norm over `axes` of x. The parameters vary along `parameter_axes`. All is in f64,
// so a mean that dwarfs the deviations costs no accuracy.
Normalised normalise(Builder& b, const Node& node, const View& x, const Ints& axes,
                     const Ints& parameter_axes) {
  const bool centres = node.op() != SW_OP_RMS_NORM;
  const Views statistics = summarise(b,
                                     {.summary = centres ? Summary::moments : Summary::squares,
                                      .reduction = SW_REDUCE_SUM,
                                      .result_type = SW_F64,
                                      .epsilon = node.real("epsilon")},
                                     x, axes);
  const auto parameter = [&](size_t i) {
    const View given = b.reshaped(b.view(b[node.input(i)]), picked(x.shape, parameter_axes));
    return &b.cast(b.load(given.broadcast_along(parameter_axes, x.shape)), SW_F64);
  };
  Term* y = &b.cast(b.load(x), SW_F64);
  if (centres) y = &b.apply(SW_OP_SUB, {y, &over_rows(b, statistics[0], axes, x.shape)});
  y = &b.apply(SW_OP_MUL, {y, &over_rows(b, statistics[1], axes, x.shape)});
  y = &b.apply(SW_OP_MUL, {y, parameter(1)});
  if (centres) y = &b.apply(SW_OP_ADD, {y, parameter(2)});
  return {b.cast(*y, x.dtype), statistics[0], statistics[2]};
}

void lower_inference_batch_norm(Builder& b, const Node& node, int64_t channel) {
  Term& x = b[node.input(0)];
  const sw_dtype working = at_least_f32(x.dtype());
  const auto parameter = [&](size_t i) { return &b.cast(b[node.input(i)], SW_F64); };
  const auto per_channel = [&](Term& term) {
    return &b.load(b.prepared(b.cast(term, working), {0}).broadcast_along({channel}, x.shape));
  };
  Term& epsilon = b.literal(SW_F64, {x.shape[channel]}, std::bit_cast<Word>(node.real("epsilon")));
  Term& root = b.apply(SW_OP_SQRT, {&b.apply(SW_OP_ADD, {parameter(4), &epsilon})});
  Term& scale = b.apply(SW_OP_DIV, {parameter(1), &root});
  Term& shift = b.apply(SW_OP_SUB, {parameter(2), &b.apply(SW_OP_MUL, {parameter(3), &scale})});
  Term& scaled = b.apply(SW_OP_MUL, {&b.cast(x, working), per_channel(scale)});
  b.define(node.output(), b.cast(b.apply(SW_OP_ADD, {&scaled, per_channel(shift)}), x.dtype()));
}

}  // namespace

void lower_reduce(Builder& b, const Node& node) {
  ReduceArguments task{
      .summary = Summary::mean, .reduction = SW_REDUCE_SUM, .result_type = node.output().dtype};
  if (node.op() != SW_OP_MEAN) {
    task.summary = node.op() == SW_OP_REDUCE ? Summary::combined : Summary::position;
    task.reduction = node.integer("reduction");
    task.last_wins = node.has("tie") && node.integer("tie") == SW_TIE_LAST;
  }
  const Ints axes = node.has("axes") ? Ints(node.ints("axes")) : Ints{node.integer("axis")};
  const View x = b.view(b[node.input(0)]);
  std::optional<View> y;
  if (task.summary != Summary::position && task.reduction != SW_REDUCE_PRODUCT) {
    const RowOp op = task.summary == Summary::mean     ? RowOp::mean
                     : task.reduction == SW_REDUCE_SUM ? RowOp::sum
                     : task.reduction == SW_REDUCE_MAX ? RowOp::max
                                                       : RowOp::min;
    y = launch_on_rows(b, {.op = op, .result_type = task.result_type}, x,
                       picked(axes, x.permuted(axes).order()));
  }
  b.define(node.output(), y ? *y : summarise(b, task, x, axes)[0]);
}

void lower_cumulative(Builder& b, const Node& node) {
  const View x = b.dense(b[node.input(0)]);
  const ScanArguments task{.lines = lines_of(x.shape, node.integer("axis")),
                           .reduction = static_cast<int32_t>(node.integer("reduction")),
                           .type = x.dtype,
                           .result_type = node.output().dtype,
                           .exclusive = node.flag("exclusive"),
                           .reverse = node.flag("reverse")};
  b.define(node.output(), scan(b, task, x));
}

void lower_softmax(Builder& b, const Node& node) {
  const View x = b.view(b[node.input(0)]);
  const Ints axes = {node.integer("axis")};
  const RowOp op = node.op() == SW_OP_SOFTMAX ? RowOp::softmax : RowOp::log_softmax;
  if (const auto y = launch_on_rows(b, {.op = op, .result_type = x.dtype}, x, axes)) {
    return b.define(node.output(), *y);
  }
  const sw_dtype working = at_least_f32(x.dtype);
  const Views statistics = summarise(
      b, {.summary = Summary::softmax, .reduction = SW_REDUCE_MAX, .result_type = working}, x,
      axes);
  Term& maximum = over_rows(b, statistics[0], axes, x.shape);
  Term& sum = over_rows(b, statistics[1], axes, x.shape);
  Term& shifted = b.apply(SW_OP_SUB, {&b.cast(b.load(x), working), &maximum});
  Term& y = node.op() == SW_OP_SOFTMAX
                ? b.apply(SW_OP_DIV, {&b.apply(SW_OP_EXP, {&shifted}), &sum})
                : b.apply(SW_OP_SUB, {&shifted, &b.apply(SW_OP_LOG, {&sum})});
  b.define(node.output(), b.cast(y, x.dtype));
}

void lower_layer_norm(Builder& b, const Node& node) {
  const View x = b.view(b[node.input(0)]);
  const Ints axes = axis_range(node.integer("axis"), x.rank());
  Views parameters;
  for (const sw_value* parameter : node.inputs().subspan(1)) {
    parameters.push_back(b.prepared(b[*parameter], row_major(parameter->rank)));
  }
  const RowArguments task{.op = node.op() == SW_OP_RMS_NORM ? RowOp::rms_norm : RowOp::layer_norm,
                          .result_type = x.dtype,
                          .parameter_type = parameters[0].dtype,
                          .epsilon = static_cast<float>(node.real("epsilon"))};
  if (const auto y = launch_on_rows(b, task, x, axes, parameters))
    return b.define(node.output(), *y);
  b.define(node.output(), normalise(b, node, x, axes, axes).y);
}

void group_unfused_norm(Builder& b, sdk::Constants& constants, Grouping& grouping, size_t index) {
  const std::optional<sdk::UnfusedNorm> match = sdk::match_norm(b.flow(), constants, index);
  if (!match) return;
  grouping.add(match->members, [&b, norm = *match] {
    const View x = b.view(b[*norm.x]);
    const auto parameter = [&](size_t i, float absent) {
      Term& row =
          i < norm.parameters.size()
              ? b.load(b.view(b[*norm.parameters[i]]).permuted(norm.axes))
              : b.literal(SW_F32, picked(x.shape, norm.axes), std::bit_cast<uint32_t>(absent));
      return b.prepared(row, row_major(std::ssize(norm.axes)));
    };
    Views parameters = {parameter(0, 1)};
    if (norm.is_centred) parameters.push_back(parameter(1, -0.0F));
    // Without headroom, a square overflows where its node would.
    const RowArguments task{.op = norm.is_centred ? RowOp::layer_norm : RowOp::rms_norm,
                            .result_type = SW_F32,
                            .parameter_type = SW_F32,
                            .epsilon = norm.epsilon,
                            .headroom = 1};
    const std::optional<View> y = launch_on_rows(b, task, x, norm.axes, parameters);
    if (!y) return false;
    // The kernel's RMS norm has no bias.
    const bool lacks_bias = norm.parameters.size() > parameters.size();
    b.define(b.flow().node(norm.members.back()).output(),
             lacks_bias ? b.apply(SW_OP_ADD, {&b.load(*y), &b[*norm.parameters[1]]}) : b.load(*y));
    return true;
  });
}

void lower_group_norm(Builder& b, const Node& node) {
  const sdk::Layout layout(node.text("layout"));
  const Ints shape = shape_of(node.input(0));
  Ints split = shape;
  split[layout.channel] /= node.integer("groups");
  split.insert(layout.channel, node.integer("groups"));
  const View x = b.reshaped(b.view(b[node.input(0)]), split);
  const int64_t sample = layout.outer + (layout.outer > layout.channel ? 1 : 0);
  const Ints axes = other_axes({sample, layout.channel}, x.rank());
  Term& y = normalise(b, node, x, axes, {layout.channel, layout.channel + 1}).y;
  b.define(node.output(), b.reshaped(b.view(y), shape));
}

void lower_batch_norm(Builder& b, const Node& node) {
  const int64_t channel = sdk::Layout(node.text("layout")).channel;
  if (!node.flag("training")) return lower_inference_batch_norm(b, node, channel);
  const View x = b.view(b[node.input(0)]);
  const Normalised result = normalise(b, node, x, other_axes({channel}, x.rank()), {channel});
  b.define(node.output(0), result.y);
  b.define(node.output(1), b.cast(b.load(result.mean), node.output(1).dtype));
  b.define(node.output(2), b.cast(b.load(result.variance), node.output(2).dtype));
}

}  // namespace samewise::cuda
