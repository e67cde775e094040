// Softmax and the norms.
#include <cmath>

#include "ops/family.hpp"
#include "ops/layout.hpp"

namespace samewise::core {
namespace {

Types check_softmax(const Call& call) {
  call.axis();
  return {call.operands[0]};
}

// The parameters follow x, and have one type and `shape`. Gives that type.
Type check_parameters(const Call& call, const Ints& shape,
                      const std::vector<const char*>& roles = {"scale", "bias", "mean",
                                                               "variance"}) {
  const double epsilon = call.real("epsilon");
  if (!(epsilon >= 0 && std::isfinite(epsilon))) {
    invalid("\"epsilon\" is ", epsilon, ", but must be finite and at least 0");
  }
  const sw_dtype dtype = call.operands[0].dtype;
  call.need_dtype(1, "scale", is_half(dtype) ? Dtypes{dtype, SW_F32} : Dtypes{dtype});
  const Type type{call.operands[1].dtype, shape};
  for (size_t i = 1; i < call.operands.size() && i <= roles.size(); ++i) {
    call.need_type(i, roles[i - 1], type);
  }
  return type;
}

Types check_layer_norm(const Call& call) {
  const Ints& shape = call.operands[0].shape;
  check_parameters(call, Ints(shape.begin() + call.axis(), shape.end()));
  return {call.operands[0]};
}

int64_t channel_count(const Call& call) { return call.operands[0].shape[Layout::of(call).channel]; }

Types check_group_norm(const Call& call) {
  const int64_t channels = channel_count(call);
  check_parameters(call, {channels});
  const int64_t groups = call.at_least("groups", 1);
  if (channels % groups != 0) invalid(channels, " channels do not split into ", groups, " groups");
  return {call.operands[0]};
}

Types check_batch_norm(const Call& call) {
  const bool training = call.integer("training") != 0;
  call.need_operands(training ? 3 : 5, training ? "training" : "inference");
  const Type statistic = check_parameters(call, {channel_count(call)});
  if (training) return {call.operands[0], statistic, statistic};
  return {call.operands[0]};
}

Types check_batch_norm_grad(const Call& call) {
  const Type statistic =
      check_parameters(call, {channel_count(call)}, {"scale", "mean", "variance"});
  call.need_type(4, "dy", call.operands[0]);
  return {call.operands[0], statistic, statistic};
}

Term less_its_max(const Term& x, int64_t axis) { return x - spread(x, SW_REDUCE_MAX, {axis}); }

Terms expand_softmax(Expansion& e) {
  const int64_t axis = e.integer("axis");
  const Term powers = apply(SW_OP_EXP, less_its_max(e.operand(0).widened(), axis));
  return {cast(powers / spread(powers, SW_REDUCE_SUM, {axis}), e.operand(0).dtype())};
}

Terms expand_log_softmax(Expansion& e) {
  const Ints axes = {e.integer("axis")};
  const Term x = less_its_max(e.operand(0).widened(), axes[0]);
  const Term log_sum = apply(SW_OP_LOG, reduce(apply(SW_OP_EXP, x), SW_REDUCE_SUM, axes));
  return {cast(x - unreduce(log_sum, axes, x.shape()), e.operand(0).dtype())};
}

Term mean(const Term& x, const Ints& axes) {
  return x.expansion().add(SW_OP_MEAN, {x}, {{"axes", axes}, {"result_type", int64_t{x.dtype()}}});
}

struct Standardised {
  Term y, mean, variance;
};

Standardised standardise(const Term& x, const Ints& axes, double epsilon) {
  // The first mean is only as fine as the spacing of x. Centring again removes what it leaves,
  // which matters when the mean is far larger than the spread.
  const Term rough_mean = mean(x, axes);
  const Term roughly_centred = x - unreduce(rough_mean, axes, x.shape());
  const Term correction = mean(roughly_centred, axes);
  const Term centred = roughly_centred - unreduce(correction, axes, x.shape());
  const Term variance = mean(centred * centred, axes);
  return {centred / unreduce(apply(SW_OP_SQRT, variance + epsilon), axes, x.shape()),
          rough_mean + correction, variance};
}

// Applies the scale and the bias, which lack the axes `missing`, and rounds to the type of x.
Term scale_and_shift(const Expansion& e, Term y, const Ints& missing) {
  y = y * unreduce(e.operand(1).widened(), missing, y.shape());
  if (e.operand_count() > 2) y = y + unreduce(e.operand(2).widened(), missing, y.shape());
  return cast(y, e.operand(0).dtype());
}

Terms expand_layer_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const int64_t axis = e.integer("axis");
  const Term y = standardise(x, axes_from(axis, x.rank()), e.real("epsilon")).y;
  return {scale_and_shift(e, y, axes_from(0, axis))};
}

Terms expand_rms_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Ints axes = axes_from(e.integer("axis"), x.rank());
  const Term root = apply(SW_OP_SQRT, mean(x * x, axes) + e.real("epsilon"));
  return {scale_and_shift(e, x / unreduce(root, axes, x.shape()), axes_from(0, e.integer("axis")))};
}

