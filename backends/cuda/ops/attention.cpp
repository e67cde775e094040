// Attention on 16-bit floats, whole. Core decomposes it for wider ones.
#include <algorithm>

#include "ops/ops.hpp"
#include "plan/vector_access.hpp"

namespace samewise::cuda {
namespace {

// It leaves room for padding, and for the kernel's 32-bit sums of two sizes.
constexpr int64_t most_elements = 1 << 29;

Ints with_whole_vectors(Ints shape) {
  shape.back() = (shape.back() + vector_width - 1) / vector_width * vector_width;
  return shape;
}

// The term's matrices where they lie now. Heads that a reshape would repeat are read in place.
View matrices_of(Builder& b, Term& term) {
  const std::optional<View> original =
      term.deferred && !term.view ? term.deferred->original() : std::nullopt;
  if (original && original->rank() >= 2 &&
      std::equal(term.shape.end() - 2, term.shape.end(), original->shape.end() - 2)) {
    return *original;
  }
  return b.view(term);
}

// Rows are padded with zeros if they must be.
View in_vectors(Builder& b, Term& term) {
  const int64_t last = std::ssize(term.shape) - 1;
  if (const Ints shape = with_whole_vectors(term.shape); shape != term.shape) {
    View padded = b.allocate(term.dtype(), shape);
    b.write(b.literal(term.dtype(), shape, 0), padded);
    b.write(term, padded.narrowed(last, 0, term.shape[last]));
    return padded;
  }
  const View view = matrices_of(b, term);
  return has_vectors_along(view, view.rank() - 1) && is_short(view) ? view : b.dense(term);
}

MatrixBatch batch_of(const View& view) {
  const View starts = view.transposed(counting(0, view.rank() - 2));
  return {short_walk_of(starts), static_cast<int32_t>(view.strides.end()[-2]),
          static_cast<int32_t>(view.strides.back())};
}

}  // namespace

bool has_attention_kernel(const Node& node) {
  const auto fits = [](const sw_value* value) {
    return sdk::element_count(*value) > 0 &&
           sdk::element_count(with_whole_vectors(shape_of(*value))) <= most_elements;
  };
  return sdk::element_size(node.output().dtype) == 2 &&
         shape_of(node.input(0)).back() <= AttentionArguments::greatest_depth &&
         std::ranges::all_of(node.inputs(), fits) && fits(&node.output());
}

void lower_attention(Builder& b, const Node& node) {
  const View q = in_vectors(b, b[node.input(0)]);
  const View k = in_vectors(b, b[node.input(1)]);
  const View v = in_vectors(b, b[node.input(2)]);
  const Ints shape = shape_of(node.output());
  const int64_t rank = std::ssize(shape);
  // The heads are about to be joined, which then takes no copy.
  const View y = b.allocate(q.dtype, with_whole_vectors(shape),
                            rank == 4 ? Order{0, 2, 1, 3} : row_major(shape));
  AttentionArguments task{.q = batch_of(q),
                          .k = batch_of(k),
                          .v = batch_of(v),
                          .y = batch_of(y),
                          .queries = static_cast<int32_t>(shape[rank - 2]),
                          .keys = static_cast<int32_t>(k.shape.end()[-2]),
                          .depth = static_cast<int32_t>(k.shape.back()),
                          .columns = static_cast<int32_t>(v.shape.back()),
                          .scale = static_cast<float>(node.real("scale"))};
  const int64_t causal = node.integer("causal");
  task.lead = causal == SW_CAUSAL_NONE       ? task.keys
              : causal == SW_CAUSAL_TOP_LEFT ? 0
                                             : task.keys - task.queries;
  task.headroom = headroom_for(task.keys);
  Place bias;
  if (node.inputs().size() == 4) {
    Term& term = b[node.input(3)];
    const View view = is_short(matrices_of(b, term)) ? matrices_of(b, term) : b.dense(term);
    bias = view;
    task.bias = batch_of(view);
  }
  task.query_tiles = divisor_of((task.queries - 1) / task.tile_queries + 1);
  task.column_tiles = divisor_of((task.columns - 1) / task.tile_columns + 1);
  const int64_t warps =
      span_of(shape, 0, rank - 2) * task.query_tiles.value * task.column_tiles.value;
  const int variant = (q.dtype == SW_BF16 ? 1 : 0) + (2 * task.depth > task.greatest_depth ? 2 : 0);
  b.launch(task, warps * warp_size, {q, k, v, bias, y}, variant);
  b.define(node.output(), y.narrowed(rank - 1, 0, shape.back()));
}

}  // namespace samewise::cuda
