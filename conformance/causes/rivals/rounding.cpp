// Rivals of round, cast, quantize and dequantize.
#include "conformance/causes/rivals/rival.hpp"

namespace samewise::conformance {
namespace {

bool casts(const Guess& g, bool (*from)(sw_dtype), bool (*to)(sw_dtype)) {
  return from(g.dtype()) && to(g.result_dtype());
}

// The node on an x that is already whole, by a formula that rounds in the type of x.
Maybe by_formula(const Guess& g, int64_t imitated, bool is_asked,
                 double (*formula)(const Format&, double)) {
  if (g.is("rounding", imitated) != is_asked || !is_float(g.dtype())) return {};
  if (g.node.op == SW_OP_CAST && !is_integer(g.result_dtype())) return {};
  return g.on(0, [&](double x) { return formula(Format::of(g.dtype()), x); });
}

double floor_of_half_more(const Format& f, double x) { return std::floor(f.nearest(x + 0.5)); }
double ceil_of_half_less(const Format& f, double x) { return std::ceil(f.nearest(x - 0.5)); }
double half_outward(const Format& f, double x) {
  return std::trunc(f.nearest(x + std::copysign(0.5, x)));
}

Rival formula_variant(const char* id, int64_t imitated, double (*formula)(const Format&, double)) {
  return {.id = id,
          .ops = {SW_OP_ROUND, SW_OP_CAST},
          .rewrite = [=](const Guess& g) { return by_formula(g, imitated, false, formula); },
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

Maybe rounds_through_integer(const Guess& g) {
  const Numbers x = g.x();
  return g.taking([&](size_t i, double y) {
    const bool is_limit = std::abs(y) == 0x1p31 || std::abs(y) == 0x1p63 || y == 0x1p31 - 1;
    return !(std::abs(x[i]) < 0x1p31) && (is_limit || !std::isfinite(x[i]));
  });
}

// A cast to a float that rounds by `round`, on exact values in long double.
Maybe float_cast(const Guess& g, double (*round)(const Format&, long double)) {
  if (!is_float(g.result_dtype())) return {};
  const Format target = Format::of(g.result_dtype());
  const Ints words = words_of(g.value(0));
  const Numbers x = g.x();
  Numbers y = g.true_numbers();
  for (size_t i = 0; i < y.size(); ++i) {
    const long double exact = g.dtype() == SW_I64   ? static_cast<long double>(words[i])
                              : g.dtype() == SW_U64 ? static_cast<uint64_t>(words[i])
                                                    : static_cast<long double>(x[i]);
    const bool stays_in_range =
        std::abs(x[i]) <= target.max || !g.is("overflow", SW_OVERFLOW_SATURATE);
    if (std::isfinite(x[i]) && stays_in_range) y[i] = round(target, exact);
  }
  return g.giving(y);
}

Maybe truncating_cast(const Guess& g) {
  Maybe results = float_cast(g, [](const Format& f, long double x) {
    const double chopped = f.toward_zero(static_cast<double>(x));
    return std::abs(chopped) > std::abs(x) ? f.toward_zero(std::nextafter(chopped, 0)) : chopped;
  });
  if (!results) return {};
  // Dropping low bits may also turn a NaN into an infinity, and an overflow may go either way.
  Expected& e = results->front() = banded(results->front());
  const Numbers x = g.x();
  for (size_t i = 0; i < x.size(); ++i) {
    if (!(std::abs(x[i]) <= highest(g.result_dtype()))) e.also[i] = also_infinite;
  }
  return results;
}

Maybe ties_away_cast(const Guess& g) {
  return float_cast(g, [](const Format& f, long double x) {
    const auto near = static_cast<double>(x);
    const double inner = f.toward_zero(near);
    const bool is_tie = std::abs(near - inner) == f.spacing(near) / 2;
    return f.nearest(is_tie ? inner + std::copysign(f.spacing(near), near) : near);
  });
}

Maybe through(const Guess& g, sw_dtype middle) {
  if (middle == g.dtype() ||
      Format::of(middle).precision <= Format::of(g.result_dtype()).precision ||
      !is_float(g.result_dtype())) {
    return {};
  }
  const Node first = g.node.with({"to", middle}).with({"overflow", SW_OVERFLOW_INFINITY});
  return g.as(g.node, g.judge.compute(first, g.values()));
}

// The whole number that a float cast or a quantize would give if its type were wide enough.
Numbers unclamped(const Guess& g) {
  const Node round{SW_OP_ROUND, {}, {{"rounding", g.node.integer("rounding")}}};
  if (g.node.op == SW_OP_CAST)
    return numbers_of(g.judge.compute(round, {Tensor::of(g.shape(), g.x())})[0]);
  const Node divide{SW_OP_DIV, {}, {{"division", SW_DIVISION_TRUE}}};
  Numbers y =
      numbers_of(g.judge.compute(round, g.judge.compute(divide, {g.value(0), g.value(1)}))[0]);
  const Numbers zero = g.x(2);
  for (size_t i = 0; i < y.size(); ++i) y[i] += zero[i];
  return y;
}

// Converts to a signed integer of `bits`, with its lowest value for what does not fit, and keeps
// the low bits. If not `is_raw`, what does not fit may give anything.
Maybe wrapping(const Guess& g, int bits, bool is_raw) {
  if (!casts(g, is_float, is_integer)) return {};
  const Numbers whole = unclamped(g);
  const double limit = std::ldexp(1.0, bits - 1);
  const auto fits = [&](double x) { return x >= -limit && x < limit; };
  Ints words = words_of(g.truth[0].value);
  const Ints taken = g.actual.empty() || is_raw ? words : words_of(g.actual[0]);
  bool wraps_any = is_raw;
  for (size_t i = 0; i < whole.size() && taken.size() == whole.size(); ++i) {
    const bool is_outside =
        !(whole[i] >= lowest(g.result_dtype()) && whole[i] < highest(g.result_dtype()) + 1);
    if (!is_outside) continue;
    wraps_any = wraps_any || fits(whole[i]);
    words[i] = fits(whole[i]) ? static_cast<int64_t>(whole[i])
               : is_raw       ? static_cast<int64_t>(-limit)
                              : taken[i];
  }
  return wraps_any ? g.giving(tensor_of_words(g.result_dtype(), g.shape(), words)) : Maybe{};
}

Maybe wraps_from_float(const Guess& g) {
  return wrapping(g, bit_width(g.result_dtype()) < 32 ? 32 : 64, false);
}

Maybe raw_conversion(const Guess& g, bool is_narrow) {
  const sw_dtype to = g.result_dtype();
  if (is_narrow == (to == SW_I32 || to == SW_I64)) return {};
  return wrapping(g, to == SW_U32 || bit_width(to) == 64 ? 64 : 32, true);
}

Maybe saturates_short(const Guess& g) {
  const Numbers truth = g.true_numbers();
  const double top = highest(g.result_dtype());
  const double bottom = lowest(g.result_dtype());
  if (!is_integer(g.result_dtype())) return {};
  return g.taking([&](size_t i, double y) {
    return (truth[i] == top && y == Format::of(SW_F32).down(std::nextafter(top, 0)) &&
            top > 0x1p24) ||
           (truth[i] == bottom && bottom < 0 && y == bottom + 1);
  });
}

Maybe out_of_range(const Guess& g) {
  if (g.result_dtype() == SW_BOOL) return {};
  const Numbers x =
      g.node.op == SW_OP_QUANTIZE && is_integer(g.result_dtype()) ? unclamped(g) : g.x();
  return g.taking([&](size_t i, double) {
    return !(x[i] >= lowest(g.result_dtype()) && x[i] <= highest(g.result_dtype()) &&
             x[i] < highest(g.result_dtype()) + 1);
  });
}

Maybe nan_conversion(const Guess& g) {
  const Numbers x = g.x();
  if (is_float(g.result_dtype())) return {};
  return g.taking([&](size_t i, double) { return std::isnan(x[i]); });
}

// quantize, with `quotient(x, scale, zero)` rounded in place of x / scale + zero.
Maybe quantised(const Guess& g, const std::function<double(double, double, double)>& quotient) {
  Numbers x = g.x();
  const Numbers scale = g.x(1);
  const Numbers zero = g.x(2);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::isnan(x[i]) ? zero[i] : quotient(x[i], scale[i], zero[i]);
  const Node cast{SW_OP_CAST,
                  {},
                  {{"to", g.result_dtype()},
                   {"rounding", g.node.integer("rounding")},
                   {"overflow", SW_OVERFLOW_SATURATE}}};
  return g.as(cast, {Tensor::of(g.shape(), x)});
}

Maybe zero_point_first(const Guess& g) {
  const Format f = Format::of(g.dtype());
  return quantised(g, [&](double x, double scale, double zero) {
    return f.nearest(f.nearest(x / scale) + zero);
  });
}

Maybe reciprocal_scale(const Guess& g) {
  const Format f = Format::of(g.dtype());
  Numbers x = g.x();
  const Numbers scale = g.x(1);
  for (size_t i = 0; i < x.size(); ++i) x[i] *= f.nearest(1 / scale[i]);
  return g.as(g.node, {tensor_of(g.dtype(), g.shape(), x),
                       tensor_of(g.dtype(), g.shape(), Numbers(x.size(), 1)), g.value(2)});
}

Maybe narrow_difference(const Guess& g) {
  if (!is_integer(g.dtype())) return {};
  const Tensor steps = g.judge.compute({SW_OP_SUB, {}}, {g.value(0), g.value(2)})[0];
  return g.as(g.node, {steps, g.value(1), tensor_of(g.dtype(), g.shape(), Numbers(steps.count()))});
}

}  // namespace

Rivals rounding_rivals() {
  const std::vector<sw_op> cast = {SW_OP_CAST};
  const std::vector<sw_op> converts = {SW_OP_CAST, SW_OP_QUANTIZE};
  const std::vector<sw_op> rounds = {SW_OP_ROUND, SW_OP_CAST};
  using G = const Guess&;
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
       [](G g) { return by_formula(g, SW_ROUND_HALF_UP, true, floor_of_half_more); }},
      {"half-added-first", "", rounds,
       [](G g) { return by_formula(g, SW_ROUND_HALF_DOWN, true, ceil_of_half_less); }},
      {"half-added-first", "", rounds,
       [](G g) { return by_formula(g, SW_ROUND_HALF_AWAY_FROM_ZERO, true, half_outward); }},
      {"rounds-through-integer",
       "rounds by way of an integer, which large values overflow",
       {SW_OP_ROUND},
       rounds_through_integer},
      {"low-bits-dropped",
       "truncates to the narrower float, dropping the low bits instead of rounding", cast,
       truncating_cast},
      {"double-rounding", "rounds twice, by way of another float type", cast,
       [](G g) { return through(g, SW_F32); }},
      {"double-rounding", "", cast, [](G g) { return through(g, SW_F64); }},
      {"double-rounding", "", cast,
       [](G g) { return is_float8(g.result_dtype()) ? through(g, SW_F16) : Maybe{}; }},
      choice_rival("overflow-saturates", "saturates on overflow", cast, "overflow",
                   SW_OVERFLOW_SATURATE),
      choice_rival("overflow-to-infinity", "overflows to infinity or NaN", cast, "overflow",
                   SW_OVERFLOW_INFINITY),
      {"overflow-wraps", "wraps values that are out of range instead of saturating", cast,
       [](G g) { return g.with({"overflow", SW_OVERFLOW_WRAP}); }},
      {"overflow-wraps", "", converts, wraps_from_float},
      {"overflow-gives-minimum",
       "gives the lowest integer for NaN or on overflow, as x86's raw conversion does, instead of "
       "saturating",
       converts, [](G g) { return raw_conversion(g, false); }},
      {"overflow-gives-minimum", "", converts, [](G g) { return raw_conversion(g, true); },
       Rival::general},
      {"saturates-short", "saturates short of the integer type's limit", converts, saturates_short},
      {"nan-converted-wrongly", "converts NaN to the wrong integer or truth value", converts,
       nan_conversion, Rival::general},
      {"overflow-mishandled", "converts values that are out of range wrongly", converts,
       out_of_range, Rival::vague},
      {"bool-through-integer",
       "converts to bool by way of an integer, so some non-zero values are false", cast,
       [](G g) {
         return g.result_dtype() == SW_BOOL
                    ? g.each([](double x, double) { return std::trunc(x) != 0; })
                    : Maybe{};
       }},
      {"bool-through-integer", "", cast,
       [](G g) {
         return g.result_dtype() == SW_BOOL
                    ? g.each_word([](int64_t x, int64_t) { return (x & 0xFF) != 0; })
                    : Maybe{};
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
       [](G g) { return g.on(2, [](double) { return 0; }); }},
      {"zero-point-wraps",
       "subtracts the zero point in the narrow type, where it wraps",
       {SW_OP_DEQUANTIZE},
       narrow_difference},
  };
}

}  // namespace samewise::conformance