Terms expand_group_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Layout layout = Layout::parse(e);
  Ints split = x.shape();
  split[layout.channel] /= e.integer("groups");
  split.insert(split.begin() + layout.channel, e.integer("groups"));
  Ints axes = axes_from(0, x.rank() + 1, layout.channel);
  erase(axes, layout.outer + (layout.outer > layout.channel ? 1 : 0));
  const Term y = standardise(reshape(x, split), axes, e.real("epsilon")).y;
  return {scale_and_shift(e, reshape(y, x.shape()), axes_from(0, x.rank(), layout.channel))};
}

Terms expand_batch_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Ints axes = axes_from(0, x.rank(), Layout::parse(e).channel);
  if (e.integer("training") != 0) {
    const Standardised s = standardise(x, axes, e.real("epsilon"));
    const sw_dtype dtype = e.operand(1).dtype();
    return {scale_and_shift(e, s.y, axes), cast(s.mean, dtype), cast(s.variance, dtype)};
  }
  const Term a =
      e.operand(1).widened() / apply(SW_OP_SQRT, e.operand(4).widened() + e.real("epsilon"));
  const Term b = e.operand(2).widened() - e.operand(3).widened() * a;
  const Term y = x * unreduce(a, axes, x.shape()) + unreduce(b, axes, x.shape());
  return {cast(y, e.operand(0).dtype())};
}

Terms expand_batch_norm_grad(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Term dy = e.operand(4).widened();
  const Ints axes = axes_from(0, x.rank(), Layout::parse(e).channel);
  const auto wide = [&](const Term& vector) { return unreduce(vector, axes, x.shape()); };
  const Term root = apply(SW_OP_SQRT, e.operand(3).widened() + e.real("epsilon"));
  const Term z = (x - wide(e.operand(2).widened())) / wide(root);
  const Term dscale = reduce(dy * z, SW_REDUCE_SUM, axes);
  const Term dbias = reduce(dy, SW_REDUCE_SUM, axes);
  const double count = count_along(x.shape(), axes);
  const Term dx =
      (dy - wide(dbias / count) - z * wide(dscale / count)) * wide(e.operand(1).widened() / root);
  const sw_dtype dtype = e.operand(1).dtype();
  return {cast(dx, e.operand(0).dtype()), cast(dscale, dtype), cast(dbias, dtype)};
}

void softmax_gradient(Backward& b) {
  const Term y = b.result().widened();
  const Term g = b.seed().widened();
  b.give(0, y * (g - spread(g * y, SW_REDUCE_SUM, {b.integer("axis")})));
}

void log_softmax_gradient(Backward& b) {
  const Term g = b.seed().widened();
  const Term shares = apply(SW_OP_EXP, b.result().widened());
  b.give(0, g - shares * spread(g, SW_REDUCE_SUM, {b.integer("axis")}));
}

// The mean is taken from x before anything is summed, since it may be far larger than the spread.
void given_statistics_gradient(Backward& b, const Ints& axes) {
  const Term g = b.seed().widened();
  const Term variance = b.operand(4).widened() + b.real("epsilon");
  const Term root = apply(SW_OP_SQRT, variance);
  const Term slope = b.operand(1).widened() / root;
  const Term centred = b.operand(0).widened() - unreduce(b.operand(3).widened(), axes, g.shape());
  const Term dscale = reduce(g * centred, SW_REDUCE_SUM, axes) / root;
  const Term dbias = reduce(g, SW_REDUCE_SUM, axes);
  b.give(0, g * unreduce(slope, axes, g.shape()));
  b.give(1, dscale);
  b.give(2, dbias);
  b.give(3, -dbias * slope);
  b.give(4, dscale * b.operand(1).widened() / variance * -0.5);
}

void batch_norm_gradient(Backward& b) {
  const Term x = b.operand(0);
  const Ints axes = axes_from(0, x.rank(), Layout::parse(b).channel);
  if (b.integer("training") == 0) return given_statistics_gradient(b, axes);

  // Statistics in 16 bits are too coarse, so they are computed again.
  const Term scale = b.operand(1).widened();
  const Terms forward =
      is_half(b.operand(1).dtype())
          ? b.add_node(SW_OP_BATCH_NORM, {x, scale, b.operand(2).widened()}, b.list)
          : Terms{b.result(0), b.result(1), b.result(2)};
  if (b.has_seed(0)) {
    const Terms gradients =
        b.add_node(SW_OP_BATCH_NORM_GRAD, {x, scale, forward[1], forward[2], b.seed()},
                   {{"layout", b.text("layout")}, {"epsilon", b.real("epsilon")}});
    for (size_t i = 0; i < gradients.size(); ++i) b.give(i, gradients[i]);
  }
  const double count = count_along(x.shape(), axes);
  const auto wide = [&](const Term& vector) { return unreduce(vector, axes, x.shape()); };
  if (b.has_seed(1)) b.give(0, wide(b.seed(1).widened() / count));
  if (b.has_seed(2)) {
    b.give(0, (x.widened() - wide(forward[1])) * wide(b.seed(2).widened() / (count / 2)));
  }
}

