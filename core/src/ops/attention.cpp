#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_attention(const Call& call) {
  same_type(call);
  const Ints& q = call.operands[0].shape;
  const Ints& k = call.operands[1].shape;
  const Ints& v = call.operands[2].shape;
  if (q.size() < 2 || k.size() != q.size() || v.size() != q.size()) {
    invalid("q, k and v must have one rank, of at least 2");
  }
  if (!std::isfinite(call.real("scale"))) invalid("\"scale\" must be finite");
  const auto matrices = [&](int64_t rows, int64_t columns) {
    Ints shape = q;
    shape.end()[-2] = rows;
    shape.back() = columns;
    return shape;
  };
  const int64_t queries = q.end()[-2];
  const int64_t keys = k.end()[-2];
  call.need_shape(1, "k", matrices(keys, q.back()));
  call.need_shape(2, "v", matrices(keys, v.back()));
  if (call.operands.size() == 4) call.need_shape(3, "bias", matrices(queries, keys));
  return {{call.operands[0].dtype, matrices(queries, v.back())}};
}

Term causally_masked(Expansion& e, const Term& scores) {
  const Ints matrix(scores.shape().end() - 2, scores.shape().end());
  const int64_t lead = e.integer("causal") == SW_CAUSAL_BOTTOM_RIGHT ? matrix[1] - matrix[0] : 0;
  const Term seen =
      compare(e.iota(matrix, 1) - e.iota(matrix, 0), SW_COMPARE_LE, static_cast<double>(lead));
  return select(broadcast(seen, scores.shape()), scores,
                scores.filled(-std::numeric_limits<double>::infinity()));
}

Terms expand_attention(Expansion& e) {
  const Term q = e.operand(0).widened();
  Term scores = matmul(q, matrix_transpose(e.operand(1).widened())) * e.real("scale");
  if (e.operand_count() == 4) scores = scores + e.operand(3).widened();
  if (e.integer("causal") != SW_CAUSAL_NONE) scores = causally_masked(e, scores);
  const Term weights = e.add(SW_OP_SOFTMAX, {scores}, {{"axis", q.rank() - 1}});
  return {cast(matmul(weights, e.operand(2).widened()), e.operand(0).dtype())};
}

AxisFlow attention_axes(const AxisQuery& q) {
  return only_if(q.axis < std::ssize(q.node.shape(0)) - 2, same_axis(q));
}

double attention_cost(const Node& node) {
  const auto keys = static_cast<double>(node.shape(1).end()[-2]);
  return (count_of(node.operands[0]) + count_of(node.results[0])) * keys;
}

Types check_cache_attention(const Call& call) {
  const Type& q = call.operands[0];
  const Ints& k = call.operands[1].shape;
  const Ints& v = call.operands[2].shape;
  if (q.rank() != 4 || k.size() != 4 || v.size() != 4) invalid("q, k and v must have rank 4");
  if (!std::isfinite(call.real("scale"))) invalid("\"scale\" must be finite");
  call.at_least("window", 0);
  call.need_type(1, "k", {q.dtype, {q.shape[0], k[1], k[2], q.shape[3]}});
  call.need_type(2, "v", {q.dtype, {k[0], k[1], k[2], v[3]}});
  call.need_type(3, "lengths", {SW_I64, {k[0]}});
  if (k[1] == 0 || q.shape[1] % k[1] != 0) {
    invalid(q.shape[1], " heads of q cannot share ", k[1], " heads of k");
  }
  return {{q.dtype, {q.shape[0], q.shape[1], q.shape[2], v[3]}}};
}

