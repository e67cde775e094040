#include "ops/conv_geometry.hpp"

namespace samewise::onednn {
namespace {

Ints named_axes(std::string_view letters) {
  const sdk::Layout layout(letters);
  Ints axes = {layout.outer, layout.channel};
  for (int i = 0; i < layout.spatial_rank; ++i) axes.push_back(layout.spatial[i]);
  return axes;
}

View with_taps_reversed(View kernel) {
  for (int64_t axis = 3; axis < kernel.rank(); ++axis) {
    kernel = kernel.narrowed(axis, kernel.shape[axis] - 1, kernel.shape[axis], -1);
  }
  return kernel;
}

}  // namespace

ConvGeometry::ConvGeometry(const Node& node, const sw_value& x, const sw_value& w,
                           const sw_value& y)
    : data_axes(named_axes(node.text("data_layout"))),
      kernel_axes(named_axes(node.text("kernel_layout"))),
      input(picked(sdk::shape(x), data_axes)),
      output(picked(sdk::shape(y), data_axes)),
      taps(picked(sdk::shape(w), Sizes(kernel_axes).subspan(2))),
      strides(to_ints(node.ints("strides"))),
      dilations(to_ints(node.ints("dilations"))),
      pad_low(to_ints(node.ints("pad_low"))),
      pad_high(to_ints(node.ints("pad_high"))),
      groups(node.integer("groups")),
      flip(node.flag("flip")) {
  // oneDNN holds these in 32 bits, and one that has no effect may be of any size.
  for (int64_t i = 0; i < spatial_rank(); ++i) {
    if (taps[i] == 1) dilations[i] = 1;
    strides[i] = std::min(strides[i], input[2 + i] + pad_low[i] + pad_high[i]);
  }
}

Ints ConvGeometry::channels_last() const {
  Ints order = row_major(spatial_rank() + 2);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

double ConvGeometry::multiplications() const {
  const int64_t terms = sdk::element_count(taps) * (input[1] / groups);
  return static_cast<double>(sdk::element_count(output)) * static_cast<double>(terms);
}

View ConvGeometry::kernel(const View& of_node) const {
  const View w = of_node.permuted(kernel_axes);
  const View grouped = w.reshaped(joined({groups, w.shape[0] / groups, w.shape[1]}, taps)).value();
  return flip ? with_taps_reversed(grouped) : grouped;
}

View ConvGeometry::node_data(const View& data) const { return data.permuted(inverse(data_axes)); }

View ConvGeometry::node_kernel(Plan& plan, const View& kernel) const {
  const Ints shape = joined({output[1], kernel.shape[2]}, taps);
  return plan.reshape(flip ? with_taps_reversed(kernel) : kernel, shape)
      .permuted(inverse(kernel_axes));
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

View ConvGeometry::with_zeros(Plan& plan, const View& x) {
  const Ints starts = absorb_padding();
  if (input == x.shape) return x;
  return padded(plan, x, filled(plan, x.dtype, input, 0), channels_last(), starts,
                Ints(x.rank(), 0));
}

}  // namespace samewise::onednn
