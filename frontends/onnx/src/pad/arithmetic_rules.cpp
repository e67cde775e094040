// Padding through elementwise ops, norms and reductions.
#include <cmath>

#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

PaddedAxes broadcast_of_operands(const PaddedCall& call) {
  PaddedAxes axes;
  for (size_t i = 0; i < call.operand_count(); ++i) {
    if (call.has(i)) axes = broadcast_axes(axes, call.axes(i));
  }
  return axes;
}

OnnxValues pad_elementwise(PaddedCall& call) { return call.lower_to(broadcast_of_operands(call)); }

// Each result is like operand 0 in its padded axes.
OnnxValues like_first(PaddedCall& call) {
  return call.lower_to(with_lengths(lengths_of(call.axes(0))));
}

OnnxValues pad_cast(PaddedCall& call) {
  const Values results = call.lower();
  PaddedAxes axes = call.axes(0);
  for (PaddedAxis& axis : axes) {
    if (!is_float(results[0].dtype()) && axis.fill != Fill::zero) axis.fill = Fill::any;
  }
  return call.results(results, axes);
}

OnnxValues pad_is_nan(PaddedCall& call) {
  const OnnxValues results = like_first(call);
  call.pad.nan_tests[results[0].value.get()] = call[0].value.get();
  return results;
}

// PyTorch writes Where(IsNaN(p), 0, p) after a softmax. To mask that again would hide the attention
// from a backend.
OnnxValues pad_where(PaddedCall& call) {
  const auto test = call.pad.nan_tests.find(call[0].value.get());
  const Padded kept = call[2];
  const Value other = call[1].value;
  if (test == call.pad.nan_tests.end() || test->second != kept.value.get() ||
      other.rank() > kept.rank() || element_count(other.shape()) != 1 || !call.is_known(1) ||
      call.pad.tracer().folder().evaluate(other).to_doubles()[0] != 0) {
    return pad_elementwise(call);
  }
  PaddedAxes axes = kept.axes;
  for (PaddedAxis& axis : axes) {
    if (axis.fill == Fill::zero_unless_nan) axis.fill = Fill::zero;
  }
  return call.lower_to(axes);
}

OnnxValues pad_norm(PaddedCall& call) {
  const Padded x = call[0];
  assume(lengths_of(broadcast_of_operands(call)) == lengths_of(x.axes) &&
         !x.varies(resolve_axis(call.integer("axis", -1), x.rank())));
  return like_first(call);
}

OnnxValues pad_softmax(PaddedCall& call) {
  const Padded x = call[0];
  const int64_t axis = resolve_axis(call.integer("axis"), x.rank());
  assume(call.version() >= 13 || axis == x.rank() - 1 || !x.varies(axis));
  call.replace(0, call.pad.filled(x, {axis}, -HUGE_VAL).value);
  PaddedAxes axes = with_lengths(lengths_of(x.axes));
  if (call.node().op_type == "Softmax") axes[axis].fill = Fill::zero_unless_nan;
  return call.lower_to(axes);
}

bool is_global_pool(const PaddedCall& call) { return call.node().op_type.starts_with("Global"); }

bool keeps_axes(PaddedCall& call) { return is_global_pool(call) || call.flag("keepdims"); }

Ints reduced_axes(PaddedCall& call) {
  const int64_t rank = std::ssize(call.axes(0));
  if (is_global_pool(call)) {
    assume(rank > 2);
    return axis_range(2, rank);
  }
  const Ints axes = resolve_axes(call.list("axes", 1).value_or(Ints()), rank);
  return axes.empty() && !call.flag("noop_with_empty_axes") ? axis_range(0, rank) : axes;
}

// The operand with `neutral` in the padding of those axes, and the axes of the result.
Padded neutralised(PaddedCall& call, Ints axes, double neutral) {
  const Padded x = call.pad.filled(call[0], axes, neutral);
  Affines lengths = lengths_of(x.axes);
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) {
    lengths[axis] = {1};
    if (!keeps_axes(call)) lengths.erase(lengths.begin() + axis);
  }
  return {x.value, with_lengths(lengths)};
}

