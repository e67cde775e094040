// A convolution with its axes in one order: N, C and the spatial ones; and G, O / G, I and the
// taps. Data is held with the channels last, which oneDNN's fastest kernels read and write.
#pragma once

#include "lower/ops.hpp"

namespace samewise::onednn {

struct ConvGeometry {
  Ints data_axes, kernel_axes;  // The node's axes, in that order.
  Ints input, output, taps;     // Of the forward convolution; `input` and `output` have N and C.
  Ints strides, dilations, pad_low, pad_high;
  int64_t groups;
  bool flip;

  ConvGeometry(const Node& node, const sw_value& x, const sw_value& w, const sw_value& y);

  int64_t spatial_rank() const { return std::ssize(taps); }
  Ints channels_last() const { return moved_last(row_major(spatial_rank() + 2), {1}); }
  double multiplications() const;

  View data(const View& of_node) const { return of_node.permuted(data_axes); }
  View kernel(const View& of_node) const;
  View node_data(const View& data) const { return data.permuted(inverse(data_axes)); }
  View node_kernel(Plan& plan, const View& kernel) const;

  // Whether each element of the input lies in exactly one window, and there is no padding.
  bool tiles_input() const;
  // Whether a whole window may lie in the padding. Not all of oneDNN's kernels expect that.
  bool has_wide_padding() const;
  // From now on the padding is part of the input. Gives the place of the former input in it.
  Ints absorb_padding();
  // `x` with its padding written out, which is then absorbed.
  View with_explicit_padding(Plan& plan, const View& x);
  // For groups of one channel: `x`, dense with the channels last, and with each of them repeated
  // for each of its filters. From now on the convolution is depthwise.
  View with_a_channel_for_each_filter(Plan& plan, const View& x);
  // With one tap and no padding, the input is from now on only the elements that are read. Gives
  // their steps in the former input. oneDNN's own way to do this overruns its scratchpad.
  Ints absorb_pointwise_strides();
};

// conv_transpose, on operands with the geometry's axes. The result is in the working type.
View overlap_add(Plan& plan, const ConvGeometry& conv, const View& x, const View& kernel);

// Likewise for conv. `shift` is that of an epilogue.
bool suits_planar_depthwise(const Plan& plan, const ConvGeometry& conv, const View& x);
View planar_depthwise(Plan& plan, const ConvGeometry& conv, const View& x, const View& kernel,
                      const std::vector<double>& shift);

}  // namespace samewise::onednn
