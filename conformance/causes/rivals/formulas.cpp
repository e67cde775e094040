// Rivals of functions and activations: other formulas, and approximations.
#include "conformance/causes/registry.hpp"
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
  const double reach = std::log(Format::of(v.dtype()).max) / 2 - 1;
  const double threshold = v.node.op == SW_OP_GELU ? 4 : reach;
  return v.accepting([&](Wrong w) {
    return std::abs(w.x) > threshold && !std::isfinite(w.got) && !std::isnan(w.truth) &&
           (std::isfinite(w.x) || (v.node.op != SW_OP_GELU && v.node.op != SW_OP_SILU));
  });
}

// log(sum(exp(x))) as it is written, with no shift by the largest x. The sum is e^truth.
Prediction log_sum_exp_overflows(View v) {
  const auto is_log_sum_exp = [&](const Node& node) {
    if (node.op != SW_OP_LOG) return false;
    const Node* sum = v.producer(node.inputs[0], SW_OP_REDUCE);
    return sum != nullptr && v.producer(sum->inputs[0], SW_OP_EXP) != nullptr;
  };
  if (!is_float(v.result_dtype()) || std::ranges::none_of(v.graph.nodes, is_log_sum_exp)) return {};
  const Format f = Format::of(v.result_dtype());
  return v.accepting([&](Wrong w) {
    return (w.got == infinity && w.truth > 0.999 * std::log(f.max)) ||
           (w.got == -infinity && w.truth < std::log(f.tiny()));
  });
}

// The error is that of a number near 1, in a result that is far smaller.
Prediction formula_cancels(View v) {
  const double eps = Format::of(v.dtype()).spacing(1);
  const sw_op op = v.node.op;
  const double slack = op == SW_OP_LOG || op == SW_OP_SOFTPLUS ? 32 : 2;
  return v.accepting([&](Wrong w) {
    // log(x + sqrt(x^2 + 1)) cancels for a negative x too.
    if (op == SW_OP_ASINH && w.x < -1)
      return !(std::abs(w.got - w.truth) > 4 * eps * w.x * w.x) || w.x * w.x * eps > 0.1;
    const double scale = op == SW_OP_SILU ? std::abs(w.x) : 1;
    return std::isfinite(w.x) && std::abs(w.truth) < 0.7 &&
           std::abs(w.got - w.truth) <= slack * eps * scale;
  });
}

Prediction poor_range_reduction(View v) {
  const double eps = Format::of_sum(v.dtype()).spacing(1);
  return v.accepting([&](Wrong w) {
    const double slope = v.node.op == SW_OP_TAN ? 1 + std::abs(w.truth * w.got) : 1;
    return std::isfinite(w.x) && std::abs(w.x) > 1 &&
           (std::abs(w.x) > 8000 || std::abs(w.got - w.truth) <= 4 * eps * std::abs(w.x) * slope);
  });
}

Prediction range_cut(View v) {
  const Format f = Format::of(v.dtype());
  const auto is_far = [&](double y) {
    return std::abs(y) > std::pow(f.max, 0.75) || std::abs(y) < std::pow(f.tiny(), 0.75);
  };
  return v.accepting([&](Wrong w) {
    const bool is_cut =
        w.got == 0 || std::isinf(w.got) || !(std::abs(w.got - w.truth) < 0.01 * std::abs(w.got));
    return is_far(w.truth) && is_far(w.got) && is_cut &&
           (std::abs(w.got) > 1) == (std::abs(w.truth) > 1);
  });
}

// Past some point on either side of zero, all inputs give one result.
Prediction input_clamped(View v, bool needs_two_inputs) {
  if (v.operands.size() != 1 || !v.gave(v.shape())) return {};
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
  Prediction results = v.accepting([&](Wrong w) {
    const int side = w.x < 0 ? 0 : 1;
    const bool is_on_plateau = std::abs(w.x) > 2 && w.got == plateau[side] && std::isnormal(w.got);
    is_seen_twice = is_seen_twice || (is_on_plateau && std::abs(w.x) < farthest[side]);
    return is_on_plateau;
  });
  if (needs_two_inputs && !is_seen_twice) return {};
  return results;
}

Prediction function_clamped(View v, bool needs_two_inputs) {
  return is_function(v) ? input_clamped(v, needs_two_inputs) : Prediction{};
}

Prediction times_reciprocal(View v) {
  if (!is_float(v.dtype())) return {};
  return v.each([f = Format::of(v.dtype())](double a, double b) { return a * f.nearest(1 / b); });
}

Prediction pow_through_logarithm(View v) {
  const double eps = Format::of(v.dtype()).spacing(1);
  return v.accepting([&](Wrong w) {
    const double exponent = w.x2 * std::log(w.x);
    if (std::isnan(exponent) || !std::isfinite(std::exp(exponent)))
      return std::isnan(w.got) || w.got == std::exp(exponent);
    return w.got == std::exp(exponent) ||
           std::abs(w.got - w.truth) <= 4 * eps * (1 + std::abs(exponent)) * std::abs(w.truth);
  });
}

// Within 7% of the result, plus 0.02.
Prediction approximation(View v) {
  const sw_op op = v.node.op;
  const bool is_approximable = is_function(v) || op == SW_OP_SQRT || op == SW_OP_DIV ||
                               op == SW_OP_SOFTMAX || op == SW_OP_LOG_SOFTMAX;
  if (!is_approximable || !is_float(v.dtype())) return {};
  return v.accepting([&](Wrong w) {
    return std::abs(w.got - w.truth) <=
           0.07 * std::abs(w.truth) + (op == SW_OP_SOFTMAX ? 1e-6 : 0.02);
  });
}

