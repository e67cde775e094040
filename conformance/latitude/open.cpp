// Whether a runner's result is `open`. What ONNX leaves undefined is in each op's record.
#include "conformance/causes/rival_search.hpp"
#include "conformance/latitude/latitude.hpp"
#include "conformance/latitude/node_rules.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

// Widens a node's results where ONNX does not define them, and says whether there is such a place.
bool allow_undefined(const Judge& judge, const Case& c, const Node& node, const Tensors& operands,
                     Judge::Results& results) {
  const OpenInOnnx& open = record_of(node.op).onnx;
  const bool is_widened = open.widen != nullptr && open.widen(c, results[0]);
  const Mask mask = open.undefined != nullptr
                        ? open.undefined({judge, node, operands, results[0].value})
                        : Mask();
  if (std::ranges::count(mask, true) == 0) return is_widened;
  for (Expected& result : results) {
    if (result.value.count() != std::ssize(mask)) continue;
    result = banded(std::move(result));
    for (size_t i = 0; i < mask.size(); ++i) {
      if (mask[i]) allow_anything(result, i);
    }
  }
  return true;
}

// Whether the step only works out positions or codes for an ONNX node that gives floats. What such
// integers do at the ends of their range is our lowering's concern, and opens nothing.
bool only_keeps_books(const LoweredModel* model, const Node& step, const Tensors& operands,
                      sw_dtype result) {
  if (model == nullptr || is_float(result)) return false;
  const auto own = model->nodes().find(step.name);
  return own != model->nodes().end() && own->second.gives_floats && is_all_finite(operands);
}

// The reference's outputs, with bands wherever an undefined element reaches them.
struct Undefined {
  Judge::Results outputs;
  bool has_integer = false;  // Some integer is undefined, and a runtime may refuse to compute it.

  Undefined(const Judge& judge, const Case& c, const LoweredModel* model) {
    outputs = propagate(c, [&](const Node& node, const Judge::Operands& operands, bool) {
      Tensors values;
      for (const Expected* operand : operands) values.push_back(operand->value);
      Judge::Results made;
      if (std::ranges::all_of(operands, &Expected::is_exact)) {
        for (const Tensor& value : judge.compute(node, values)) made.push_back({value});
      } else {
        made = judge.expect(node, operands, false);
      }
      const sw_dtype dtype = made[0].value.dtype();
      if (only_keeps_books(model, node, values, dtype)) return made;
      has_integer |= allow_undefined(judge, c, node, values, made) && is_integer(dtype);
      return made;
    });
  }
};

// How far ONNX lets a float result stray from ours. It is latitude for rounding, so it never
// covers a result that overflowed or was lost.
class Tolerance {
 public:
  Tolerance(const Case& c, const Cause& cause) : sums_narrowly_(cause.sums_in(c.dtype)) {
    const Graph graph = c.graph();
    int roundings = 0;
    bool has_sum = false;
    for (const sw_node* node : graph.nodes()) {
      if (!is_float(node->outputs[0]->dtype)) continue;
      const sw_accuracy accuracy = sw_node_accuracy(node);
      const OpRecord& record = record_of(node->op);
      has_sum |= accuracy == SW_ACCURACY_SUM;
      has_function_ |= accuracy == SW_ACCURACY_ULP || record.onnx.has_function;
      is_formula_ |=
          accuracy == SW_ACCURACY_ULP && (sw_op_by_id(node->op)->traits & SW_TRAIT_COMPOSITE) != 0;
      is_loose_ |= accuracy != SW_ACCURACY_EXACT || record.onnx.is_approximate;
      roundings += accuracy != SW_ACCURACY_EXACT || record.has(Property::rounds);
    }
    is_rounded_ = roundings > 0;
    has_intermediates_ = has_sum || roundings > 1;
    // An ONNX op that is several of ours need not be computed as those.
    is_lowering_ = !c.onnx_model.empty() && c.op == 0;
    is_loose_ |= roundings > 1 || (is_lowering_ && is_rounded_);
  }

