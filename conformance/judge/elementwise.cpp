// Functions, and exact elementwise ops on operands that are only known to lie in bands. A result's
// band is the hull of what the corners of the operands' bands give.
#include "conformance/judge/bands.hpp"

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
void take_hull(const Site& site, bool wide, Expected& result) {
  std::vector<Tensors> corners;
  size_t combinations = 1;
  for (const Expected* operand : site.operands) {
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
    const Numbers y = numbers_of(site.judge.compute(site.node, operands)[0]);
    for (size_t i = 0; i < count; ++i) {
      result.low[i] = std::fmin(result.low[i], y[i]);
      result.high[i] = std::fmax(result.high[i], y[i]);
      if (std::isnan(y[i])) result.also[i] = also_nan;
    }
  }
}

bool touches_zero(const Expected& operand, size_t i) {
  return operand.low[i] <= 0 && operand.high[i] >= 0;
}

// Whether the op may jump between the corners of element i, whose operands are not all certain.
bool hull_misses(const Site& site, const std::vector<Expected>& in, const Expected& hull,
                 size_t i) {
  const sw_op op = site.node.op;
  for (const Expected& operand : in) {
    const bool may_be_nan = (operand.also[i] & also_nan) != 0;
    if ((operand.also[i] & also_infinite) != 0) return true;
    if (may_be_nan && (!is_float(site.dtypes[0]) || op == SW_OP_POW)) return true;
  }
  const bool is_partly_nan = hull.also[i] != 0 && !std::isnan(hull.low[i]);
  if (is_partly_nan && op != SW_OP_SQRT) return true;
  const sw_dtype dtype = in.back().value.dtype();
  switch (op) {
    case SW_OP_REM:
    case SW_OP_BITCAST: return true;
    case SW_OP_DIV: return is_integer(dtype) || touches_zero(in[1], i);
    case SW_OP_ATAN2: return touches_zero(in[0], i);
    case SW_OP_POW: return in[0].low[i] <= 0 && (is_uncertain(in[1], i) || in[0].high[i] >= 0);
    case SW_OP_ASIN:
    case SW_OP_ACOS:
    case SW_OP_ATANH: return in[0].low[i] < -1 && in[0].high[i] > 1;
    case SW_OP_TAN:
      return !(in[0].high[i] - in[0].low[i] < 1) ||
             std::tan(in[0].low[i]) > std::tan(in[0].high[i]);
    case SW_OP_COMPARE: return in[0].low[i] <= in[1].high[i] && in[1].low[i] <= in[0].high[i];
    case SW_OP_CAST: return site.node.integer("overflow") == SW_OVERFLOW_WRAP;
    case SW_OP_SELECT:
    case SW_OP_QUANTIZE:
    case SW_OP_DEQUANTIZE: return false;
    default: return is_integer(dtype);
  }
}

std::vector<Expected> banded_operands(const Site& site) {
  std::vector<Expected> in;
  for (const Expected* operand : site.operands) in.push_back(banded(*operand));
  return in;
}

bool any_uncertain(const std::vector<Expected>& in, size_t i) {
  return std::ranges::any_of(in, [&](const Expected& e) { return is_uncertain(e, i); });
}

// Gives false if nothing is known of the element.
bool settle_hull(const Site& site, const std::vector<Expected>& in, Expected& hull, size_t i) {
  if (hull_misses(site, in, hull, i)) {
    allow_anything(hull, i);
    return false;
  }
  for (const Expected& operand : in) hull.also[i] |= operand.also[i] & also_nan;
  return true;
}

// A sum that absorbs this op skips its rounding, and may start from the other operand.
void allow_absorption(const Site& site, const std::vector<Expected>& in, Expected& result,
                      size_t i) {
  const sw_op op = site.node.op;
  const double terms = std::max(in[0].terms, in.back().terms);
  const bool adds = op == SW_OP_ADD || op == SW_OP_SUB;
  const bool scales = op == SW_OP_MUL || op == SW_OP_DIV || op == SW_OP_LEAKY_RELU;
  if (terms == 0 || !(adds || scales)) return;
  const Format format = Format::of(site.dtypes[0]);
  const Expected& other = in[0].terms == terms ? in.back() : in[0];
  const double start = std::max(std::abs(other.low[i]), std::abs(other.high[i]));
  const double extra =
      adds && std::isfinite(start) ? terms * Format::of_sum(site.dtypes[0]).roundoff() * start : 0;
  double& low = result.low[i];
  double& high = result.high[i];
  // The terms are scaled before they are added, so it is their scaled magnitudes that must fit.
  const Expected& sum = in[0].terms == terms ? in[0] : in.back();
  if (op == SW_OP_MUL || (op == SW_OP_DIV && &sum == in.data())) {
    const double factor =
        op == SW_OP_MUL ? start : 1 / std::min(std::abs(other.low[i]), std::abs(other.high[i]));
    if (scaled_terms_overflow(site.dtypes[0], (sum.high[i] - sum.low[i]) / 2, terms, factor)) {
      result.also[i] |= also_nan | also_infinite;
    }
  }
  low -= extra + format.spacing(low) / 2;
  high += extra + format.spacing(high) / 2;
  if (!site.is_last && std::isfinite(in[0].truth[i]) && std::isfinite(in.back().truth[i])) {
    low = std::min(low, format.max);
    high = std::max(high, -format.max);
  }
}

