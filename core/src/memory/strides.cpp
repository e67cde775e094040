#include "memory/strides.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/parallel.hpp"

namespace samewise::core {
namespace {

bool is_empty(const Ints& shape) { return std::ranges::find(shape, 0) != shape.end(); }

struct CopyAxis {
  int64_t size = 1;
  int64_t from = 0;  // Steps in bytes.
  int64_t to = 0;
};

// A copy as tiles of `rows` by `columns`. The columns are the last axis, and the rows the axis
// that is densest in the source, so that a transpose uses whole cache lines on both sides.
struct TiledCopy {
  const std::byte* from;
  std::byte* to;
  int64_t element;
  std::array<CopyAxis, SW_MAX_RANK> outer{};
  int outer_count = 0;
  CopyAxis rows, columns;
  int64_t tile_rows = 32;
  int64_t tile_columns = 32;

  static int64_t tiles(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }

  template <size_t Size>
  void copy_row(const std::byte* source, std::byte* target, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(target + i * Size, source + i * columns.from, Size);
    }
  }

  void copy_tile(int64_t tile) const {
    const auto take = [&](int64_t count) { return std::exchange(tile, tile / count) % count; };
    const int64_t column = take(tiles(columns.size, tile_columns)) * tile_columns;
    const int64_t row = take(tiles(rows.size, tile_rows)) * tile_rows;
    int64_t read = column * columns.from;
    int64_t written = column * columns.to;
    for (int i = 0; i < outer_count; ++i) {
      const int64_t index = take(outer[i].size);
      read += index * outer[i].from;
      written += index * outer[i].to;
    }
    const int64_t count = std::min(tile_columns, columns.size - column);
    for (int64_t r = row; r < std::min(row + tile_rows, rows.size); ++r) {
      const std::byte* source = from + read + r * rows.from;
      std::byte* target = to + written + r * rows.to;
      switch (columns.from == element ? 0 : element) {
        case 0: std::memcpy(target, source, count * element); break;
        case 1: copy_row<1>(source, target, count); break;
        case 2: copy_row<2>(source, target, count); break;
        case 4: copy_row<4>(source, target, count); break;
        default: copy_row<8>(source, target, count);
      }
    }
  }
};

}  // namespace

Ints dense_strides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

bool is_dense(const Ints& shape, const Ints& strides) {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return is_empty(shape);
    expected *= shape[axis];
  }
  return true;
}

void copy_to_dense(const Type& type, const std::byte* from, const int64_t* strides, std::byte* to,
                   uint32_t threads) {
  if (type.count() == 0) return;
  TiledCopy copy{from, to, element_size(type.dtype)};
  auto& axes = copy.outer;  // The last axis first, with neighbours merged.
  int count = 0;
  int64_t written = copy.element;
  for (size_t axis = type.shape.size(); axis-- > 0; written *= type.shape[axis]) {
    if (type.shape[axis] == 1) continue;
    const CopyAxis next{type.shape[axis], strides[axis] * copy.element, written};
    if (count > 0 && next.from == axes[count - 1].from * axes[count - 1].size) {
      axes[count - 1].size *= next.size;
    } else {
      axes[count++] = next;
    }
  }
  const auto take_axis = [&](CopyAxis* axis) {
    if (count == 0) return CopyAxis{};
    std::rotate(axis, axis + 1, axes.data() + count);
    return axes[--count];
  };
  copy.columns = take_axis(axes.data());
  const bool gathers = std::abs(copy.columns.from) > copy.element;
  const auto denser = [](const CopyAxis& a, const CopyAxis& b) {
    return std::abs(a.from) < std::abs(b.from);
  };
  copy.rows =
      take_axis(gathers ? std::min_element(axes.data(), axes.data() + count, denser) : axes.data());
  copy.outer_count = count;
  if (!gathers || copy.rows.size == 1) copy.tile_columns = 4096;

  int64_t tiles = TiledCopy::tiles(copy.columns.size, copy.tile_columns) *
                  TiledCopy::tiles(copy.rows.size, copy.tile_rows);
  for (int i = 0; i < count; ++i) tiles *= axes[i].size;
  constexpr int64_t elements_per_thread = 1 << 15;
  parallel_for(
      threads, tiles, elements_per_thread / std::max<int64_t>(type.count() / tiles, 1),
      [](void* user, int64_t begin, int64_t end, uint32_t) {
        for (int64_t tile = begin; tile < end; ++tile)
          static_cast<TiledCopy*>(user)->copy_tile(tile);
      },
      &copy);
}

}  // namespace samewise::core
