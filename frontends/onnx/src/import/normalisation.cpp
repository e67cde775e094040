// Softmax and the norms.
#include "import/families.hpp"

namespace samewise::onnx {
namespace {

template <sw_op Op>
Values lower_softmax(Call& call) {
  const Value x = call.operand(0);
  const int64_t axis = resolve_axis(call.integer("axis"), x.rank());
  if (call.version() >= 13 || axis == x.rank() - 1) return {apply(Op, {x}, {{"axis", axis}})};
  // Before opset 13, the axis and all later ones form one row.
  return {reshape(apply(Op, {as_matrix(x, axis)}, {{"axis", 1}}), x.shape())};
}

// The operands from 1 to before `end`, in one type that core takes beside x.
Values parameters(const Call& call, size_t end, sw_dtype own) {
  Values list;
  for (size_t i = 1; i < end && call.has(i); ++i) list.push_back(call.operand(i));
  if (std::ranges::all_of(list, [&](const Value& p) { return p.dtype() == own; })) return list;
  for (Value& parameter : list) parameter = cast(parameter, own == SW_F64 ? SW_F64 : SW_F32);
  return list;
}

// Runs an op whose data has its channels first. Core's layouts have at most three spatial axes.
Values over_channels(sw_op op, const Value& x, Values operands, Attributes attributes) {
  require_rank(x, 2, "the input");
  const Shape s = x.shape();
  const Value data = x.rank() > 5 ? reshape(x, {s[0], s[1], extent(s, 2, x.rank())}) : x;
  operands.insert(operands.begin(), data);
  attributes.emplace_back("layout", "NC" + std::string("DHW").substr(5 - data.rank()));
  Values results = x.graph().add(op, operands, attributes);
  results[0] = reshape(results[0], s);
  return results;
}

// From opset 7 to 13, asking for the statistics means training, and the batch's own follow them.
Values lower_batch_norm(Call& call) {
  const Value given = call.operand(0);
  const bool training = call.has("is_test")   ? !call.flag("is_test")
                        : call.version() < 14 ? call.wants(1)
                                              : call.flag("training_mode");
  const double momentum = call.real("momentum");
  Value x = given.rank() == 1 ? expand_dims(given, 1) : given;
  Values operands = parameters(call, training ? 3 : 5, x.dtype());
  if (call.integer("spatial", 1) == 0) {
    // Each element of a sample is a channel.
    require_rank(x, 2, "the input");
    x = as_matrix(x, 1);
    for (Value& operand : operands) operand = reshape(operand, {size_of(x, 1)});
  }
  Values results = over_channels(SW_OP_BATCH_NORM, x, operands,
                                 {{"epsilon", call.real("epsilon")}, {"training", training}});
  results[0] = reshape(results[0], given.shape());
  for (size_t i = 1; i <= 2 && training; ++i) {
    const sw_dtype dtype = call.operand(i + 2).dtype();
    const Value old = widened(call.operand(i + 2));
    const Value own = reshape(cast(results[i], old.dtype()), old.shape());
    results[i] = cast(old * momentum + own * (1 - momentum), dtype);
    results.push_back(cast(own, dtype));
  }
  return results;
}

Values in_groups(Call& call, int64_t groups, const Values& operands) {
  return over_channels(SW_OP_GROUP_NORM, call.operand(0), operands,
                       {{"groups", groups}, {"epsilon", call.real("epsilon")}});
}

Values lower_group_norm(Call& call) {
  call.ignore("stash_type");  // Statistics are never narrower than f32.
  const int64_t groups = call.positive_integer("num_groups");
  const int64_t channels = size_of(call.operand(0), 1);
  Values operands = parameters(call, 3, call.operand(0).dtype());
  for (Value& operand : operands) {
    // Opset 18 has one for each group, though exporters wrote one for each channel there too.
    if (call.version() < 21 && operand.shape() == Shape{groups}) {
      operand = repeat(operand, channels / groups, 0);
    }
  }
  return in_groups(call, groups, operands);
}

Values lower_instance_norm(Call& call) {
  require_rank(call.operand(0), 2, "the input");
  return in_groups(call, std::max<int64_t>(call.operand(0).shape()[1], 1),
                   parameters(call, 3, call.operand(0).dtype()));
}

// ONNX's scale and bias broadcast to x, and core's have the shape of the normalised axes. One that
// varies along an earlier axis is applied afterwards.
Value over_last_axes(Call& call, sw_op op, const Value& x, int64_t axis) {
  if (!call.has(1)) invalid("the scale is missing");
  const Shape tail = sizes_of(x, axis, x.rank());
  const Values given = parameters(call, 3, x.dtype());
  const bool is_late =
      std::ranges::any_of(given, [&](const Value& p) { return p.rank() > std::ssize(tail); });
  Values operands = {x};
  for (size_t i = 0; i < (op == SW_OP_LAYER_NORM ? 2 : 1); ++i) {
    operands.push_back(i < given.size() && !is_late
                           ? broadcast(given[i], tail)
                           : full(call.graph(), given[0].dtype(), tail, i == 0 ? 1 : 0));
  }
  Value y = apply(op, operands, {{"axis", axis}, {"epsilon", call.real("epsilon", 1e-5F)}});
  for (size_t i = 0; i < given.size() && is_late; ++i) {
    y = elementwise(i == 0 ? SW_OP_MUL : SW_OP_ADD,
                    {y, broadcast(cast(given[i], y.dtype()), y.shape())});
  }
  return y;
}

// The type of the statistics as outputs. They are computed in at least f32, whatever it is.
sw_dtype stash_type(Call& call) {
  return call.has("stash_type") ? call.dtype("stash_type") : sw_dtype{SW_F32};
}

Value inverse_root_mean_square(Call& call, const Value& x, const Ints& axes) {
  return cast(rsqrt(mean(x * x, axes, true) + call.real("epsilon", 1e-5F)), stash_type(call));
}

Values lower_layer_norm(Call& call) {
  const int64_t axis = resolve_axis(call.integer("axis", -1), call.operand(0).rank());
  const Value y = over_last_axes(call, SW_OP_LAYER_NORM, call.operand(0), axis);
  const sw_dtype stash = stash_type(call);
  if (!call.wants(1) && !call.wants(2)) return {y};
  const Value x = widened(call.operand(0));
  const Ints axes = axis_range(axis, x.rank());
  const Value average = mean(x, axes, true);
  return {y, cast(average, stash), inverse_root_mean_square(call, x - average, axes)};
}

// The second output is SimplifiedLayerNormalization's.
Values lower_rms_norm(Call& call) {
  call.ignore("stash_type");
  const Value x = call.operand(0);
  const int64_t axis = resolve_axis(call.integer("axis", -1), x.rank());
  // The result has the scale's type, and must not pass through a narrower one.
  const sw_dtype dtype = call.operand(1).dtype();
  const Value wide = dtype == x.dtype() ? x : dtype == SW_F64 ? cast(x, SW_F64) : widened(x);
  const Value y = cast(over_last_axes(call, SW_OP_RMS_NORM, wide, axis), dtype);
  if (!call.wants(1)) return {y};
  return {y, inverse_root_mean_square(call, widened(x), axis_range(axis, x.rank()))};
}

// ONNX's function body has the one-pass variance, which cancels when the mean is large.
Values lower_mean_variance_norm(Call& call) {
  const Value x = widened(call.operand(0));
  const Ints listed = resolve_axes(call.ints("axes"), x.rank());
  const Ints axes = listed.empty() ? all_axes(x) : listed;
  const Value centred = x - mean(x, axes, true);
  const Value deviation = sqrt(mean(centred * centred, axes, true));
  return {cast(centred / (deviation + call.real("epsilon", 1e-9)), call.operand(0).dtype())};
}

Values lower_lp_norm(Call& call) {
  const Value wide = widened(call.operand(0));
  const Ints axes = {resolve_axis(call.integer("axis"), wide.rank())};
  const Value x = wide * scale_for_squares(wide, axes);
  const int64_t p = call.integer("p");
  if (p != 1 && p != 2) invalid("\"p\" is {}, but must be 1 or 2", p);
  const Value norm = p == 1 ? sum(abs(x), axes, true) : sqrt(sum(x * x, axes, true));
  return {cast(select(equal(norm, 0), 0, x / norm), call.operand(0).dtype())};
}

Values lower_lrn(Call& call) {
  const Value x = widened(call.operand(0));
  require_rank(x, 2, "the input");
  const Shape s = x.shape();
  const int64_t size = call.integer("size");
  if (size < 1) invalid("\"size\" is {}, but must be at least 1", size);
  // The window slides over the channels, so they take the place of a spatial axis.
  const Value squares = reshape(x * x, {s[0], s[1], extent(s, 2, x.rank())});
  const PoolOptions across{
      .layout = "NWC", .strides = {1}, .pad_low = {(size - 1) / 2}, .pad_high = {size / 2}};
  const Value local = reshape(avg_pool(squares, {size}, across, true), s);
  const Value divisor = pow(local * call.real("alpha") + call.real("bias"), call.real("beta"));
  return {cast(x / divisor, call.operand(0).dtype())};
}

}  // namespace

Lowerings normalisation_lowerings() {
  return {
      {"Softmax", lower_softmax<SW_OP_SOFTMAX>},
      {"LogSoftmax", lower_softmax<SW_OP_LOG_SOFTMAX>},
      {"BatchNormalization", lower_batch_norm},
      {"GroupNormalization", lower_group_norm},
      {"InstanceNormalization", lower_instance_norm},
      {.op_type = "LayerNormalization",
       .lower = taking<lower_layer_norm, 3>,
       .is_in_every_opset = true},
      {"RMSNormalization", lower_rms_norm},
      {.op_type = "SimplifiedLayerNormalization",
       .lower = taking<lower_rms_norm, 2>,
       .is_in_every_opset = true},
      {"MeanVarianceNormalization", lower_mean_variance_norm},
      {"LpNormalization", lower_lp_norm},
      {"LRN", lower_lrn},
  };
}

}  // namespace samewise::onnx
