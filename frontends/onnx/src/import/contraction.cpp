// Matrix products and attention.
#include <cmath>

#include "import/families.hpp"

namespace samewise::onnx {
namespace {

// Brings a and b to core's form, in which neither is a vector and their batch axes are equal.
template <class Product>
Value batched_product(const Value& a, const Value& b, const Product& product) {
  require_rank(a, 1, "A");
  require_rank(b, 1, "B");
  const Value left = a.rank() == 1 ? reshape(a, {1, a.shape()[0]}) : a;
  const Value right = b.rank() == 1 ? reshape(b, {b.shape()[0], 1}) : b;
  const auto batch_of = [](const Value& x) {
    return Shape(x.info().shape, x.info().shape + x.rank() - 2);
  };
  Shape result = broadcast_shapes(batch_of(left), batch_of(right));
  const auto batched = [&](const Value& x) {
    Shape shape = result;
    shape.insert(shape.end(), {x.shape().end()[-2], x.shape().back()});
    return broadcast(x, shape);
  };
  const Value y = product(batched(left), batched(right));
  if (a.rank() > 1) result.push_back(a.shape().end()[-2]);
  if (b.rank() > 1) result.push_back(b.shape().back());
  return reshape(y, result);
}

// Core's matmul has no wide integers.
Value sum_of_products(const Value& a, const Value& b) {
  if (a.shape().back() != b.shape().end()[-2]) {
    invalid("A has {} columns, but B has {} rows", a.shape().back(), b.shape().end()[-2]);
  }
  Shape left = a.shape();
  Shape right = b.shape();
  left.push_back(1);
  right.insert(right.end() - 2, 1);
  return sum(reshape(a, left) * reshape(b, right), {-2});
}

Value any_matmul(const Value& a, const Value& b) {
  return is_float(a.dtype()) ? matmul(a, b) : batched_product(a, b, sum_of_products);
}

Values lower_matmul(Call& call) { return {any_matmul(call.operand(0), call.operand(1))}; }

Values lower_gemm(Call& call) {
  const auto matrix = [&](size_t operand, std::string_view transposed) {
    const Value x = call.operand(operand);
    if (x.rank() != 2) invalid("operand {} is {}, not a matrix", operand, list_text(x.shape()));
    return call.flag(transposed) ? transpose(x, {1, 0}) : x;
  };
  const auto scaled = [](const Value& x, double factor) { return factor == 1 ? x : x * factor; };
  const Value a = matrix(0, "transA");
  const Value y = scaled(any_matmul(a, matrix(1, "transB")), call.real("alpha"));
  const double beta = call.real("beta");
  if (!call.has(2) || beta == 0) return {y};
  return {y + broadcast(scaled(call.operand(2), beta), y.shape())};
}

Values lower_matmul_integer(Call& call) {
  return {batched_product(call.operand(0), call.operand(1), [&](const Value& a, const Value& b) {
    return apply(SW_OP_MATMUL, {a, b, zero_point_of(call, 0), zero_point_of(call, 1)},
                 {{"result_type", SW_I32}});
  })};
}

// [batch, heads, length, size], from that or from [batch, length, heads * size].
Value split_heads(Call& call, size_t operand, std::string_view heads_name) {
  const Value x = call.operand(operand);
  const Shape s = x.shape();
  if (x.rank() == 4) return call.ignore(heads_name), x;
  const int64_t heads = call.integer(heads_name);
  if (x.rank() != 3 || heads < 1) {
    invalid("operand {} of shape {} does not split into {} heads", operand, list_text(s), heads);
  }
  return transpose(reshape(x, {s[0], s[1], heads, s[2] / heads}), {0, 2, 1, 3});
}

// Each head of the keys or values serves a run of query heads.
Value repeat_heads(const Value& x, int64_t heads) {
  const Shape s = x.shape();
  if (s[1] == heads) return x;
  if (s[1] == 0 || heads % s[1] != 0) invalid("{} query heads cannot share {} heads", heads, s[1]);
  const Value repeated =
      broadcast(reshape(x, {s[0], s[1], 1, s[2], s[3]}), {s[0], s[1], heads / s[1], s[2], s[3]});
  return reshape(repeated, {s[0], heads, s[2], s[3]});
}

Value attention_bias(const Value& mask, sw_dtype dtype, const Shape& scores) {
  if (mask.rank() > 0 && mask.shape().back() != scores.back()) {
    unsupported("a mask that is shorter than the keys is not supported");
  }
  if (mask.dtype() != SW_BOOL) return broadcast(cast(mask, dtype), scores);
  return broadcast(select(mask, full(mask.graph(), dtype, {}, 0), -HUGE_VAL), scores);
}

Values lower_attention(Call& call) {
  if (call.has(4) || call.has(5) || call.has(6)) unsupported("a key cache is not supported");
  const Value q = split_heads(call, 0, "q_num_heads");
  const Shape s = q.shape();
  Values operands = {q, repeat_heads(split_heads(call, 1, "kv_num_heads"), s[1]),
                     repeat_heads(split_heads(call, 2, "kv_num_heads"), s[1])};
  if (call.has(3)) {
    const Shape scores = {s[0], s[1], s[2], operands[1].shape()[2]};
    operands.push_back(attention_bias(call.operand(3), q.dtype(), scores));
  }
  const Value y = apply(SW_OP_ATTENTION, operands,
                        {{"scale", call.has("scale") ? call.real("scale") : 1 / std::sqrt(s[3])},
                         {"causal", call.flag("is_causal") ? SW_CAUSAL_TOP_LEFT : SW_CAUSAL_NONE}});
  if (call.operand(0).rank() == 4) return {y};
  return {reshape(transpose(y, {0, 2, 1, 3}), {s[0], s[2], checked_mul(s[1], y.shape()[3])})};
}

}  // namespace

Value zero_point_of(const Call& call, size_t operand) {
  if (!call.has(operand + 2)) return full(call.graph(), call.operand(operand).dtype(), {}, 0);
  const Value zero = call.operand(operand + 2);
  return element_count(zero.shape()) == 1 ? reshape(zero, {}) : zero;
}

Lowerings contraction_lowerings() {
  return {
      {"MatMul", lower_matmul},
      {"Gemm", lower_gemm},
      {"MatMulInteger", lower_matmul_integer},
      {"Attention", lower_attention},
  };
}

}  // namespace samewise::onnx
