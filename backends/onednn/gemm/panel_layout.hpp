// Where each weight of panels.hpp goes, and how threads share the packing.
#pragma once

#include "dnnl/device_state.hpp"
#include "gemm/panels.hpp"

namespace samewise::onednn {

// The weights of some columns of one group, which one thread packs.
struct PackTask {
  static constexpr int64_t widest = 64;

  int64_t group, first, columns;
};

struct PanelLayout {
  int64_t width = tile_kernels().panel_width;
  int64_t groups, terms, columns, lines, panels, panel_stride;
  std::vector<int64_t> tap_offsets = {0};

  PanelLayout(const View& w, int64_t per_word)
      : groups(w.shape[0]),
        terms(w.shape.end()[-2]),
        columns(w.shape.back()),
        lines(sdk::element_count(Sizes(w.shape).subspan(1, w.rank() - 3)) *
              divide_up(terms, per_word)),
        panels(divide_up(columns, width)),
        // oneDNN's blocks of 16 lines, so that it can read the same copy.
        panel_stride((w.rank() == 3 ? round_up(lines, 16) : lines) * width) {
    for (int64_t axis = 1; axis < w.rank() - 2; ++axis) {
      std::vector<int64_t> longer;
      for (const int64_t offset : tap_offsets) {
        for (int64_t i = 0; i < w.shape[axis]; ++i) longer.push_back(offset + i * w.strides[axis]);
      }
      tap_offsets = std::move(longer);
    }
  }

  Ints shape() const { return {groups, panels, panel_stride}; }
  int64_t words() const { return groups * panels * panel_stride; }
  int64_t start_of(const PackTask& task) const {
    return (task.group * panels + task.first / width) * panel_stride;
  }

  template <class Visit>
  void for_each_task(uint64_t threads, const Visit& visit) const {
    constexpr int64_t most = PackTask::widest;
    const int64_t across = divide_up(columns, most);
    parallel_ranges(threads, groups * across, lines * most,
                    [&](int64_t begin, int64_t end, uint32_t) {
                      for (int64_t item = begin; item < end; ++item) {
                        const int64_t first = item % across * most;
                        visit(PackTask{item / across, first, std::min(most, columns - first)});
                      }
                    });
  }
};

inline View view_of(Plan& plan, const SharedWeights& weights, const PanelLayout& layout) {
  return plan.reshape(plan.constant(SW_U32, layout.words(), weights->elements.get(), weights),
                      layout.shape());
}

}  // namespace samewise::onednn
