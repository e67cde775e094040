// Padding through the ops that read past the end of an axis: convolutions, pools and Pad.
#include <cmath>

#include "import/sliding.hpp"
#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

// The value, cut or extended to the sizes that go with those lengths.
OnnxValues fitted(PaddedCall& call, Value y, const Affines& lengths) {
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    if (lengths[axis].varies()) y = fit_axis(y, axis, call.pad.size_for(lengths[axis]));
  }
  return {call.pad.item_of({y, with_lengths(lengths)})};
}

// For an op that makes each padded axis `factors` times as long, give or take a fixed count.
OnnxValues lower_stretched(PaddedCall& call, const Padded& x, const Ints& factors) {
  call.replace(0, x.value);
  const Value y = call.lower()[0];
  Affines lengths = lengths_of(x.axes);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Affine missing = lengths[axis] - Affine{size_of(x.value, axis)};
    lengths[axis] = missing * factors[axis] + Affine{size_of(y, axis)};
  }
  return fitted(call, y, lengths);
}

// The windows of a convolution or a pool over operand 0.
struct PaddedWindows {
  Padded x;
  Sliding sliding;
  Affines lengths = lengths_of(x.axes);  // Of the result.
  Ints overrun = {};                     // The axes on which a true window reaches the padding.

  PaddedWindows(PaddedCall& call, const Ints& taps)
      : x(call[0]), sliding(Sliding::resolved(call, spatial_sizes(x.value, "the input"), taps)) {
    call.pads_only({0});
    assume(!x.axes[1].varies());
    const bool rounds_up = call.flag("ceil_mode") && !sliding.is_same();
    for (size_t i = 0; i < taps.size(); ++i) {
      Affine& length = lengths[i + 2];
      if (!length.varies()) continue;
      const int64_t stride = sliding.strides[i];
      const int64_t beyond = sliding.high[i] - sliding.span(i);
      const Affine end = length + Affine{sliding.low[i]};
      // With a stride, "same" pads depend on the length.
      assume((!sliding.is_same() || stride == 1) && (!rounds_up || beyond < 0) &&
             call.pad.range().at_least(end + Affine{beyond}, {0}));
      const Affine last_start =
          end + Affine{rounds_up ? std::min<int64_t>(beyond + stride - 1, -1) : beyond};
      const std::optional<Affine> steps = last_start.divided_by(stride);
      assume(steps.has_value());
      length = *steps + Affine{1};
      // Winograd's transforms mix the windows of a tile.
      if (sliding.high[i] > 0 || rounds_up || (taps.size() > 1 && taps[i] > 1)) {
        overrun.push_back(static_cast<int64_t>(i) + 2);
      }
    }
  }

  OnnxValues lower_with(PaddedCall& call, double neutral) const {
    call.replace(0, call.pad.filled(x, overrun, neutral).value);
    return fitted(call, call.lower()[0], lengths);
  }
};

OnnxValues pad_conv(PaddedCall& call) {
  return PaddedWindows(call, spatial_sizes(call[1].value, "the weight")).lower_with(call, 0);
}

// The neutral number is the input's zero point, which may be computed.
OnnxValues pad_integer_conv(PaddedCall& call, size_t weight) {
  const PaddedWindows windows(call, spatial_sizes(call[weight].value, "the weight"));
  if (!call.has(2)) return windows.lower_with(call, 0);
  call.has_single({2});
  const Value zero = reshape(call[2].value, {});
  Value x = windows.x.value;
  for (const int64_t axis : windows.overrun) {
    const Value is_true = call.pad.is_true_entry(windows.x.axes[axis].length);
    x = select(along_axis(is_true, axis, x.shape()), x, zero);
  }
  call.replace(0, x);
  return fitted(call, call.lower()[0], windows.lengths);
}

OnnxValues pad_conv_transpose(PaddedCall& call) {
  call.pads_only({0});
  const Padded x = call[0];
  assume(x.rank() > 2 && !x.axes[1].varies() && !call.has("output_shape"));
  return lower_stretched(call, call.pad.zeroed(x),
                         joined({1, 1}, window_list(call, "strides", x.rank() - 2, 1)));
}

