// Ops that are linear in each operand: sums, products, averages, contractions and linear resize.
// The same op on the operands' magnitudes gives the sum of each result's terms' magnitudes.
#include <bit>
#include <optional>

#include "conformance/judge/bounds.hpp"

namespace samewise::conformance {
namespace {

// For a scale or a bias that is folded in, a division by the count, and rounded weights.
constexpr double spare_roundings = 4;
// Winograd and FFT spread a tile's error over all its results. F(4x4, 3x3) multiplies it by this.
constexpr double transform_growth = 256;
// Matrix units add 16-bit products in blocks of 8 or more. They cut each to a grid of at most half
// the running sum's ULP, and then cut the block's sum to f32. On average a cut loses half a step,
// so a term costs (1/4 + 1/16) ULP. A ULP is at most 2 u of the running sum, which averages half of
// the whole. An H100, with blocks of 16 and a finer grid, loses 0.10 u for each term.
constexpr double truncation_per_term = 0.25 + 0.0625;

bool may_be_flushed(double x) { return x != 0 && std::abs(x) < 0x1p-126; }

// The largest power of two that divides every finite number.
double quantum_of(const Numbers& numbers) {
  int exponent = 1023;
  for (const double x : numbers) {
    if (x == 0 || !std::isfinite(x)) continue;
    const auto bits = std::bit_cast<uint64_t>(x);
    const int scale = static_cast<int>((bits >> 52U) & 0x7FFU) - 1075;
    exponent = std::min(exponent, scale + std::countr_zero(bits | (uint64_t{1} << 52U)));
  }
  return std::ldexp(1.0, exponent);
}

class SumBound {
 public:
  SumBound(const JudgedNode& judged, const SumOptions& options) : judged_(judged), op_(options) {
    if (op_.is_routed) {
      routing_ = std::move(balls_[0]);
      balls_.erase(balls_.begin());
    }
    truth_ = on([](double x, double) { return x; });
  }

  Expected expect() const { return is_product() ? product() : sum(); }

 private:
  Expected sum() const {
    const Numbers certain = on([](double x, double) { return size_of(x); });
    const Numbers magnitude = judged_.has_exact_operands()
                                  ? certain
                                  : on([](double x, double r) { return size_of(x) + r; });
    const Numbers terms = term_counts();
    const Numbers lost = lost_to_flushing(certain);
    const double exact_below = exact_range();
    const double spread = transform_error();
    const double roundoff = accumulator_.roundoff();
    const double floor = dtype() == SW_F64 ? 0x1p-1074 : accumulator_.tiny();
    const double resampling = position_error();
    Numbers radius(truth_.size());
    for (size_t i = 0; i < radius.size(); ++i) {
      if (magnitude[i] < exact_below) continue;
      const double roundings = (terms[i] + spare_roundings) * roundoff;
      radius[i] = (roundings * (1 + roundings) + narrowing_) * magnitude[i] + resampling +
                  (magnitude[i] - certain[i]) + (magnitude[i] > 0 ? (terms[i] + 1) * floor : 0) +
                  spread + (lost.empty() ? 0 : lost[i]);
    }
    Expected result = finish(radius, magnitude, terms);
    if (judged_.has_exact_operands() && narrowing_ == 0 && spread == 0 && lost.empty() &&
        !op_.interpolates) {
      result.unit = mapped(magnitude, [&](double size) { return size * roundoff; });
      if (op_.multiplies && is_half(dtype()))
        result.truncation = truncation_per_term * result.terms * roundoff;
    }
    return result;
  }

  Expected product() const {
    const Numbers terms = term_counts();
    const Numbers certain = on([](double x, double) { return std::abs(x); });
    const Numbers magnitude = on([](double x, double r) { return std::abs(x) + r; });
    // In some order, all the large factors or all the small ones come first.
    const Numbers largest = on([](double x, double r) { return std::max(size_of(x) + r, 1.0); });
    const Numbers smallest =
        on([](double x, double) { return x == 0 ? 1 : std::fmin(std::abs(x), 1.0); });
    Numbers radius(truth_.size());
    for (size_t i = 0; i < radius.size(); ++i) {
      const bool underflows = smallest[i] < 2 * accumulator_.tiny();
      if (!std::isfinite(truth_[i])) {
        radius[i] = underflows ? infinity : 0;
        continue;
      }
      radius[i] = std::expm1((terms[i] + 1) * accumulator_.roundoff()) * magnitude[i] +
                  (magnitude[i] - certain[i]) +
                  (underflows ? 2 * accumulator_.tiny() * largest[i] : 0);
    }
    return finish(radius, largest, terms);
  }

