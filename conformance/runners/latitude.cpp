#include "conformance/runners/latitude.hpp"

#include "conformance/numbers.hpp"

namespace samewise::conformance {
namespace {

// A node with the reference's values around it.
struct Evaluated {
  const Node& node;
  Tensors operands;
  Tensor result;

  Numbers operand(size_t index) const { return numbers_of(operands[index]); }
  sw_dtype dtype() const { return operands[0].dtype(); }
};

// For each element of a node's result, whether ONNX leaves it undefined. Empty means none.
using Mask = std::vector<bool>;

template <class Test>
Mask mask_where(const Numbers& numbers, const Test& test) {
  Mask mask;
  for (const double number : numbers) mask.push_back(test(number));
  return mask;
}

bool is_nan_number(double x) { return std::isnan(x); }

Mask nan_results(const Evaluated& e) { return mask_where(numbers_of(e.result), is_nan_number); }

// ONNX gives NaN no place in an order, so one of them puts every index in doubt.
Mask all_if_any_nan(const Evaluated& e) {
  return Mask(e.result.count(), std::ranges::any_of(e.operand(0), is_nan_number));
}

Mask undefined_casts(const Evaluated& e) {
  const sw_dtype to = e.result.dtype();
  if (!is_float(e.dtype()) || !is_integer(to)) return {};
  const double end = std::ldexp(1.0, bit_width(to) - (is_signed(to) ? 1 : 0));
  return mask_where(e.operand(0),
                    [&](double x) { return !(std::trunc(x) >= lowest(to) && x < end); });
}

Mask undefined_quotients(const Evaluated& e) {
  if (is_float(e.dtype())) return {};
  const Numbers dividends = e.operand(0);
  const Numbers divisors = e.operand(1);
  Mask mask;
  for (size_t i = 0; i < divisors.size(); ++i) {
    const bool overflows = divisors[i] == -1 && dividends[i] == lowest(e.dtype());
    mask.push_back(divisors[i] == 0 || (overflows && e.node.op == SW_OP_DIV));
  }
  return mask;
}

Mask wide_shifts(const Evaluated& e) {
  return mask_where(e.operand(1), [&](double count) { return count >= bit_width(e.dtype()); });
}

// ONNX says that a zero gives 0, and nothing of NaN.
Mask undefined_signs(const Evaluated& e) {
  return mask_where(e.operand(0),
                    [](double x) { return std::isnan(x) || (x == 0 && std::signbit(x)); });
}

Mask nan_operands(const Evaluated& e) { return mask_where(e.operand(0), is_nan_number); }

using Rule = Mask (*)(const Evaluated&);

Rule rule_for(const Node& node) {
  switch (node.op) {
    case SW_OP_REDUCE:
    case SW_OP_SCATTER: {
      const int64_t reduction = node.integer("reduction");
      return reduction == SW_REDUCE_MAX || reduction == SW_REDUCE_MIN ? nan_results : nullptr;
    }
    case SW_OP_RELU:
    case SW_OP_MINIMUM:
    case SW_OP_MAXIMUM:
    case SW_OP_CLIP:
    case SW_OP_MAX_POOL:
    case SW_OP_ATTENTION: return nan_results;  // For attention, a query that sees no key.
    case SW_OP_MEAN:
      return [](const Evaluated& e) { return Mask(e.result.count(), e.operands[0].count() == 0); };
    case SW_OP_ARG_REDUCE:
    case SW_OP_SORT:
    case SW_OP_TOP_K: return all_if_any_nan;
    case SW_OP_SIGN: return undefined_signs;
    case SW_OP_QUANTIZE: return nan_operands;
    case SW_OP_CAST: return undefined_casts;
    case SW_OP_DIV:
    case SW_OP_REM: return undefined_quotients;
    case SW_OP_SHIFT_LEFT:
    case SW_OP_SHIFT_RIGHT: return wide_shifts;
    default: return nullptr;
  }
}

// What the rules say of a whole case.
struct Undefined {
  std::vector<Mask> outputs;
  bool somewhere = false;
  bool feeds_a_node = false;  // Then nothing is known of the outputs.

  Undefined(const Judge& judge, const Case& c) : outputs(c.outputs.size()) {
    for (int index = 0; index < std::ssize(c.nodes); ++index) {
      const Node& node = c.nodes[index];
      const Rule rule = rule_for(node);
      if (rule == nullptr) continue;
      Case upto = c;
      upto.outputs = node.inputs;
      const Tensors operands = judge.compute(upto);
      const Mask mask = rule({node, operands, judge.compute(node, operands)[0]});
      if (std::ranges::count(mask, true) == 0) continue;
      somewhere = true;
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (c.outputs[i].node == index) outputs[i] = mask;
      }
      for (const Node& later : c.nodes) {
        feeds_a_node |= std::ranges::count(later.inputs, index, &Ref::node) > 0;
      }
    }
  }
};

// ONNX pins the bits of one exact op, and of a cast. It does not say how a sum or a function
// rounds, nor whether two arithmetic ops round between them.
bool may_round_otherwise(const Case& c) {
  const Graph graph = c.graph();
  int arithmetic = 0;
  for (const sw_node* node : graph.nodes()) {
    if (sw_node_accuracy(node) != SW_ACCURACY_EXACT) return true;
    if (node->op == SW_OP_LEAKY_RELU || node->op == SW_OP_DEQUANTIZE) return true;
    arithmetic +=
        node->op >= SW_OP_ADD && node->op <= SW_OP_DIV && is_float(node->outputs[0]->dtype);
  }
  return arithmetic > 1;
}

// The tolerance of ONNX's own tests.
bool is_near(sw_dtype dtype, double got, double expected) {
  const double relative = dtype == SW_BF16 ? 0x1p-6 : 1e-3;
  return got == expected || std::abs(got - expected) <= 1e-7 + relative * std::abs(expected);
}

}  // namespace

bool onnx_allows(const Judge& judge, const Case& c, const Expectation& expectation,
                 const Outcome& outcome) {
  if (outcome.status == Outcome::Status::error) return Undefined(judge, c).somewhere;
  if (!outcome.ran() || compare(expectation, outcome.outputs).fault == Judgement::Fault::form) {
    return false;
  }
  const Undefined undefined(judge, c);
  if (undefined.feeds_a_node) return true;
  const bool is_loose = may_round_otherwise(c);
  for (size_t output = 0; output < outcome.outputs.size(); ++output) {
    const Tensor& actual = outcome.outputs[output];
    const std::vector<uint8_t> wrong = outside(expectation.outputs[output], actual);
    const Numbers got = numbers_of(actual);
    const Numbers expected = numbers_of(expectation.outputs[output].value);
    const Mask& mask = undefined.outputs[output];
    for (size_t i = 0; i < wrong.size(); ++i) {
      if (wrong[i] == 0 || (!mask.empty() && mask[i])) continue;
      if (!is_loose || !is_float(actual.dtype()) || !std::isfinite(expected[i])) return false;
      if (!is_near(actual.dtype(), got[i], expected[i])) return false;
    }
  }
  return true;
}

}  // namespace samewise::conformance
