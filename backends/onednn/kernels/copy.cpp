// Compiles the copy of a tile for each instruction set, and picks one.
#include <bit>

#include "kernels/targets.hpp"
#include "kernels/walk.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samewise::onednn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Calls visit(tag) with the widest vector that has at most `limit` lanes, and at most
// `Lanes`. A last vector then overlaps the one before, so none needs a mask.
template <class T, int64_t Lanes = HWY_MAX_BYTES / sizeof(T), class Visit>
HWY_INLINE void with_lanes(int64_t limit, const Visit& visit) {
  if constexpr (Lanes > 1) {
    if (limit < Lanes) return with_lanes<T, Lanes / 2>(limit, visit);
  }
  visit(hn::CappedTag<T, Lanes>());
}

template <class D>
constexpr int64_t lanes_of = hn::MaxLanes(D());

// Calls visit(start) for vectors that cover `count` elements, which are at least one vector.
template <class D, class Visit>
HWY_INLINE void cover(int64_t count, const Visit& visit) {
  for (int64_t start = 0; start < count - lanes_of<D>; start += lanes_of<D>) visit(start);
  visit(count - lanes_of<D>);
}

// The source's step along a row is `Step`: 1, 0 or -1.
template <int Step, class T>
void copy_rows(const T* from, int64_t from_row, T* to, int64_t to_row, int64_t rows,
               int64_t columns) {
  with_lanes<T>(columns, [=]<class D>(D d) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      const T* source = from + row * from_row;
      const auto first = hn::Set(d, *source);
      cover<D>(columns, [=](int64_t i) HWY_ATTR {
        auto value = first;
        if constexpr (Step == 1) value = hn::LoadU(d, source + i);
        if constexpr (Step == -1)
          value = hn::Reverse(d, hn::LoadU(d, source - i - lanes_of<D> + 1));
        hn::StoreU(value, d, to + row * to_row + i);
      });
    }
  });
}

// to[r][c] = from[c][r], by square blocks.
template <class T>
void transpose(const T* from, int64_t from_step, T* to, int64_t to_step, int64_t rows,
               int64_t columns) {
  constexpr int64_t widest = HWY_MIN(16, HWY_MAX_BYTES / sizeof(T));
  with_lanes<T, widest>(std::min(rows, columns), [=]<class D>(D d) HWY_ATTR {
    constexpr int64_t n = lanes_of<D>;
    for (int64_t row = 0; row < rows; row += n) {
      for (int64_t column = 0; column < columns; column += n) {
        const int64_t r = std::min(row, rows - n);
        const int64_t c = std::min(column, columns - n);
        hn::Vec<D> lines[n];
        HWY_UNROLL(16)
        for (int64_t i = 0; i < n; ++i) lines[i] = hn::LoadU(d, from + (c + i) * from_step + r);
        if constexpr (n > 1) {
          HWY_UNROLL(4)
          for (int round = 0; round < std::countr_zero(uint64_t{n}); ++round) {
            hn::Vec<D> zipped[n];
            HWY_UNROLL(8)
            for (int64_t i = 0; i < n / 2; ++i) {
              zipped[2 * i] = hn::InterleaveWholeLower(d, lines[i], lines[i + n / 2]);
              zipped[2 * i + 1] = hn::InterleaveWholeUpper(d, lines[i], lines[i + n / 2]);
            }
            HWY_UNROLL(16)
            for (int64_t i = 0; i < n; ++i) lines[i] = zipped[i];
          }
        }
        HWY_UNROLL(16)
        for (int64_t i = 0; i < n; ++i) hn::StoreU(lines[i], d, to + (r + i) * to_step + c);
      }
    }
  });
}

// to[i * Ways + way] = from[way * step + i]
template <int Ways, class T>
void interleave(const T* from, int64_t step, T* to, int64_t count) {
  const hn::ScalableTag<T> d;
  cover<decltype(d)>(count, [=](int64_t i) HWY_ATTR {
    const auto way = [=](int64_t k) HWY_ATTR { return hn::LoadU(d, from + k * step + i); };
    if constexpr (Ways == 2) hn::StoreInterleaved2(way(0), way(1), d, to + 2 * i);
    if constexpr (Ways == 3) hn::StoreInterleaved3(way(0), way(1), way(2), d, to + 3 * i);
    if constexpr (Ways == 4) hn::StoreInterleaved4(way(0), way(1), way(2), way(3), d, to + 4 * i);
  });
}

// The inverse, for the first `kept` ways. It reads all of them.
template <int Ways, class T>
void deinterleave(const T* from, T* to, int64_t step, int64_t kept, int64_t count) {
  const hn::ScalableTag<T> d;
  cover<decltype(d)>(count, [=](int64_t i) HWY_ATTR {
    hn::Vec<decltype(d)> v[Ways];
    if constexpr (Ways == 2) hn::LoadInterleaved2(d, from + 2 * i, v[0], v[1]);
    if constexpr (Ways == 3) hn::LoadInterleaved3(d, from + 3 * i, v[0], v[1], v[2]);
    if constexpr (Ways == 4) hn::LoadInterleaved4(d, from + 4 * i, v[0], v[1], v[2], v[3]);
    HWY_UNROLL(4)
    for (int way = 0; way < Ways; ++way) {
      if (way < kept) hn::StoreU(v[way], d, to + way * step + i);
    }
  });
}

