// Functions, and exact elementwise ops on operands that are only known to lie in bands. A result's
// band is the hull of what the corners of the operands' bands give.
#include "conformance/judge/bounds.hpp"

namespace samewise::conformance {
namespace {

// The ends of a band, and its point nearest to zero, where most ops turn or jump.
std::vector<Tensor> corners_of(const Expected& operand, bool wide) {
  const Shape shape = operand.value.shape();
  if (operand.is_exact()) {
    return {wide ? Tensor::of(shape, numbers_of(operand.value)) : operand.value};
  }
  Tensors corners = {wide ? Tensor::of(shape, operand.low) : low_ends(operand),
                     wide ? Tensor::of(shape, operand.high) : high_ends(operand)};
  Numbers inner = numbers_of(corners[0]);
  bool spans_zero = false;
  for (size_t i = 0; i < inner.size(); ++i) {
    if (!(inner[i] < 0 && operand.high[i] > 0)) continue;
    inner[i] = 0;
    spans_zero = true;
  }
  if (spans_zero) corners.push_back(tensor_of(corners[0].dtype(), shape, inner));
  return corners;
}

// Sets the result's bands to the hull, and allows NaN where only some corners give it.
void take_hull(const JudgedNode& judged, bool wide, Expected& result) {
  std::vector<Tensors> corners;
  size_t combinations = 1;
  for (const Expected* operand : judged.operands) {
    combinations *= corners.emplace_back(corners_of(*operand, wide)).size();
  }
  const size_t count = result.low.size();
  result.low.assign(count, not_a_number);
  result.high.assign(count, not_a_number);
  result.also.assign(count, 0);
  for (size_t combination = 0; combination < combinations; ++combination) {
    Tensors operands;
    size_t rest = combination;
    for (const Tensors& choices : corners) {
      operands.push_back(choices[rest % choices.size()]);
      rest /= choices.size();
    }
    const Numbers y = numbers_of(judged.judge.compute(judged.node, operands)[0]);
    for (size_t i = 0; i < count; ++i) {
      result.low[i] = std::fmin(result.low[i], y[i]);
      result.high[i] = std::fmax(result.high[i], y[i]);
      if (std::isnan(y[i])) result.also[i] = also_nan;
    }
  }
}

Band band_at(const Expected& e, size_t i) {
  return {e.value.dtype(), e.low[i], e.high[i], is_uncertain(e, i), (e.also[i] & also_nan) != 0};
}

struct CornerRule : CornerOptions {
  JumpTest may_jump;
};

std::vector<Expected> banded_operands(const JudgedNode& judged) {
  return list_of(judged.operands, [](const Expected* operand) { return banded(*operand); });
}

bool any_uncertain(const std::vector<Expected>& in, size_t i) {
  return std::ranges::any_of(in, [&](const Expected& e) { return is_uncertain(e, i); });
}

// Whether the hull bounds element i, whose operands are not all exact. If not, any value is
// allowed.
bool check_hull(const JudgedNode& judged, const CornerRule& rule, const std::vector<Expected>& in,
                Expected& hull, size_t i) {
  uint8_t also = 0;
  for (const Expected& operand : in) also |= operand.also[i];
  const bool is_partly_nan = hull.also[i] != 0 && !std::isnan(hull.low[i]);
  if ((also & also_infinite) != 0 || ((also & also_nan) != 0 && !is_float(judged.dtypes[0])) ||
      (is_partly_nan && !rule.domain_ends_at_zero) ||
      rule.may_jump(judged.node, band_at(in[0], i), band_at(in.back(), i))) {
    allow_anything(hull, i);
    return false;
  }
  hull.also[i] |= also & also_nan;
  return true;
}

// A sum that absorbs this op skips its rounding, and may start from the other operand.
void allow_absorption(const JudgedNode& judged, Absorbed absorbed, const std::vector<Expected>& in,
                      Expected& result, size_t i) {
  const double terms = std::max(in[0].terms, in.back().terms);
  if (terms == 0 || absorbed == Absorbed::never) return;
  const bool adds = absorbed == Absorbed::as_addend;
  const bool multiplies = absorbed == Absorbed::as_factor;
  const Format format = Format::of(judged.dtypes[0]);
  const Expected& other = in[0].terms == terms ? in.back() : in[0];
  const double start = std::max(std::abs(other.low[i]), std::abs(other.high[i]));
  const double extra = adds && std::isfinite(start)
                           ? terms * Format::of_sum(judged.dtypes[0]).roundoff() * start
                           : 0;
  double& low = result.low[i];
  double& high = result.high[i];
  // The terms are scaled before they are added, so it is their scaled magnitudes that must fit.
  const Expected& sum = in[0].terms == terms ? in[0] : in.back();
  if (multiplies || (absorbed == Absorbed::as_divisor && &sum == in.data())) {
    const double factor =
        multiplies ? start : 1 / std::min(std::abs(other.low[i]), std::abs(other.high[i]));
    if (scaled_terms_overflow(judged.dtypes[0], (sum.high[i] - sum.low[i]) / 2, terms, factor)) {
      result.also[i] |= also_nan | also_infinite;
    }
  }
  low -= extra + format.spacing(low) / 2;
  high += extra + format.spacing(high) / 2;
  if (!judged.is_last && std::isfinite(in[0].truth[i]) && std::isfinite(in.back().truth[i])) {
    low = std::min(low, format.max);
    high = std::max(high, -format.max);
  }
}

// Widens element i by the function's own error.
void add_function_error(const JudgedNode& judged, double x, Expected& result, size_t i) {
  const sw_op_info& op = judged.node.info();
  const Format format = Format::of(judged.dtypes[0]);
  double& low = result.low[i];
  double& high = result.high[i];
  low -= function_error(op, judged.dtypes[0], x, low);
  high += function_error(op, judged.dtypes[0], x, high);
  // Infinity counts as the value after the largest finite one.
  if (high > format.max && high - format.max >= format.spacing(format.max)) high = infinity;
  if (low < -format.max && -low - format.max >= format.spacing(format.max)) low = -infinity;
}

Expected function_bands(const JudgedNode& judged, const CornerRule& rule) {
  const std::vector<Numbers> x = list_of(balls_of(judged), &Ball::centre);
  Expected result = at_truth(judged.dtypes[0], judged.shapes[0], std::move(judged.in_f64(x)[0]));
  const bool is_certain = judged.has_exact_operands();
  const std::vector<Expected> in = is_certain ? std::vector<Expected>{} : banded_operands(judged);
  if (!is_certain) take_hull(judged, true, result);
  const Format format = Format::of(judged.dtypes[0]);
  for (size_t i = 0; i < result.low.size(); ++i) {
    double size = x[0][i];
    if (any_uncertain(in, i)) {
      if (!check_hull(judged, rule, in, result, i)) continue;
      const double width = in[0].high[i] - in[0].low[i];
      if (rule.has_extrema && !std::isfinite(width * width)) {
        allow_anything(result, i);
        continue;
      }
      result.low[i] -= rule.has_extrema ? width * width / 8 : 0;
      result.high[i] += rule.has_extrema ? width * width / 8 : 0;
      size = std::abs(size) + width;
    } else if (!std::isfinite(size) || !std::isfinite(x.back()[i])) {
      pin(result, i, format.nearest(result.truth[i]));
      continue;
    }
    add_function_error(judged, size, result, i);
  }
  return result;
}

Expected exact_op_bands(const JudgedNode& judged, const CornerRule& rule) {
  Expected result = banded({judged.computed()[0]});
  const std::vector<Expected> in = banded_operands(judged);
  take_hull(judged, false, result);
  for (size_t i = 0; i < result.low.size(); ++i) {
    if (!any_uncertain(in, i)) {
      pin(result, i, result.truth[i]);
      // A function's pinned zero is signed, but a sum's is not.
      for (const Expected& operand : in) {
        if (operand.low[i] == 0 && operand.terms > 0) result.also[i] = 0;
      }
    } else if (check_hull(judged, rule, in, result, i)) {
      allow_absorption(judged, rule.absorbed, in, result, i);
    }
  }
  return result;
}

}  // namespace

Bound corner_bound(JumpTest may_jump, CornerOptions options) {
  return [rule = CornerRule{options, may_jump}](const JudgedNode& judged) {
    const bool is_function = judged.accuracy == SW_ACCURACY_ULP;
    Judge::Results results;
    results.push_back(is_function ? function_bands(judged, rule) : exact_op_bands(judged, rule));
    return results;
  };
}

Judge::Results normal_bound(const JudgedNode& judged) {
  // In f64 it would draw other bits.
  const Node drawn = judged.node.with({"type", judged.dtypes[0] == SW_F64 ? SW_F64 : SW_F32});
  Expected result = at_truth(judged.dtypes[0], judged.shapes[0],
                             numbers_of(judged.judge.compute(drawn, judged.values())[0]));
  if (!judged.has_exact_operands()) return {anything_like(result.value)};
  for (size_t i = 0; i < result.low.size(); ++i) add_function_error(judged, 0, result, i);
  return {std::move(result)};
}

double function_error(const sw_op_info& op, sw_dtype dtype, double x, double truth) {
  const bool is_f64 = dtype == SW_F64;
  const double tiny_floor = op.tiny_floor * (is_f64 ? 0x1p-1022 : 0x1p-126);
  double bound = (is_half(dtype) ? 1 : op.ulps) * Format::of(dtype).spacing(truth);
  if (std::abs(truth) < 2 * tiny_floor) bound += tiny_floor;
  const double eps = is_f64 ? 0x1p-52 : 0x1p-23;
  if (op.input_floor != 0 && std::isfinite(x)) bound += op.input_floor * eps * std::abs(x);
  return bound + op.constant_floor * eps;
}

}  // namespace samewise::conformance
