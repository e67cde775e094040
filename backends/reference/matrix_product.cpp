#include "matrix_product.hpp"

#include <algorithm>

namespace samewise::reference {
namespace {

// A thread sums a tile of results, `tile` terms at a time, from copies that stay in its cache.
constexpr int64_t tile = 128;

struct Span {
  int64_t first;
  int64_t count;
};

int64_t length_of(const Sweep& sweep) { return sdk::element_count(sweep.count); }
int64_t tiles_in(const Sweep& sweep) { return (length_of(sweep) + tile - 1) / tile; }

Span tile_of(const Sweep& sweep, int64_t index) {
  return {index * tile, std::min(tile, length_of(sweep) - index * tile)};
}

Point point_of(const Sweep& sweep, int64_t index, Point point = {}) {
  for (int axis = 4; axis >= 0; --axis) {
    point[axis] += sweep.first[axis];
    if (sweep.count[axis] == 1) continue;
    point[axis] += index % sweep.count[axis] * sweep.step[axis];
    index /= sweep.count[axis];
  }
  return point;
}

// The offset of the element at p + q, or -1 if there is none.
inline int64_t offset_at(const Matrices& m, const Point& p, const Point& q) {
  int64_t offset = 0;
#pragma GCC unroll 5
  for (int axis = 0; axis < 5; ++axis) {
    int64_t index = p[axis] + q[axis];
    if (m.spacing[axis] > 1) {
      if (index % m.spacing[axis] != 0) return -1;
      index /= m.spacing[axis];
    }
    if (index < 0 || index >= m.shape[axis]) return -1;
    offset += index * m.strides[axis];
  }
  return offset;
}

double zero_point_at(const Matrices& m, const Point& point) {
  if (m.zero_point == nullptr) return 0;
  return Elements<double>(*m.zero_point)[m.zero_point->rank == 0 ? 0 : point[m.zero_point_axis]];
}

// Copies a tile in strips of `width` rows, column after column. Zeros fill the last strip.
void pack(const Matrices& m, int64_t batch, Span lines, Span terms, int64_t width, double* packed) {
  const Elements<double> elements(*m.view);
  std::array<Point, tile> points;
  for (int64_t k = 0; k < terms.count; ++k) points[k] = point_of(m.columns, terms.first + k);
  const Point corner = point_of(m.batch, batch);
  for (int64_t line = 0; line < lines.count || line % width != 0; ++line) {
    double* out = packed + line / width * width * terms.count + line % width;
    if (line >= lines.count) {
      for (int64_t k = 0; k < terms.count; ++k) out[k * width] = 0;
      continue;
    }
    const Point start = point_of(m.rows, lines.first + line, corner);
    const double zero = zero_point_at(m, start);
    for (int64_t k = 0; k < terms.count; ++k) {
      const int64_t offset = offset_at(m, start, points[k]);
      out[k * width] = offset < 0 ? 0 : elements[offset] - zero;
    }
  }
}

// As many sums, squared, as stay in registers.
template <class Real>
constexpr int strip = std::is_same_v<Real, double> ? 4 : 2;

// Adds the product of a strip of a and a strip of b to their square of sums. Left to itself, the
// compiler vectorises along the terms, which is several times slower.
void add_products(const double* a, const double* b, int64_t terms, double* sums) {
  using Pair = double __attribute__((vector_size(16), aligned(8), may_alias));
  Pair held[8];
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) held[i] = reinterpret_cast<Pair*>(sums + i / 2 * tile)[i % 2];
  for (int64_t k = 0; k < terms; ++k, a += 4, b += 4) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) held[i] += a[i / 2] * reinterpret_cast<const Pair*>(b)[i % 2];
  }
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) reinterpret_cast<Pair*>(sums + i / 2 * tile)[i % 2] = held[i];
}

void add_products(const double* a, const double* b, int64_t terms, long double* sums) {
  long double held[4] = {sums[0], sums[1], sums[tile], sums[tile + 1]};
  for (int64_t k = 0; k < terms; ++k, a += 2, b += 2) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) held[i] += static_cast<long double>(a[i / 2]) * b[i % 2];
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) sums[i / 2 * tile + i % 2] = held[i];
}

template <class Real>
void store_tile(const Matrices& y, int64_t batch, Span rows, Span columns, const Real* sums) {
  const Elements<Real> elements(*y.view);
  std::array<Point, tile> points;
  for (int64_t j = 0; j < columns.count; ++j) points[j] = point_of(y.columns, columns.first + j);
  for (int64_t i = 0; i < rows.count; ++i) {
    const Point start = point_of(y.rows, rows.first + i, point_of(y.batch, batch));
    for (int64_t j = 0; j < columns.count; ++j) {
      const Real sum = sums[i * tile + j];
      // A double holds a sum of 2^37 products of bytes exactly. It wraps, and does not saturate.
      elements.store(
          offset_at(y, start, points[j]),
          y.view->dtype == SW_I32 ? static_cast<int32_t>(static_cast<int64_t>(sum)) : sum);
    }
  }
}

template <class Real>
struct TileScratch {
  double a[tile * tile];
  double b[tile * tile];
  Real sums[tile * tile];
};

template <class Real>
void multiply_tile(const Matrices& a, const Matrices& b, int64_t batch, Span rows, Span columns,
                   TileScratch<Real>& scratch) {
  constexpr int width = strip<Real>;
  for (int64_t i = 0; i < rows.count || i % width != 0; ++i) {
    std::fill_n(scratch.sums + i * tile, std::min(columns.count + width, tile), Real{0});
  }
  for (int64_t step = 0; step < tiles_in(a.columns); ++step) {
    const Span terms = tile_of(a.columns, step);
    pack(a, batch, rows, terms, width, scratch.a);
    pack(b.transposed(), batch, columns, terms, width, scratch.b);
    for (int64_t i = 0; i < rows.count; i += width) {
      for (int64_t j = 0; j < columns.count; j += width) {
        add_products(scratch.a + i * terms.count, scratch.b + j * terms.count, terms.count,
                     scratch.sums + i * tile + j);
      }
    }
  }
}

}  // namespace

void multiply_matrices(const Call& call, const Matrices& a, const Matrices& b, const Matrices& y) {
  const int64_t down = tiles_in(y.rows);
  const int64_t across = tiles_in(y.columns);
  const int64_t cost =
      tile_of(y.rows, 0).count * tile_of(y.columns, 0).count * tile_of(a.columns, 0).count;
  with_wider_float(a.view->dtype, [&]<class Real>(Real) {
    auto* scratch = call.scratch<TileScratch<Real>>(call.threads());
    call.for_each(length_of(y.batch) * down * across, cost, [&](int64_t i, int64_t worker) {
      const int64_t batch = i / (down * across);
      const Span rows = tile_of(y.rows, i / across % down);
      const Span columns = tile_of(y.columns, i % across);
      multiply_tile(a, b, batch, rows, columns, scratch[worker]);
      store_tile(y, batch, rows, columns, scratch[worker].sums);
    });
  });
}

}  // namespace samewise::reference
