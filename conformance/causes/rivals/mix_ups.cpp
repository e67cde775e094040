// Rivals that mistake an op, an operand or an attribute for another.
#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {
namespace {

Prediction leaky_relu_as_maximum(View v) {
  const Format f = Format::of(v.dtype());
  const double alpha = f.nearest(v.node.real("alpha"));
  // Implementations of max differ on the NaN from 0 times infinity.
  return v.accepting([&](Wrong w) {
    const double scaled = f.nearest(w.x * alpha);
    // The maximum gives no zero of the wrong sign, but from a zero.
    if (w.got == w.truth && w.x != 0) return false;
    return w.got == std::fmax(w.x, scaled) || (std::isnan(w.got) && std::isnan(scaled));
  });
}

Prediction alpha_not_rounded(View v) {
  const double alpha =
      v.dtype() == SW_F32 ? v.node.real("alpha") : static_cast<float>(v.node.real("alpha"));
  return v.each([&](double x, double) { return x < 0 ? x * alpha : x; });
}

Prediction exclusive_by_subtraction(View v) {
  if (!v.is("exclusive", 1) || !v.is("reduction", SW_REDUCE_SUM) || !is_float(v.dtype())) return {};
  const Expected inclusive = v.with({"exclusive", 0})->front();
  const Format f = Format::of(v.result_dtype());
  return v.accepting([&](Wrong w) {
    const double low = inclusive.low[w.index];
    const double high = inclusive.high[w.index];
    if (!std::isfinite(high - low + w.x)) return !std::isfinite(w.got);
    return w.got >= f.down(low - w.x) && w.got <= f.up(high - w.x);
  });
}

Prediction swapped(View v) {
  Tensors tensors = v.values();
  if (tensors.size() < 2) return {};
  std::swap(tensors.back(), tensors.end()[-2]);
  return v.as(v.node, tensors);
}

Prediction toggled(View v, const char* flag) {
  return v.node.has(flag) ? v.with({flag, 1 - v.node.integer(flag)}) : Prediction{};
}

Prediction offset_rounded_down(View v) {
  return v.node.has("offset") ? v.with({"offset", v.node.integer("offset") / 4 * 4}) : Prediction{};
}

Prediction kept_unscaled(View v) {
  Numbers y = v.x();
  const Numbers kept = numbers_of(v.truth[1].value);
  for (size_t i = 0; i < y.size(); ++i) y[i] = kept[i] != 0 ? y[i] : 0;
  return v.giving(y);
}

// Each op against the one that it is most easily mistaken for.
void add_other_ops(Registry& r) {
  const std::pair<sw_op, sw_op> pairs[] = {
      {SW_OP_ADD, SW_OP_SUB},      {SW_OP_MINIMUM, SW_OP_MAXIMUM},
      {SW_OP_AND, SW_OP_OR},       {SW_OP_OR, SW_OP_XOR},
      {SW_OP_SIN, SW_OP_COS},      {SW_OP_SINH, SW_OP_COSH},
      {SW_OP_EXP, SW_OP_EXPM1},    {SW_OP_LOG, SW_OP_LOG1P},
      {SW_OP_SQRT, SW_OP_RSQRT},   {SW_OP_SHIFT_LEFT, SW_OP_SHIFT_RIGHT},
      {SW_OP_SIGMOID, SW_OP_SILU}, {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX}};
  const auto as_op = [](View v, sw_op op) { return v.as({op, {}, v.node.attributes}); };
  for (const auto& [first, second] : pairs) {
    r.rival({first}, curried(as_op, second), {.argument = sw_op_by_id(second)->name});
    r.rival({second}, curried(as_op, first), {.argument = sw_op_by_id(first)->name});
  }
}

// A rival for each value that the first op's first attribute can have.
void add_other_choices(Registry& r, const Ops& ops) {
  const sw_attribute_info& attribute = *sw_op_by_id(ops[0])->attributes[0];
  for (const sw_choice* choice : std::span(attribute.choices, attribute.choice_count)) {
    r.choice(ops, attribute.name, choice->value, {.argument = choice->name});
  }
}

}  // namespace

void add_mix_ups(Registry& r) {
  const Ops leaky = {SW_OP_LEAKY_RELU};

  r.cause("alpha-ignored", "ignores alpha, and uses a fixed slope");
  for (const double alpha : {0.01, 0.2, 0.1}) r.rival(leaky, setting({"alpha", alpha}));
  r.rival(leaky, [](View v) { return v.as({SW_OP_RELU, {}}); });
  r.cause("leaky-relu-as-maximum",
          "computes leaky_relu as max(x, alpha * x), which holds only for a slope from 0 to 1")
      .rival(leaky, leaky_relu_as_maximum);
  r.cause("factor-not-rounded", "does not round the constant factor to the operand's type")
      .rival(leaky, alpha_not_rounded);
  r.cause("operands-swapped", "swaps its operands")
      .rival({SW_OP_SUB, SW_OP_DIV, SW_OP_REM, SW_OP_POW, SW_OP_ATAN2, SW_OP_SELECT,
              SW_OP_SHIFT_LEFT, SW_OP_SHIFT_RIGHT, SW_OP_CLIP},
             swapped);
  r.cause("mean-not-divided", "sums, but does not divide by the count")
      .rival({SW_OP_MEAN}, [](View v) {
        return v.as(Node{SW_OP_REDUCE, {}, v.node.attributes}.with({"reduction", SW_REDUCE_SUM}));
      });
  r.cause(
       "exclusive-flipped",
       "gets `exclusive` wrong, so each element is counted where it should not be, or the reverse")
      .rival({SW_OP_CUMULATIVE}, curried(toggled, "exclusive"));
  r.cause("exclusive-by-subtraction",
          "computes an exclusive sum as the inclusive one minus the element, which cancels")
      .rival({SW_OP_CUMULATIVE}, exclusive_by_subtraction);
  r.cause("direction-reversed", "runs in the opposite direction")
      .rival({SW_OP_CUMULATIVE, SW_OP_SORT, SW_OP_TOP_K}, [](View v) {
        const sw_op op = v.node.op;
        return toggled(v, op == SW_OP_SORT    ? "descending"
                          : op == SW_OP_TOP_K ? "largest"
                                              : "reverse");
      });
  r.cause("offset-ignored", "ignores the offset into the random sequence")
      .rival(any_op, setting({"offset", 0}));
  r.cause("offset-misaligned", "rounds the offset into the random sequence down to a whole block")
      .rival(any_op, offset_rounded_down, general);
  r.cause("dropout-not-scaled", "does not scale the kept elements by 1 / (1 - rate)")
      .rival({SW_OP_DROPOUT}, kept_unscaled);
  add_other_ops(r.cause("wrong-op", "computes another op: {}"));
  add_other_choices(r.cause("wrong-comparison", "uses another comparison: {}"), {SW_OP_COMPARE});
  add_other_choices(r.cause("wrong-reduction", "uses another reduction: {}"),
                    {SW_OP_REDUCE, SW_OP_CUMULATIVE, SW_OP_ARG_REDUCE, SW_OP_SCATTER});
}

}  // namespace samewise::conformance::rivals
