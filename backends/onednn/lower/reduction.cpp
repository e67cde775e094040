// reduce and mean.
#include <cmath>

#include "lower/strips.hpp"

namespace samewise::onednn {
namespace {

// A long axis is reduced in stages, each by blocks of a fixed size. That bounds the error, gives
// threads work, and keeps the bits from depending on their count.
constexpr int64_t block_along = 1024;
constexpr int64_t block_across = 64;
constexpr int64_t columns_at_once = 256;

// [outer, length, inner] to [outer, blocks, inner].
View reduce_blocks(Plan& plan, const View& x, const Reducers& reducers) {
  const int64_t length = x.shape[1];
  const int64_t inner = x.shape[2];
  const int64_t size = x.element_size();
  const int64_t block = std::min(length, inner == 1 ? block_along : block_across);
  const int64_t blocks = divide_up(length, block);
  const int64_t strips = divide_up(inner, columns_at_once);
  View y = plan.allocate(x.dtype, {x.shape[0], blocks, inner});
  const auto run = [=](const RunContext& ctx) {
    const int64_t cost = block * std::min(inner, columns_at_once);
    ctx.for_each(x.shape[0] * blocks * strips, cost, [&](int64_t item, uint32_t) {
      const int64_t line = strips > 1 ? item / strips : item;
      const int64_t outer = blocks > 1 ? line / blocks : line;
      const int64_t column = (item - line * strips) * columns_at_once;
      const int64_t first = (line - outer * blocks) * block;
      const int64_t count = std::min(block, length - first);
      const std::byte* from = ctx.at(x) + ((outer * length + first) * inner + column) * size;
      std::byte* to = ctx.at(y) + (line * inner + column) * size;
      if (inner == 1) return reducers.along(from, count, to);
      reduce_rows(reducers, from, inner * size, count, to,
                  std::min(columns_at_once, inner - column));
    });
  };
  plan.add({.name = "reduce", .reads = {x}, .writes = {y}, .run = run});
  return y;
}

// For matrices that are too small for a call each, but fill a vector or more.
bool suits_fold_down(const Lines& lines, const Reducers& reducers) {
  return lines.inner < 16 && lines.inner <= reducers.lanes && lines.length <= 2 * block_across &&
         lines.length * lines.inner >= 16;
}

// [outer, length, inner] to [outer, 1, inner].
View fold_down(Plan& plan, const View& x, const Reducers& reducers) {
  View y = plan.allocate(x.dtype, {x.shape[0], 1, x.shape[2]});
  const auto run = [=](const RunContext& ctx) {
    const int64_t length = x.shape[1], inner = x.shape[2], bytes = inner * x.element_size();
    parallel_ranges(ctx.threads, x.shape[0], length * inner,
                    [&](int64_t begin, int64_t end, uint32_t) {
                      reducers.down(ctx.at(x) + begin * length * bytes, end - begin, length, inner,
                                    ctx.at(y) + begin * bytes);
                    });
  };
  plan.add({.name = "reduce", .reads = {x}, .writes = {y}, .run = run});
  return y;
}

// The axes are neighbours in the order in which `x` is dense. They stay, with size 1.
View reduce_run(Plan& plan, const View& x, const Ints& order, const Ints& axes,
                const Reducers& reducers) {
  const Lines lines(x.shape, order, axes);
  View y = plan.reshape(x.permuted(order), {lines.outer, lines.length, lines.inner});
  if (suits_fold_down(lines, reducers)) {
    y = fold_down(plan, y, reducers);
  } else if (lines.inner < 16 && suits_strips(lines, block_across)) {
    const View rows = std::exchange(y, plan.allocate(x.dtype, {lines.outer, 1, lines.inner}));
    plan.add(strip_step("reduce", rows, lines, y,
                        [=, size = x.element_size()](const RunContext&, const Strip& strip) {
                          reduce_rows(reducers, strip.x, strip.pitch * size, lines.length, strip.y,
                                      strip.lines);
                        }));
  } else if (lines.inner < 8 && lines.length > block_across) {
    y = plan.reshape(plan.dense(y.transposed()), {lines.count(), lines.length, 1});
  }
  while (y.shape[1] > 1) y = reduce_blocks(plan, y, reducers);
  y.shape = x.shape;
  for (const int64_t axis : axes) y.shape[axis] = 1;
  y.strides = strides_in_order(y.shape, order);
  return y;
}

}  // namespace

View reduced(Plan& plan, const View& given, const Ints& axes, int64_t reduction) {
  const Ints shape = picked(given.shape, without(row_major(given.rank()), axes));
  if (given.count() == 0) return identity(plan, reduction, working_type(given.dtype), shape);
  const Ints order = given.order();
  View x = working_copy(plan, given, order);
  // Each run of neighbouring axes is reduced where it lies, from the innermost on.
  for (size_t end = order.size(); end > 0;) {
    Ints run;
    for (; end > 0 && (axes.contains(order[end - 1]) || x.shape[order[end - 1]] == 1); --end) {
      run.push_back(order[end - 1]);
    }
    if (sdk::element_count(picked(x.shape, run)) > 1) {
      x = reduce_run(plan, x, order, run, reducers_for(reduction, x.dtype));
    }
    if (end > 0) --end;
  }
  x.shape = shape;
  x.strides = strides_in_order(shape, order_without(order, axes));
  return x;
}

Reducers reducers_for(int64_t reduction, sw_dtype dtype) {
  return is_float(dtype) ? vector_kernels().reducers(reduction, dtype)
                         : integer_reducers(reduction, dtype);
}

Kernel combiner_for(int64_t reduction, sw_dtype dtype) {
  const sw_op op = reduction == SW_REDUCE_SUM       ? SW_OP_ADD
                   : reduction == SW_REDUCE_PRODUCT ? SW_OP_MUL
                   : reduction == SW_REDUCE_MAX     ? SW_OP_MAXIMUM
                                                    : SW_OP_MINIMUM;
  return is_float(dtype) ? vector_kernels().elementwise(op, dtype, 0)
                         : integer_kernel(op, dtype, 0);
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
  return converted(plan, reduced(plan, in[0], node.ints("axes"), node.integer("reduction")),
                   node.output().dtype);
}

View averaged(Plan& plan, const View& x, const Ints& axes, sw_dtype result_type) {
  const View sums = reduced(plan, x, axes, SW_REDUCE_SUM);
  const int64_t count = x.count() / sums.count();
  Chain chain(plan, sums.shape);
  const sw_dtype dtype = sums.dtype;
  const Term mean =
      chain.apply(SW_OP_DIV, {chain.read(sums), chain.number(dtype, static_cast<double>(count))});
  return chain.write(chain.cast(mean, result_type), "mean");
}

View lower_mean(Plan& plan, const Node& node, const Views& in) {
  return averaged(plan, in[0], node.ints("axes"), node.output().dtype);
}

}  // namespace samewise::onednn
