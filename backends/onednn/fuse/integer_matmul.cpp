// A matrix product of wide integers, which the op set spells as a product of broadcasts and a sum.
// As two steps it would store every term.
#include "fuse/fuse.hpp"
#include "kernels/scalar_loop.hpp"

namespace samewise::onednn {
namespace {

// c = a b, for one row of a and `Width` columns of b.
template <class T, int64_t Width>
void multiply_columns(const T* a, const T* b, int64_t pitch, int64_t depth, T* c) {
  // Under ASan, GCC clears them with aligned stores, whatever its own stack has.
  alignas(64) T sums[Width] = {};
  for (int64_t k = 0; k < depth; ++k) {
    const Wrapping<T> factor = a[k];
#pragma omp simd
    for (int64_t i = 0; i < Width; ++i) sums[i] += factor * b[k * pitch + i];
  }
  std::copy_n(sums, Width, c);
}

// `Width` is at most `count`, so that a last block can overlap the one before.
template <class T, int64_t Width>
void multiply_row(const T* a, const T* b, int64_t pitch, int64_t depth, T* c, int64_t count) {
  if constexpr (Width > 1) {
    if (count < Width) return multiply_row<T, Width / 2>(a, b, pitch, depth, c, count);
  }
  for (int64_t next = 0; next < count; next += Width) {
    const int64_t first = std::min(next, count - Width);
    multiply_columns<T, Width>(a, b + first, pitch, depth, c + first);
  }
}

// [batch, M, K] times [batch, K, N]. Both are dense.
template <class T>
Step integer_matmul_step(const View& a, const View& b, const View& c) {
  constexpr int64_t width = 256 / sizeof(T);
  const auto run = [=, multiply = widest<multiply_row<T, width>>()](const RunContext& ctx) {
    const int64_t rows = c.shape[1], columns = c.shape[2], depth = b.shape[1];
    const int64_t strips = std::max<int64_t>(columns / width, 1);
    ctx.for_each(c.shape[0] * strips * rows, depth * std::min(columns, width) / 4,
                 [&](int64_t item, uint32_t) {
                   const int64_t matrix = item / rows / strips, strip = item / rows % strips;
                   const int64_t row = matrix * rows + item % rows, first = strip * width;
                   multiply(ctx.at<T>(a) + row * depth,
                            ctx.at<T>(b) + matrix * depth * columns + first, columns, depth,
                            ctx.at<T>(c) + row * columns + first,
                            strip + 1 < strips ? width : columns - first);
                 });
  };
  return {.name = "integer matmul", .reads = {a, b}, .writes = {c}, .run = run};
}

// The terms are [batch..., M, K, N].
bool lower_as_matmul(Plan& plan, const Nodes& nodes) {
  const Views terms = plan.operands_of(nodes[0]);
  const int64_t m = terms[0].rank() - 3, k = m + 1, n = m + 2;
  const Ints all = row_major(n + 1);
  if (!terms[0].varies_only_along(without(all, {n})) ||
      !terms[1].varies_only_along(without(all, {m}))) {
    return false;
  }
  const Ints& shape = terms[0].shape;
  const int64_t batch = sdk::element_count(Sizes(shape).first(m));
  const auto matrices = [&](const View& x, int64_t dropped, int64_t rows, int64_t columns) {
    return plan.reshape(plan.dense(x.permuted(without(all, {dropped}))),
                        {batch, shape[rows], shape[columns]});
  };
  const View a = matrices(terms[0], n, m, k), b = matrices(terms[1], m, k, n);
  const View c = plan.allocate(a.dtype, {batch, shape[m], shape[n]});
  plan.add(a.element_size() == 8 ? integer_matmul_step<uint64_t>(a, b, c)
                                 : integer_matmul_step<uint32_t>(a, b, c));
  plan.define(nodes[1].output(), plan.reshape(c, result_shape(nodes[1])));
  return true;
}

}  // namespace

void group_integer_matmul(const sdk::Dataflow& flow, Grouping& grouping, size_t index) {
  const Node product = flow.node(index);
  if (product.op() != SW_OP_MUL) return;
  const sw_value& terms = product.output();
  const size_t sum = flow.sole_reader(terms);
  const int64_t rank = terms.rank;
  if (!is_float(terms.dtype) && sdk::element_size(terms.dtype) >= 4 && rank >= 3 &&
      sdk::element_count(terms) != 0 && terms.shape[rank - 1] > 1 &&
      flow.has_op(sum, SW_OP_REDUCE) && flow.node(sum).integer("reduction") == SW_REDUCE_SUM &&
      flow.node(sum).output().dtype == terms.dtype &&
      std::ranges::equal(flow.node(sum).ints("axes"), Ints{rank - 2})) {
    grouping.add({index, sum}, lower_as_matmul);
  }
}

}  // namespace samewise::onednn