OnnxValues pad_pool(PaddedCall& call, double neutral) {
  assume(!call.wants(1));
  return PaddedWindows(call, call.ints("kernel_shape")).lower_with(call, neutral);
}

// The lowering counts the padding's zeros, so its mean is divided by the share of true entries.
OnnxValues pad_average_pool(PaddedCall& call) {
  const PaddedWindows windows(call, call.ints("kernel_shape"));
  const bool counts_pads = call.flag("count_include_pad");
  if (windows.overrun.empty() || (counts_pads && !call.flag("ceil_mode"))) {
    return windows.lower_with(call, 0);
  }
  assume(!counts_pads && is_float(windows.x.value.dtype()));
  const auto pooled = [&](const Padded& x) {
    call.replace(0, call.pad.filled(x, windows.overrun, 0).value);
    return call.lower()[0];
  };
  const Value wide = widened(windows.x.value);
  const Padded ones{full(wide.graph(), wide.dtype(), joined({1, 1}, windows.sliding.input), 1),
                    with_lengths(lengths_of(windows.x.axes))};
  const Value sums = pooled({wide, windows.x.axes});
  return fitted(call, cast(sums / pooled(ones), windows.x.value.dtype()), windows.lengths);
}

// A border that repeats the true entries of a padded axis.
Padded with_border(PaddedCall& call, Padded x, int64_t axis, int64_t low, int64_t high) {
  const std::string mode = call.text("mode");
  const Affine length = x.axes[axis].length;
  assume(mode == "edge" || call.pad.range().at_least(length - Affine{1}, {std::max(low, high)}));
  x.axes[axis] = {length + Affine{low} + Affine{high}};
  const Value last = call.pad.scalar(length - Affine{1});
  const Value at = positions(last.graph(), call.pad.size_for(x.axes[axis].length)) - low;
  const Value source = mode == "edge"   ? minimum(at, last)
                       : mode == "wrap" ? remainder(at, call.pad.scalar(length))
                                        : last - abs(last - abs(at));
  x.value = gather(x.value, source, axis, SW_INDEX_CLAMP);
  return x;
}

OnnxValues pad_pad(PaddedCall& call) {
  call.pads_only({0});
  Padded x = call[0];
  Ints pads = call.list("pads", 1).value_or(Ints());
  const Ints axes = resolve_axes(call.list("axes", 3).value_or(all_axes(x.value)), x.rank());
  assume(pads.size() == 2 * axes.size() &&
         std::ranges::all_of(pads, [](int64_t count) { return count >= 0; }));
  const bool is_constant = call.text("mode") == "constant";
  Ints extended;
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t& high = pads[i + axes.size()];
    if (!x.axes[axes[i]].varies() || (high == 0 && (is_constant || pads[i] == 0))) continue;
    if (is_constant) {
      extended.push_back(axes[i]);
    } else {
      x = with_border(call, x, axes[i], std::exchange(pads[i], 0), std::exchange(high, 0));
      call.replace(1, pads);
    }
  }
  if (!extended.empty()) {
    call.has_single({2});
    assume(call.real("value", 0) == 0 &&
           (!call.has(2) ||
            (call.is_known(2) &&
             call.pad.tracer().folder().evaluate(call[2].value).to_doubles()[0] == 0)));
  }
  return lower_stretched(call, call.pad.filled(x, extended, 0), Ints(x.rank(), 1));
}

}  // namespace

PaddingRules window_padding_rules() {
  return {
      {{"Conv", "com.microsoft.FusedConv"}, pad_conv},
      {{"ConvInteger"}, [](PaddedCall& call) { return pad_integer_conv(call, 1); }},
      {{"QLinearConv"}, [](PaddedCall& call) { return pad_integer_conv(call, 3); }},
      {{"ConvTranspose"}, pad_conv_transpose},
      {{"MaxPool"}, [](PaddedCall& call) { return pad_pool(call, -HUGE_VAL); }},
      {{"LpPool"}, [](PaddedCall& call) { return pad_pool(call, 0); }},
      {{"AveragePool"}, pad_average_pool},
      {{"Pad"}, pad_pad},
  };
}

}  // namespace samewise::onnx