  static double size_of(double x) { return std::isfinite(x) ? std::abs(x) : 0; }
  sw_dtype dtype() const { return judged_.value(0).dtype(); }
  bool is_product() const { return judged_.node.is("reduction", SW_REDUCE_PRODUCT); }
  bool transforms() const {
    return op_.convolves && (judged_.judge.allow() & SW_ALLOW_TRANSFORMS) != 0;
  }

  // The op on change(centre, radius) of each element.
  Numbers on(const std::function<double(double, double)>& change) const {
    std::vector<Numbers> operands = list_of(balls_, &Ball::centre);
    for (size_t k = 0; k < operands.size(); ++k) {
      Numbers& x = operands[k];
      for (size_t i = 0; i < x.size(); ++i) x[i] = change(x[i], balls_[k].radius_at(i));
    }
    if (routing_) operands.insert(operands.begin(), routing_->centre);
    return std::move(judged_.in_f64(operands)[0]);
  }

  template <class Test>
  bool any_operand_element(Test test) const {
    return std::ranges::any_of(
        balls_, [&](const Ball& ball) { return std::ranges::any_of(ball.centre, test); });
  }

  // A position is computed in f64, and a + (b - a) * t rounds at the size of its larger end. Both
  // errors scale with the neighbours, however little weight they have.
  double position_error() const {
    if (!op_.interpolates) return 0;
    double largest = 0;
    for (const double x : balls_[0].centre) largest = std::max(largest, size_of(x));
    double lengths = 0;
    for (const int64_t size : judged_.value(0).shape()) lengths += static_cast<double>(size);
    return largest * (4 * accumulator_.roundoff() + 8 * 0x1p-53 * lengths);
  }

  Numbers term_counts() const {
    if (op_.most_terms == nullptr) {
      const Node counting = judged_.node.with({"reduction", SW_REDUCE_SUM});
      std::vector<Numbers> ones;
      for (const Ball& ball : balls_) ones.emplace_back(ball.centre.size(), 1.0);
      return std::move(JudgedNode(judged_.judge, counting, judged_.operands, true).in_f64(ones)[0]);
    }
    if (is_product() && !truth_.empty()) {
      const size_t factors = balls_[0].centre.size() / truth_.size();
      return Numbers(truth_.size(), static_cast<double>(factors));
    }
    // Adding a zero rounds nothing, so a sparse operand makes a sharp probe.
    const auto is_sparse = [](const Ball& ball) {
      return std::ranges::count(ball.centre, 0.0) * 8 >= std::ssize(ball.centre) * 7;
    };
    if (op_.multiplies && !transforms() && std::ranges::any_of(balls_, is_sparse)) {
      return on([](double x, double r) { return x != 0 || r != 0 ? 1 : 0; });
    }
    const double terms = op_.most_terms(judged_);
    return Numbers(truth_.size(), op_.is_blocked ? blocked_terms(terms) : terms);
  }

  // Subnormal f32 and bf16 operands may count as zero. Empty if there are none.
  Numbers lost_to_flushing(const Numbers& magnitude) const {
    if (dtype() == SW_F64 || !any_operand_element(may_be_flushed)) return {};
    Numbers lost = on([&](double x, double) { return may_be_flushed(x) ? 0 : size_of(x); });
    for (size_t i = 0; i < lost.size(); ++i) lost[i] = std::abs(magnitude[i] - lost[i]);
    return lost;
  }

  // If all terms are multiples of one quantum, and their magnitudes add up to less than this, then
  // no order of summation rounds at all.
  double exact_range() const {
    const bool divides = op_.averages || op_.interpolates;
    if (divides || narrowing_ != 0 || transforms() || !judged_.is_last ||
        !judged_.has_exact_operands())
      return 0;
    const double first = quantum_of(balls_[0].centre);
    const double last = quantum_of(balls_.back().centre);
    const double quantum = op_.multiplies ? first * last : std::min(first, last);
    if (std::min({first, last, quantum}) < accumulator_.tiny()) return 0;
    return std::min(quantum / accumulator_.roundoff(), accumulator_.max);
  }

