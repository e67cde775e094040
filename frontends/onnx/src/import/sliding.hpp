// Windows that slide over the spatial axes of a tensor whose channels come first.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

enum AutoPad : int64_t { pads_given, pads_none, same_upper, same_lower };

Ints spatial_sizes(const Value& x, std::string_view role);
// An attribute of `length` numbers, which are all `least` unless it is given.
Ints window_list(NodeReader& call, std::string_view name, size_t length, int64_t least);

// The attributes that convolution and pooling share.
struct Sliding {
  Ints input;
  Ints taps;
  int64_t auto_pad;
  Ints strides;
  Ints dilations;
  Ints low;
  Ints high;
  Ints overhang;

  Sliding(NodeReader& call, Ints sizes, Ints kernel);
  // For the forward ops: with "same" padding and ceil mode worked out.
  static Sliding resolved(NodeReader& call, Ints sizes, Ints kernel);

  bool is_same() const { return auto_pad == same_upper || auto_pad == same_lower; }
  // The extent of the dilated window.
  int64_t span(size_t axis) const;
  Ints output() const;
  ConvOptions conv_options(Call& call) const;
  PoolOptions pool_options() const;

  // Where each tap reads along one axis, as i64 [taps, outputs]. Padding is out of range.
  Value coordinates(const Graph& graph, size_t axis) const;
  // The same as a row-major index over all axes, which is -1 in the padding.
  Value places(const Graph& graph) const;
};

// With the node's attributes. The zero points may be empty.
Value convolve(Call& call);
Value convolve_integers(Call& call, const Value& x, const Value& x_zero, const Value& w,
                        const Value& w_zero);
Value average_windows(Call& call, const Value& x);
Value global_average(Call& call, const Value& x);

}  // namespace samewise::onnx
