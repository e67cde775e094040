// gather and scatter.
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// x is [line, size, inner], and the gathered or scattered elements are [line, picks, inner].
// A batch has `picks` indices, which its `lines_per_batch` lines share.
struct Indexing {
  Ints order, picked_order;  // Of x, and of those elements.
  View indices;
  int64_t lines = 1, lines_per_batch = 1, size, picks = 1, inner = 1;
  bool clamps;

  Indexing(Plan& plan, const Node& node, const View& x, const View& given)
      : indices(plan.dense(converted(plan, given, SW_I64))),
        size(x.shape[node.integer("axis")]),
        clamps(node.integer("out_of_range") == SW_INDEX_CLAMP) {
    const int64_t axis = node.integer("axis");
    const int64_t batch = node.integer("batch_dims");
    const int64_t added = given.rank() - batch;
    order = batch == 0 ? x.order() : row_major(x.rank());
    bool is_past = false;
    for (const int64_t other : order) {
      if (other == axis) {
        is_past = true;
        for (int64_t i = 0; i < added; ++i) picked_order.push_back(axis + i);
        continue;
      }
      picked_order.push_back(other < axis ? other : other + added - 1);
      (is_past ? inner : lines) *= x.shape[other];
      if (!is_past && other >= batch) lines_per_batch *= x.shape[other];
    }
    for (int64_t i = batch; i < given.rank(); ++i) picks *= given.shape[i];
  }

  const int64_t* indices_of(const RunContext& ctx, int64_t line) const {
    return ctx.at<int64_t>(indices) + line / lines_per_batch * picks;
  }

  // -1 for an index that stays out of range.
  int64_t resolve(int64_t index) const {
    if (index >= 0 && index < size) return index;
    return !clamps ? -1 : index < 0 ? 0 : size - 1;
  }
};

template <class T>
void copy_run(const T* from, T* to, int64_t count) {
  if (count == 1) {
    *to = *from;
  } else {
    std::memcpy(to, from, count * sizeof(T));
  }
}

template <class T>
void gather_range(const Indexing& indexing, const RunContext& ctx, const T* x, T* y, int64_t begin,
                  int64_t end) {
  for (int64_t line = begin / indexing.picks; line * indexing.picks < end; ++line) {
    const int64_t* indices = indexing.indices_of(ctx, line);
    const int64_t first = line * indexing.picks;
    for (int64_t item = std::max(begin, first); item < std::min(end, first + indexing.picks);
         ++item) {
      const int64_t index = indexing.resolve(indices[item - first]);
      if (index < 0) {
        std::fill_n(y + item * indexing.inner, indexing.inner, T{0});
      } else {
        copy_run(x + (line * indexing.size + index) * indexing.inner, y + item * indexing.inner,
                 indexing.inner);
      }
    }
  }
}

// Null for replace.
Kernel combiner(int64_t reduction, sw_dtype dtype) {
  if (reduction == SW_REDUCE_REPLACE) return nullptr;
  const sw_op op = reduction == SW_REDUCE_SUM       ? SW_OP_ADD
                   : reduction == SW_REDUCE_PRODUCT ? SW_OP_MUL
                   : reduction == SW_REDUCE_MAX     ? SW_OP_MAXIMUM
                                                    : SW_OP_MINIMUM;
  return is_float(dtype) ? vector_kernels().elementwise(op, dtype, 0)
                         : integer_kernel(op, dtype, 0);
}

}  // namespace

View lower_gather(Plan& plan, const Node& node, const Views& in) {
  const Indexing indexing(plan, node, in[0], in[1]);
  const View x = plan.dense(in[0], indexing.order);
  View y = plan.allocate(x.dtype, result_shape(node), indexing.picked_order);
  const auto run = [=](const RunContext& ctx) {
    parallel_ranges(ctx.threads, indexing.lines * indexing.picks, indexing.inner,
                    [&](int64_t begin, int64_t end, uint32_t) {
                      with_unsigned(x.element_size(), [&]<class T>(T) {
                        gather_range(indexing, ctx, ctx.at<T>(x), ctx.at<T>(y), begin, end);
                      });
                    });
  };
  plan.add({.name = "gather", .reads = {x, indexing.indices}, .writes = {y}, .run = run});
  return y;
}

View lower_scatter(Plan& plan, const Node& node, const Views& in) {
  if (in[2].count() == 0) return in[0];
  const Indexing indexing(plan, node, in[0], in[1]);
  const int64_t reduction = node.integer("reduction");
  sw_dtype dtype = reduction == SW_REDUCE_REPLACE ? in[0].dtype : working_type(in[0].dtype);
  // Updates come one at a time, so a sum cannot be blocked. In f64 it need not be.
  if (is_float(dtype) && reduction == SW_REDUCE_SUM) dtype = SW_F64;
  const View updates = plan.dense(converted(plan, in[2], dtype), indexing.picked_order);
  const View y = plan.allocate(dtype, in[0].shape, indexing.order);
  const auto run = [=, combine = combiner(reduction, dtype)](const RunContext& ctx) {
    const int64_t bytes = indexing.inner * y.element_size();
    // One thread does a whole line, so updates at equal indices do not race, and keep their order.
    ctx.for_each(indexing.lines, indexing.picks * indexing.inner, [&](int64_t line, uint32_t) {
      const int64_t* indices = indexing.indices_of(ctx, line);
      for (int64_t pick = 0; pick < indexing.picks; ++pick) {
        const int64_t index = indexing.resolve(indices[pick]);
        if (index < 0) continue;
        const std::byte* update = ctx.at(updates) + (line * indexing.picks + pick) * bytes;
        std::byte* target = ctx.at(y) + (line * indexing.size + index) * bytes;
        if (combine != nullptr) {
          combine(target, update, nullptr, target, indexing.inner);
        } else {
          std::memcpy(target, update, bytes);
        }
      }
    });
  };
  plan.update(converted(plan, in[0], dtype),
              {.name = "scatter", .reads = {updates, indexing.indices}, .writes = {y}, .run = run});
  return converted(plan, y, in[0].dtype);
}

}  // namespace samewise::onednn
