// Helpers for the rules that say which results ONNX leaves undefined.
#pragma once

#include "conformance/ops/record.hpp"

namespace samewise::conformance {

// A node with the reference's values around it.
struct EvaluatedNode {
  const Judge& judge;
  const Node& node;
  Tensors operands;
  Tensor result;

  Numbers operand(size_t index) const { return numbers_of(operands[index]); }
  sw_dtype dtype() const { return operands[0].dtype(); }
};

inline Mask nan_results(const EvaluatedNode& e) { return list_of(numbers_of(e.result), is_nan); }

// Integer results that do not fit their type, found by repeating the node in f64.
template <int IndexOperand = -1>
Mask integer_wraps(const EvaluatedNode& e) {
  if (!is_integer(e.result.dtype())) return {};
  Tensors wide = e.operands;
  for (int i = 0; i < std::ssize(wide); ++i) {
    if (i != IndexOperand) wide[i] = converted(wide[i], SW_F64);
  }
  return list_of(numbers_of(e.judge.compute(e.node.returning(SW_F64), wide)[0]),
                 [&](double y) { return !is_in_range(e.dtype(), y); });
}

// For an op with a "reduction".
template <int IndexOperand = -1>
Mask nans_or_wraps(const EvaluatedNode& e) {
  const bool picks = e.node.is("reduction", SW_REDUCE_MAX) || e.node.is("reduction", SW_REDUCE_MIN);
  return picks ? nan_results(e) : integer_wraps<IndexOperand>(e);
}

}  // namespace samewise::conformance