// The queries of all heads that share keys become the rows of one attention.
Terms expand_cache_attention(Expansion& e) {
  const Term q = e.operand(0);
  const Ints cache = e.operand(1).shape();
  const int64_t batch = cache[0];
  const int64_t capacity = cache[2];
  const int64_t queries = q.shape()[2];
  const int64_t sharing = q.shape()[1] / cache[1];
  const Term given = reshape(e.operand(3), {batch, 1, 1, 1});
  const Term length = apply(SW_OP_MINIMUM, apply(SW_OP_MAXIMUM, given, given.filled(0)),
                            given.filled(static_cast<double>(capacity)));
  const auto in_use = [&](const Term& x) {
    return select(compare(e.iota({capacity, 1}, 0), SW_COMPARE_LT, length), x, x.filled(0));
  };
  const Term key = e.iota({capacity}, 0);
  const Term after_own =
      length + e.iota({sharing, queries, 1}, 1) + static_cast<double>(1 - queries);
  const Term end =
      e.integer("causal") == SW_CAUSAL_NONE ? broadcast(length, after_own.shape()) : after_own;
  Term seen = compare(key, SW_COMPARE_LT, end);
  if (const int64_t window = e.integer("window"); window > 0 && window < capacity) {
    seen = apply(SW_OP_AND, seen,
                 compare(after_own - key, SW_COMPARE_LE, static_cast<double>(window)));
  }
  // A query that sees no key is computed without a mask, and then dropped.
  const Term is_blind = compare(end, SW_COMPARE_LE, 0);
  const Term zero = e.filled({q.dtype(), {}}, 0);
  const Term mask = select(apply(SW_OP_OR, seen, is_blind), zero,
                           zero.filled(-std::numeric_limits<double>::infinity()));
  const int64_t rows = checked_mul(sharing, queries);
  const Term y = e.add(
      SW_OP_ATTENTION,
      {reshape(q, {batch, cache[1], rows, cache[3]}), in_use(e.operand(1)), in_use(e.operand(2)),
       broadcast(reshape(mask, {batch, 1, rows, capacity}), {batch, cache[1], rows, capacity})},
      {{"scale", e.real("scale")}, {"causal", SW_CAUSAL_NONE}});
  return {reshape(select(reshape(is_blind, {batch, 1, rows, 1}), zero, y),
                  {batch, q.shape()[1], queries, y.shape()[3]})};
}

AxisFlow cache_attention_axes(const AxisQuery& q) { return only_if(q.axis == 0, same_axis(q)); }

}  // namespace

OpDefs attention_ops() {
  return {
      {.id = {SW_OP_ATTENTION, "attention", Since{1}},
       .signature = {"(q: [..., L, D], k: [..., S, D], v: [..., S, E], bias?: [..., L, S]) -> "
                     "[..., L, E]",
                     3, 4},
       .meaning = "softmax(q k^T * scale + bias) v. The score of a key that a query may not see "
                  "is -inf, so a query that sees none gives NaN; S = 0 gives zeros. Like padding, "
                  "the values of unseen keys may be skipped, or multiplied by zero.",
       .dtypes = floats(),
       .attributes = {float_attribute("scale", "Usually 1 / sqrt(D)."),
                      choice_attribute("causal",
                                       "Query i sees every key, those up to i, or those up to "
                                       "i + S - L.",
                                       {{"none", SW_CAUSAL_NONE},
                                        {"top_left", SW_CAUSAL_TOP_LEFT},
                                        {"bottom_right", SW_CAUSAL_BOTTOM_RIGHT}})},
       .accuracy = any_sum_order,
       .check = check_attention,
       .kind = composite(expand_attention),
       .gradient = decomposition_gradient,
       .axes = attention_axes,
       .cost = {attention_cost}},
      {.id = {SW_OP_CACHE_ATTENTION, "cache_attention", Since{2}},
       .signature = {"(q: [B, H, L, D], k: [B, G, C, D], v: [B, G, C, E], lengths: i64 [B]) -> "
                     "[B, H, L, E]",
                     4},
       .meaning = "Attention over a cache of capacity C. A sample's first n entries are in use, "
                  "where n is its length, clamped to 0 to C; the others have no effect, whatever "
                  "they hold. Each head of k and v serves H / G neighbouring heads of q. Query i "
                  "has the position n - L + i, and gives zeros if it sees no key.",
       .dtypes = floats(),
       .attributes = {float_attribute("scale", "Usually 1 / sqrt(D)."),
                      choice_attribute(
                          "causal", "A query sees every key in use, or those up to its position.",
                          {{"none", SW_CAUSAL_NONE, 2},
                           {"bottom_right", SW_CAUSAL_BOTTOM_RIGHT, 2}}),
                      int_attribute("window",
                                    "Unless it is 0, the keys that lie this far or farther before "
                                    "a query's position are hidden.")},
       .accuracy = any_sum_order,
       .check = check_cache_attention,
       .kind = composite(expand_cache_attention),
       .gradient = decomposition_gradient,
       .axes = cache_attention_axes,
       .cost = {attention_cost}},
  };
}

}  // namespace samewise::core
