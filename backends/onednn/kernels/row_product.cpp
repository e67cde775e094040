// Compiles the product for each instruction set, and picks one.
#include "kernels/row_product.hpp"

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/row_product.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samewise::onednn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The sums of a block stay in registers.
constexpr int block_rows = 4;
constexpr int block_vectors = HWY_MAX_BYTES == 64 ? 4 : 2;

// The last vector has `lanes` columns.
template <class T, int Rows, int Vectors>
void product_block(const RowProduct& p, int64_t row, int64_t column, size_t lanes) {
  const hn::ScalableTag<T> d;
  constexpr int64_t width = hn::MaxLanes(d);
  const auto load = [=](const T* first, int v) HWY_ATTR {
    const bool is_whole = v + 1 < Vectors || (HWY_MAX_BYTES < 64 && lanes == width);
    return is_whole ? hn::LoadU(d, first + v * width) : hn::LoadN(d, first + v * width, lanes);
  };
  const T* a = static_cast<const T*>(p.a) + row * p.a_pitch.row;
  const T* b = static_cast<const T*>(p.b) + column;
  hn::Vec<decltype(d)> sums[Rows * Vectors];
  HWY_UNROLL(16)
  for (auto& sum : sums) sum = hn::Zero(d);
  for (int64_t k = 0; k < p.depth; ++k) {
    HWY_UNROLL(16)
    for (int i = 0; i < Rows * Vectors; ++i) {
      const auto factor = hn::Set(d, a[i / Vectors * p.a_pitch.row + k * p.a_pitch.column]);
      sums[i] = hn::MulAdd(factor, load(b + p.b_offsets[k], i % Vectors), sums[i]);
    }
  }
  const int64_t pitch = p.c_pitch;
  T* c = static_cast<T*>(p.c) + row * pitch + column;
  if (p.adds) {
    HWY_UNROLL(16)
    for (int i = 0; i < Rows * Vectors; ++i) {
      sums[i] = hn::Add(sums[i], load(c + i / Vectors * pitch, i % Vectors));
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < Rows * Vectors; ++i) {
    T* first = c + i / Vectors * pitch + i % Vectors * width;
    if (i % Vectors + 1 < Vectors || lanes == width) {
      hn::StoreU(sums[i], d, first);
    } else {
      hn::StoreN(sums[i], d, first, lanes);
    }
  }
}

template <class T, int... Index>
void product_of(const RowProduct& p, std::integer_sequence<int, Index...> /*blocks*/) {
  static constexpr std::array blocks = {
      product_block<T, Index / block_vectors + 1, Index % block_vectors + 1>...};
  constexpr int64_t width = hn::MaxLanes(hn::ScalableTag<T>());
  for (int64_t column = 0; column < p.columns; column += block_vectors * width) {
    const int64_t last = std::min(p.columns - column, block_vectors * width) - 1;
    for (int64_t row = 0; row < p.rows; row += block_rows) {
      const int64_t rows = std::min<int64_t>(p.rows - row, block_rows);
      blocks[(rows - 1) * block_vectors + last / width](p, row, column, last % width + 1);
    }
  }
}

void product(sw_dtype dtype, const RowProduct& p) {
  constexpr auto blocks = std::make_integer_sequence<int, block_rows * block_vectors>();
  return dtype == SW_F64 ? product_of<double>(p, blocks) : product_of<float>(p, blocks);
}

auto product_kernel() { return product; }

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

void multiply_row_product(sw_dtype dtype, const RowProduct& product) {
  static const auto chosen = best_target<void (*)(sw_dtype, const RowProduct&)>(
      HWY_CHOOSE_AVX3(product_kernel), HWY_CHOOSE_AVX2(product_kernel),
      HWY_STATIC_DISPATCH(product_kernel));
  chosen(dtype, product);
}

}  // namespace samewise::onednn
#endif
