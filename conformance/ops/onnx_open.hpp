// What the rules for the results that ONNX leaves undefined are written with.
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

template <class Test>
Mask mask_where(const Numbers& numbers, const Test& test) {
  Mask mask;
  for (const double number : numbers) mask.push_back(test(number));
  return mask;
}

inline bool is_nan_number(double x) { return std::isnan(x); }

inline bool is_in_range(sw_dtype integers, double x) {
  return x >= lowest(integers) && x < std::ldexp(1.0, bit_width(integers) - is_signed(integers));
}

inline Mask nan_results(const EvaluatedNode& e) {
  return mask_where(numbers_of(e.result), is_nan_number);
}

// Integer results that do not fit their type, found by repeating the node in f64.
template <int IndexOperand = -1>
Mask integer_wraps(const EvaluatedNode& e) {
  if (!is_integer(e.result.dtype())) return {};
  Tensors wide = e.operands;
  for (int i = 0; i < std::ssize(wide); ++i) {
    if (i != IndexOperand) wide[i] = tensor_of(SW_F64, wide[i].shape(), e.operand(i));
  }
  const Node node = e.node.has("result_type") ? e.node.with({"result_type", SW_F64}) : e.node;
  return mask_where(numbers_of(e.judge.compute(node, wide)[0]),
                    [&](double y) { return !is_in_range(e.dtype(), y); });
}

// For an op with a "reduction".
template <int IndexOperand = -1>
Mask nans_or_wraps(const EvaluatedNode& e) {
  const int64_t reduction = e.node.integer("reduction");
  const bool picks = reduction == SW_REDUCE_MAX || reduction == SW_REDUCE_MIN;
  return picks ? nan_results(e) : integer_wraps<IndexOperand>(e);
}

}  // namespace samewise::conformance
