// Functions and activations. Their ULPs and floors are in core's records.
#include <samewise/onnx/model.hpp>

#include "conformance/cases/elementwise.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

void add_signed_powers(const ElementwiseCases& e) {
  e.add_values("signs", value_list(e.dtype, {-2, 3, 0.5, 2, -3, 0, -0.5, 10, 31}));
}

void add_slopes(const ElementwiseCases& e) {
  for (const double alpha : {0.0, 0.01, 1.5, -0.5}) {
    NodeSpec sloped = e.spec("alpha_" + number_text(SW_F32, alpha), {127});
    sloped.attributes = {{"alpha", alpha}};
    e.add(sloped, e.mixed(), e.dtype == SW_F32);
  }
}

void add_scalar_bounds(const ElementwiseCases& e) {
  const auto add = [&](const char* name, double low, double high, const Data& data,
                       bool is_quick = false) {
    const NodeSpec bounded{name, {{{255}}, scalar_operand(low), scalar_operand(high)}};
    e.add(bounded, data, is_quick || e.has_quick_broadcasts);
    e.add(bounded, data, e.has_quick_broadcasts, Storage::constants);
  };
  add("scalar_bounds", -2, 2, e.mixed(), true);
  add("scalar_bounds", -2, 3, e.typical());
  add("relu6", 0, 6, e.mixed());
  add("crossed_bounds", 3, 1, e.typical());
  add("no_bounds", -infinity, infinity, e.mixed());
  if (is_float(e.dtype)) add("nan_bound", not_a_number, 1, e.typical());
}

// pow(1, NaN) is 1, and a negative base has a power only at whole exponents.
bool power_jumps(const Node&, const Band& a, const Band& b) {
  return a.may_be_nan || b.may_be_nan || (a.low <= 0 && (b.is_uncertain || a.high >= 0));
}

bool tangent_jumps(const Node&, const Band& x, const Band&) {
  return !(x.high - x.low < 1) || std::tan(x.low) > std::tan(x.high);
}

bool spans_unit_domain(const Node&, const Band& x, const Band&) { return x.low < -1 && x.high > 1; }
bool touches_branch_cut(const Node&, const Band& a, const Band&) { return a.touches_zero(); }

// ONNX's formulas multiply -inf by 0, where Samewise takes the limit.
Mask minus_infinities(const EvaluatedNode& e) {
  return list_of(e.operand(0), [](double x) { return x == -infinity; });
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

}  // namespace

OpFamily function_family() {
  using enum Property;
  const AddCases any_input = elementwise_cases();
  const AddCases positive = elementwise_cases({.domain = uniformly(0.01, 9)});
  const AddCases below_one = elementwise_cases({.domain = uniformly(-1, 1)});
  // On each side of zero, that is.
  const Bound monotone = corner_bound(no_jumps);
  const Bound with_extrema = corner_bound(no_jumps, {.has_extrema = true});
  const Bound on_unit_domain = corner_bound(spans_unit_domain);
  return {{
      {SW_OP_EXP, any_input, monotone, ordinary, may_overflow, nothing_open},
      {SW_OP_EXPM1, any_input, monotone, ordinary, may_overflow, nothing_open},
      {SW_OP_LOG, positive, monotone, ordinary, no_overflow, nothing_open},
      {SW_OP_LOG1P, elementwise_cases({.domain = uniformly(-1, 3)}), monotone, ordinary,
       no_overflow, nothing_open},
      {SW_OP_POW,
       elementwise_cases({.domain = uniformly(0.01, 9), .more_cases = add_signed_powers}),
       corner_bound(power_jumps), reads_zero_sign, pole_at_zero<0>, nothing_open},
      {SW_OP_ERF, any_input, monotone, ordinary, no_overflow, nothing_open},
      {SW_OP_SIN, any_input, with_extrema, ordinary, no_overflow, nothing_open},
      {SW_OP_COS, any_input, with_extrema, ordinary, no_overflow, nothing_open},
      {SW_OP_TAN, any_input, corner_bound(tangent_jumps), ordinary, no_overflow, nothing_open},
      {SW_OP_ASIN, below_one, on_unit_domain, ordinary, no_overflow, nothing_open},
      {SW_OP_ACOS, below_one, on_unit_domain, ordinary, no_overflow, nothing_open},
      {SW_OP_ATAN, any_input, monotone, ordinary, no_overflow, nothing_open},
      {SW_OP_ATAN2, any_input, corner_bound(touches_branch_cut), jumps | reads_zero_sign,
       no_overflow, nothing_open},
      {SW_OP_SINH, any_input, monotone, ordinary, may_overflow, nothing_open},
      {SW_OP_COSH, any_input, monotone, ordinary, may_overflow, nothing_open},
      {SW_OP_TANH, any_input, monotone, ordinary, no_overflow, nothing_open},
      {SW_OP_ASINH, any_input, monotone, ordinary, no_overflow, nothing_open},
      {SW_OP_ACOSH, elementwise_cases({.domain = uniformly(1, 9)}), monotone, ordinary, no_overflow,
       nothing_open},
      {SW_OP_ATANH, below_one, on_unit_domain, ordinary, no_overflow, nothing_open},
      {SW_OP_RELU, any_input, monotone, ordinary, no_overflow, open_at(nan_results)},
      {SW_OP_LEAKY_RELU,
       elementwise_cases({.attributes = {{"alpha", 0.3}}, .more_cases = add_slopes}),
       corner_bound(no_jumps, {Absorbed::as_slope}), rounds, no_overflow, nothing_open},
      {SW_OP_CLIP, elementwise_cases({.broadcasts = add_scalar_bounds}), monotone, ordinary,
       no_overflow, OpenInOnnx{nan_results, allow_finite_clip}},
      {SW_OP_SIGMOID, any_input, monotone, ordinary, no_overflow, nothing_open},
      {SW_OP_SILU, any_input, with_extrema, ordinary, no_overflow, open_at(minus_infinities)},
      {SW_OP_GELU, any_input, with_extrema, ordinary, no_overflow, open_at(minus_infinities)},
      {SW_OP_SOFTPLUS, any_input, monotone, ordinary, no_overflow, nothing_open},
      {SW_OP_RSQRT, positive, monotone, reads_zero_sign, no_overflow, nothing_open},
  }};
}

}  // namespace samewise::conformance