// to[i] = from[i ^ 1]
template <class T>
void swap_pairs(const T* from, T* to, int64_t count) {
  const hn::ScalableTag<T> d;
  cover<decltype(d)>(count, [=](int64_t i) HWY_ATTR {
    hn::StoreU(hn::Reverse2(d, hn::LoadU(d, from + i)), d, to + i);
  });
}

// to[2 * i] = from[i]. It writes the gaps back as they were, up to the one after the last element.
template <class T>
void spread(const T* from, T* to, int64_t count) {
  const hn::ScalableTag<T> d;
  cover<decltype(d)>(count, [=](int64_t i) HWY_ATTR {
    hn::Vec<decltype(d)> old, gaps;
    hn::LoadInterleaved2(d, to + 2 * i, old, gaps);
    hn::StoreInterleaved2(hn::LoadU(d, from + i), gaps, d, to + 2 * i);
  });
}

template <class T>
void copy_elements(const T* from, Pitch from_pitch, T* to, Pitch to_pitch, int64_t rows,
                   int64_t columns) {
  if (columns < 8 && rows > columns) {
    return copy_elements(from, from_pitch.swapped(), to, to_pitch.swapped(), columns, rows);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* source = from + row * from_pitch.row;
    T* target = to + row * to_pitch.row;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < columns; ++i) {
      target[i * to_pitch.column] = source[i * from_pitch.column];
    }
  }
}

template <class T>
void copy(const void* source, Pitch from_pitch, void* target, Pitch to_pitch, int64_t rows,
          int64_t columns) {
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  constexpr int64_t lanes = lanes_of<hn::ScalableTag<T>>;
  if (to_pitch.column == 2 && from_pitch.column == 1 && rows == 1 && columns > lanes) {
    spread(from, to, columns - 1);
    to[2 * (columns - 1)] = from[columns - 1];
    return;
  }
  if (to_pitch.column != 1 || columns == 1) {
    if (to_pitch.row != 1 || rows == 1) {
      return copy_elements(from, from_pitch, to, to_pitch, rows, columns);
    }
    return copy<T>(from, from_pitch.swapped(), to, to_pitch.swapped(), columns, rows);
  }
  const int64_t step = from_pitch.column;
  if (columns <= 4 && to_pitch.row == columns && from_pitch.row == 1 && rows >= lanes) {
    const auto join = columns == 2   ? interleave<2, T>
                      : columns == 3 ? interleave<3, T>
                                     : interleave<4, T>;
    return join(from, step, to, rows);
  }
  if (columns == 2 && step == -1 && from_pitch.row == 2 && to_pitch.row == 2 && 2 * rows >= lanes) {
    return swap_pairs(from - 1, to, 2 * rows);
  }
  if (step >= -1 && step <= 1) {
    const auto by_rows = step == 1   ? copy_rows<1, T>
                         : step == 0 ? copy_rows<0, T>
                                     : copy_rows<-1, T>;
    return by_rows(from, from_pitch.row, to, to_pitch.row, rows, columns);
  }
  if (step >= 2 && step <= 4 && columns > lanes) {
    const auto split = step == 2   ? deinterleave<2, T>
                       : step == 3 ? deinterleave<3, T>
                                   : deinterleave<4, T>;
    if (from_pitch.row == 1 && rows == step) return split(from, to, to_pitch.row, rows, columns);
    // The gap after a row's last element may be past the end of the tensor.
    const int64_t last = columns - 1;
    for (int64_t row = 0; row < rows; ++row) {
      split(from + row * from_pitch.row, to + row * to_pitch.row, 0, 1, last);
    }
    return copy_elements(from + last * step, from_pitch, to + last, to_pitch, rows, 1);
  }
  if (from_pitch.row == 1 && std::min(rows, columns) >= 4) {
    return transpose(from, step, to, to_pitch.row, rows, columns);
  }
  copy_elements(from, from_pitch, to, to_pitch, rows, columns);
}

// By the logarithm of the element's size.
auto copies() { return std::array{copy<uint8_t>, copy<uint16_t>, copy<uint32_t>, copy<uint64_t>}; }

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

void copy_tile(int64_t element_size, const void* from, Pitch from_pitch, void* to, Pitch to_pitch,
               int64_t rows, int64_t columns) {
  static const auto chosen = best_target<decltype(HWY_STATIC_DISPATCH(copies)())>(
      HWY_CHOOSE_AVX3(copies), HWY_CHOOSE_AVX2(copies), HWY_STATIC_DISPATCH(copies));
  if (rows == 0 || columns == 0) return;
  chosen[std::countr_zero(static_cast<uint64_t>(element_size))](from, from_pitch, to, to_pitch,
                                                                rows, columns);
}

}  // namespace samewise::onednn
#endif
