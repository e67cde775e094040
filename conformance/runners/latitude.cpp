#include "conformance/runners/latitude.hpp"

#include "conformance/numbers.hpp"

namespace samewise::conformance {
namespace {

// A node with the reference's values around it.
struct Evaluated {
  const Judge& judge;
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

bool is_in_range(sw_dtype integers, double x) {
  return x >= lowest(integers) && x < std::ldexp(1.0, bit_width(integers) - is_signed(integers));
}

// ONNX names no precision for positions. Where f32 cannot hold a scale, one that lies within f32's
// rounding of the border between two elements may take either.
Mask doubtful_positions(const Evaluated& e) {
  const auto nudged = [&](double factor) {
    std::vector<double> scales = e.node.reals("scales");
    for (double& scale : scales) scale *= static_cast<float>(scale) == scale ? 1 : factor;
    return numbers_of(e.judge.compute(e.node.with({"scales", scales}), e.operands)[0]);
  };
  const Numbers lower = nudged(1 - 0x1p-22);
  const Numbers upper = nudged(1 + 0x1p-22);
  Mask mask(lower.size());
  for (size_t i = 0; i < mask.size(); ++i) {
    mask[i] = lower[i] != upper[i] && !(std::isnan(lower[i]) && std::isnan(upper[i]));
  }
  return mask;
}

Mask nan_results(const Evaluated& e) { return mask_where(numbers_of(e.result), is_nan_number); }

// ONNX gives NaN no place in an order, so one of them puts every index in doubt.
Mask all_if_any_nan(const Evaluated& e) {
  return Mask(e.result.count(), std::ranges::any_of(e.operand(0), is_nan_number));
}

Mask undefined_casts(const Evaluated& e) {
  const sw_dtype to = e.result.dtype();
  if (!is_float(e.dtype()) || !is_integer(to)) return {};
  return mask_where(e.operand(0), [&](double x) { return !is_in_range(to, std::trunc(x)); });
}

Mask undefined_quotients(const Evaluated& e) {
  if (is_float(e.dtype())) return {};
  const Numbers dividends = e.operand(0);
  const Numbers divisors = e.operand(1);
  Mask mask;
  for (size_t i = 0; i < divisors.size(); ++i) {
    const bool is_too_large = divisors[i] == -1 && dividends[i] == lowest(e.dtype());
    mask.push_back(divisors[i] == 0 || (is_too_large && e.node.op == SW_OP_DIV));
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

// An 8-bit float has two zeros, and ONNX does not say whether the zero point is added to one.
Mask undefined_quantised(const Evaluated& e) {
  if (is_integer(e.result.dtype())) return mask_where(e.operand(0), is_nan_number);
  return mask_where(numbers_of(e.result), [](double q) { return q == 0 || std::isnan(q); });
}

// ONNX's formulas multiply -inf by 0, where Samewise takes the limit.
Mask minus_infinities(const Evaluated& e) {
  return mask_where(e.operand(0), [](double x) { return std::isinf(x) && x < 0; });
}

// ONNX does not say whether a tap of no weight is a term.
Mask spread_of_non_finite(const Evaluated& e) {
  return Mask(e.result.count(),
              !std::ranges::all_of(e.operand(0), [](double x) { return std::isfinite(x); }));
}

// Integer results that do not fit their type, found by repeating the node in f64.
Mask overflows(const Evaluated& e) {
  Tensors wide = e.operands;
  for (size_t i = 0; i < wide.size(); ++i) {
    if (e.node.op != SW_OP_SCATTER || i != 1)
      wide[i] = tensor_of(SW_F64, wide[i].shape(), e.operand(i));
  }
  const Node node = e.node.has("result_type") ? e.node.with({"result_type", SW_F64}) : e.node;
  return mask_where(numbers_of(e.judge.compute(node, wide)[0]),
                    [&](double y) { return !is_in_range(e.dtype(), y); });
}

using Rule = Mask (*)(const Evaluated&);

Rule rule_for(const Node& node, sw_dtype result) {
  const Rule overflow = is_integer(result) ? overflows : nullptr;
  switch (node.op) {
    case SW_OP_ADD:
    case SW_OP_SUB:
    case SW_OP_MUL:
    case SW_OP_NEG:
    case SW_OP_ABS: return overflow;
    case SW_OP_CUMULATIVE:
    case SW_OP_REDUCE:
    case SW_OP_SCATTER: {
      const int64_t reduction = node.integer("reduction");
      return reduction == SW_REDUCE_MAX || reduction == SW_REDUCE_MIN ? nan_results : overflow;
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
    case SW_OP_SILU:
    case SW_OP_GELU: return minus_infinities;
    case SW_OP_RESIZE:
      return node.integer("interpolation") == SW_INTERPOLATE_NEAREST ? doubtful_positions
                                                                     : spread_of_non_finite;
    case SW_OP_SIGN: return undefined_signs;
    case SW_OP_QUANTIZE: return undefined_quantised;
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
    const BuiltGraph built = c.build();
    for (int index = 0; index < std::ssize(c.nodes); ++index) {
      const Node& node = c.nodes[index];
      const Rule rule = rule_for(node, built.results[index][0].dtype());
      if (rule == nullptr) continue;
      Case upto = c;
      upto.outputs = node.inputs;
      const Tensors operands = judge.compute(upto);
      const Mask mask = rule({judge, node, operands, judge.compute(node, operands)[0]});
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

// How far ONNX lets a float result stray from ours.
class Tolerance {
 public:
  explicit Tolerance(const Case& c) {
    const Graph graph = c.graph();
    int roundings = 0;
    bool has_sum = false;
    for (const sw_node* node : graph.nodes()) {
      const sw_accuracy accuracy = sw_node_accuracy(node);
      has_sum |= accuracy == SW_ACCURACY_SUM;
      is_formula_ |=
          accuracy == SW_ACCURACY_ULP && (sw_op_by_id(node->op)->traits & SW_TRAIT_COMPOSITE) != 0;
      is_loose_ |= accuracy != SW_ACCURACY_EXACT || node->op == SW_OP_DEQUANTIZE;
      roundings += accuracy != SW_ACCURACY_EXACT || std::ranges::count(rounding_ops, node->op) > 0;
    }
    is_rounded_ = roundings > 0;
    has_intermediates_ = has_sum || roundings > 1;
    // An ONNX op that is several of ours need not be computed as those.
    is_loose_ |= roundings > 1 || (!c.onnx_model.empty() && c.op == 0);
  }

  // `largest` is the greatest finite magnitude in the expected tensor.
  bool admits(sw_dtype dtype, double got, double expected, double largest) const {
    if (!is_float(dtype) || !std::isfinite(expected)) return false;
    const double error = std::abs(got - expected);
    const double relative = (dtype == SW_BF16 ? 0x1p-6 : 1e-3) * std::abs(expected);
    // The sign of a zero and a flushed subnormal are no matter of accuracy.
    if (!is_loose_) return is_rounded_ && error < relative;
    const Format format = Format::of(dtype);
    // ONNX does not ask that the steps of a 16-bit op be kept any wider.
    const double scale = has_intermediates_ ? largest : is_formula_ ? 1 + std::abs(expected) : 0;
    const double steps = is_half(dtype) ? 16 * format.roundoff() * scale : 0;
    return error <= std::max(1e-7, format.spacing(0)) + relative + steps;
  }

 private:
  static constexpr sw_op rounding_ops[] = {SW_OP_ADD, SW_OP_SUB,  SW_OP_MUL,
                                           SW_OP_DIV, SW_OP_SQRT, SW_OP_LEAKY_RELU};

  bool is_loose_ = false;    // The tolerance of ONNX's own tests holds.
  bool is_rounded_ = false;  // At least its relative part does.
  bool has_intermediates_ = false;
  bool is_formula_ = false;  // An activation, which ONNX defines by steps with values near 1.
};

// ONNX names no precision for what lies between an op's operands and its result, or between two
// arithmetic ops. These choices can move a result by any amount.
bool is_choice_of_precision(const Case& c, const Cause& cause) {
  return cause.id == "multiply-add-contracted" || cause.id == "intermediates-kept-wide" ||
         cause.id == "accumulates-in-" + dtype_name(c.dtype);
}

double largest_finite(const Numbers& numbers) {
  double largest = 0;
  for (const double x : numbers)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return largest;
}

}  // namespace

bool onnx_allows(const Judge& judge, const Case& c, const Expectation& expectation,
                 const Outcome& outcome, const Cause& cause) {
  if (outcome.status == Outcome::Status::error) return Undefined(judge, c).somewhere;
  if (!outcome.ran() || compare(expectation, outcome.outputs).fault == Judgement::Fault::form) {
    return false;
  }
  const Undefined undefined(judge, c);
  if (undefined.feeds_a_node || is_choice_of_precision(c, cause)) return true;
  const Tolerance tolerance(c);
  for (size_t output = 0; output < outcome.outputs.size(); ++output) {
    const Tensor& actual = outcome.outputs[output];
    const std::vector<uint8_t> wrong = outside(expectation.outputs[output], actual);
    const Numbers got = numbers_of(actual);
    const Numbers expected = numbers_of(expectation.outputs[output].value);
    const double largest = largest_finite(expected);
    const Mask& mask = undefined.outputs[output];
    for (size_t i = 0; i < wrong.size(); ++i) {
      if (wrong[i] == 0 || (!mask.empty() && mask[i])) continue;
      if (!tolerance.admits(actual.dtype(), got[i], expected[i], largest)) return false;
    }
  }
  return true;
}

}  // namespace samewise::conformance
