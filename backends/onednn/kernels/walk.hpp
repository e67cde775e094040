// Visiting several strided tensors of one shape, a tile at a time.
#pragma once

#include <array>
#include <samewise/sdk/node.hpp>
#include <samewise/sdk/plan/ints.hpp>

namespace samewise::onednn {

using sdk::Sizes;

// The strides of one tensor inside a tile, in elements.
struct Pitch {
  int64_t row;
  int64_t column;

  Pitch swapped() const { return {column, row}; }
};

// Tiles have two dimensions, so that a short innermost axis still gives long vector loops, and a
// transposed operand is read by whole cache lines. A Walk allocates nothing.
class Walk {
 public:
  static constexpr size_t max_tensors = 16;
  using PerTensor = std::array<int64_t, max_tensors>;

  struct Tile {
    int64_t rows, columns;
    PerTensor offsets;
    std::array<int64_t, sdk::Ints::capacity> starts;
  };

  // The shape is not empty. The first tensor is walked in the order of its memory.
  Walk(Sizes shape, std::span<const Sizes> strides, int64_t tile_limit);

  int64_t tile_count() const { return tile_count_; }
  int64_t tile_size() const { return axes_[0].step * axes_[1].step; }
  // Along each axis, the tiles come in rising order.
  template <class Visit>
  void for_each_tile(int64_t begin, int64_t end, const Visit& visit) const {
    for (Tile next = tile(begin); begin < end; ++begin, advance(next)) visit(next);
  }
  Pitch pitch(size_t tensor) const { return {axes_[1].strides[tensor], axes_[0].strides[tensor]}; }

 private:
  struct Axis {
    int64_t size, step, steps;
    PerTensor strides;
  };

  void merge_axes(Sizes shape, std::span<const Sizes> strides);
  bool pick_transposed_rows();
  void pick_longer_rows();
  Tile tile(int64_t index) const;
  void advance(Tile& tile) const;

  std::array<Axis, sdk::Ints::capacity> axes_;  // Columns, rows, and then outward.
  size_t rank_ = 0;
  size_t tensors_;
  int64_t tile_count_ = 1;
};

// The two do not overlap.
void copy_tile(int64_t element_size, const void* from, Pitch from_pitch, void* to, Pitch to_pitch,
               int64_t rows, int64_t columns);

void copy_strided(int64_t element_size, Sizes shape, const void* from, Sizes from_strides, void* to,
                  Sizes to_strides, uint64_t threads);

}  // namespace samewise::onednn