  // `size` is that of the numbers that the element comes from, as far as it is known.
  bool admits(sw_dtype dtype, double got, double expected, double size) const {
    if (!is_float(dtype) || !std::isfinite(expected)) return false;
    const double error = std::abs(got - expected);
    const double relative = (dtype == SW_BF16 ? 0x1p-6 : 1e-3) * std::abs(expected);
    // A zero of the wrong sign and a flushed subnormal are not errors of rounding.
    const Format format = Format::of(dtype);
    if (!is_loose_) return is_rounded_ ? error < relative : is_lowering_ && error < format.tiny();
    // ONNX does not ask that the steps of a 16-bit op be kept any wider.
    const double scale = has_intermediates_ ? size : is_formula_ ? 1 + std::abs(expected) : 0;
    const double share = std::max(16 * format.roundoff(), sums_narrowly_ ? narrow_sum_share : 0);
    const double steps = is_half(dtype) ? share * scale : 0;
    // A function may work with values near 1. Plain arithmetic on small numbers does not.
    const double absolute =
        has_function_ ? 1e-7 : std::min(1e-7, std::max(1e-3 * size, format.tiny()));
    return error <= std::max(absolute, format.spacing(0)) + relative + steps;
  }

 private:
  // Past this, a sum that is kept in 16 bits has not been rounded but lost.
  static constexpr double narrow_sum_share = 5e-2;

  bool sums_narrowly_;
  bool is_loose_ = false;     // The tolerance of ONNX's own tests holds.
  bool is_rounded_ = false;   // At least its relative part does.
  bool is_lowering_ = false;  // A runner may get its zeros in another way, as by a product.
  bool has_intermediates_ = false;
  bool has_function_ = false;
  bool is_formula_ = false;  // An activation, which ONNX defines by steps with values near 1.
};

// ONNX names no precision for what lies between two ops. To skip a rounding there can move a result
// by any amount, but only toward the exact one. Marks the elements, of all outputs in turn, that
// this explains: a cause need not explain them all.
std::vector<uint8_t> less_rounded(const Judge& judge, const Case& c, const Expectation& expectation,
                                  const Tensors& outputs, const Cause& cause) {
  if (!cause.has(skips_a_rounding)) return {};
  return best_variant(Evidence(judge, c, expectation, outputs), cause.id()).fit.explained;
}

// Whether some node's sums may be kept in 16 bits: its operand has such a type, and no attribute
// asks for more. A norm that is written out between casts to f32 has no such node.
bool may_sum_narrowly(const LoweredModel& model) {
  return std::ranges::any_of(model.nodes(), [](const auto& entry) {
    const LoweredNode& own = entry.second;
    if (!own.sums) return false;
    if (const sw_dtype asked = sum_type_of(own)) return is_half(asked);
    const std::optional<Tensor> x = own.operand(0);
    return !x || !is_float(x->dtype()) || is_half(x->dtype());
  });
}

bool has_undefined_node(const LoweredModel& model) {
  return std::ranges::any_of(model.nodes(), [](const auto& entry) {
    const auto is_undefined = rules_of(entry.second.node).is_undefined;
    return is_undefined != nullptr && is_undefined(entry.second);
  });
}

// For each element: that of its tensor's terms, or for a sum that of its own.
Numbers sizes_behind(const Expected& e, const Numbers& expected) {
  const Numbers sizes = mapped(expected, finite_size);
  if (e.unit.empty()) {
    const double usual = size_of_terms(expected);
    return mapped(sizes, [&](double own) { return std::max(own, usual); });
  }
  const double largest = sizes.empty() ? 0 : std::ranges::max(sizes);
  const double roundoff = Format::of_sum(e.value.dtype()).roundoff();
  return mapped(e.unit, [&](double unit) { return std::fmin(largest, unit / roundoff); });
}

}  // namespace

bool onnx_allows(const Judge& judge, const Case& c, const Expectation& expectation,
                 const Outcome& outcome, const Cause& cause) {
  const bool has_failed = outcome.status == Outcome::Status::error;
  if (!outcome.ran() && !has_failed) return false;
  const std::unique_ptr<const LoweredModel> model =
      c.onnx_model.empty() ? nullptr : std::make_unique<LoweredModel>(judge, c);
  if (model && has_undefined_node(*model)) return true;
  if (has_failed) return Undefined(judge, c, model.get()).has_integer;
  const Judgement::Fault fault = compare(expectation, outcome.outputs).fault;
  if (fault == Judgement::Fault::form || fault == Judgement::Fault::distribution) return false;
  if (cause.sums_in(c.dtype) &&
      !(model ? may_sum_narrowly(*model) : may_sum_narrowly(LoweredModel(judge, c)))) {
    return false;
  }
  const std::vector<uint8_t> explained =
      less_rounded(judge, c, expectation, outcome.outputs, cause);
  size_t place = 0;
  const Undefined undefined(judge, c, model.get());
  const Tolerance tolerance(c, cause);
  Tensors outputs = outcome.outputs;
  for (const Node& node : c.nodes) {
    const auto reorder = record_of(node.op).onnx.reorder;
    if (reorder != nullptr) outputs = reorder(c, node, expectation, outputs);
  }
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
