// Rivals of functions and activations, and mix-ups of one op with another.
#include <numbers>

#include "conformance/causes/rivals/rival.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance::rivals {
namespace {

bool is_function(View v) {
  return v.node.info().accuracy == SW_ACCURACY_ULP && v.node.op != SW_OP_NORMAL;
}

Prediction hard_sigmoid(View v, double slope) {
  Prediction results = v.each([&](double x, double) {
    return std::clamp(slope * x + 0.5, 0.0, 1.0) * (v.node.op == SW_OP_SILU ? x : 1);
  });
  // The line cancels where it crosses zero.
  const double floor = 4 * Format::of(v.dtype()).spacing(1);
  for (double& low : results->front().low) low -= floor;
  for (double& high : results->front().high) high += floor;
  return results;
}

// Where e^x, e^2x or x^2 overflows on the way to a result that does not.
Prediction formula_overflows(View v) {
  const Numbers x = v.x();
  const Numbers truth = v.true_numbers();
  const double reach = std::log(Format::of(v.dtype()).max) / 2 - 1;
  const double threshold = v.node.op == SW_OP_GELU ? 4 : reach;
  return v.accepting([&](size_t i, double y) {
    return std::abs(x[i]) > threshold && !std::isfinite(y) && !std::isnan(truth[i]) &&
           (std::isfinite(x[i]) || (v.node.op != SW_OP_GELU && v.node.op != SW_OP_SILU));
  });
}

// log(sum(exp(x))) as it is written, with no shift by the largest x. The sum is e^truth.
Prediction log_sum_exp_overflows(View v) {
  const auto is_log_sum_exp = [&](const Node& node) {
    if (node.op != SW_OP_LOG) return false;
    const Node* sum = v.producer(node.inputs[0]);
    const Node* power =
        sum != nullptr && sum->op == SW_OP_REDUCE ? v.producer(sum->inputs[0]) : nullptr;
    return power != nullptr && power->op == SW_OP_EXP;
  };
  if (!is_float(v.result_dtype()) || std::ranges::none_of(v.graph.nodes, is_log_sum_exp)) return {};
  const Format f = Format::of(v.result_dtype());
  return v.accepting([&, truth = v.true_numbers()](size_t i, double y) {
    return (y == infinity && truth[i] > 0.999 * std::log(f.max)) ||
           (y == -infinity && truth[i] < std::log(f.tiny()));
  });
}

// The error is that of a number near 1, in a result that is far smaller.
Prediction formula_cancels(View v) {
  const Numbers x = v.x();
  const Numbers truth = v.true_numbers();
  const double eps = Format::of(v.dtype()).spacing(1);
  const sw_op op = v.node.op;
  const double slack = op == SW_OP_LOG || op == SW_OP_SOFTPLUS ? 32 : 2;
  return v.accepting([&](size_t i, double y) {
    // log(x + sqrt(x^2 + 1)) cancels for a negative x too.
    if (op == SW_OP_ASINH && x[i] < -1)
      return !(std::abs(y - truth[i]) > 4 * eps * x[i] * x[i]) || x[i] * x[i] * eps > 0.1;
    const double scale = op == SW_OP_SILU ? std::abs(x[i]) : 1;
    return std::isfinite(x[i]) && std::abs(truth[i]) < 0.7 &&
           std::abs(y - truth[i]) <= slack * eps * scale;
  });
}

Prediction poor_range_reduction(View v) {
  const Numbers x = v.x();
  const Numbers truth = v.true_numbers();
  const double eps = Format::of_sum(v.dtype()).spacing(1);
  return v.accepting([&](size_t i, double y) {
    const double slope = v.node.op == SW_OP_TAN ? 1 + std::abs(truth[i] * y) : 1;
    return std::isfinite(x[i]) && std::abs(x[i]) > 1 &&
           (std::abs(x[i]) > 8000 || std::abs(y - truth[i]) <= 4 * eps * std::abs(x[i]) * slope);
  });
}

Prediction range_cut(View v) {
  const Numbers truth = v.true_numbers();
  const Format f = Format::of(v.dtype());
  const auto is_far = [&](double y) {
    return std::abs(y) > std::pow(f.max, 0.75) || std::abs(y) < std::pow(f.tiny(), 0.75);
  };
  return v.accepting([&](size_t i, double y) {
    const bool is_cut = y == 0 || std::isinf(y) || !(std::abs(y - truth[i]) < 0.01 * std::abs(y));
    return is_far(truth[i]) && is_far(y) && is_cut && (std::abs(y) > 1) == (std::abs(truth[i]) > 1);
  });
}

// Past some point on either side of zero, all inputs give one result.
Prediction input_clamped(View v, bool needs_two_inputs) {
  if (v.operands.size() != 1 || v.actual.empty() || v.actual[0].shape() != v.shape()) return {};
  const Numbers x = v.x();
  const Numbers y = numbers_of(v.actual[0]);
  double farthest[2] = {0, 0};
  double plateau[2] = {0, 0};
  for (size_t i = 0; i < x.size(); ++i) {
    const int side = x[i] < 0 ? 0 : 1;
    if (!(std::abs(x[i]) > farthest[side])) continue;
    farthest[side] = std::abs(x[i]);
    plateau[side] = y[i];
  }
  bool is_seen_twice = false;
  Prediction results = v.accepting([&](size_t i, double got) {
    const int side = x[i] < 0 ? 0 : 1;
    const bool is_on_plateau = std::abs(x[i]) > 2 && got == plateau[side] && std::isnormal(got);
    is_seen_twice = is_seen_twice || (is_on_plateau && std::abs(x[i]) < farthest[side]);
    return is_on_plateau;
  });
  if (needs_two_inputs && !is_seen_twice) return {};
  return results;
}

Prediction pow_through_logarithm(View v) {
  const Numbers a = v.x();
  const Numbers b = v.x(1);
  const Numbers truth = v.true_numbers();
  const double eps = Format::of(v.dtype()).spacing(1);
  return v.accepting([&](size_t i, double y) {
    const double exponent = b[i] * std::log(a[i]);
    if (std::isnan(exponent) || !std::isfinite(std::exp(exponent)))
      return std::isnan(y) || y == std::exp(exponent);
    return y == std::exp(exponent) ||
           std::abs(y - truth[i]) <= 4 * eps * (1 + std::abs(exponent)) * std::abs(truth[i]);
  });
}

// Within 2% of the result, or of 1.
Prediction approximation(View v) {
  const sw_op op = v.node.op;
  const bool is_approximable = is_function(v) || op == SW_OP_SQRT || op == SW_OP_DIV ||
                               op == SW_OP_SOFTMAX || op == SW_OP_LOG_SOFTMAX;
  if (!is_approximable || !is_float(v.dtype())) return {};
  const Numbers truth = v.true_numbers();
  return v.accepting([&](size_t i, double y) {
    return std::abs(y - truth[i]) <=
           0.07 * std::abs(truth[i]) + (op == SW_OP_SOFTMAX ? 1e-6 : 0.02);
  });
}

// Softmax that subtracts nothing, or the maximum of all rows, in place of each row's own maximum.
// Most kernels spoil a row with +inf in it, so such a row alone says little.
Prediction badly_shifted(View v, bool by_all_rows, bool counts_infinity) {
  if (v.actual.empty() || v.actual[0].shape() != v.shape()) return {};
  const Numbers x = v.x();
  const Numbers got = numbers_of(v.actual[0]);
  const Numbers truth = v.true_numbers();
  const Rows rows(v.shape(), v.node.integer("axis"));
  double shift = by_all_rows ? -infinity : 0;
  for (const double score : x) shift = by_all_rows ? std::fmax(shift, score) : 0;
  if (!counts_infinity && std::ranges::count(x, infinity) != 0) return {};
  const Format f = Format::of(v.dtype());
  std::vector<uint8_t> is_taken(x.size());
  for (int64_t row = 0; row < rows.count; ++row) {
    int64_t top = rows.index(row, 0);
    for (int64_t j = 1; j < rows.length; ++j) {
      if (x[rows.index(row, j)] > x[top]) top = rows.index(row, j);
    }
    // An overflow spoils even the largest result.
    const bool is_spoilt =
        !std::isfinite(got[top]) || (got[top] == 0 && v.node.op == SW_OP_SOFTMAX);
    const bool overflows = x[top] - shift > std::log(f.max) - 9 && is_spoilt;
    for (int64_t j = 0; j < rows.length; ++j) {
      const int64_t i = rows.index(row, j);
      const bool underflows =
          x[i] - shift < std::log(f.tiny()) && x[top] < shift && !std::isnan(truth[i]);
      is_taken[i] = overflows || underflows || (by_all_rows && shift == infinity) ? 1 : 0;
    }
  }
  return v.accepting([&](size_t i, double) { return is_taken[i] != 0; });
}

Prediction logarithm_of_softmax(View v) {
  const double floor = std::log(Format::of(v.dtype()).tiny());
  return v.accepting([truth = v.true_numbers(), floor](size_t i, double y) {
    return truth[i] < floor && (y == -infinity || std::abs(y - truth[i]) < 2);
  });
}

Prediction exclusive_by_subtraction(View v) {
  if (!v.is("exclusive", 1) || !v.is("reduction", SW_REDUCE_SUM) || !is_float(v.dtype())) return {};
  const Expected inclusive = v.with({"exclusive", 0})->front();
  const Numbers x = v.x();
  const Format f = Format::of(v.result_dtype());
  return v.accepting([&](size_t i, double y) {
    if (!std::isfinite(inclusive.high[i] - inclusive.low[i] + x[i])) return !std::isfinite(y);
    return y >= f.down(inclusive.low[i] - x[i]) && y <= f.up(inclusive.high[i] - x[i]);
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

// Each op against the one that it is most easily taken for.
void add_mix_ups(Rivals& rivals) {
  const std::pair<sw_op, sw_op> pairs[] = {
      {SW_OP_ADD, SW_OP_SUB},      {SW_OP_MINIMUM, SW_OP_MAXIMUM},
      {SW_OP_AND, SW_OP_OR},       {SW_OP_OR, SW_OP_XOR},
      {SW_OP_SIN, SW_OP_COS},      {SW_OP_SINH, SW_OP_COSH},
      {SW_OP_EXP, SW_OP_EXPM1},    {SW_OP_LOG, SW_OP_LOG1P},
      {SW_OP_SQRT, SW_OP_RSQRT},   {SW_OP_SHIFT_LEFT, SW_OP_SHIFT_RIGHT},
      {SW_OP_SIGMOID, SW_OP_SILU}, {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX}};
  for (const auto& [first, second] : pairs) {
    for (const auto& [asked, given] : {std::pair{first, second}, std::pair{second, first}}) {
      rivals.push_back(
          {"wrong-op", "computes another op: " + op_name(given), {asked}, [given](View v) {
             return v.as({given, {}, v.node.attributes});
           }});
    }
  }
  for (const sw_op op : {SW_OP_COMPARE, SW_OP_REDUCE}) {
    const sw_attribute_info& attribute = *sw_op_by_id(op)->attributes[0];
    const bool compares = op == SW_OP_COMPARE;
    for (const sw_choice* choice : std::span(attribute.choices, attribute.choice_count)) {
      rivals.push_back(choice_rival(
          compares ? "wrong-comparison" : "wrong-reduction",
          std::string("uses another ") + attribute.name + ": " + choice->name,
          compares ? std::vector{op}
                   : std::vector<sw_op>{op, SW_OP_CUMULATIVE, SW_OP_ARG_REDUCE, SW_OP_SCATTER},
          attribute.name, choice->value));
    }
  }
}

}  // namespace

Rivals formula_rivals() {
  const std::vector<sw_op> softmaxes = {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX};
  const std::vector<sw_op> rectifiers = {SW_OP_RELU, SW_OP_LEAKY_RELU};
  const std::vector<sw_op> leaky = {SW_OP_LEAKY_RELU};
  using View = const NodeView&;
  Rivals rivals = {
      choice_rival("gelu-tanh-form", "computes GELU's tanh approximation", {SW_OP_GELU}, "form",
                   SW_GELU_TANH),
      choice_rival("gelu-erf-form", "computes GELU's exact erf form", {SW_OP_GELU}, "form",
                   SW_GELU_ERF),
      {"gelu-sigmoid-form",
       "computes GELU as x * sigmoid(1.702 x)",
       {SW_OP_GELU},
       [](View v) { return v.each([](double x, double) { return x / (1 + std::exp(-1.702 * x)); }); }},
      {"hard-sigmoid",
       "approximates the sigmoid by a clipped line",
       {SW_OP_SIGMOID, SW_OP_SILU},
       [](View v) { return hard_sigmoid(v, 0.2); }},
      {"hard-sigmoid",
       "",
       {SW_OP_SIGMOID, SW_OP_SILU},
       [](View v) { return hard_sigmoid(v, 1.0 / 6); }},
      {"formula-overflows",
       "uses a formula that overflows on large inputs, and gives NaN or infinity",
       {SW_OP_TANH, SW_OP_SIGMOID, SW_OP_SILU, SW_OP_SOFTPLUS, SW_OP_GELU, SW_OP_SINH, SW_OP_COSH,
        SW_OP_ASINH, SW_OP_ACOSH, SW_OP_EXPM1},
       formula_overflows},
      {"formula-overflows", "", {}, log_sum_exp_overflows},
      {"formula-cancels",
       "is accurate only in absolute terms, like a formula that cancels (exp(x) - 1, log(1 + x)), "
       "so small results lose their precision",
       {SW_OP_EXPM1, SW_OP_LOG1P, SW_OP_LOG, SW_OP_TANH, SW_OP_SINH, SW_OP_ASINH, SW_OP_ACOSH,
        SW_OP_ATANH, SW_OP_SOFTPLUS, SW_OP_SIGMOID, SW_OP_SILU, SW_OP_ERF, SW_OP_ACOS, SW_OP_ASIN},
       formula_cancels,
       Rival::general},
      {"range-reduction-poor",
       "reduces large arguments inaccurately",
       {SW_OP_SIN, SW_OP_COS, SW_OP_TAN},
       poor_range_reduction,
       Rival::general},
      {"range-cut",
       "clamps its input, or overflows or underflows early, near the ends of the range",
       {SW_OP_EXP, SW_OP_EXPM1, SW_OP_SIGMOID, SW_OP_SILU, SW_OP_SOFTPLUS, SW_OP_SINH, SW_OP_COSH},
       range_cut,
       Rival::general},
      {"result-clamped", "clamps its result at a constant, as relu6 does", rectifiers,
       [](View v) { return input_clamped(v, true); }},
      {"result-clamped", "", rectifiers, [](View v) { return input_clamped(v, false); }, Rival::vague},
      {"range-cut", "", {}, [](View v) { return is_function(v) ? input_clamped(v, true) : Prediction{}; }},
      {"range-cut",
       "",
       {},
       [](View v) { return is_function(v) ? input_clamped(v, false) : Prediction{}; },
       Rival::vague},
      {"pow-through-logarithm",
       "computes pow as exp(b * log(a)), which fails for a negative base",
       {SW_OP_POW},
       pow_through_logarithm,
       Rival::general},
      {"pow-as-root",
       "computes x^0.5 as a square root, which differs at -0 and -inf",
       {SW_OP_POW},
       [](View v) {
         return v.each([](double a, double b) { return b == 0.5 ? std::sqrt(a) : std::pow(a, b); });
       }},
      {"quadrant-lost",
       "computes atan2 as atan(a / b), which loses the quadrant",
       {SW_OP_ATAN2},
       [](View v) { return v.each([](double a, double b) { return std::atan(a / b); }); }},
      {"multiplies-by-reciprocal",
       "",
       {SW_OP_DIV},
       [](View v) {
         const Format f = Format::of(v.dtype());
         return is_float(v.dtype())
                    ? v.each([&](double a, double b) { return a * f.nearest(1 / b); })
                    : Prediction{};
       },
       Rival::specific,
       true},
      {"approximation-too-coarse",
       "uses an approximation that is less accurate than the bound",
       {},
       approximation,
       Rival::vague},
      {"softmax-overflows",
       "does not subtract the row's maximum, so the exponentials of softmax overflow or underflow",
       softmaxes, [](View v) { return badly_shifted(v, false, false); }, Rival::general},
      {"softmax-overflows", "", softmaxes, [](View v) { return badly_shifted(v, false, true); },
       Rival::vague},
      {"softmax-shared-maximum",
       "subtracts one maximum for all rows, so the exponentials of lower rows underflow", softmaxes,
       [](View v) { return badly_shifted(v, true, false); }, Rival::general},
      {"softmax-shared-maximum", "", softmaxes, [](View v) { return badly_shifted(v, true, true); },
       Rival::vague},
      {"logarithm-of-softmax",
       "takes the logarithm of softmax, which underflows to -inf",
       {SW_OP_LOG_SOFTMAX},
       logarithm_of_softmax},
      {"alpha-ignored", "ignores alpha, and uses a fixed slope", leaky,
       [](View v) { return v.with({"alpha", 0.01}); }},
      {"alpha-ignored", "", leaky, [](View v) { return v.with({"alpha", 0.2}); }},
      {"alpha-ignored", "", leaky, [](View v) { return v.with({"alpha", 0.1}); }},
      {"alpha-ignored", "", leaky, [](View v) { return v.as({SW_OP_RELU, {}}); }},
      {"leaky-relu-as-maximum",
       "computes leaky_relu as max(x, alpha * x), which holds only for a slope from 0 to 1", leaky,
       [](View v) {
         const double alpha = Format::of(v.dtype()).nearest(v.node.real("alpha"));
         // Maxima differ in what they make of the NaN of 0 times infinity.
         return v.accepting([&, x = v.x()](size_t i, double y) {
           const double scaled = Format::of(v.dtype()).nearest(x[i] * alpha);
           return y == std::fmax(x[i], scaled) || (std::isnan(y) && std::isnan(scaled));
         });
       }},
      {"factor-not-rounded", "does not round the constant factor to the operand's type", leaky,
       [](View v) {
         const double alpha =
             v.dtype() == SW_F32 ? v.node.real("alpha") : static_cast<float>(v.node.real("alpha"));
         return v.each([&](double x, double) { return x < 0 ? x * alpha : x; });
       }},
      {"operands-swapped",
       "swaps its operands",
       {SW_OP_SUB, SW_OP_DIV, SW_OP_REM, SW_OP_POW, SW_OP_ATAN2, SW_OP_SELECT, SW_OP_SHIFT_LEFT,
        SW_OP_SHIFT_RIGHT, SW_OP_CLIP},
       swapped},
      {"mean-not-divided",
       "sums, but does not divide by the count",
       {SW_OP_MEAN},
       [](View v) {
         return v.as(Node{SW_OP_REDUCE, {}, v.node.attributes}.with({"reduction", SW_REDUCE_SUM}));
       }},
      {"exclusive-flipped",
       "gets `exclusive` wrong, so each element is counted where it should not be, or the reverse",
       {SW_OP_CUMULATIVE},
       [](View v) { return toggled(v, "exclusive"); }},
      {"exclusive-by-subtraction",
       "computes an exclusive sum as the inclusive one minus the element, which cancels",
       {SW_OP_CUMULATIVE},
       exclusive_by_subtraction},
      {"direction-reversed",
       "runs in the opposite direction",
       {SW_OP_CUMULATIVE, SW_OP_SORT, SW_OP_TOP_K},
       [](View v) {
         return toggled(v, v.node.op == SW_OP_SORT    ? "descending"
                           : v.node.op == SW_OP_TOP_K ? "largest"
                                                      : "reverse");
       }},
      {"offset-ignored",
       "ignores the offset into the random sequence",
       {},
       [](View v) { return v.with({"offset", 0}); }},
      {"offset-misaligned",
       "rounds the offset into the random sequence down to a whole block",
       {},
       [](View v) {
         return v.node.has("offset") ? v.with({"offset", v.node.integer("offset") / 4 * 4})
                                     : Prediction{};
       },
       Rival::general},
      {"dropout-not-scaled",
       "does not scale the kept elements by 1 / (1 - rate)",
       {SW_OP_DROPOUT},
       [](View v) {
         Numbers y = v.x();
         const Numbers kept = numbers_of(v.truth[1].value);
         for (size_t i = 0; i < y.size(); ++i) y[i] = kept[i] != 0 ? y[i] : 0;
         return v.giving(y);
       }},
  };
  add_mix_ups(rivals);
  return rivals;
}

}  // namespace samewise::conformance::rivals
