// One matrix product on one thread, for matrices of any size and strides.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace samewise::openblas {

template <class T>
struct Matrix {
  T* data;
  int64_t rows, columns;
  int64_t row_step, column_step;  // In elements, of any sign.

  T& at(int64_t row, int64_t column) const { return data[row * row_step + column * column_step]; }
  Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
  // It is smaller than was asked for where the matrix ends.
  Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {&at(row, column), std::min(height, rows - row), std::min(width, columns - column),
            row_step, column_step};
  }
  operator Matrix<const T>() const { return {data, rows, columns, row_step, column_step}; }
};

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

// The elements of scratch memory that a product of at most these sizes needs.
int64_t gemm_scratch(int64_t m, int64_t n, int64_t k);

// c = a b, or c += a b if `adds`. No call of the library gets a size or a step above `limit`.
template <class T>
void gemm(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, bool adds, T* scratch,
          int64_t limit = std::numeric_limits<int32_t>::max());

// Each thread holds one while it calls `gemm`.
//
// It keeps OpenBLAS on that thread. The library's own threading has one count for the process,
// which runs on two streams would race to set, and leaves the pool's floating-point mode as it is.
// It also waits if more threads are inside the library than that was built for.
class BlasGuard {
 public:
  BlasGuard();
  ~BlasGuard();
  BlasGuard(const BlasGuard&) = delete;
  BlasGuard& operator=(const BlasGuard&) = delete;

 private:
  int threads_before_;
};

}  // namespace samewise::openblas
