// Rivals of integer arithmetic.
#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {
namespace {

template <class Narrow>
int64_t wrap_to(int64_t word) {
  return static_cast<Narrow>(word);
}

bool is_wide_integer(sw_dtype dtype) { return dtype == SW_I64 || dtype == SW_U64; }
int64_t clamp_to_i32(int64_t word) { return std::clamp<int64_t>(word, INT32_MIN, INT32_MAX); }

Prediction euclidean(View v) {
  if (!is_signed(v.dtype())) return {};
  const bool is_div = v.node.op == SW_OP_DIV;
  return v.each_word([&](int64_t a, int64_t b) -> int64_t {
    if (b == 0 || b == -1)
      return is_div == (b == 0) ? 0 : is_div ? static_cast<int64_t>(-static_cast<uint64_t>(a)) : a;
    const int64_t rest = a % b;
    if (is_div) return a / b - (rest >= 0 ? 0 : b > 0 ? 1 : -1);
    return rest >= 0 ? rest : b > 0 ? rest + b : rest - b;
  });
}

Prediction remainder_by_formula(View v) {
  if (!is_float(v.dtype())) return {};
  const Format f = Format::of(v.dtype());
  const bool floors = v.is("division", SW_DIVISION_FLOOR);
  return v.each([&](double a, double b) {
    const double quotient = f.nearest(a / b);
    return a - f.nearest(b * (floors ? std::floor(quotient) : std::trunc(quotient)));
  });
}

Prediction at_divisor(View v, double divisor) {
  if (!is_integer(v.dtype())) return {};
  return v.accepting(
      [&](Wrong w) { return w.x2 == divisor && (divisor == 0 || w.x == lowest(v.dtype())); });
}

Prediction count_masked(View v, int modulus) {
  return v.with_operand(1, mapped_words(v.value(1), [&](int64_t n) { return n & (modulus - 1); }));
}

Prediction at_wide_counts(View v) {
  const int width = bit_width(v.dtype());
  return v.accepting([width](Wrong w) { return w.x2 < 0 || w.x2 >= width; });
}

sw_dtype other_signedness(sw_dtype dtype) { return dtype ^ (SW_I8 ^ SW_U8); }

// The node on the same bits, with the operands in `mask` read with the other signedness.
Prediction misread(View v, unsigned mask) {
  if (!is_integer(v.dtype())) return {};
  Tensors tensors = v.values();
  for (size_t k = 0; k < tensors.size(); ++k) {
    if ((mask >> k & 1U) == 0 || !is_integer(tensors[k].dtype())) continue;
    tensors[k] =
        tensor_of_words(other_signedness(tensors[k].dtype()), v.shape(k), words_of(tensors[k]));
  }
  const bool follows = v.is("result_type", v.dtype());
  Tensors y =
      v.judge.compute(follows ? v.node.with({"result_type", tensors[0].dtype()}) : v.node, tensors);
  Judge::Results results;
  for (size_t k = 0; k < y.size(); ++k) {
    results.push_back({tensor_of_words(v.truth[k].value.dtype(), y[k].shape(), words_of(y[k]))});
  }
  return results;
}

Prediction misread_if(View v, bool (*applies)(sw_dtype)) {
  return applies(v.dtype()) ? misread(v, ~0U) : Prediction{};
}

// The node with a change to each 64-bit integer of its operands and results, except indices.
Prediction on_words(View v, int64_t (*change)(int64_t)) {
  const auto changed = [&](const Tensor& tensor) {
    return is_wide_integer(tensor.dtype()) ? mapped_words(tensor, change) : tensor;
  };
  Tensors tensors = v.values();
  for (Tensor& tensor : tensors) tensor = changed(tensor);
  Judge::Results results;
  for (const Tensor& y : v.judge.compute(v.node, tensors)) {
    const bool is_index = !results.empty() || v.node.op == SW_OP_ARG_REDUCE;
    results.push_back({is_index ? y : changed(y)});
  }
  return results;
}

Prediction narrowed(View v, int64_t (*narrow)(int64_t)) {
  const bool indexes =
      v.node.op == SW_OP_GATHER || v.node.op == SW_OP_SCATTER || v.node.op == SW_OP_UPDATE_SLICE;
  const bool makes_wide = v.node.op == SW_OP_CAST && is_wide_integer(v.result_dtype());
  return is_wide_integer(v.dtype()) || makes_wide || indexes ? on_words(v, narrow) : Prediction{};
}

// A runtime that has only i32 also orders and divides unsigned numbers as those.
Prediction computed_in_i32(View v) {
  if (v.dtype() != SW_U64) return {};
  Tensors tensors = v.values();
  for (Tensor& tensor : tensors) {
    if (tensor.dtype() == SW_U64)
      tensor = tensor_of_words(SW_I32, tensor.shape(), words_of(tensor));
  }
  Judge::Results results;
  for (const Tensor& y : v.judge.compute(v.node.returning(SW_I32), tensors)) {
    const sw_dtype dtype = v.truth.at(results.size()).value.dtype();
    results.push_back({y.dtype() == dtype ? y : tensor_of_words(dtype, y.shape(), words_of(y))});
  }
  return results;
}

int64_t flip_bit_31(int64_t word) { return word ^ 0x80000000; }

// The same fault where the other side of the comparison is zero.
Prediction low_half_negative(View v) {
  if (v.dtype() != SW_I64) return {};
  const bool is_sign = v.node.op == SW_OP_SIGN;
  return v.each_word([&](int64_t x, int64_t) -> int64_t {
    if (x < 0 || x >> 31 == 1) return is_sign ? -1 : 0;
    return is_sign && x > 0 ? 1 : x;
  });
}

// Picks a whole operand by comparing the low words alone.
Prediction low_words_compared(View v, bool as_signed) {
  if (!is_wide_integer(v.dtype())) return {};
  const Ints a = words_of(v.value(0));
  const Ints b = words_of(v.value(1));
  const auto key = [&](int64_t word) {
    return wrap_to<uint32_t>(as_signed ? flip_bit_31(word) : word);
  };
  Ints y = words_of(v.truth[0].value);
  const Ints got =
      v.actual.empty() || v.actual[0].count() != std::ssize(y) ? y : words_of(v.actual[0]);
  for (size_t i = 0; i < y.size(); ++i) {
    const bool takes_a = key(a[i]) == key(b[i])
                             ? got[i] == a[i]
                             : (key(a[i]) > key(b[i])) == (v.node.op == SW_OP_MAXIMUM);
    y[i] = takes_a ? a[i] : b[i];
  }
  return v.giving_words(y);
}

// The node in a float type. Empty if it has no such form.
Judge::Results in_floats(View v, sw_dtype wide) {
  Node node = v.node.returning(wide);
  if (node.op == SW_OP_DIV) node = node.with({"division", SW_DIVISION_TRUE});
  if (node.op == SW_OP_CAST)
    node = node.with({"to", wide}).with({"overflow", SW_OVERFLOW_INFINITY});
  Tensors tensors = v.values();
  for (size_t k = 0; k < tensors.size(); ++k) {
    const bool is_index = node.op == SW_OP_UPDATE_SLICE ? k == 2 : k == 1 && node.has("batch_dims");
    if (tensors[k].dtype() == v.dtype() && !is_index) tensors[k] = converted(tensors[k], wide);
  }
  return *v.as(node, tensors);
}

Prediction through_float(View v, sw_dtype wide) {
  const bool can_lose = is_integer(v.dtype()) && bit_width(v.dtype()) > Format::of(wide).precision;
  if (!can_lose || (v.node.op == SW_OP_CAST && is_float(v.result_dtype()))) return {};
  Judge::Results results = in_floats(v, wide);
  if (results[0].value.dtype() != wide) return results;
  const Expected y = banded(results[0]);
  const bool floors = v.is("division", SW_DIVISION_FLOOR);
  const auto whole = [&](double x) { return floors ? std::floor(x) : std::trunc(x); };
  const auto fits = [&](double x) { return is_in_range(v.result_dtype(), x); };
  bool loses_bits = false;
  Prediction taken = v.accepting([&](Wrong w) {
    // What does not fit converts back to anything, though mostly to the lowest integer.
    if (!fits(y.low[w.index]) || !fits(y.high[w.index])) {
      const bool is_over =
          y.truth[w.index] > 0 && y.truth[w.index] < infinity && v.node.op != SW_OP_CAST;
      loses_bits = loses_bits || (w.got == lowest(v.result_dtype()) && is_over);
      return true;
    }
    const bool is_near = w.got >= whole(y.low[w.index]) && w.got <= whole(y.high[w.index]) &&
                         Format::of(wide).nearest(w.got) == w.got;
    loses_bits = loses_bits || is_near;
    return is_near;
  });
  if (taken && results.size() > 1) taken->at(1) = results[1];
  return loses_bits ? taken : Prediction{};
}

Prediction summed_in_f32(View v) {
  if (!is_integer(v.dtype())) return {};
  const auto terms = static_cast<double>(v.value(1).count());
  return v.accepting([&](Wrong w) {
    return std::abs(w.truth) > 0x1p24 &&
           std::abs(w.got - w.truth) <= terms * 0x1p-24 * std::abs(w.truth) &&
           Format::of(SW_F32).nearest(w.got) == w.got;
  });
}

Prediction saturating(View v) {
  if (!is_integer(v.dtype())) return {};
  const Numbers exact = numbers_of(in_floats(v, SW_F64)[0].value);
  const Ints limited = words_of(tensor_of(v.dtype(), v.truth[0].value.shape(), exact));
  Ints words = words_of(v.truth[0].value);
  for (size_t i = 0; i < words.size(); ++i) {
    if (exact[i] <= lowest(v.dtype()) || exact[i] >= highest(v.dtype())) words[i] = limited[i];
  }
  return v.giving_words(words);
}

}  // namespace

