// Softmax and the norms, a row at a time. oneDNN's softmax gives zeros beside a NaN.
#include "lower/strips.hpp"

namespace samewise::onednn {
namespace {

// Calls kernel(frame, x, y, count) on `at_once` rows in f32, or fewer. A row is `axes`, in that
// order.
template <class RowKernel>
View map_rows(Plan& plan, std::string_view name, const View& given, const Ints& axes,
              const Views& parameters, RowKernel kernel, int64_t at_once = 1) {
  const Ints order = moved_last(given.order(), axes);
  const View x = working_copy(plan, given, order);
  View y = plan.allocate(SW_F32, x.shape, order);
  const int64_t length = sdk::element_count(picked(x.shape, axes)) * at_once;
  Step step{.name = std::string(name), .reads = {x}, .writes = {y}, .overwritable = 1};
  for (const View& parameter : parameters) step.reads.push_back(parameter);
  step.run = [=](const RunContext& ctx) {
    const int64_t count = x.count();
    ctx.for_each(divide_up(count, length), length * 4, [&](int64_t item, uint32_t) {
      const int64_t first = item * length;
      kernel(ctx, ctx.at<float>(x) + first, ctx.at<float>(y) + first,
             std::min(length, count - first));
    });
  };
  plan.add(std::move(step));
  return y;
}

// In f32. `parameters` is empty, a scale, or a scale and a bias.
View normalise_rows(Plan& plan, const View& x, const Ints& axes, const RowNorm& plain,
                    Views parameters) {
  for (View& parameter : parameters) {
    parameter = working_copy(plan, parameter, row_major(parameter.rank()));
  }
  const int64_t length = sdk::element_count(picked(x.shape, axes));
  const auto kernel = [=](const RunContext& ctx, const float* from, float* to, int64_t count) {
    RowNorm norm = plain;
    if (!parameters.empty()) norm.scale = ctx.at<float>(parameters[0]);
    if (parameters.size() > 1) norm.bias = ctx.at<float>(parameters[1]);
    vector_kernels().normalise(norm, from, to, length, count / length);
  };
  return map_rows(plan, plain.centred ? "layer_norm" : "rms_norm", x, axes, parameters, kernel,
                  std::clamp<int64_t>(2048 / length, 1, RowNorm::max_rows));
}

// Its decomposition would lose the small powers beside those of the largest elements, which are 1.
View log_softmax_in_f64(Plan& plan, const View& x, int64_t axis) {
  const Ints kept = without(row_major(x.rank()), {axis});
  const View top = reduced(plan, x, {axis}, SW_REDUCE_MAX).broadcast_along(kept, x.shape);
  Chain all(plan, x.shape);
  const Term distance = all.apply(SW_OP_SUB, {all.read(x), all.read(top)});
  const Term is_top =
      all.cast(all.apply(SW_OP_COMPARE, {distance, all.number(SW_F64, 0)}, SW_COMPARE_EQ), SW_F64);
  const Term small = all.apply(SW_OP_SUB, {all.apply(SW_OP_EXP, {distance}), is_top});
  Chain rows(plan, picked(x.shape, kept));
  const auto sum = [&](Term term) {
    return rows.read(reduced(plan, all.write(term, "log_softmax"), {axis}, SW_REDUCE_SUM));
  };
  const Term other_tops = rows.apply(SW_OP_SUB, {sum(is_top), rows.number(SW_F64, 1)});
  const Term rest = rows.apply(SW_OP_ADD, {other_tops, sum(small)});
  const View shift = rows.write(rows.apply(SW_OP_LOG1P, {rest}), "log_softmax");
  return all.write(all.apply(SW_OP_SUB, {distance, all.read(shift.broadcast_along(kept, x.shape))}),
                   "log_softmax");
}

RowNorm norm_of(const Node& node) {
  return {.centred = node.op() != SW_OP_RMS_NORM, .epsilon = node.real("epsilon")};
}

}  // namespace

View lower_unfused_norm(Plan& plan, const sdk::UnfusedNorm& found) {
  Views parameters;
  for (const sw_value* value : found.parameters)
    parameters.push_back(plan.view_of(*value).permuted(found.axes));
  return normalise_rows(plan, plan.view_of(*found.x), found.axes,
                        {.centred = found.is_centred, .epsilon = found.epsilon}, parameters);
}

View lower_softmax(Plan& plan, const Node& node, const Views& in) {
  if (in[0].dtype == SW_F64) return log_softmax_in_f64(plan, in[0], node.integer("axis"));
  const Ints order = in[0].order();
  const Lines lines(in[0].shape, order, {node.integer("axis")});
  const bool is_log = node.op() == SW_OP_LOG_SOFTMAX;
  // A strip adds its powers one after another, which is too coarse for a long axis.
  if (suits_strips(lines, is_log ? 128 : 32) && lines.length <= 256) {
    const View y = plan.allocate(SW_F32, in[0].shape, order);
    const auto kernel = [length = lines.length, is_log](const RunContext&, const Strip& strip) {
      vector_kernels().softmax_columns(
          {reinterpret_cast<const float*>(strip.x), strip.pitch, length, strip.lines},
          reinterpret_cast<float*>(strip.y), is_log);
    };
    plan.add(strip_step(node.op_name(), working_copy(plan, in[0], order), lines, y, kernel));
    return converted(plan, y, in[0].dtype);
  }
  const auto kernel = is_log ? vector_kernels().log_softmax : vector_kernels().softmax;
  const View y = map_rows(plan, node.op_name(), in[0], {node.integer("axis")}, {},
                          [=](const RunContext&, const float* from, float* to, int64_t length) {
                            kernel(from, to, length);
                          });
  return converted(plan, y, in[0].dtype);
}

View lower_layer_norm(Plan& plan, const Node& node, const Views& in) {
  const Ints axes = axis_range(node.integer("axis"), in[0].rank());
  return converted(plan,
                   normalise_rows(plan, in[0], axes, norm_of(node), {in.begin() + 1, in.end()}),
                   in[0].dtype);
}

View lower_group_norm(Plan& plan, const Node& node, const Views& in) {
  const sdk::Layout layout(node.text("layout"));
  const Ints& shape = in[0].shape;
  Ints split = shape;
  split[layout.channel] /= node.integer("groups");
  split.insert(layout.channel, node.integer("groups"));
  const View grouped = plan.reshape(in[0], split);
  const int64_t sample = layout.outer + (layout.outer > layout.channel ? 1 : 0);
  const Ints axes = without(grouped.order(), {sample, layout.channel});
  const View standard = normalise_rows(plan, grouped, axes, norm_of(node), {});

  Chain chain(plan, split);
  const auto parameter = [&](size_t i) {
    return chain.cast(
        chain.read(plan.reshape(in[i].broadcast_along({layout.channel}, shape), split)), SW_F32);
  };
  const Term scaled = chain.apply(SW_OP_MUL, {chain.read(standard), parameter(1)});
  const Term y = chain.cast(chain.apply(SW_OP_ADD, {scaled, parameter(2)}), in[0].dtype);
  return plan.reshape(chain.write(y, grouped.order(), "group_norm scale"), shape);
}

}  // namespace samewise::onednn
