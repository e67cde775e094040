#include "kernels/walk.hpp"

#include <cstdlib>

#include "kernels/parallel.hpp"

namespace samewise::onednn {

Walk::Walk(Sizes shape, std::span<const Sizes> strides, int64_t tile_limit)
    : tensors_(strides.size()) {
  merge_axes(shape, strides);
  while (rank_ < 2) axes_[rank_++] = {.size = 1, .step = 1};
  const bool transposes = pick_transposed_rows();
  pick_longer_rows();
  const int64_t widest =
      transposes ? std::max<int64_t>(tile_limit >= 4096 ? 64 : 32, tile_limit / axes_[1].size)
                 : tile_limit;
  axes_[0].step = std::min(axes_[0].size, widest);
  axes_[1].step = std::min(axes_[1].size, tile_limit / axes_[0].step);
  for (Axis& axis : std::span(axes_).first(rank_)) {
    axis.steps = divide_up(axis.size, axis.step);
    tile_count_ *= axis.steps;
  }
}

void Walk::merge_axes(Sizes shape, std::span<const Sizes> strides) {
  std::array<size_t, sdk::Ints::capacity> storage{};
  const auto order = std::span(storage).first(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    size_t place = axis;
    for (; place > 0 && strides[0][order[place - 1]] > strides[0][axis]; --place) {
      order[place] = order[place - 1];
    }
    order[place] = axis;
  }
  for (const size_t axis : order) {
    if (shape[axis] == 1) continue;
    Axis next{.size = shape[axis], .step = 1};
    bool continues = rank_ > 0;
    for (size_t k = 0; k < tensors_; ++k) {
      next.strides[k] = strides[k][axis];
      continues =
          continues && next.strides[k] == axes_[rank_ - 1].strides[k] * axes_[rank_ - 1].size;
    }
    if (continues) {
      axes_[rank_ - 1].size *= next.size;
    } else {
      axes_[rank_++] = next;
    }
  }
}

// If a tensor is contiguous along another axis than the columns, that axis becomes the rows.
bool Walk::pick_transposed_rows() {
  for (size_t k = 1; k < tensors_; ++k) {
    if (std::abs(axes_[0].strides[k]) <= 1) continue;
    for (size_t axis = 1; axis < rank_; ++axis) {
      if (std::abs(axes_[axis].strides[k]) != 1) continue;
      std::swap(axes_[1], axes_[axis]);
      return true;
    }
  }
  return false;
}

// A tiny tile would cost more to find than to process.
void Walk::pick_longer_rows() {
  for (size_t axis = 2; axis < rank_ && axes_[0].size * axes_[1].size < 64; ++axis) {
    if (axes_[axis].size > axes_[1].size) std::swap(axes_[1], axes_[axis]);
  }
}

Walk::Tile Walk::tile(int64_t index) const {
  Tile tile{};
  for (size_t i = 0; i < rank_ && index > 0; index /= axes_[i++].steps) {
    tile.starts[i] = index % axes_[i].steps * axes_[i].step;
    for (size_t k = 0; k < tensors_; ++k) tile.offsets[k] += tile.starts[i] * axes_[i].strides[k];
  }
  tile.columns = std::min(axes_[0].step, axes_[0].size - tile.starts[0]);
  tile.rows = std::min(axes_[1].step, axes_[1].size - tile.starts[1]);
  return tile;
}

void Walk::advance(Tile& tile) const {
  for (size_t i = 0; i < rank_; ++i) {
    const Axis& axis = axes_[i];
    if (axis.steps == 1) continue;
    const bool wraps = tile.starts[i] + axis.step >= axis.size;
    const int64_t move = wraps ? -tile.starts[i] : axis.step;
    tile.starts[i] += move;
    for (size_t k = 0; k < tensors_; ++k) tile.offsets[k] += move * axis.strides[k];
    if (i < 2)
      (i == 0 ? tile.columns : tile.rows) = std::min(axis.step, axis.size - tile.starts[i]);
    if (!wraps) return;
  }
}

void copy_strided(int64_t element_size, Sizes shape, const void* from, Sizes from_strides, void* to,
                  Sizes to_strides, uint64_t threads) {
  if (sdk::element_count(shape) == 0) return;
  const Walk walk(shape, std::array{to_strides, from_strides}, 4096);
  parallel_ranges(
      threads, walk.tile_count(), walk.tile_size(), [&](int64_t begin, int64_t end, uint32_t) {
        walk.for_each_tile(begin, end, [&](const Walk::Tile& tile) {
          copy_tile(element_size, static_cast<const char*>(from) + tile.offsets[1] * element_size,
                    walk.pitch(1), static_cast<char*>(to) + tile.offsets[0] * element_size,
                    walk.pitch(0), tile.rows, tile.columns);
        });
      });
}

}  // namespace samewise::onednn