// Softmax that subtracts nothing, or the maximum of all rows, in place of each row's own maximum.
// Most kernels get a row with +inf wrong, so such a row alone says little.
Prediction badly_shifted(View v, bool by_all_rows, bool counts_infinity) {
  if (!v.gave(v.shape())) return {};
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
  return v.accepting([&](Wrong w) { return is_taken[w.index] != 0; });
}

Prediction logarithm_of_softmax(View v) {
  const double floor = std::log(Format::of(v.dtype()).tiny());
  return v.accepting([floor](Wrong w) {
    return w.truth < floor && (w.got == -infinity || std::abs(w.got - w.truth) < 2);
  });
}

}  // namespace

void add_formulas(Registry& r) {
  const Ops gelu = {SW_OP_GELU};
  const Ops sigmoids = {SW_OP_SIGMOID, SW_OP_SILU};
  const Ops softmaxes = {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX};
  const RivalOptions only_confirming{.rank = Rank::vague, .only_confirms = true};
  const Ops rectifiers = {SW_OP_RELU, SW_OP_LEAKY_RELU};

  r.cause("gelu-tanh-form", "computes GELU's tanh approximation")
      .choice(gelu, "form", SW_GELU_TANH);
  r.cause("gelu-erf-form", "computes GELU's exact erf form").choice(gelu, "form", SW_GELU_ERF);
  r.cause("gelu-sigmoid-form", "computes GELU as x * sigmoid(1.702 x)")
      .rival(gelu, computing([](double x, double) { return x / (1 + std::exp(-1.702 * x)); }));
  r.cause("hard-sigmoid", "approximates the sigmoid by a clipped line")
      .rival(sigmoids, curried(hard_sigmoid, 0.2))
      .rival(sigmoids, curried(hard_sigmoid, 1.0 / 6));
  r.cause("formula-overflows",
          "uses a formula that overflows on large inputs, and gives NaN or infinity")
      .rival({SW_OP_TANH, SW_OP_SIGMOID, SW_OP_SILU, SW_OP_SOFTPLUS, SW_OP_GELU, SW_OP_SINH,
              SW_OP_COSH, SW_OP_ASINH, SW_OP_ACOSH, SW_OP_EXPM1},
             formula_overflows)
      .rival(any_op, log_sum_exp_overflows);
  r.cause("formula-cancels",
          "is accurate only in absolute terms, like a formula that cancels (exp(x) - 1, log(1 + "
          "x)), so small results lose their precision")
      .rival({SW_OP_EXPM1, SW_OP_LOG1P, SW_OP_LOG, SW_OP_TANH, SW_OP_SINH, SW_OP_ASINH, SW_OP_ACOSH,
              SW_OP_ATANH, SW_OP_SOFTPLUS, SW_OP_SIGMOID, SW_OP_SILU, SW_OP_ERF, SW_OP_ACOS,
              SW_OP_ASIN},
             formula_cancels, general);
  r.cause("range-reduction-poor", "reduces large arguments inaccurately")
      .rival({SW_OP_SIN, SW_OP_COS, SW_OP_TAN}, poor_range_reduction, general);
  r.cause("result-clamped", "clamps its result at a constant, as relu6 does")
      .rival(rectifiers, curried(input_clamped, true))
      .rival(rectifiers, curried(input_clamped, false), vague);
  r.cause("range-cut",
          "clamps its input, or overflows or underflows early, near the ends of the range")
      .rival({SW_OP_EXP, SW_OP_EXPM1, SW_OP_SIGMOID, SW_OP_SILU, SW_OP_SOFTPLUS, SW_OP_SINH,
              SW_OP_COSH},
             range_cut, general)
      .rival(any_op, curried(function_clamped, true))
      .rival(any_op, curried(function_clamped, false), vague);
  r.cause("pow-through-logarithm",
          "computes pow as exp(b * log(a)), which fails for a negative base")
      .rival({SW_OP_POW}, pow_through_logarithm, general);
  r.cause("pow-as-root", "computes x^0.5 as a square root, which differs at -0 and -inf")
      .rival({SW_OP_POW}, computing([](double a, double b) {
               return b == 0.5 ? std::sqrt(a) : std::pow(a, b);
             }));
  r.cause("quadrant-lost", "computes atan2 as atan(a / b), which loses the quadrant")
      .rival({SW_OP_ATAN2}, computing([](double a, double b) { return std::atan(a / b); }));
  r.cause("multiplies-by-reciprocal").rival({SW_OP_DIV}, times_reciprocal, patchy);
  r.cause("approximation-too-coarse", "uses an approximation that is less accurate than the bound",
          names_no_mechanism | describes_errors)
      .rival(any_op, approximation, vague);
  r.cause(
       "softmax-overflows",
       "does not subtract the row's maximum, so the exponentials of softmax overflow or underflow")
      .rival(softmaxes, curried(badly_shifted, false, false), general)
      .rival(softmaxes, curried(badly_shifted, false, true), only_confirming);
  r.cause("softmax-shared-maximum",
          "subtracts one maximum for all rows, so the exponentials of lower rows underflow")
      .rival(softmaxes, curried(badly_shifted, true, false), general)
      .rival(softmaxes, curried(badly_shifted, true, true), only_confirming);
  r.cause("logarithm-of-softmax", "takes the logarithm of softmax, which underflows to -inf")
      .rival({SW_OP_LOG_SOFTMAX}, logarithm_of_softmax);
}

}  // namespace samewise::conformance::rivals
