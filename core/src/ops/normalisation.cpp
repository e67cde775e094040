#include <cmath>

#include "ops/expansion.hpp"
#include "ops/layout.hpp"
#include "ops/vocabulary.hpp"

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

int64_t channel_count(const Call& call) {
  return call.operands[0].shape[Layout::of(call, "layout", 0).channel];
}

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

Term shifted(const Term& x, int64_t axis) { return x - spread(x, SW_REDUCE_MAX, {axis}); }

Terms expand_softmax(Expansion& e) {
  const int64_t axis = e.integer("axis");
  const Term powers = apply(SW_OP_EXP, shifted(e.operand(0).widened(), axis));
  return {cast(powers / spread(powers, SW_REDUCE_SUM, {axis}), e.operand(0).dtype())};
}

Terms expand_log_softmax(Expansion& e) {
  const Ints axes = {e.integer("axis")};
  const Term x = shifted(e.operand(0).widened(), axes[0]);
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
Term finish(const Expansion& e, Term y, const Ints& missing) {
  y = y * unreduce(e.operand(1).widened(), missing, y.shape());
  if (e.operand_count() > 2) y = y + unreduce(e.operand(2).widened(), missing, y.shape());
  return cast(y, e.operand(0).dtype());
}

Terms expand_layer_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const int64_t axis = e.integer("axis");
  const Term y = standardise(x, axes_from(axis, x.rank()), e.real("epsilon")).y;
  return {finish(e, y, axes_from(0, axis))};
}

Terms expand_rms_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Ints axes = axes_from(e.integer("axis"), x.rank());
  const Term root = apply(SW_OP_SQRT, mean(x * x, axes) + e.real("epsilon"));
  return {finish(e, x / unreduce(root, axes, x.shape()), axes_from(0, e.integer("axis")))};
}

Terms expand_group_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Layout layout = Layout::parse(e.text("layout"), "NC", "layout");
  Ints split = x.shape();
  split[layout.channel] /= e.integer("groups");
  split.insert(split.begin() + layout.channel, e.integer("groups"));
  Ints axes = axes_from(0, x.rank() + 1, layout.channel);
  erase(axes, layout.outer + (layout.outer > layout.channel ? 1 : 0));
  const Term y = standardise(reshape(x, split), axes, e.real("epsilon")).y;
  return {finish(e, reshape(y, x.shape()), axes_from(0, x.rank(), layout.channel))};
}

Terms expand_batch_norm(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Ints axes = axes_from(0, x.rank(), Layout::parse(e.text("layout"), "NC", "layout").channel);
  if (e.integer("training") != 0) {
    const Standardised s = standardise(x, axes, e.real("epsilon"));
    const sw_dtype dtype = e.operand(1).dtype();
    return {finish(e, s.y, axes), cast(s.mean, dtype), cast(s.variance, dtype)};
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
  const Ints axes = axes_from(0, x.rank(), Layout::parse(e.text("layout"), "NC", "layout").channel);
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

}  // namespace

OpDefs normalisation_ops() {
  const AttributeDef epsilon = float_attribute("epsilon", "Added inside the root; at least 0.");
  const AttributeDef first_axis =
      int_attribute("axis", "This axis and all later ones are normalised together.");
  const AttributeDef layout{"layout", SW_ATTRIBUTE_STRING,
                            "The axes of x: NC, with W, HW or DHW or alone, in any order."};
  const auto row = [](sw_op op, const char* name, const char* signature, Arity operands,
                      std::vector<AttributeDef> attributes, Types (*check)(const Call&),
                      Terms (*decompose)(Expansion&), const char* meaning) {
    return OpDef{.op = op,
                 .name = name,
                 .signature = signature,
                 .meaning = meaning,
                 .operands = operands,
                 .dtypes = floats(),
                 .attributes = std::move(attributes),
                 .accuracy = SW_ACCURACY_SUM,
                 .check = check,
                 .decompose = decompose};
  };
  return {
      row(SW_OP_SOFTMAX, "softmax", "(x) -> y", {1}, {axis_attribute()}, check_softmax,
          expand_softmax,
          "e^(x - m) / sum(e^(x - m)), where m is the row's maximum, so it does not overflow. A "
          "row with a NaN or +inf, or of -inf alone, is all NaN."),
      row(SW_OP_LOG_SOFTMAX, "log_softmax", "(x) -> y", {1}, {axis_attribute()}, check_softmax,
          expand_log_softmax, "x - m - log(sum(e^(x - m))), with the NaN rows of `softmax`."),
      row(SW_OP_LAYER_NORM, "layer_norm", "(x, scale, bias) -> y", {3}, {first_axis, epsilon},
          check_layer_norm, expand_layer_norm,
          "(x - mean) / sqrt(variance + epsilon) * scale + bias. The variance is biased, and "
          "stays accurate when the mean is far larger than the spread. The parameters have the "
          "shape of the normalised axes, and one type: that of x, or f32 for a 16-bit x."),
      row(SW_OP_RMS_NORM, "rms_norm", "(x, scale) -> y", {2}, {first_axis, epsilon},
          check_layer_norm, expand_rms_norm,
          "x / sqrt(mean(x^2) + epsilon) * scale, with a scale as in `layer_norm`."),
      row(SW_OP_GROUP_NORM, "group_norm", "(x, scale: [C], bias: [C]) -> y", {3},
          {layout, int_attribute("groups", "The channels split into this many runs."), epsilon},
          check_group_norm, expand_group_norm,
          "As `layer_norm`, over the spatial axes and one group's channels of each sample."),
      row(SW_OP_BATCH_NORM, "batch_norm",
          "(x, scale, bias, mean, variance) -> y; in training (x, scale, bias) -> (y, mean, "
          "variance)",
          {3, 5}, {layout, epsilon, flag_attribute("training", "Compute the statistics from x.")},
          check_batch_norm, expand_batch_norm,
          "With given statistics, it is judged as x * a + b, where a = scale / sqrt(variance + "
          "epsilon) and b = bias - mean * a. In training it is `layer_norm` over all axes but C, "
          "and also returns the batch's mean and biased variance. Parameters and statistics have "
          "the shape [C], and a type as in `layer_norm`."),
      row(SW_OP_BATCH_NORM_GRAD, "batch_norm_grad",
          "(x, scale, mean, variance, dy) -> (dx, dscale, dbias)", {5}, {layout, epsilon},
          check_batch_norm_grad, expand_batch_norm_grad,
          "The gradients of `batch_norm` in training, given the statistics that it returned. With "
          "s = sqrt(variance + epsilon), z = (x - mean) / s, and sums over the n elements of a "
          "channel: dbias = sum(dy), dscale = sum(dy * z), and dx = (dy - dbias / n - z * dscale "
          "/ n) * scale / s."),
  };
}

}  // namespace samewise::core
