#include "kernels/walk.hpp"

#include <cstdlib>
#include <cstring>
#include <numeric>

#include "kernels/kernels.hpp"
#include "kernels/parallel.hpp"

namespace samewise::onednn {
namespace {

// to[r][c] = from[c][r], four by four. Both counts are multiples of 4.
void transpose_words(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
                     int64_t columns) {
  for (int64_t r = 0; r < rows; r += 4) {
    for (int64_t c = 0; c < columns; c += 4) {
      const auto load = [&](int64_t i) { return _mm_loadu_ps(from + (c + i) * from_step + r); };
      __m128 lines[4] = {load(0), load(1), load(2), load(3)};
      _MM_TRANSPOSE4_PS(lines[0], lines[1], lines[2], lines[3]);
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i) _mm_storeu_ps(to + (r + i) * to_step + c, lines[i]);
    }
  }
}

template <class T>
void copy_rows(const T* from, Pitch from_pitch, T* to, Pitch to_pitch, int64_t rows,
               int64_t columns) {
  if (sizeof(T) == 4 && from_pitch.row == 1 && to_pitch.column == 1 && from_pitch.column > 1 &&
      rows >= 4 && columns >= 4) {
    const int64_t down = rows / 4 * 4;
    const int64_t across = columns / 4 * 4;
    transpose_words(reinterpret_cast<const float*>(from), from_pitch.column,
                    reinterpret_cast<float*>(to), to_pitch.row, down, across);
    if (across < columns) {
      copy_rows(from + across * from_pitch.column, from_pitch, to + across, to_pitch, down,
                columns - across);
    }
    if (down == rows) return;
    from += down;
    to += down * to_pitch.row;
    rows -= down;
  }
  if (columns < 8 && rows > columns) {
    std::swap(rows, columns);
    std::swap(from_pitch.row, from_pitch.column);
    std::swap(to_pitch.row, to_pitch.column);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* source = from + row * from_pitch.row;
    T* target = to + row * to_pitch.row;
    if (to_pitch.column == 1 && from_pitch.column == 1) {
      std::memcpy(target, source, columns * sizeof(T));
    } else if (to_pitch.column == 1 && from_pitch.column == 0) {
      const T value = *source;
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) target[i] = value;
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) {
        target[i * to_pitch.column] = source[i * from_pitch.column];
      }
    }
  }
}

}  // namespace

Walk::Walk(Sizes shape, std::span<const Sizes> strides, int64_t tile_limit)
    : tensors_(strides.size()) {
  merge_axes(shape, strides);
  while (rank_ < 2) axes_[rank_++] = {.size = 1, .step = 1};
  const int64_t widest =
      pick_transposed_rows() ? std::max<int64_t>(32, tile_limit / axes_[1].size) : tile_limit;
  axes_[0].step = std::min(axes_[0].size, widest);
  axes_[1].step = std::min(axes_[1].size, tile_limit / axes_[0].step);
  for (Axis& axis : std::span(axes_).first(rank_)) {
    axis.steps = divide_up(axis.size, axis.step);
    tile_count_ *= axis.steps;
  }
}

void Walk::merge_axes(Sizes shape, std::span<const Sizes> strides) {
  std::array<size_t, SW_MAX_RANK> storage{};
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

Walk::Tile Walk::tile(int64_t index) const {
  Tile tile{};
  for (size_t i = 0; i < rank_; ++i) {
    const Axis& axis = axes_[i];
    int64_t start = 0;
    if (axis.steps > 1) {
      const int64_t rest = index < axis.steps ? 0 : index / axis.steps;
      start = (index - rest * axis.steps) * axis.step;
      index = rest;
      for (size_t k = 0; k < tensors_; ++k) tile.offsets[k] += start * axis.strides[k];
    }
    if (i < 2) (i == 0 ? tile.columns : tile.rows) = std::min(axis.step, axis.size - start);
  }
  return tile;
}

void copy_tile(int64_t element_size, const void* from, Pitch from_pitch, void* to, Pitch to_pitch,
               int64_t rows, int64_t columns) {
  with_unsigned(element_size, [&]<class T>(T) {
    copy_rows(static_cast<const T*>(from), from_pitch, static_cast<T*>(to), to_pitch, rows,
              columns);
  });
}

void copy_strided(int64_t element_size, Sizes shape, const void* from, Sizes from_strides, void* to,
                  Sizes to_strides, uint64_t threads) {
  if (sdk::element_count(shape) == 0) return;
  const Walk walk(shape, std::array{to_strides, from_strides}, 4096);
  parallel_ranges(
      threads, walk.tile_count(), walk.tile_size(), [&](int64_t begin, int64_t end, uint32_t) {
        for (int64_t index = begin; index < end; ++index) {
          const Walk::Tile tile = walk.tile(index);
          copy_tile(element_size, static_cast<const char*>(from) + tile.offsets[1] * element_size,
                    walk.pitch(1), static_cast<char*>(to) + tile.offsets[0] * element_size,
                    walk.pitch(0), tile.rows, tile.columns);
        }
      });
}

}  // namespace samewise::onednn
