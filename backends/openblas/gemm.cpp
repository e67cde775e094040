#include "gemm.hpp"

#include <cblas.h>
#include <omp.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>

namespace samewise::openblas {
namespace {

// A matrix that the library cannot address is copied in blocks of this side.
constexpr int64_t block_side = 256;

// How the library addresses a matrix.
struct Storage {
  CBLAS_TRANSPOSE order;
  blasint leading;
};

// The library answers a bad leading dimension with a line on stderr and no result. The step along
// an axis of size 1 may be anything, so it is never passed on.
template <class T>
std::optional<Storage> by_rows(const Matrix<T>& m, CBLAS_TRANSPOSE order, int64_t limit) {
  if (m.column_step != 1 && m.columns != 1) return {};
  const int64_t leading = m.rows == 1 ? m.columns : m.row_step;
  if (leading < m.columns || leading > limit) return {};
  return Storage{order, static_cast<blasint>(leading)};
}

template <class T>
std::optional<Storage> storage_of(const Matrix<T>& m, int64_t limit) {
  if (const auto storage = by_rows(m, CblasNoTrans, limit)) return storage;
  return by_rows(m.transposed(), CblasTrans, limit);
}

template <class T>
void copy_matrix(Matrix<const T> from, Matrix<T> to) {
  for (int64_t row = 0; row < to.rows; ++row) {
    for (int64_t column = 0; column < to.columns; ++column) {
      to.at(row, column) = from.at(row, column);
    }
  }
}

// Takes room for a dense matrix like `m` from the front of `scratch`.
template <class T>
Matrix<T> take_scratch(const Matrix<const T>& m, T*& scratch) {
  const Matrix<T> room{scratch, m.rows, m.columns, m.columns, 1};
  scratch += m.rows * m.columns;
  return room;
}

template <class T>
Matrix<const T> addressable(const Matrix<const T>& m, T*& scratch, int64_t limit) {
  if (storage_of(m, limit)) return m;
  const Matrix<T> copy = take_scratch(m, scratch);
  copy_matrix(m, copy);
  return copy;
}

// Alpha is always 1, since with 0 some kernels drop a NaN. With beta 0, c is not read.
template <class T>
void call_library(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, bool adds, int64_t limit) {
  const Storage left = *storage_of(a, limit);
  const Storage right = *storage_of(b, limit);
  const auto call = [&](auto routine) {
    routine(CblasRowMajor, left.order, right.order, static_cast<blasint>(c.rows),
            static_cast<blasint>(c.columns), static_cast<blasint>(a.columns), T{1}, a.data,
            left.leading, b.data, right.leading, adds ? T{1} : T{0}, c.data,
            by_rows(c, CblasNoTrans, limit)->leading);
  };
  if constexpr (std::is_same_v<T, float>) {
    call(cblas_sgemm);
  } else {
    call(cblas_dgemm);
  }
}

// c is addressable by rows, and neither of its sizes is above `side`.
template <class T>
void sum_blocks(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, bool adds, T* scratch,
                int64_t side, int64_t limit) {
  for (int64_t k = 0; k < a.columns; k += side) {
    T* room = scratch;
    const Matrix<const T> left = addressable(a.block(0, k, side, side), room, limit);
    const Matrix<const T> right = addressable(b.block(k, 0, side, side), room, limit);
    call_library(left, right, c, adds || k > 0, limit);
  }
}

std::atomic<int> active_callers = 0;

// Past twice this count of callers, the library's table of buffers overflows.
int max_callers() {
  static const int count = [] {
    constexpr const char* key = "MAX_THREADS=";
    const char* found = std::strstr(openblas_get_config(), key);
    const long built_for = found ? std::strtol(found + std::strlen(key), nullptr, 10) : 0;
    return static_cast<int>(std::max(built_for, 1L));
  }();
  return count;
}

}  // namespace

int64_t gemm_scratch(int64_t m, int64_t n, int64_t k) {
  m = std::min(m, block_side);
  n = std::min(n, block_side);
  k = std::min(k, block_side);
  return m * k + k * n + m * n;
}

template <class T>
void gemm(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, bool adds, T* scratch, int64_t limit) {
  if (c.rows == 0 || c.columns == 0) return;
  if (a.columns == 0) {
    const T zero = 0;
    if (!adds) copy_matrix<T>({&zero, c.rows, c.columns, 0, 0}, c);
    return;
  }
  if (!by_rows(c, CblasNoTrans, limit) && storage_of(c, limit)) {
    return gemm(b.transposed(), a.transposed(), c.transposed(), adds, scratch, limit);
  }
  const bool is_direct = storage_of(a, limit) && storage_of(b, limit) && storage_of(c, limit);
  const int64_t side = is_direct ? limit : std::min(block_side, limit);
  for (int64_t row = 0; row < c.rows; row += side) {
    for (int64_t column = 0; column < c.columns; column += side) {
      const Matrix<T> target = c.block(row, column, side, side);
      const bool is_in_place = by_rows(target, CblasNoTrans, limit).has_value();
      T* room = scratch;
      const Matrix<T> sums = is_in_place ? target : take_scratch<T>(target, room);
      if (!is_in_place && adds) copy_matrix<T>(target, sums);
      sum_blocks(a.block(row, 0, side, a.columns), b.block(0, column, b.rows, side), sums, adds,
                 room, side, limit);
      if (!is_in_place) copy_matrix<T>(sums, target);
    }
  }
}

template void gemm(Matrix<const float>, Matrix<const float>, Matrix<float>, bool, float*, int64_t);
template void gemm(Matrix<const double>, Matrix<const double>, Matrix<double>, bool, double*,
                   int64_t);

BlasGuard::BlasGuard() : threads_before_(omp_get_max_threads()) {
  omp_set_num_threads(1);
  while (active_callers.fetch_add(1) >= max_callers()) {
    --active_callers;
    std::this_thread::yield();
  }
}

BlasGuard::~BlasGuard() {
  --active_callers;
  omp_set_num_threads(threads_before_);
}

}  // namespace samewise::openblas
