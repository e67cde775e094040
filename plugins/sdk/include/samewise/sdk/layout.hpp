// The axes that a layout string names, and the windows of convolutions and pools.
#pragma once

#include <array>
#include <samewise/sdk/node.hpp>

namespace samewise::sdk {

// The position of each named axis. For a kernel, `outer` is O and `channel` is I.
struct Layout {
  int outer = 0;
  int channel = 0;
  int spatial_rank = 0;
  std::array<int, 3> spatial{};  // The first `spatial_rank` entries, in the order D, H, W.

  explicit Layout(std::string_view letters)
      : outer(static_cast<int>(letters.find_first_of("NO"))),
        channel(static_cast<int>(letters.find_first_of("CI"))) {
    for (const char letter : {'D', 'H', 'W'}) {
      const size_t axis = letters.find(letter);
      if (axis != std::string_view::npos) spatial[spatial_rank++] = static_cast<int>(axis);
    }
  }

  // Reorders a shape, or strides, to five entries: outer, channel, D, H, W. A spatial axis that
  // the layout lacks gets `absent`, so one kernel serves 1, 2 and 3 dimensions.
  std::array<int64_t, 5> canonical(Sizes per_axis, int64_t absent) const {
    std::array<int64_t, 5> result{per_axis[outer], per_axis[channel], absent, absent, absent};
    for (int i = 0; i < spatial_rank; ++i) result[5 - spatial_rank + i] = per_axis[spatial[i]];
    return result;
  }
};

// The window attributes of a convolution or pool for D, H and W. An absent axis is neutral.
struct Windows {
  using Triple = std::array<int64_t, 3>;
  Triple strides, dilations, pad_low, pad_high;

  explicit Windows(const Node& node)
      : strides(triple(node.ints("strides"), 1)),
        dilations(triple(node.ints("dilations"), 1)),
        pad_low(triple(node.ints("pad_low"), 0)),
        pad_high(triple(node.ints("pad_high"), 0)) {}

  static Triple triple(Sizes per_spatial_axis, int64_t absent) {
    Triple result{absent, absent, absent};
    const size_t count = per_spatial_axis.size();
    for (size_t i = 0; i < count; ++i) result[3 - count + i] = per_spatial_axis[i];
    return result;
  }
};

}  // namespace samewise::sdk
