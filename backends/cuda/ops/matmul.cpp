// Floats go to cuBLAS. It has no unsigned bytes, so 8-bit products take a kernel of ours.
#include <algorithm>

#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// Nothing if cuBLAS cannot read the view where it is.
std::optional<Matrices> as_matrices(const View& view) {
  const int64_t rows = view.shape.end()[-2];
  const int64_t columns = view.shape.back();
  const auto batched = view.reshaped({view.count() / rows / columns, rows, columns});
  if (!batched || !view.is_aligned()) return std::nullopt;
  const int64_t step = batched->shape[0] > 1 ? batched->strides[0] : 0;
  for (const bool is_column_major : {false, true}) {
    const int inner = is_column_major ? 1 : 2;
    const int outer = 3 - inner;
    const int64_t length = batched->shape[inner];
    const int64_t leading = batched->shape[outer] > 1 ? batched->strides[outer] : length;
    const bool is_adjacent = length == 1 || batched->strides[inner] == 1;
    if (is_adjacent && leading >= length && leading <= INT32_MAX && step >= 0) {
      return Matrices{is_column_major, static_cast<int>(leading), step};
    }
  }
  return std::nullopt;
}

View readable_by_cublas(Builder& b, Term& term) {
  if (term.view && as_matrices(*term.view)) return *term.view;
  return b.prepared(term, row_major(term.shape));
}

}  // namespace

Term& centred_operand(Builder& b, const Node& node, size_t operand, int64_t axis) {
  Term& x = b.cast(b[node.input(operand)], SW_I16);
  if (node.inputs().size() == 2) return x;
  const View zero = b.view(b[node.input(2 + operand)]).spread({axis}, x.shape);
  return b.apply(SW_OP_SUB, {&x, &b.cast(b.load(zero), SW_I16)});
}

void lower_matmul(Builder& b, const Node& node) {
  const Ints shape = shape_of(node.output());
  const int64_t rank = std::ssize(shape);
  const sw_dtype result_type = node.output().dtype;
  const int64_t batch = span_of(shape, 0, rank - 2);
  const int64_t m = shape[rank - 2];
  const int64_t k = node.input(0).shape[rank - 1];
  const int64_t n = shape[rank - 1];
  if (k == 0) return b.define(node.output(), b.literal(result_type, shape, 0));

  const bool is_real = is_float(result_type);
  Term& left = is_real ? b[node.input(0)] : centred_operand(b, node, 0, rank - 2);
  Term& right = is_real ? b[node.input(1)] : centred_operand(b, node, 1, rank - 1);
  const View y = b.allocate(result_type, shape);
  if (is_real && std::max({batch, m, k, n}) <= INT32_MAX) {
    const View first = readable_by_cublas(b, left);
    const View second = readable_by_cublas(b, right);
    b.emit({GemmCall{left.dtype(), result_type, b.allow(), static_cast<int>(batch),
                     static_cast<int>(m), static_cast<int>(k), static_cast<int>(n),
                     *as_matrices(first), *as_matrices(second)},
            {first, second, y}});
  } else {
    b.launch(MatmulArguments{{}, m, k, n, left.dtype(), result_type}, y.count(),
             {b.prepared(left, row_major(shape)), b.prepared(right, row_major(shape)), y});
  }
  b.define(node.output(), y);
}

}  // namespace samewise::cuda