void add_integers(Registry& r) {
  const Ops rem = {SW_OP_REM};
  const Ops divides = {SW_OP_DIV, SW_OP_REM};
  const Ops shifts = {SW_OP_SHIFT_LEFT, SW_OP_SHIFT_RIGHT};
  const Ops products = {SW_OP_MATMUL, SW_OP_CONV};
  const Ops orders = {SW_OP_MAXIMUM,  SW_OP_MINIMUM,    SW_OP_CLIP, SW_OP_COMPARE,
                      SW_OP_REDUCE,   SW_OP_ARG_REDUCE, SW_OP_SORT, SW_OP_TOP_K,
                      SW_OP_MAX_POOL, SW_OP_CUMULATIVE};
  Ops signed_ops = orders;
  signed_ops.insert(signed_ops.end(), {SW_OP_DIV, SW_OP_REM, SW_OP_CAST, SW_OP_ABS, SW_OP_SIGN,
                                       SW_OP_RELU, SW_OP_DEQUANTIZE});

  r.cause("division-floors", "floors the quotient of an integer division", may_trap)
      .choice({SW_OP_DIV}, "division", SW_DIVISION_FLOOR);
  r.cause("division-truncates", "truncates the quotient of an integer division", may_trap)
      .choice({SW_OP_DIV}, "division", SW_DIVISION_TRUNCATE);
  r.cause("remainder-sign-of-divisor",
          "gives the remainder the divisor's sign, as a flooring division does; the dividend's was "
          "asked")
      .rival(rem, setting({"division", SW_DIVISION_FLOOR}));
  r.cause("remainder-sign-of-dividend",
          "gives the remainder the dividend's sign, as a truncating division does; the divisor's "
          "was asked")
      .rival(rem, setting({"division", SW_DIVISION_TRUNCATE}));
  r.cause("division-euclidean", "divides so that the remainder is never negative", may_trap)
      .rival(divides, euclidean, general);
  r.cause("remainder-to-nearest",
          "takes the remainder from the nearest multiple, as IEEE's remainder does")
      .rival(rem, computing([](double a, double b) { return std::remainder(a, b); }));
  r.cause("remainder-by-formula", "computes the remainder as a - b * trunc(a / b), which rounds")
      .rival(rem, remainder_by_formula);
  r.cause("division-by-zero", "gives another result for an integer division by zero", may_trap)
      .rival(divides, curried(at_divisor, 0));
  r.cause("division-overflow", "gives another result for the lowest integer divided by -1",
          may_trap)
      .rival(divides, curried(at_divisor, -1));
  r.cause("shift-count-wraps", "takes the shift count modulo the width")
      .rival(
          shifts, [](View v) { return count_masked(v, bit_width(v.dtype())); }, patchy)
      .rival(shifts, curried(count_masked, 32), patchy)
      .rival(shifts, curried(count_masked, 64), patchy);
  r.cause("wide-shift-mishandled",
          "mishandles a shift count that is negative, or the width or more")
      .rival(shifts, at_wide_counts, general);
  r.cause("shift-is-logical",
          "shifts a signed value logically, filling with zeros instead of the sign")
      .rival({SW_OP_SHIFT_RIGHT}, curried(misread_if, is_signed));
  r.cause("shift-is-arithmetic",
          "shifts an unsigned value arithmetically, filling with its top bit")
      .rival({SW_OP_SHIFT_RIGHT}, curried(misread_if, is_unsigned));
  r.cause("signedness-misread", "reads unsigned integers as signed, or signed ones as unsigned")
      .rival(signed_ops,
             [](View v) { return misread(v, v.node.op == SW_OP_DEQUANTIZE ? 0b10101 : 0b10111); })
      .rival(products, curried(misread, 0b0101))
      .rival(products, curried(misread, 0b1010));
  r.cause("low-half-compared-as-signed",
          "compares the low 32 bits of 64-bit integers as signed, so 2^31 counts as less than 1")
      .rival(orders, curried(on_words, flip_bit_31), patchy)
      .rival({SW_OP_SIGN, SW_OP_RELU}, low_half_negative, patchy);
  r.cause("integers-narrowed", "narrows 64-bit integers to 32 bits")
      .rival(any_op, curried(narrowed, wrap_to<int32_t>))
      .rival(any_op, curried(narrowed, wrap_to<uint32_t>))
      .rival(any_op, curried(narrowed, clamp_to_i32))
      .rival(signed_ops, computed_in_i32)
      .rival({SW_OP_MAXIMUM, SW_OP_MINIMUM}, curried(low_words_compared, true))
      .rival({SW_OP_MAXIMUM, SW_OP_MINIMUM}, curried(low_words_compared, false));
  r.cause("integers-through-float", "passes integers through a float, which loses their low bits")
      .rival(any_op, curried(through_float, SW_F32))
      .rival(any_op, curried(through_float, SW_F64))
      .rival(products, summed_in_f32);
  r.cause("integers-saturate", "saturates on integer overflow instead of wrapping")
      .rival(
          {SW_OP_ADD, SW_OP_SUB, SW_OP_MUL, SW_OP_NEG, SW_OP_ABS, SW_OP_REDUCE, SW_OP_CUMULATIVE},
          saturating);
}

}  // namespace samewise::conformance::rivals
