// NumPy's matrix product, on the op that takes neither vectors nor unequal batches.
#include <algorithm>

#include "array/function.hpp"

namespace samewise::core {
namespace {

Term product_of_matrices(const Term& a, const Term& b, Terms zero_points) {
  Expansion& e = a.expansion();
  if (is_integer(a.dtype()) && element_size(a.dtype()) > 1 && zero_points.empty()) {
    // The op has no wide integers.
    const Term terms = array::expand_dims(a, {a.rank()}) * array::expand_dims(b, {b.rank() - 2});
    return reduce(terms, SW_REDUCE_SUM, {a.rank() - 1});
  }
  const sw_dtype result = is_integer(a.dtype()) ? sw_dtype{SW_I32} : a.dtype();
  if (is_integer(a.dtype()) && zero_points.empty()) {
    zero_points = {e.filled({a.dtype(), {}}, 0), e.filled({b.dtype(), {}}, 0)};
  }
  zero_points.insert(zero_points.begin(), {a, b});
  return e.add(SW_OP_MATMUL, zero_points, {{"result_type", int64_t{result}}});
}

Term tensor_dot(array::FunctionCall& call) {
  struct Side {
    Ints kept;
    Ints summed;
    Term matrix;
  };
  const auto side = [](const Term& x, Ints axes) {
    Ints order = axes_from(0, x.rank());
    for (int64_t& axis : axes) {
      axis = resolve_axis(axis, x.rank());
      const auto place = std::ranges::find(order, axis);
      if (place == order.end()) refuse("the axis ", axis, " is repeated");
      order.erase(place);
    }
    const Term moved = transpose(x, array::joined(order, axes));
    const Ints kept = array::sizes_of(moved, 0, std::ssize(order));
    const Ints summed = array::sizes_of(moved, std::ssize(order), x.rank());
    return Side{kept, summed,
                reshape(moved, {sw_element_count(kept.data(), kept.size()),
                                sw_element_count(summed.data(), summed.size())})};
  };
  const Side a = side(call.operand(0), call.ints("a_axes"));
  const Side b = side(call.operand(1), call.ints("b_axes"));
  if (a.summed != b.summed) {
    refuse("the axes have the sizes ", list_text(a.summed), " and ", list_text(b.summed));
  }
  return reshape(matmul(a.matrix, matrix_transpose(b.matrix)), array::joined(a.kept, b.kept));
}

}  // namespace

Term matmul(const Term& a, const Term& b, const Terms& zero_points) {
  using namespace array;
  if (a.rank() == 0 || b.rank() == 0) refuse("a scalar is no vector or matrix");
  const Term right = b.rank() == 1 ? expand_dims(b, {1}) : b;
  const int64_t depth = a.shape().back();
  if (depth != right.shape().end()[-2]) {
    refuse("cannot multiply ", a.type().text(), " by ", b.type().text(), ": a has ", depth,
           " columns, but b has ", right.shape().end()[-2], " rows");
  }
  const Ints batch = broadcast_shapes(sizes_of(a, 0, -2), sizes_of(b, 0, -2));
  Ints shape = joined(batch, sizes_of(a, -2, -1));
  if (b.rank() > 1) shape.push_back(b.shape().back());
  if (right.rank() == 2 && (zero_points.empty() || zero_points[0].rank() == 0)) {
    // One large product is faster than many small ones.
    const Term rows = reshape(a, {sw_element_count(a.shape().data(), a.rank() - 1), depth});
    return reshape(product_of_matrices(rows, right, zero_points), shape);
  }
  const Term left = with_batch(a.rank() == 1 ? expand_dims(a, {0}) : a, batch, 2);
  return reshape(product_of_matrices(left, with_batch(right, batch, 2), zero_points), shape);
}

array::FunctionDefs array::matmul_functions() {
  const auto product = [](FunctionCall& c) {
    return matmul(c.operand(0), c.operand(1), {c.operands().begin() + 2, c.operands().end()});
  };
  return {
      {"matmul(a, b)",
       "As NumPy's: batch axes broadcast, and a vector is one row or one column. 8-bit integers "
       "give i32.",
       product},
      {"matmul_integer(a: own, b: own, a_zero: own, b_zero: own)",
       "`matmul` of 8-bit integers less their zero points: one each, or one for each row of a and "
       "each column of b.",
       product},
      {"tensordot(a, b, a_axes: ints, b_axes: ints)",
       "Sums the products over pairs of axes. The result has a's other axes, and then b's.",
       tensor_dot},
  };
}

}  // namespace samewise::core
