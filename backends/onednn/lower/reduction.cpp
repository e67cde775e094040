// reduce, mean and cumulative.
#include <cmath>

#include "kernels/scalar_loop.hpp"
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// A long axis is reduced in stages, each by blocks of a fixed size. That bounds the error, gives
// threads work, and keeps the bits from depending on their count.
constexpr int64_t block_along = 1024;
constexpr int64_t block_across = 64;
constexpr int64_t columns_at_once = 256;

// The order of `x` if the axes are neighbours in it; else that order with them moved to the end.
Ints order_with_neighbours(const View& x, const Ints& axes) {
  Ints order = x.order();
  int runs = 0;
  bool in_run = false;
  for (const int64_t axis : order) {
    if (x.shape[axis] == 1) continue;
    const bool chosen = axes.contains(axis);
    runs += chosen && !in_run ? 1 : 0;
    in_run = chosen;
  }
  const Ints kept = without(order, axes);
  return runs <= 1 ? order : joined(kept, without(order, kept));
}

View reduce_blocks(Plan& plan, const View& x, const Reducers& reducers) {
  const int64_t length = x.shape[1];
  const int64_t inner = x.shape[2];
  const int64_t block = std::min(length, inner == 1 ? block_along : block_across);
  const int64_t blocks = divide_up(length, block);
  const int64_t strips = divide_up(inner, columns_at_once);
  View y = plan.allocate(x.dtype, {x.shape[0], blocks, inner});
  const auto run = [=](const RunContext& ctx) {
    const int64_t size = x.element_size();
    const int64_t cost = block * std::min(inner, columns_at_once);
    ctx.for_each(x.shape[0] * blocks * strips, cost, [&](int64_t item, uint32_t) {
      const int64_t line = item / strips;
      const int64_t column = item % strips * columns_at_once;
      const int64_t first = line % blocks * block;
      const int64_t count = std::min(block, length - first);
      const std::byte* from =
          ctx.at(x) + ((line / blocks * length + first) * inner + column) * size;
      std::byte* to = ctx.at(y) + (line * inner + column) * size;
      if (inner == 1) return reducers.along(from, count, to);
      std::array<const void*, block_across> rows;
      for (int64_t row = 0; row < count; ++row) rows[row] = from + row * inner * size;
      reducers.across(rows.data(), count, to, std::min(columns_at_once, inner - column));
    });
  };
  plan.add({.name = "reduce", .reads = {x}, .writes = {y}, .run = run});
  return y;
}

template <class T>
T combined(int64_t reduction, T total, T x) {
  using Arithmetic = std::conditional_t<std::is_integral_v<T>, Wrapping<T>, T>;
  switch (reduction) {
    case SW_REDUCE_SUM: return static_cast<Arithmetic>(total) + static_cast<Arithmetic>(x);
    case SW_REDUCE_PRODUCT: return static_cast<Arithmetic>(total) * static_cast<Arithmetic>(x);
    case SW_REDUCE_MAX: return x > total || std::isnan(x) ? x : total;
    default: return x < total || std::isnan(x) ? x : total;
  }
}

struct Scan {
  int64_t reduction, length, step;
  bool exclusive;

  template <class T>
  void run(const T* x, T* y, T start) const {
    using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
    Total total = start;
    for (int64_t i = 0; i < length; ++i) {
      const auto next = combined<Total>(reduction, total, x[i * step]);
      y[i * step] = static_cast<T>(exclusive ? total : next);
      total = next;
    }
  }
};

// In the working type.
View reduced(Plan& plan, const Node& node, const View& given, int64_t reduction) {
  const Ints shape = result_shape(node);
  if (given.count() == 0) return identity(plan, reduction, node.output().dtype, shape);
  const Ints axes = node.ints("axes");
  const Ints order = order_with_neighbours(given, axes);
  const Lines lines(given.shape, order, axes);
  View x = plan.reshape(working_copy(plan, given, order).permuted(order),
                        {lines.outer, lines.length, lines.inner});
  while (x.shape[1] > 1) x = reduce_blocks(plan, x, reducers_for(reduction, x.dtype));
  x.shape = shape;
  x.strides = strides_in_order(shape, order_without(order, axes));
  return x;
}

}  // namespace

Reducers reducers_for(int64_t reduction, sw_dtype dtype) {
  return dtype == SW_F32 ? vector_kernels().reducers(reduction)
                         : integer_reducers(reduction, dtype);
}

View identity(Plan& plan, int64_t reduction, sw_dtype dtype, const Ints& shape) {
  const double lowest = dtype == SW_BOOL ? 0 : -INFINITY;
  return filled(plan, dtype, shape,
                reduction == SW_REDUCE_SUM       ? 0
                : reduction == SW_REDUCE_PRODUCT ? 1
                : reduction == SW_REDUCE_MAX     ? lowest
                                                 : INFINITY);
}

Ints order_without(const Ints& order, const Ints& axes) {
  Ints result = without(order, axes);
  for (int64_t& axis : result)
    axis -= std::ranges::count_if(axes, [&](int64_t a) { return a < axis; });
  return result;
}

View lower_reduce(Plan& plan, const Node& node, const Views& in) {
  return converted(plan, reduced(plan, node, in[0], node.integer("reduction")),
                   node.output().dtype);
}

View lower_mean(Plan& plan, const Node& node, const Views& in) {
  const View sums = reduced(plan, node, in[0], SW_REDUCE_SUM);
  const int64_t count = in[0].count() / sums.count();
  Chain chain(plan, sums.shape);
  const Term mean = chain.apply(SW_OP_DIV, {chain.cast(chain.read(sums), SW_F32),
                                            chain.number(SW_F32, static_cast<double>(count))});
  return chain.write(chain.cast(mean, node.output().dtype), "mean");
}

View lower_cumulative(Plan& plan, const Node& node, const Views& in) {
  const Ints order = in[0].order();
  const View x = working_copy(plan, in[0], order);
  const View y = plan.allocate(x.dtype, x.shape, order);
  const Lines lines(x.shape, order, {node.integer("axis")});
  const bool reverse = node.flag("reverse");
  const Scan scan{node.integer("reduction"), lines.length, reverse ? -lines.inner : lines.inner,
                  node.flag("exclusive")};
  const View start = identity(plan, scan.reduction, x.dtype, {1});
  const auto run = [=](const RunContext& ctx) {
    ctx.for_each(lines.count(), lines.length, [&](int64_t line, uint32_t) {
      const int64_t first = lines.start(line) + (reverse ? (lines.length - 1) * lines.inner : 0);
      with_number(x.dtype, [&]<class T>(T) {
        scan.run(ctx.at<T>(x) + first, ctx.at<T>(y) + first, *ctx.at<T>(start));
      });
    });
  };
  plan.add({.name = "cumulative", .reads = {x, start}, .writes = {y}, .run = run});
  return converted(plan, y, node.output().dtype);
}

}  // namespace samewise::onednn
