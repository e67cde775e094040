// Rivals of round, cast, quantize and dequantize.
#include "conformance/causes/rivals/rival.hpp"

namespace samewise::conformance::rivals {
namespace {

bool casts(View v, bool (*from)(sw_dtype), bool (*to)(sw_dtype)) {
  return from(v.dtype()) && to(v.result_dtype());
}

// The node on an x that is already whole, by a formula that rounds in the type of x.
Prediction by_formula(View v, int64_t imitated, bool is_asked,
                 double (*formula)(const Format&, double)) {
  if (v.is("rounding", imitated) != is_asked || !is_float(v.dtype())) return {};
  if (v.node.op == SW_OP_CAST && !is_integer(v.result_dtype())) return {};
  return v.with_operand(0, [&](double x) { return formula(Format::of(v.dtype()), x); });
}

double floor_of_half_more(const Format& f, double x) { return std::floor(f.nearest(x + 0.5)); }
double ceil_of_half_less(const Format& f, double x) { return std::ceil(f.nearest(x - 0.5)); }
double half_outward(const Format& f, double x) {
  return std::trunc(f.nearest(x + std::copysign(0.5, x)));
}

Rival formula_variant(const char* id, int64_t imitated, double (*formula)(const Format&, double)) {
  return {.id = id,
          .ops = {SW_OP_ROUND, SW_OP_CAST},
          .rewrite = [=](View v) { return by_formula(v, imitated, false, formula); },
          .asked = "rounding"};
}

Rival rounding_rival(const char* id, const char* text, int64_t rounding, bool is_for_positions) {
  std::vector<sw_op> ops = {SW_OP_ROUND, SW_OP_CAST, SW_OP_QUANTIZE};
  // A position is never negative, so some modes are one mode there.
  if (is_for_positions) ops.push_back(SW_OP_RESIZE);
  Rival rival = choice_rival(id, text, ops, "rounding", rounding);
  rival.may_be_patchy = rounding < SW_ROUND_FLOOR;
  return rival;
}

Prediction rounds_through_integer(View v) {
  const Numbers x = v.x();
  return v.accepting([&](size_t i, double y) {
    const bool is_limit = std::abs(y) == 0x1p31 || std::abs(y) == 0x1p63 || y == 0x1p31 - 1;
    return !(std::abs(x[i]) < 0x1p31) && (is_limit || !std::isfinite(x[i]));
  });
}

// A cast to a float that rounds by `round`, on exact values in long double.
Prediction float_cast(View v, double (*round)(const Format&, long double)) {
  if (!is_float(v.result_dtype())) return {};
  const Format target = Format::of(v.result_dtype());
  const Ints words = words_of(v.value(0));
  const Numbers x = v.x();
  Numbers y = v.true_numbers();
  for (size_t i = 0; i < y.size(); ++i) {
    const long double exact = v.dtype() == SW_I64   ? static_cast<long double>(words[i])
                              : v.dtype() == SW_U64 ? static_cast<uint64_t>(words[i])
                                                    : static_cast<long double>(x[i]);
    const bool stays_in_range =
        std::abs(x[i]) <= target.max || !v.is("overflow", SW_OVERFLOW_SATURATE);
    if (std::isfinite(x[i]) && stays_in_range) y[i] = round(target, exact);
  }
  return v.giving(y);
}

Prediction truncating_cast(View v) {
  Prediction results = float_cast(v, [](const Format& f, long double x) {
    const double chopped = f.toward_zero(static_cast<double>(x));
    return std::abs(chopped) > std::abs(x) ? f.toward_zero(std::nextafter(chopped, 0)) : chopped;
  });
  if (!results) return {};
  // Dropping low bits may also turn a NaN into an infinity, and an overflow may go either way.
  Expected& e = results->front() = banded(results->front());
  const Numbers x = v.x();
  for (size_t i = 0; i < x.size(); ++i) {
    if (!(std::abs(x[i]) <= highest(v.result_dtype()))) e.also[i] = also_infinite;
  }
  return results;
}

Prediction ties_away_cast(View v) {
  return float_cast(v, [](const Format& f, long double x) {
    const auto near = static_cast<double>(x);
    const double inner = f.toward_zero(near);
    const bool is_tie = std::abs(near - inner) == f.spacing(near) / 2;
    return f.nearest(is_tie ? inner + std::copysign(f.spacing(near), near) : near);
  });
}

Prediction through(View v, sw_dtype middle) {
  if (middle == v.dtype() ||
      Format::of(middle).precision <= Format::of(v.result_dtype()).precision ||
      !is_float(v.result_dtype())) {
    return {};
  }
  const Node first = v.node.with({"to", middle}).with({"overflow", SW_OVERFLOW_INFINITY});
  return v.as(v.node, v.judge.compute(first, v.values()));
}

// The whole number that a float cast or a quantize would give if its type were wide enough.
Numbers unclamped(View v) {
  const Node round{SW_OP_ROUND, {}, {{"rounding", v.node.integer("rounding")}}};
  if (v.node.op == SW_OP_CAST)
    return numbers_of(v.judge.compute(round, {Tensor::of(v.shape(), v.x())})[0]);
  const Node divide{SW_OP_DIV, {}, {{"division", SW_DIVISION_TRUE}}};
  Numbers y =
      numbers_of(v.judge.compute(round, v.judge.compute(divide, {v.value(0), v.value(1)}))[0]);
  const Numbers zero = v.x(2);
  for (size_t i = 0; i < y.size(); ++i) y[i] += zero[i];
  return y;
}

// Converts to a signed integer of `bits`, with its lowest value for what does not fit, and keeps
// the low bits. If not `is_raw`, what does not fit may give anything.
Prediction wrapping(View v, int bits, bool is_raw) {
  if (!casts(v, is_float, is_integer)) return {};
  const Numbers whole = unclamped(v);
  const double limit = std::ldexp(1.0, bits - 1);
  const auto fits = [&](double x) { return x >= -limit && x < limit; };
  Ints words = words_of(v.truth[0].value);
  const Ints taken = v.actual.empty() || is_raw ? words : words_of(v.actual[0]);
  bool wraps_any = is_raw;
  for (size_t i = 0; i < whole.size() && taken.size() == whole.size(); ++i) {
    const bool is_outside =
        !(whole[i] >= lowest(v.result_dtype()) && whole[i] < highest(v.result_dtype()) + 1);
    if (!is_outside) continue;
    wraps_any = wraps_any || fits(whole[i]);
    words[i] = fits(whole[i]) ? static_cast<int64_t>(whole[i])
               : is_raw       ? static_cast<int64_t>(-limit)
                              : taken[i];
  }
  return wraps_any ? v.giving(tensor_of_words(v.result_dtype(), v.shape(), words)) : Prediction{};
}

Prediction wraps_from_float(View v) {
  return wrapping(v, bit_width(v.result_dtype()) < 32 ? 32 : 64, false);
}

Prediction raw_conversion(View v, bool is_narrow) {
  const sw_dtype to = v.result_dtype();
  if (is_narrow == (to == SW_I32 || to == SW_I64)) return {};
  return wrapping(v, to == SW_U32 || bit_width(to) == 64 ? 64 : 32, true);
}

Prediction saturates_short(View v) {
  const Numbers truth = v.true_numbers();
  const double top = highest(v.result_dtype());
  const double bottom = lowest(v.result_dtype());
  if (!is_integer(v.result_dtype())) return {};
  return v.accepting([&](size_t i, double y) {
    return (truth[i] == top && y == Format::of(SW_F32).down(std::nextafter(top, 0)) &&
            top > 0x1p24) ||
           (truth[i] == bottom && bottom < 0 && y == bottom + 1);
  });
}

Prediction out_of_range(View v) {
  if (v.result_dtype() == SW_BOOL) return {};
  const Numbers x =
      v.node.op == SW_OP_QUANTIZE && is_integer(v.result_dtype()) ? unclamped(v) : v.x();
  return v.accepting([&](size_t i, double) {
    return !(x[i] >= lowest(v.result_dtype()) && x[i] <= highest(v.result_dtype()) &&
             x[i] < highest(v.result_dtype()) + 1);
  });
}

Prediction nan_conversion(View v) {
  const Numbers x = v.x();
  if (is_float(v.result_dtype())) return {};
  return v.accepting([&](size_t i, double) { return std::isnan(x[i]); });
}

// quantize, with `quotient(x, scale, zero)` rounded in place of x / scale + zero.
Prediction quantised(View v, const std::function<double(double, double, double)>& quotient) {
  Numbers x = v.x();
  const Numbers scale = v.x(1);
  const Numbers zero = v.x(2);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::isnan(x[i]) ? zero[i] : quotient(x[i], scale[i], zero[i]);
  const Node cast{SW_OP_CAST,
                  {},
                  {{"to", v.result_dtype()},
                   {"rounding", v.node.integer("rounding")},
                   {"overflow", SW_OVERFLOW_SATURATE}}};
  return v.as(cast, {Tensor::of(v.shape(), x)});
}

Prediction zero_point_first(View v) {
  const Format f = Format::of(v.dtype());
  return quantised(v, [&](double x, double scale, double zero) {
    return f.nearest(f.nearest(x / scale) + zero);
  });
}

Prediction reciprocal_scale(View v) {
  const Format f = Format::of(v.dtype());
  Numbers x = v.x();
  const Numbers scale = v.x(1);
  for (size_t i = 0; i < x.size(); ++i) x[i] *= f.nearest(1 / scale[i]);
  return v.as(v.node, {tensor_of(v.dtype(), v.shape(), x),
                       tensor_of(v.dtype(), v.shape(), Numbers(x.size(), 1)), v.value(2)});
}

Prediction narrow_difference(View v) {
  if (!is_integer(v.dtype())) return {};
  const Tensor steps = v.judge.compute({SW_OP_SUB, {}}, {v.value(0), v.value(2)})[0];
  return v.as(v.node, {steps, v.value(1), tensor_of(v.dtype(), v.shape(), Numbers(steps.count()))});
}

}  // namespace

Rivals rounding_rivals() {
  const std::vector<sw_op> cast = {SW_OP_CAST};
  const std::vector<sw_op> converts = {SW_OP_CAST, SW_OP_QUANTIZE};
  const std::vector<sw_op> rounds = {SW_OP_ROUND, SW_OP_CAST};
  using View = const NodeView&;
  return {
      rounding_rival("ties-to-even", "rounds to nearest with ties to even", SW_ROUND_HALF_TO_EVEN,
                     true),
      rounding_rival("ties-away-from-zero", "rounds ties away from zero",
                     SW_ROUND_HALF_AWAY_FROM_ZERO, false),
      rounding_rival("ties-upward", "rounds ties upward, toward +inf", SW_ROUND_HALF_UP, true),
      rounding_rival("ties-downward", "rounds ties downward, toward -inf", SW_ROUND_HALF_DOWN,
                     true),
      rounding_rival("rounds-down", "rounds down, as floor does", SW_ROUND_FLOOR, true),
      rounding_rival("rounds-up", "rounds up, as ceil does", SW_ROUND_CEIL, true),
      rounding_rival("rounds-toward-zero", "truncates toward zero", SW_ROUND_TOWARD_ZERO, false),
      formula_variant("ties-away-from-zero", SW_ROUND_HALF_AWAY_FROM_ZERO, half_outward),
      formula_variant("ties-upward", SW_ROUND_HALF_UP, floor_of_half_more),
      formula_variant("ties-downward", SW_ROUND_HALF_DOWN, ceil_of_half_less),
      {"ties-away-from-zero", "", cast, ties_away_cast, Rival::specific, true, "rounding"},
      {"half-added-first", "adds 0.5 and then cuts, though that sum itself rounds", rounds,
       [](View v) { return by_formula(v, SW_ROUND_HALF_UP, true, floor_of_half_more); }},
      {"half-added-first", "", rounds,
       [](View v) { return by_formula(v, SW_ROUND_HALF_DOWN, true, ceil_of_half_less); }},
      {"half-added-first", "", rounds,
       [](View v) { return by_formula(v, SW_ROUND_HALF_AWAY_FROM_ZERO, true, half_outward); }},
      {"rounds-through-integer",
       "rounds by way of an integer, which large values overflow",
       {SW_OP_ROUND},
       rounds_through_integer},
      {"low-bits-dropped",
       "truncates to the narrower float, dropping the low bits instead of rounding", cast,
       truncating_cast},
      {"double-rounding", "rounds twice, by way of another float type", cast,
       [](View v) { return through(v, SW_F32); }},
      {"double-rounding", "", cast, [](View v) { return through(v, SW_F64); }},
      {"double-rounding", "", cast,
       [](View v) { return is_float8(v.result_dtype()) ? through(v, SW_F16) : Prediction{}; }},
      choice_rival("overflow-saturates", "saturates on overflow", cast, "overflow",
                   SW_OVERFLOW_SATURATE),
      choice_rival("overflow-to-infinity", "overflows to infinity or NaN", cast, "overflow",
                   SW_OVERFLOW_INFINITY),
      {"overflow-wraps", "wraps values that are out of range instead of saturating", cast,
       [](View v) { return v.with({"overflow", SW_OVERFLOW_WRAP}); }},
      {"overflow-wraps", "", converts, wraps_from_float},
      {"overflow-gives-minimum",
       "gives the lowest integer for NaN or on overflow, as x86's raw conversion does, instead of "
       "saturating",
       converts, [](View v) { return raw_conversion(v, false); }},
      {"overflow-gives-minimum", "", converts, [](View v) { return raw_conversion(v, true); },
       Rival::general},
      {"saturates-short", "saturates short of the integer type's limit", converts, saturates_short},
      {"nan-converted-wrongly", "converts NaN to the wrong integer or truth value", converts,
       nan_conversion, Rival::general},
      {"overflow-mishandled", "converts values that are out of range wrongly", converts,
       out_of_range, Rival::vague},
      {"bool-through-integer",
       "converts to bool by way of an integer, so some non-zero values are false", cast,
       [](View v) {
         return v.result_dtype() == SW_BOOL
                    ? v.each([](double x, double) { return std::trunc(x) != 0; })
                    : Prediction{};
       }},
      {"bool-through-integer", "", cast,
       [](View v) {
         return v.result_dtype() == SW_BOOL
                    ? v.each_word([](int64_t x, int64_t) { return (x & 0xFF) != 0; })
                    : Prediction{};
       }},
      {"zero-point-added-first",
       "adds the zero point before rounding, which moves ties",
       {SW_OP_QUANTIZE},
       zero_point_first},
      {"multiplies-by-reciprocal",
       "multiplies by the reciprocal instead of dividing",
       {SW_OP_QUANTIZE},
       reciprocal_scale},
      {"zero-point-ignored",
       "ignores the zero point",
       {SW_OP_QUANTIZE, SW_OP_DEQUANTIZE, SW_OP_MATMUL, SW_OP_CONV},
       [](View v) { return v.with_operand(2, [](double) { return 0; }); }},
      {"zero-point-wraps",
       "subtracts the zero point in the narrow type, where it wraps",
       {SW_OP_DEQUANTIZE},
       narrow_difference},
  };
}

}  // namespace samewise::conformance::rivals
