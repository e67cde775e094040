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
  };
}

}  // namespace samewise::core