AxisFlow layer_norm_axes(const AxisQuery& q) {
  return only_if(q.axis < q.integer("axis"), q.first_to(q.axis));
}

// In training the statistics are means over the whole batch, as the pieces show.
AxisFlow batch_norm_axes(const AxisQuery& q) {
  const AxisFlow flow = sample_axis(q);
  return flow && q.integer("training") != 0 ? decomposition_axes(q) : flow;
}

OpDef norm(OpId id, Signature signature, std::vector<AttributeDef> attributes,
           Types (*check)(const Call&), Terms (*decompose)(Expansion&), Required<Gradient> gradient,
           Required<Axes> axes, const char* meaning) {
  return {.id = id,
          .signature = signature,
          .meaning = meaning,
          .dtypes = floats(),
          .attributes = std::move(attributes),
          .accuracy = any_sum_order,
          .check = check,
          .kind = composite(decompose),
          .gradient = gradient,
          .axes = axes};
}

}  // namespace

OpDefs normalisation_ops() {
  const AttributeDef epsilon = float_attribute("epsilon", "Added inside the root; at least 0.");
  const AttributeDef first_axis =
      int_attribute("axis", "This axis and all later ones are normalised together.");
  const AttributeDef layout{"layout", SW_ATTRIBUTE_STRING,
                            "The axes of x: NC, with W, HW or DHW or alone, in any order."};
  return {
      norm({SW_OP_SOFTMAX, "softmax", Since{1}}, unary(), {axis_attribute()}, check_softmax,
           expand_softmax, softmax_gradient, all_but_own_axis,
           "e^(x - m) / sum(e^(x - m)), where m is the row's maximum, so it does not overflow. A "
           "row with a NaN or +inf, or of -inf alone, is all NaN."),
      norm({SW_OP_LOG_SOFTMAX, "log_softmax", Since{1}}, unary(), {axis_attribute()}, check_softmax,
           expand_log_softmax, log_softmax_gradient, all_but_own_axis,
           "x - m - log(sum(e^(x - m))), with the NaN rows of `softmax`."),
      norm({SW_OP_LAYER_NORM, "layer_norm", Since{1}}, {"(x, scale, bias) -> y", 3},
           {first_axis, epsilon}, check_layer_norm, expand_layer_norm, decomposition_gradient,
           layer_norm_axes,
           "(x - mean) / sqrt(variance + epsilon) * scale + bias. The variance is biased, and "
           "stays accurate when the mean is far larger than the spread. The parameters have the "
           "shape of the normalised axes, and one type: that of x, or f32 for a 16-bit x."),
      norm({SW_OP_RMS_NORM, "rms_norm", Since{1}}, {"(x, scale) -> y", 2}, {first_axis, epsilon},
           check_layer_norm, expand_rms_norm, decomposition_gradient, layer_norm_axes,
           "x / sqrt(mean(x^2) + epsilon) * scale, with a scale as in `layer_norm`."),
      norm({SW_OP_GROUP_NORM, "group_norm", Since{1}}, {"(x, scale: [C], bias: [C]) -> y", 3},
           {layout, int_attribute("groups", "The channels split into this many runs."), epsilon},
           check_group_norm, expand_group_norm, decomposition_gradient, sample_axis,
           "As `layer_norm`, over the spatial axes and one group's channels of each sample."),
      norm({SW_OP_BATCH_NORM, "batch_norm", Since{1}},
           {"(x, scale, bias, mean, variance) -> y; in training (x, scale, bias) -> (y, mean, "
            "variance)",
            3, 5},
           {layout, epsilon, flag_attribute("training", "Compute the statistics from x.")},
           check_batch_norm, expand_batch_norm, batch_norm_gradient, batch_norm_axes,
           "With given statistics, it is judged as x * a + b, where a = scale / sqrt(variance + "
           "epsilon) and b = bias - mean * a. In training it is `layer_norm` over all axes but C, "
           "and also returns the batch's mean and biased variance. Parameters and statistics have "
           "the shape [C], and a type as in `layer_norm`."),
      norm({SW_OP_BATCH_NORM_GRAD, "batch_norm_grad", Since{1}},
           {"(x, scale, mean, variance, dy) -> (dx, dscale, dbias)", 5}, {layout, epsilon},
           check_batch_norm_grad, expand_batch_norm_grad, decomposition_gradient,
           decomposition_axes,
           "The gradients of `batch_norm` in training, given the statistics that it returned. With "
           "s = sqrt(variance + epsilon), z = (x - mean) / s, and sums over the n elements of a "
           "channel: dbias = sum(dy), dscale = sum(dy * z), and dx = (dy - dbias / n - z * dscale "
           "/ n) * scale / s."),
  };
}

}  // namespace samewise::core
