#include "lower/conv_geometry.hpp"

namespace samewise::onednn {

ConvGeometry::ConvGeometry(const Node& node, const sw_value& x, const sw_value& w,
                           const sw_value& y)
    : data_axes(channels_first(sdk::Layout(node.text("data_layout")))),
      kernel_axes(channels_first(sdk::Layout(node.text("kernel_layout")))),
      input(picked(sdk::shape(x), data_axes)),
      output(picked(sdk::shape(y), data_axes)),
      taps(picked(sdk::shape(w), Sizes(kernel_axes).subspan(2))),
      strides(node.ints("strides")),
      dilations(node.ints("dilations")),
      pad_low(node.ints("pad_low")),
      pad_high(node.ints("pad_high")),
      groups(node.integer("groups")),
      flip(node.flag("flip")) {
  // oneDNN holds these in 32 bits, and one that has no effect may be of any size.
  for (int64_t i = 0; i < spatial_rank(); ++i) {
    if (taps[i] == 1) dilations[i] = 1;
    strides[i] = std::min(strides[i], input[2 + i] + pad_low[i] + pad_high[i]);
  }
}

double ConvGeometry::multiplications() const {
  const int64_t terms = sdk::element_count(taps) * (input[1] / groups);
  return static_cast<double>(sdk::element_count(output)) * static_cast<double>(terms);
}

View ConvGeometry::kernel(const View& of_node) const {
  const View w = of_node.permuted(kernel_axes);
  const View grouped = w.reshaped(joined({groups, w.shape[0] / groups, w.shape[1]}, taps)).value();
  return flip ? grouped.reversed(axis_range(3, grouped.rank())) : grouped;
}

View ConvGeometry::node_kernel(Plan& plan, const View& kernel) const {
  const Ints shape = joined({output[1], kernel.shape[2]}, taps);
  return plan.reshape(flip ? kernel.reversed(axis_range(3, kernel.rank())) : kernel, shape)
      .permuted(inverse(kernel_axes));
}

bool ConvGeometry::tiles_input() const {
  for (int64_t i = 0; i < spatial_rank(); ++i) {
    if (strides[i] != taps[i] || dilations[i] != 1 || pad_low[i] != 0 ||
        input[2 + i] != output[2 + i] * taps[i]) {
      return false;
    }
  }
  return true;
}

bool ConvGeometry::has_wide_padding() const {
  for (int64_t i = 0; i < spatial_rank(); ++i) {
    const int64_t padding = std::max(pad_low[i], pad_high[i]);
    // The taps of a dilated window may also straddle the whole input.
    if (padding > (taps[i] - 1) * dilations[i] || dilations[i] > input[2 + i]) return true;
  }
  return false;
}

Ints ConvGeometry::absorb_padding() {
  Ints starts = joined({0, 0}, pad_low);
  for (int64_t i = 0; i < spatial_rank(); ++i) {
    input[2 + i] += std::exchange(pad_low[i], 0) + std::exchange(pad_high[i], 0);
  }
  return starts;
}

Ints ConvGeometry::absorb_pointwise_strides() {
  Ints steps(input.size(), 1);
  if (sdk::element_count(taps) > 1) return steps;
  for (int64_t i = 0; i < spatial_rank(); ++i) {
    steps[2 + i] = std::exchange(strides[i], 1);
    input[2 + i] = output[2 + i];
  }
  return steps;
}

View ConvGeometry::with_explicit_padding(Plan& plan, const View& x) {
  const Ints starts = absorb_padding();
  if (input == x.shape) return x;
  return padded(plan, x, filled(plan, x.dtype, input, 0), channels_last(), starts,
                Ints(x.rank(), 0));
}

View ConvGeometry::with_a_channel_for_each_filter(Plan& plan, const View& x) {
  const int64_t times = output[1] / groups;
  groups = input[1] = output[1];
  if (times == 1) return plan.dense(x, channels_last());
  const View line = plan.reshape(x.permuted(channels_last()), {x.count(), 1});
  const View copies = plan.dense(line.broadcast({x.count(), times}));
  return plan.reshape(copies, picked(input, channels_last())).permuted(inverse(channels_last()));
}

}  // namespace samewise::onednn
