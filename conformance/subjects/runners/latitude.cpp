#include "conformance/subjects/runners/latitude.hpp"

#include <samewise/onnx/model.hpp>

#include "conformance/causes/search.hpp"
#include "conformance/judge/bands.hpp"
#include "conformance/judge/groups.hpp"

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

// ONNX gives 0 for these, and Samewise NaN. A NaN among the operands still has to pass.
Mask queries_without_keys(const Evaluated& e) {
  const auto has_nan = [](const Tensor& t) {
    return std::ranges::any_of(numbers_of(t), is_nan_number);
  };
  return std::ranges::any_of(e.operands, has_nan) ? Mask() : nan_results(e);
}

// ONNX gives NaN no place in an order, so one of them puts its whole line in doubt.
Mask lines_with_nan(const Evaluated& e) {
  const Numbers x = e.operand(0);
  const Rows lines(e.operands[0].shape(), e.node.integer("axis"));
  Rows results = lines;
  results.length = e.result.count() / std::max<int64_t>(lines.count, 1);
  Mask mask(e.result.count());
  for (int64_t line = 0; line < lines.count; ++line) {
    bool has_nan = false;
    for (int64_t j = 0; j < lines.length; ++j) has_nan |= std::isnan(x[lines.index(line, j)]);
    for (int64_t j = 0; j < results.length; ++j) mask[results.index(line, j)] = has_nan;
  }
  return mask;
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
    case SW_OP_MAX_POOL: return nan_results;
    case SW_OP_ATTENTION: return queries_without_keys;
    case SW_OP_MEAN:
      return [](const Evaluated& e) { return Mask(e.result.count(), e.operands[0].count() == 0); };
    case SW_OP_ARG_REDUCE:
    case SW_OP_SORT:
    case SW_OP_TOP_K: return lines_with_nan;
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

// Whether the case's ONNX model has a Clip that gives no min (operand 1), or no max (operand 2).
bool lacks_clip_bound(const Case& c, size_t operand) {
  if (c.onnx_model.empty()) return false;
  const onnx::Model model = onnx::Model::parse(c.onnx_model, c.id);
  return std::ranges::any_of(model.nodes(), [&](const onnx::Node& node) {
    return node.op_type == "Clip" && !node.attributes.contains(operand == 1 ? "min" : "max") &&
           (operand >= node.inputs.size() || node.inputs[operand].empty());
  });
}

// ONNX's text makes a missing bound the last finite value, and its evaluator makes it none.
bool allow_finite_clip(const Case& c, Expected& result) {
  const Numbers y = numbers_of(result.value);
  bool is_changed = false;
  for (const double end : {-infinity, infinity}) {
    if (std::ranges::count(y, end) == 0 || !lacks_clip_bound(c, end < 0 ? 1 : 2)) continue;
    is_changed = true;
    result = banded(std::move(result));
    for (size_t i = 0; i < y.size(); ++i) {
      if (y[i] != end) continue;
      result.low[i] = std::min(result.low[i], highest(result.value.dtype()));
      result.high[i] = std::max(result.high[i], lowest(result.value.dtype()));
    }
  }
  return is_changed;
}

// Widens a node's results where ONNX does not define them, and says whether there is such a place.
bool allow_undefined(const Judge& judge, const Case& c, const Node& node, const Tensors& operands,
                     Judge::Results& results) {
  const bool is_clipped = node.op == SW_OP_CLIP && allow_finite_clip(c, results[0]);
  const Rule rule = rule_for(node, results[0].value.dtype());
  const Mask mask = rule != nullptr ? rule({judge, node, operands, results[0].value}) : Mask();
  if (std::ranges::count(mask, true) == 0) return is_clipped;
  for (Expected& result : results) {
    if (result.value.count() != std::ssize(mask)) continue;
    result = banded(std::move(result));
    for (size_t i = 0; i < mask.size(); ++i) {
      if (mask[i]) allow_anything(result, i);
    }
  }
  return true;
}

// The reference's outputs, with bands wherever an undefined element reaches them.
struct Undefined {
  Judge::Results outputs;
  bool somewhere = false;

  Undefined(const Judge& judge, const Case& c) {
    Judge::Results sources;
    for (const Source& source : c.sources) sources.push_back({source.tensor.plain()});
    std::vector<Judge::Results> results;
    const auto find = [&](Ref ref) -> const Expected& {
      return (ref.is_source() ? sources : results.at(ref.node)).at(ref.index);
    };
    for (const Node& node : c.nodes) {
      Judge::Operands operands;
      Tensors values;
      for (const Ref ref : node.inputs) {
        operands.push_back(&find(ref));
        values.push_back(find(ref).value);
      }
      Judge::Results made;
      if (std::ranges::all_of(operands, &Expected::is_exact)) {
        for (const Tensor& value : judge.compute(node, values)) made.push_back({value});
      } else {
        made = judge.expect(node, operands, false);
      }
      somewhere |= allow_undefined(judge, c, node, values, made);
      results.push_back(std::move(made));
    }
    for (const Ref ref : c.outputs) outputs.push_back(find(ref));
  }
};

// How far ONNX lets a float result stray from ours. It is latitude for rounding, so it never
// covers a result that overflowed or was lost.
class Tolerance {
 public:
  Tolerance(const Case& c, const Cause& cause)
      : sums_narrowly_(cause.id == "accumulates-in-" + dtype_name(c.dtype)) {
    const Graph graph = c.graph();
    int roundings = 0;
    bool has_sum = false;
    for (const sw_node* node : graph.nodes()) {
      const sw_accuracy accuracy = sw_node_accuracy(node);
      has_sum |= accuracy == SW_ACCURACY_SUM;
      has_function_ |=
          accuracy == SW_ACCURACY_ULP || std::ranges::count(exponential_ops, node->op) > 0;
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

  // `size` is that of the numbers that the element comes from, as far as it is known.
  bool admits(sw_dtype dtype, double got, double expected, double size) const {
    if (!is_float(dtype) || !std::isfinite(expected)) return false;
    const double error = std::abs(got - expected);
    const double relative = (dtype == SW_BF16 ? 0x1p-6 : 1e-3) * std::abs(expected);
    // The sign of a zero and a flushed subnormal are no matter of accuracy.
    if (!is_loose_) return is_rounded_ && error < relative;
    const Format format = Format::of(dtype);
    // ONNX does not ask that the steps of a 16-bit op be kept any wider.
    const double scale = has_intermediates_ ? size : is_formula_ ? 1 + std::abs(expected) : 0;
    const double share = std::max(16 * format.roundoff(), sums_narrowly_ ? narrow_sum_share : 0);
    const double steps = is_half(dtype) ? share * scale : 0;
    // A function may work with values near 1. Mere arithmetic on small numbers has no such excuse.
    const double absolute =
        has_function_ ? 1e-7 : std::min(1e-7, std::max(1e-3 * size, format.tiny()));
    return error <= std::max(absolute, format.spacing(0)) + relative + steps;
  }

 private:
  static constexpr sw_op rounding_ops[] = {SW_OP_ADD, SW_OP_SUB,  SW_OP_MUL,
                                           SW_OP_DIV, SW_OP_SQRT, SW_OP_LEAKY_RELU};
  static constexpr sw_op exponential_ops[] = {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX, SW_OP_LSTM,
                                              SW_OP_GRU};
  // Past this, a sum that is kept in 16 bits has not been rounded but lost.
  static constexpr double narrow_sum_share = 5e-2;

  bool sums_narrowly_;
  bool is_loose_ = false;    // The tolerance of ONNX's own tests holds.
  bool is_rounded_ = false;  // At least its relative part does.
  bool has_intermediates_ = false;
  bool has_function_ = false;
  bool is_formula_ = false;  // An activation, which ONNX defines by steps with values near 1.
};

// ONNX names no precision for what lies between two ops. To skip a rounding there can move a result
// by any amount, but only toward the exact one. Marks the elements, of all outputs in turn, that
// this explains: a cause need not explain them all.
std::vector<uint8_t> less_rounded(const Judge& judge, const Case& c, const Expectation& expectation,
                                  const Tensors& outputs, const Cause& cause) {
  if (cause.id != "multiply-add-contracted" && cause.id != "intermediates-kept-wide") return {};
  return best_variant(Evidence(judge, c, expectation, outputs), cause.id).fit.explained;
}

// With sorted = 0, a TopK may give each line in any order, so long as values and indices stay in
// pairs. Gives the outputs with such lines in our order.
Tensors in_our_order(const Case& c, const Expectation& expectation, const Tensors& outputs) {
  const auto top = std::ranges::find(c.nodes, sw_op{SW_OP_TOP_K}, &Node::op);
  if (top == c.nodes.end() || c.onnx_model.empty()) return outputs;
  const onnx::Model model = onnx::Model::parse(c.onnx_model, c.id);
  if (model.nodes().size() != 1 || model.nodes()[0].op_type != "TopK") return outputs;
  const auto& attributes = model.nodes()[0].attributes;
  const auto sorted = attributes.find("sorted");
  if (sorted == attributes.end() || std::get<int64_t>(sorted->second) != 0) return outputs;

  std::vector<Ints> ours;
  std::vector<Ints> theirs;
  for (size_t k = 0; k < outputs.size(); ++k) {
    ours.push_back(words_of(expectation.outputs[k].value));
    theirs.push_back(words_of(outputs[k]));
  }
  const Rows lines(outputs[0].shape(), top->integer("axis"));
  const auto pairs_in = [&](const std::vector<Ints>& words, int64_t line) {
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (int64_t j = 0; j < lines.length; ++j) {
      pairs.emplace_back(words.front()[lines.index(line, j)], words.back()[lines.index(line, j)]);
    }
    std::ranges::sort(pairs);
    return pairs;
  };
  for (int64_t line = 0; line < lines.count; ++line) {
    if (pairs_in(ours, line) != pairs_in(theirs, line)) continue;
    for (size_t k = 0; k < outputs.size(); ++k) {
      for (int64_t j = 0; j < lines.length; ++j) {
        theirs[k][lines.index(line, j)] = ours[k][lines.index(line, j)];
      }
    }
  }
  Tensors ordered;
  for (size_t k = 0; k < outputs.size(); ++k) {
    ordered.push_back(tensor_of_words(outputs[k].dtype(), outputs[k].shape(), theirs[k]));
  }
  return ordered;
}

// For each element: the tensor's largest finite magnitude, or less for a sum of smaller terms.
Numbers sizes_behind(const Expected& e, const Numbers& expected) {
  double largest = 0;
  for (const double x : expected)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  if (e.unit.empty()) return Numbers(expected.size(), largest);
  const double roundoff = Format::of_sum(e.value.dtype()).roundoff();
  return mapped(e.unit, [&](double unit) { return std::fmin(largest, unit / roundoff); });
}

}  // namespace

bool onnx_allows(const Judge& judge, const Case& c, const Expectation& expectation,
                 const Outcome& outcome, const Cause& cause) {
  if (outcome.status == Outcome::Status::error) return Undefined(judge, c).somewhere;
  if (!outcome.ran() || compare(expectation, outcome.outputs).fault == Judgement::Fault::form) {
    return false;
  }
  const std::vector<uint8_t> explained =
      less_rounded(judge, c, expectation, outcome.outputs, cause);
  size_t place = 0;
  const Undefined undefined(judge, c);
  const Tolerance tolerance(c, cause);
  const Tensors outputs = in_our_order(c, expectation, outcome.outputs);
  for (size_t output = 0; output < outputs.size(); ++output) {
    const Tensor& actual = outputs[output];
    const Expected& e = expectation.outputs[output];
    const Expected& widened = undefined.outputs[output];
    const std::vector<uint8_t> wrong = outside(e, actual);
    const std::vector<uint8_t> still_wrong = outside(widened, actual);
    const Numbers got = numbers_of(actual);
    const Numbers expected = numbers_of(e.value);
    const Numbers sizes = sizes_behind(e, expected);
    for (size_t i = 0; i < wrong.size(); ++i, ++place) {
      if (!explained.empty() && explained[place] != 0) continue;
      const bool is_undefined = !widened.is_exact() && is_uncertain(widened, i);
      if (wrong[i] == 0 || (is_undefined && still_wrong[i] == 0)) continue;
      if (!tolerance.admits(actual.dtype(), got[i], expected[i], sizes[i])) return false;
    }
  }
  return true;
}

}  // namespace samewise::conformance
