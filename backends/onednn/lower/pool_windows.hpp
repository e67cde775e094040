// The geometry that the pools and their gradients share.
#pragma once

#include "lower/ops.hpp"

namespace samewise::onednn {

// The taps of one window along one axis.
struct AxisWindow {
  int64_t first;    // The offset in x of the first that lies inside it.
  int64_t inside;   // How many do.
  int64_t counted;  // How many an average divides by.
};

// Where a pool's windows lie along D, H and W.
struct PoolWindows {
  struct Axis {
    std::vector<AxisWindow> windows = {{0, 1, 1}};  // For each output position.
    int64_t step = 0;                               // Between two taps.

    int64_t most_inside() const {
      return std::ranges::max(windows, {}, &AxisWindow::inside).inside;
    }
  };
  std::array<Axis, 3> axes;
  int64_t max_taps = 1;

  // `sliding` lists the node's spatial axes along which the window moves, counted from 0.
  PoolWindows(const Node& node, const Ints& sliding, const View& x, const View& y) {
    Axis* next = axes.end() - sliding.size();
    for (const int64_t i : sliding) {
      *next = axis_of(node, i, x, y);
      max_taps *= std::max<int64_t>(next++->most_inside(), 1);
    }
  }

  static Axis axis_of(const Node& node, int64_t i, const View& x, const View& y) {
    const int64_t axis = sdk::Layout(node.text("layout")).spatial[i];
    const int64_t taps = node.ints("window")[i];
    const int64_t dilation = node.ints("dilations")[i];
    const bool counts_padding = node.has("count_padding") && node.flag("count_padding");
    Axis result{{}, dilation < x.shape[axis] ? dilation * x.strides[axis] : 0};
    for (int64_t position = 0; position < y.shape[axis]; ++position) {
      const int64_t start = position * node.ints("strides")[i] - node.ints("pad_low")[i];
      const auto taps_before = [&](int64_t end) {
        return end <= start ? 0 : std::min(taps, (end - start - 1) / dilation + 1);
      };
      const int64_t skipped = taps_before(0);
      const int64_t inside = taps_before(x.shape[axis]) - skipped;
      result.windows.push_back(
          {inside == 0 ? 0 : (start + skipped * dilation) * x.strides[axis], inside,
           counts_padding ? taps_before(x.shape[axis] + node.ints("pad_high")[i]) : inside});
    }
    return result;
  }

  // Calls visit(offset in x) for each tap that lies inside x.
  template <class Visit>
  void for_each_tap(const AxisWindow& d, const AxisWindow& h, const AxisWindow& w,
                    const Visit& visit) const {
    for (int64_t i = 0; i < d.inside; ++i) {
      for (int64_t j = 0; j < h.inside; ++j) {
        const int64_t start = d.first + i * axes[0].step + h.first + j * axes[1].step + w.first;
        for (int64_t k = 0; k < w.inside; ++k) visit(start + k * axes[2].step);
      }
    }
  }

  static double divisor(const AxisWindow& d, const AxisWindow& h, const AxisWindow& w) {
    return static_cast<double>(d.counted) * static_cast<double>(h.counted) *
           static_cast<double>(w.counted);
  }
};

}  // namespace samewise::onednn