  double transform_error() const {
    if (!transforms()) return 0;
    double bound =
        transform_growth * op_.most_terms(judged_) * (accumulator_.roundoff() + narrowing_);
    for (const Ball& ball : balls_) {
      double largest = 0;
      for (size_t i = 0; i < ball.centre.size(); ++i) {
        const double size = std::abs(ball.centre[i]) + ball.radius_at(i);
        largest = std::isnan(size) ? infinity : std::max(largest, size);
      }
      bound *= largest;
    }
    return bound;
  }

  // Padding may be skipped or multiplied as zero, which matters for a factor that is not finite.
  bool padding_may_give_nan() const {
    if (!op_.convolves) return false;
    const auto padded = [&](const char* side) {
      return std::ranges::any_of(judged_.node.ints(side), [](int64_t pad) { return pad > 0; });
    };
    return (op_.always_pads || padded("pad_low") || padded("pad_high")) &&
           std::ranges::any_of(balls_[1].centre, is_non_finite);
  }

  Expected finish(const Numbers& radius, const Numbers& peak, const Numbers& terms) const {
    Expected result = around(judged_.dtypes[0], judged_.shapes[0], truth_, radius);
    const bool has_infinity = any_operand_element(is_infinite);
    // The factor of an infinity may be zero, or have either sign.
    const bool infinities_are_uncertain =
        padding_may_give_nan() ||
        (has_infinity && (!judged_.has_exact_operands() || any_operand_element(may_be_flushed)));
    const auto is_uncertain_index = [](const Expected* operand) {
      return is_integer(operand->value.dtype()) && !operand->is_exact();
    };
    const bool has_uncertain_index =
        std::ranges::any_of(judged_.operands, is_uncertain_index) ||
        (routing_ && std::ranges::any_of(routing_->radius, [](double r) { return r != 0; }));
    // Like padding, a neighbour of no weight may be multiplied by zero.
    const bool may_spread = op_.interpolates && any_operand_element(is_non_finite);
    // An average may be summed before it is divided.
    const double count = op_.averages ? op_.most_terms(judged_) : 1;
    for (size_t i = 0; i < truth_.size(); ++i) {
      result.terms = std::max(result.terms, std::max(terms[i], 1.0));
      if (may_spread) result.also[i] |= also_nan;
      if (has_uncertain_index || (infinities_are_uncertain && !std::isfinite(truth_[i])))
        allow_anything(result, i);
      if (peak[i] * count * 1.001 > accumulator_.max && !std::isnan(truth_[i])) {
        result.also[i] |= also_nan | also_infinite;
      }
    }
    return result;
  }

  const JudgedNode& judged_;
  SumOptions op_;
  Format accumulator_ = Format::of_sum(judged_.dtypes[0]);
  double narrowing_ = op_.multiplies ? narrowing_error(judged_.judge.allow(), dtype()) : 0;
  std::vector<Ball> balls_ = balls_of(judged_);
  std::optional<Ball> routing_;
  Numbers truth_;
};

}  // namespace

bool scaled_terms_overflow(sw_dtype dtype, double radius, double terms, double factor) {
  const Format accumulator = Format::of_sum(dtype);
  // The radius is at least spare_roundings + 1 roundings of the magnitudes, however sparse the sum.
  const double magnitude = radius / ((spare_roundings + 1) * accumulator.roundoff());
  return terms > 0 && std::isfinite(radius) && magnitude * factor > accumulator.max;
}

double narrowing_error(sw_allow allow, sw_dtype dtype) {
  if (dtype != SW_F32) return 0;
  // Each factor may be truncated rather than rounded.
  if ((allow & SW_ALLOW_BF16) != 0) return 2 * 0x1p-7 + 0x1p-14;
  return (allow & SW_ALLOW_TF32) != 0 ? 2 * 0x1p-10 + 0x1p-20 : 0;
}

Bound sum_bound(SumOptions options) {
  return [options](const JudgedNode& judged) {
    Judge::Results results;
    results.push_back(SumBound(judged, options).expect());
    return results;
  };
}

}  // namespace samewise::conformance
