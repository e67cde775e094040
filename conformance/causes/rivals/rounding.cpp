// Rivals of round, cast, quantize and dequantize.
#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {
namespace {

// Imitates a rounding mode by adding 0.5 in the type of x, and truncating. It applies to the nodes
// that ask for that very mode, or else to all others.
Prediction adding_half(View v, int64_t imitated, bool is_asked) {
  if (v.is("rounding", imitated) != is_asked || !is_float(v.dtype())) return {};
  if (v.node.op == SW_OP_CAST && !is_integer(v.result_dtype())) return {};
  return v.with_operand(0, [imitated, f = Format::of(v.dtype())](double x) {
    if (imitated == SW_ROUND_HALF_UP) return std::floor(f.nearest(x + 0.5));
    if (imitated == SW_ROUND_HALF_DOWN) return std::ceil(f.nearest(x - 0.5));
    return std::trunc(f.nearest(x + std::copysign(0.5, x)));
  });
}

Prediction rounds_through_integer(View v) {
  return v.accepting([&](Wrong w) {
    const bool is_limit =
        std::abs(w.got) == 0x1p31 || std::abs(w.got) == 0x1p63 || w.got == 0x1p31 - 1;
    return !(std::abs(w.x) < 0x1p31) && (is_limit || !std::isfinite(w.x));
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

Prediction cast_through(View v, sw_dtype middle) {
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
  if (v.node.op == SW_OP_CAST) return numbers_of(v.run(round, {Tensor::of(v.shape(), v.x())}));
  const Node divide{SW_OP_DIV, {}, {{"division", SW_DIVISION_TRUE}}};
  Numbers y = numbers_of(v.run(round, v.judge.compute(divide, {v.value(0), v.value(1)})));
  const Numbers zero = v.x(2);
  for (size_t i = 0; i < y.size(); ++i) y[i] += zero[i];
  return y;
}

// Converts to a signed integer of `bits`, with its lowest value for what does not fit, and keeps
// the low bits. If not `is_raw`, what does not fit may give anything.
Prediction wrapping(View v, int bits, bool is_raw) {
  if (!is_float(v.dtype()) || !is_integer(v.result_dtype())) return {};
  const Numbers whole = unclamped(v);
  const double limit = std::ldexp(1.0, bits - 1);
  const auto fits = [&](double x) { return x >= -limit && x < limit; };
  Ints words = words_of(v.truth[0].value);
  const Ints taken = v.actual.empty() || is_raw ? words : words_of(v.actual[0]);
  bool wraps_any = is_raw;
  for (size_t i = 0; i < whole.size() && taken.size() == whole.size(); ++i) {
    if (is_in_range(v.result_dtype(), whole[i])) continue;
    wraps_any = wraps_any || fits(whole[i]);
    words[i] = fits(whole[i]) ? static_cast<int64_t>(whole[i])
               : is_raw       ? static_cast<int64_t>(-limit)
                              : taken[i];
  }
  return wraps_any ? v.giving_words(words) : Prediction{};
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
  const double top = highest(v.result_dtype());
  const double bottom = lowest(v.result_dtype());
  if (!is_integer(v.result_dtype())) return {};
  return v.accepting([&](Wrong w) {
    return (w.truth == top && w.got == Format::of(SW_F32).down(std::nextafter(top, 0)) &&
            top > 0x1p24) ||
           (w.truth == bottom && bottom < 0 && w.got == bottom + 1);
  });
}

Prediction out_of_range(View v) {
  if (v.result_dtype() == SW_BOOL) return {};
  const Numbers x =
      v.node.op == SW_OP_QUANTIZE && is_integer(v.result_dtype()) ? unclamped(v) : v.x();
  return v.accepting([&](Wrong w) {
    return !(is_in_range(v.result_dtype(), x[w.index]) && x[w.index] <= highest(v.result_dtype()));
  });
}

Prediction nan_conversion(View v) {
  if (is_float(v.result_dtype())) return {};
  return v.accepting([&](Wrong w) { return std::isnan(w.x); });
}

Prediction bool_through_integer(View v, bool keeps_low_byte) {
  if (v.result_dtype() != SW_BOOL) return {};
  return keeps_low_byte ? v.each_word([](int64_t x, int64_t) { return (x & 0xFF) != 0; })
                        : v.each([](double x, double) { return std::trunc(x) != 0; });
}

// quantize as round(x / scale + zero), in place of round(x / scale) + zero.
Prediction zero_point_first(View v) {
  const Format f = Format::of(v.dtype());
  Numbers x = v.x();
  const Numbers scale = v.x(1);
  const Numbers zero = v.x(2);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::isnan(x[i]) ? zero[i] : f.nearest(f.nearest(x[i] / scale[i]) + zero[i]);
  const Node cast{SW_OP_CAST,
                  {},
                  {{"to", v.result_dtype()},
                   {"rounding", v.node.integer("rounding")},
                   {"overflow", SW_OVERFLOW_SATURATE}}};
  return v.as(cast, {Tensor::of(v.shape(), x)});
}

Prediction reciprocal_scale(View v) {
  const Format f = Format::of(v.dtype());
  Numbers x = v.x();
  const Numbers scale = v.x(1);
  for (size_t i = 0; i < x.size(); ++i) x[i] *= f.nearest(1 / scale[i]);
  return v.as(v.node,
              {tensor_of(v.dtype(), v.shape(), x), filled(v.dtype(), v.shape(), 1), v.value(2)});
}

Prediction narrow_difference(View v) {
  if (!is_integer(v.dtype())) return {};
  const Tensor steps = v.run({SW_OP_SUB, {}}, {v.value(0), v.value(2)});
  return v.as(v.node, {steps, v.value(1), filled(v.dtype(), v.shape(), 0)});
}

}  // namespace

void add_rounding(Registry& r) {
  const Ops cast = {SW_OP_CAST};
  const Ops quantize = {SW_OP_QUANTIZE};
  const Ops converts = {SW_OP_CAST, SW_OP_QUANTIZE};
  const Ops rounds = {SW_OP_ROUND, SW_OP_CAST};
  // A position of resize is never negative, so two of the modes equal others there.
  const Ops signed_modes = {SW_OP_ROUND, SW_OP_CAST, SW_OP_QUANTIZE};
  const Ops modes = {SW_OP_ROUND, SW_OP_CAST, SW_OP_QUANTIZE, SW_OP_RESIZE};
  const RivalOptions other_mode{.asked = "rounding"};

  r.cause("ties-to-even", "rounds to nearest with ties to even")
      .choice(modes, "rounding", SW_ROUND_HALF_TO_EVEN, patchy);
  r.cause("ties-away-from-zero", "rounds ties away from zero")
      .choice(signed_modes, "rounding", SW_ROUND_HALF_AWAY_FROM_ZERO, patchy)
      .rival(rounds, curried(adding_half, SW_ROUND_HALF_AWAY_FROM_ZERO, false), other_mode)
      .rival(cast, ties_away_cast, {.may_be_patchy = true, .asked = "rounding"});
  r.cause("ties-upward", "rounds ties upward, toward +inf")
      .choice(modes, "rounding", SW_ROUND_HALF_UP, patchy)
      .rival(rounds, curried(adding_half, SW_ROUND_HALF_UP, false), other_mode);
  r.cause("ties-downward", "rounds ties downward, toward -inf")
      .choice(modes, "rounding", SW_ROUND_HALF_DOWN, patchy)
      .rival(rounds, curried(adding_half, SW_ROUND_HALF_DOWN, false), other_mode);
  r.cause("rounds-down", "rounds down, as floor does").choice(modes, "rounding", SW_ROUND_FLOOR);
  r.cause("rounds-up", "rounds up, as ceil does").choice(modes, "rounding", SW_ROUND_CEIL);
  r.cause("rounds-toward-zero", "truncates toward zero")
      .choice(signed_modes, "rounding", SW_ROUND_TOWARD_ZERO);
  r.cause("half-added-first", "adds 0.5 and then cuts, though that sum itself rounds")
      .rival(rounds, curried(adding_half, SW_ROUND_HALF_UP, true))
      .rival(rounds, curried(adding_half, SW_ROUND_HALF_DOWN, true))
      .rival(rounds, curried(adding_half, SW_ROUND_HALF_AWAY_FROM_ZERO, true));
  r.cause("rounds-through-integer", "rounds by way of an integer, which large values overflow")
      .rival({SW_OP_ROUND}, rounds_through_integer);
  r.cause("low-bits-dropped",
          "truncates to the narrower float, dropping the low bits instead of rounding")
      .rival(cast, truncating_cast);
  r.cause("double-rounding", "rounds twice, by way of another float type")
      .rival(cast, curried(cast_through, SW_F32))
      .rival(cast, curried(cast_through, SW_F64))
      .rival(cast, [](View v) {
        return is_float8(v.result_dtype()) ? cast_through(v, SW_F16) : Prediction{};
      });
  r.cause("overflow-saturates", "saturates on overflow")
      .choice(cast, "overflow", SW_OVERFLOW_SATURATE);
  r.cause("overflow-to-infinity", "overflows to infinity or NaN")
      .choice(cast, "overflow", SW_OVERFLOW_INFINITY);
  r.cause("overflow-wraps", "wraps values that are out of range instead of saturating")
      .rival(cast, setting({"overflow", SW_OVERFLOW_WRAP}))
      .rival(converts, wraps_from_float);
  r.cause("overflow-gives-minimum",
          "gives the lowest integer for NaN or on overflow, as x86's raw conversion does, instead "
          "of saturating")
      .rival(converts, curried(raw_conversion, false))
      .rival(converts, curried(raw_conversion, true), general);
  r.cause("saturates-short", "saturates short of the integer type's limit")
      .rival(converts, saturates_short);
  r.cause("nan-converted-wrongly", "converts NaN to the wrong integer or truth value")
      .rival(converts, nan_conversion, general);
  r.cause("overflow-mishandled", "converts values that are out of range wrongly")
      .rival(converts, out_of_range, vague);
  r.cause("bool-through-integer",
          "converts to bool by way of an integer, so some non-zero values are false")
      .rival(cast, curried(bool_through_integer, false))
      .rival(cast, curried(bool_through_integer, true));
  r.cause("zero-point-added-first", "adds the zero point before rounding, which moves ties")
      .rival(quantize, zero_point_first);
  r.cause("multiplies-by-reciprocal", "multiplies by the reciprocal instead of dividing")
      .rival(quantize, reciprocal_scale);
  r.cause("zero-point-ignored", "ignores the zero point")
      .rival({SW_OP_QUANTIZE, SW_OP_DEQUANTIZE, SW_OP_MATMUL, SW_OP_CONV}, filling(2, 0));
  r.cause("zero-point-wraps", "subtracts the zero point in the narrow type, where it wraps")
      .rival({SW_OP_DEQUANTIZE}, narrow_difference);
}

}  // namespace samewise::conformance::rivals