// Widens element i by the function's own error.
void add_function_error(const Site& site, double x, Expected& result, size_t i) {
  const sw_op_info& op = site.node.info();
  const Format format = Format::of(site.dtypes[0]);
  double& low = result.low[i];
  double& high = result.high[i];
  low -= function_bound(op, site.dtypes[0], x, low);
  high += function_bound(op, site.dtypes[0], x, high);
  // Infinity counts as the value after the largest finite one.
  if (high > format.max && high - format.max >= format.spacing(format.max)) high = infinity;
  if (low < -format.max && -low - format.max >= format.spacing(format.max)) low = -infinity;
}

Expected exactly(const Site& site, Numbers truth) {
  Expected e{
      .value = tensor_of(site.dtypes[0], site.shapes[0], truth), .low = truth, .high = truth};
  e.also.resize(truth.size());
  e.truth = std::move(truth);
  return e;
}

Judge::Results expect_normal(const Site& site) {
  // In f64 it would draw other bits.
  const Node drawn = site.node.with({"type", site.dtypes[0] == SW_F64 ? SW_F64 : SW_F32});
  Expected result = exactly(site, numbers_of(site.judge.compute(drawn, site.values())[0]));
  if (!site.has_exact_operands()) return {anything_like(result.value)};
  for (size_t i = 0; i < result.low.size(); ++i) add_function_error(site, 0, result, i);
  return {std::move(result)};
}

}  // namespace

double function_bound(const sw_op_info& op, sw_dtype dtype, double x, double truth) {
  const bool is_f64 = dtype == SW_F64;
  const double tiny_floor = op.tiny_floor * (is_f64 ? 0x1p-1022 : 0x1p-126);
  double bound = (is_half(dtype) ? 1 : op.ulps) * Format::of(dtype).spacing(truth);
  if (std::abs(truth) < 2 * tiny_floor) bound += tiny_floor;
  const double eps = is_f64 ? 0x1p-52 : 0x1p-23;
  if (op.input_floor != 0 && std::isfinite(x)) bound += op.input_floor * eps * std::abs(x);
  return bound + op.constant_floor * eps;
}

Judge::Results expect_function(const Site& site) {
  const sw_op op = site.node.op;
  if (op == SW_OP_NORMAL) return expect_normal(site);
  const std::vector<Numbers> x = centres_of(balls_of(site));
  Expected result = exactly(site, std::move(site.wide(x)[0]));
  const bool is_certain = site.has_exact_operands();
  const std::vector<Expected> in = is_certain ? std::vector<Expected>{} : banded_operands(site);
  if (!is_certain) take_hull(site, true, result);
  // These have extremes between the corners, and a second derivative of at most 1.
  const bool bends = op == SW_OP_SIN || op == SW_OP_COS || op == SW_OP_GELU || op == SW_OP_SILU;
  const Format format = Format::of(site.dtypes[0]);
  for (size_t i = 0; i < result.low.size(); ++i) {
    double size = x[0][i];
    if (any_uncertain(in, i)) {
      if (!settle_hull(site, in, result, i)) continue;
      const double width = in[0].high[i] - in[0].low[i];
      if (bends && !std::isfinite(width * width)) {
        allow_anything(result, i);
        continue;
      }
      result.low[i] -= bends ? width * width / 8 : 0;
      result.high[i] += bends ? width * width / 8 : 0;
      size = std::abs(size) + width;
    } else if (!std::isfinite(size) || !std::isfinite(x.back()[i])) {
      pin(result, i, format.nearest(result.truth[i]));
      continue;
    }
    add_function_error(site, size, result, i);
  }
  return {std::move(result)};
}

Judge::Results expect_elementwise(const Site& site) {
  Expected result = banded({site.judge.compute(site.node, site.values())[0]});
  const std::vector<Expected> in = banded_operands(site);
  take_hull(site, false, result);
  for (size_t i = 0; i < result.low.size(); ++i) {
    if (!any_uncertain(in, i)) {
      pin(result, i, result.truth[i]);
      // A function's pinned zero is signed, but a sum's is not.
      for (const Expected& operand : in) {
        if (operand.low[i] == 0 && operand.terms > 0) result.also[i] = 0;
      }
    } else if (settle_hull(site, in, result, i)) {
      allow_absorption(site, in, result, i);
    }
  }
  return {std::move(result)};
}

}  // namespace samewise::conformance