OnnxValues reduced_with(PaddedCall& call, const Ints& axes, double neutral) {
  const Padded x = neutralised(call, axes, neutral);
  call.replace(0, x.value);
  return call.lower_to(x.axes);
}

OnnxValues pad_reduce(PaddedCall& call, double neutral) {
  return reduced_with(call, reduced_axes(call), neutral);
}

// An integer has no -inf, and its lowest value may count.
OnnxValues pad_log_sum_exp(PaddedCall& call) {
  assume(is_float(call[0].value.dtype()));
  return pad_reduce(call, -HUGE_VAL);
}

OnnxValues pad_mean(PaddedCall& call) {
  const Ints axes = reduced_axes(call);
  const Padded given = call[0];
  if (std::ranges::none_of(axes, [&](int64_t axis) { return given.axes[axis].varies(); })) {
    return reduced_with(call, axes, 0);
  }
  assume(is_float(given.value.dtype()));
  const Padded x = neutralised(call, axes, 0);
  Value count = call.pad.scalar({1});
  for (const int64_t axis : axes) count = count * call.pad.scalar(given.axes[axis].length);
  const Value total = sum(widened(x.value), axes, keeps_axes(call));
  return call.results({cast(total / cast(count, total.dtype()), given.value.dtype())}, x.axes);
}

// The padding comes last, so it loses a tie.
OnnxValues pad_arg_reduce(PaddedCall& call, double neutral) {
  const PaddedAxes axes = call.axes(0);
  const int64_t axis = resolve_axis(call.integer("axis"), std::ssize(axes));
  assume(!axes[axis].varies() || !call.flag("select_last_index"));
  return reduced_with(call, {axis}, neutral);
}

OnnxValues pad_cumulative_sum(PaddedCall& call) {
  if (call.flag("reverse")) call.replace(0, call.pad.zeroed(call[0]).value);
  return like_first(call);
}

}  // namespace

PaddingRules arithmetic_padding_rules() {
  return {
      {{"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Neg", "Abs", "Sign", "Sqrt", "Reciprocal",
        "Floor", "Ceil", "Round", "Min", "Max", "Sum", "Mean"},
       pad_elementwise},
      {{"Exp",         "Log",
        "Erf",         "Sin",
        "Cos",         "Tanh",
        "Relu",        "LeakyRelu",
        "Clip",        "Sigmoid",
        "Softplus",    "Gelu",
        "HardSigmoid", "HardSwish",
        "Elu",         "Selu",
        "Mish",        "Swish",
        "PRelu",       "Softsign",
        "Celu",        "ThresholdedRelu",
        "Atan"},
       pad_elementwise},
      {{"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsInf", "And", "Or", "Xor",
        "Not"},
       pad_elementwise},
      {{"com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu",
        "com.microsoft.QuickGelu"},
       pad_elementwise},
      {{"Cast", "CastLike"}, pad_cast},
      {{"IsNaN"}, pad_is_nan},
      {{"Where"}, pad_where},
      {{"Trilu"}, pad_first_only},
      {{"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization",
        "com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"},
       pad_norm},
      {{"Softmax", "LogSoftmax"}, pad_softmax},
      {{"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2", "ReduceLogSum", "GlobalLpPool"},
       [](PaddedCall& call) { return pad_reduce(call, 0); }},
      {{"ReduceProd"}, [](PaddedCall& call) { return pad_reduce(call, 1); }},
      {{"ReduceMax", "GlobalMaxPool"},
       [](PaddedCall& call) { return pad_reduce(call, -HUGE_VAL); }},
      {{"ReduceMin"}, [](PaddedCall& call) { return pad_reduce(call, HUGE_VAL); }},
      {{"ReduceLogSumExp"}, pad_log_sum_exp},
      {{"ReduceMean", "GlobalAveragePool"}, pad_mean},
      {{"ArgMax"}, [](PaddedCall& call) { return pad_arg_reduce(call, -HUGE_VAL); }},
      {{"ArgMin"}, [](PaddedCall& call) { return pad_arg_reduce(call, HUGE_VAL); }},
      {{"CumSum"}, pad_cumulative_sum},
  };
}

}  // namespace samewise::onnx
