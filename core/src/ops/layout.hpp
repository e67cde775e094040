// Layout strings, and the geometry of sliding windows.
#pragma once

#include <string>
#include <string_view>

#include "ops/op.hpp"

namespace samewise::core {

// Where the named axes are. For a kernel, `outer` is O and `channel` is I.
struct Layout {
  std::string letters;
  int64_t outer = 0;
  int64_t channel = 0;
  Ints spatial;  // In the order D, H, W.

  // `leading` is "NC" or "OI". `what` names the attribute in errors.
  static Layout parse(std::string_view letters, std::string_view leading, std::string_view what);
  static Layout parse(const Attributes& attributes, std::string_view name = "layout",
                      std::string_view leading = "NC");
  // Reads the attribute `name`, which describes `operand`.
  static Layout of(const Call& call, std::string_view name = "layout", size_t operand = 0,
                   std::string_view leading = "NC");

  Ints spatial_sizes(const Ints& shape) const;
  Ints shape(int64_t outer_size, int64_t channels, const Ints& spatial_sizes) const;
};

struct Windows {
  Ints taps, strides, dilations, pad_low, pad_high, overhang;

  // Reads and checks the attributes that convolutions and pools share.
  static Windows of(const Call& call, Ints taps);
  // A size is negative when the window does not fit by more than a stride.
  Ints output_sizes(const Ints& input_sizes) const;
  std::string padding_text() const;
};

// A line that asks whether the layout is right, if the usual other one would give positive
// spatial sizes; else nothing.
std::string other_layout_hint(const Layout& layout, const Ints& shape, const Windows& windows);

// An axis rule: the N of the first operand's layout passes, and the others are read whole.
AxisFlow sample_axis(const AxisQuery& q);

std::vector<AttributeDef> window_attributes();

}  // namespace samewise::core
