// Padding through the layers that take in all of a sequence: recurrent ones, and norms over time.
#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

// For the forms that are a scan anyway. A length past the true one must pass the capacity too.
Values lower_with_sequence_lengths(PaddedCall& call, const Value& steps, int64_t batch) {
  // The quantised form measures the range of all of its input.
  call.replace(0, call.pad.zeroed(call[0]).value);
  const Value given = call.has(4) ? cast(call[4].value, SW_I64) : broadcast(steps, {batch});
  call.replace(4, select(given <= steps, given, INT32_MAX));
  return call.lower();
}

OnnxValues pad_recurrence(PaddedCall& call) {
  call.pads_only({0});
  const Padded x = call[0];
  const int64_t time = call.flag("layout") ? 1 : 0;
  assume(x.rank() == 3 && x.axes[time].varies() && !x.varies_beside(time));
  const Value steps = call.pad.scalar(x.axes[time].length);
  const bool is_masked = call.has(4) || !call.node().domain.empty();
  // Core's lstm gives c for the last step only. A scan would cost more than to compile again.
  assume(is_masked || !call.is_read(2));
  const Values results = is_masked
                             ? lower_with_sequence_lengths(call, steps, size_of(x.value, 1 - time))
                             : call.lower(steps);
  PaddedAxes axes(4);
  axes[time] = {x.axes[time].length};
  OnnxValues items = call.results(results, {});
  if (!items.empty()) items[0] = call.pad.item_of({results[0], axes});
  return items;
}

OnnxValues pad_batch_norm(PaddedCall& call) {
  const PaddedAxes axes = call.axes(0);
  assume(axes.size() > 1 && !axes[1].varies() && !call.wants(1) && !call.flag("training_mode") &&
         call.integer("spatial", 1) == 1);
  return pad_first_only(call);
}

// Core's group_norm takes no count, so this is its formula.
OnnxValues pad_group_norm(PaddedCall& call) {
  const Padded x = call[0];
  assume(x.rank() > 1 && !x.axes[1].varies());
  // This also checks the operands.
  OnnxValues lowered = pad_first_only(call);
  if (!x.varies(2)) return lowered;
  const int64_t channels = size_of(x.value, 1);
  const int64_t groups = call.integer("num_groups", channels);
  assume(channels > 0 && call[1].value.shape() == Shape{channels} &&
         call[2].value.shape() == Shape{channels});
  const Value wide = widened(x.value);
  const Ints spatial = axis_range(2, x.rank());
  Value count = call.pad.scalar({channels / groups});
  for (const int64_t axis : spatial) count = count * call.pad.scalar(x.axes[axis].length);
  const auto group_mean = [&](const Padded& terms) {
    const Value sums = sum(call.pad.filled(terms, spatial, 0).value, spatial, true);
    const Value grouped = reshape(sums, {size_of(sums, 0), groups, channels / groups});
    const Value means = sum(grouped, {2}, true) / cast(count, wide.dtype());
    return reshape(broadcast(means, grouped.shape()), sums.shape());
  };
  const auto parameter = [&](size_t operand) {
    return along_axis(cast(call[operand].value, wide.dtype()), 1, wide.shape());
  };
  const PaddedAxes axes = with_lengths(lengths_of(x.axes));
  const Value centred = wide - group_mean({wide, x.axes});
  const Value variance = group_mean({centred * centred, axes});
  const Value y = centred * rsqrt(variance + call.real("epsilon")) * parameter(1) + parameter(2);
  return call.results({cast(y, x.value.dtype())}, axes);
}

}  // namespace

PaddingRules sequence_padding_rules() {
  return {
      {{"RNN", "GRU", "LSTM", "com.microsoft.DynamicQuantizeLSTM"}, pad_recurrence},
      {{"BatchNormalization"}, pad_batch_norm},
      {{"InstanceNormalization", "GroupNormalization"}, pad_group_norm},
  };
}

}  // namespace samewise::onnx
