// Rivals on NaN, infinities, zeros, subnormals, ties and empty inputs.
#include "conformance/causes/registry.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance::rivals {
namespace {

// For each element of the first result, whether an operand's element of this kind goes into it.
std::vector<uint8_t> reached_by(View v, bool (*kind)(double)) {
  std::vector<uint8_t> reached(v.truth[0].value.count());
  const bool is_elementwise = (v.node.info().traits & SW_TRAIT_ELEMENTWISE) != 0;
  bool has_any = false;
  for (size_t k = 0; k < v.operands.size(); ++k) {
    if (!is_float(v.value(k).dtype())) continue;
    const Numbers x = v.x(k);
    for (size_t i = 0; i < x.size(); ++i) {
      has_any = has_any || kind(x[i]);
      if (is_elementwise && kind(x[i])) reached[i] = 1;
    }
  }
  if (is_elementwise || !has_any || !is_float(v.result_dtype())) return reached;
  // A NaN propagates to every result that reads it.
  const Prediction marked = v.with_floats([&](double x) {
    return kind(x) ? not_a_number : std::isfinite(x) ? x : 1;
  });
  const Numbers y = numbers_of(marked->front().value);
  for (size_t i = 0; i < y.size(); ++i) reached[i] = std::isnan(y[i]) ? 1 : 0;
  return reached;
}

Prediction nan_dropped(View v) {
  if (!is_float(v.result_dtype())) return {};
  const std::vector<uint8_t> reached = reached_by(v, is_nan);
  Judge::Results results = v.truth;
  Expected& e = results[0] = banded(results[0]);
  for (size_t i = 0; i < reached.size(); ++i) {
    // Kernels that lose one NaN often keep another, so NaN stays allowed.
    if (reached[i] != 0 && std::isnan(e.truth[i])) allow_anything(e, i);
  }
  return results;
}

// Takes whatever the subject gives in lines that hold a NaN.
Prediction nan_lines(View v) {
  Judge::Results results = v.truth;
  for (Expected& e : results) {
    e = banded(e);
    const std::vector<bool> is_free =
        from_lines_with_nan(v.value(0), v.node.integer("axis"), e.value);
    for (size_t i = 0; i < is_free.size(); ++i) {
      if (is_free[i]) allow_anything(e, i);
    }
  }
  return results;
}

Prediction any_nan_index(View v) {
  const Rows rows(v.shape(), v.node.integer("axis"));
  return v.accepting([&, x = v.x()](Wrong w) {
    return w.got >= 0 && w.got < static_cast<double>(rows.length) &&
           std::isnan(x[rows.index(w.index, static_cast<int64_t>(w.got))]);
  });
}

Prediction sign_of_difference(View v) {
  const Tensor difference = v.run({SW_OP_SUB, {}}, v.values());
  return v.as(v.node, {difference, filled(v.dtype(), v.shape(), 0)});
}

Prediction other_bool_bytes(View v) {
  if (v.result_dtype() != SW_BOOL || v.actual.empty()) return {};
  return v.accepting([bytes = words_of(v.actual[0])](Wrong w) { return bytes[w.index] > 1; });
}

// For arg_reduce, sort and top_k: the subject's indices, wherever they name an equal element.
Prediction any_equal_element(View v) {
  if (v.actual.size() != v.truth.size() || v.actual.back().shape() != v.truth.back().value.shape())
    return {};
  const Numbers x = v.x();
  const Ints x_words = words_of(v.value(0));
  const Rows rows(v.shape(), v.node.integer("axis"));
  const Ints got = words_of(v.actual.back());
  Ints indices = words_of(v.truth.back().value);
  const int64_t kept = rows.count == 0 ? 0 : std::ssize(got) / rows.count;
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    if (got[i] < 0 || got[i] >= rows.length) continue;
    const int64_t row = i / rows.step / kept * rows.step + i % rows.step;
    const int64_t a = rows.index(row, got[i]);
    const int64_t b = rows.index(row, indices[i]);
    const bool both_nan = std::isnan(x[a]) && std::isnan(x[b]);
    if (x_words[a] == x_words[b] || (x[a] == 0 && x[b] == 0) || both_nan) indices[i] = got[i];
  }
  Judge::Results results = v.truth;
  results[0].any_zero_sign = true;
  results.back() = {Tensor::of(v.actual.back().shape(), indices)};
  return results;
}

// Clamps the result of a maximum from below, or that of a minimum from above.
Prediction starting_from(View v, double start) {
  const bool is_min = v.is("reduction", SW_REDUCE_MIN);
  if (v.node.has("reduction") && v.node.integer("reduction") < SW_REDUCE_MAX) return {};
  const auto limited = [&](double x) { return is_min ? std::min(x, -start) : std::max(x, start); };
  if (v.node.op == SW_OP_ARG_REDUCE) return v.with_operand(0, limited);
  Ints words = words_of(v.truth[0].value);
  const Numbers y = v.true_numbers();
  const Ints changed = words_of(tensor_of(v.result_dtype(), {std::ssize(y)}, mapped(y, limited)));
  for (size_t i = 0; i < y.size(); ++i) words[i] = limited(y[i]) == y[i] ? words[i] : changed[i];
  return v.giving_words(words);
}

Prediction starting_from_lowest(View v) {
  return is_float(v.dtype()) ? starting_from(v, lowest(v.dtype())) : Prediction{};
}

Prediction flushing(View v, bool inputs, bool outputs) {
  const Format in = Format::of(v.dtype());
  const Format out = Format::of(v.result_dtype());
  Prediction results = inputs ? v.with_floats([&](double x) { return in.flushed(x); }) : v.truth;
  if (!outputs) return results;
  if (results->front().is_exact()) return then(results, [&](double y) { return out.flushed(y); });
  Expected& e = results->front();
  for (size_t i = 0; i < e.truth.size(); ++i) {
    if (e.truth[i] == 0 || !(std::abs(e.truth[i]) < out.tiny())) continue;
    e.low[i] = std::min(out.flushed(e.low[i]), 0.0);
    e.high[i] = std::max(out.flushed(e.high[i]), 0.0);
  }
  return results;
}

Prediction flushed_before_cast(View v) {
  return v.with_floats([f = Format::of(v.result_dtype())](double x) { return f.flushed(x); });
}

Prediction subnormal_inputs(View v) {
  if (!is_float(v.dtype()) || (v.node.info().traits & SW_TRAIT_ELEMENTWISE) == 0) return {};
  const double tiny = Format::of(v.dtype()).tiny();
  return v.accepting([tiny](Wrong w) { return w.x != 0 && std::abs(w.x) < tiny; });
}

Prediction zero_sign(View v) {
  Judge::Results results = v.truth;
  results[0].any_zero_sign = true;
  for (uint8_t& also : results[0].also) also &= ~signed_zero;
  return results;
}

Prediction negative_zero_less(View v) {
  const double least = Format::of(v.dtype()).spacing(0);
  Prediction results =
      v.with_floats([&](double x) { return x == 0 && std::signbit(x) ? -least : x; });
  if (v.truth.size() == 1) return results;
  return then(results, [&](double y) { return y == -least ? -0.0 : y; });
}

Prediction zero_factors_skipped(View v) {
  if (!is_float(v.dtype())) return {};
  const auto flags = [&](size_t k, bool non_finite) {
    return mapped(v.value(k), [&](double x) { return non_finite ? !std::isfinite(x) : x != 0; });
  };
  const Numbers left = numbers_of(v.run(v.node, {flags(0, true), flags(1, false)}));
  const Numbers right = numbers_of(v.run(v.node, {flags(0, false), flags(1, true)}));
  const bool has_non_finite =
      std::ranges::any_of(v.x(), is_non_finite) || std::ranges::any_of(v.x(1), is_non_finite);
  return v.accepting([&](Wrong w) {
    return has_non_finite && std::isnan(w.truth) &&
           (std::isinf(w.got) || left[w.index] + right[w.index] == 0);
  });
}

Prediction select_by_arithmetic(View v) {
  if (!is_float(v.dtype())) return {};
  Numbers y = v.x();
  const Numbers a = v.x(1);
  const Numbers b = v.x(2);
  for (size_t i = 0; i < y.size(); ++i) y[i] = y[i] * a[i] + (1 - y[i]) * b[i];
  return v.giving(y);
}

Prediction invalid_gives_number(View v) {
  if (v.node.op == SW_OP_CAST) return {};
  const std::vector<uint8_t> reached = reached_by(v, is_nan);
  return v.accepting([&](Wrong w) { return std::isnan(w.truth) && reached[w.index] == 0; });
}

Prediction masked_rows(View v) {
  const Numbers x = v.x(v.node.op == SW_OP_ATTENTION && v.operands.size() == 4 ? 3 : 0);
  const bool masks = v.node.op == SW_OP_ATTENTION || std::ranges::count(x, infinity) == 0;
  return masks ? invalid_gives_number(v) : Prediction{};
}

Prediction wherever_reached(View v, bool (*kind)(double)) {
  return v.accepting([reached = reached_by(v, kind)](Wrong w) { return reached[w.index] != 0; });
}

Prediction no_terms(View v) {
  const bool is_empty =
      std::ranges::any_of(v.values(), [](const Tensor& t) { return t.count() == 0; });
  return is_empty ? v.accepting([](Wrong) { return true; }) : Prediction{};
}

}  // namespace

void add_special_values(Registry& r) {
  const Ops arg_reduce = {SW_OP_ARG_REDUCE};
  const Ops sorts = {SW_OP_SORT, SW_OP_TOP_K};
  const Ops extremes = {SW_OP_REDUCE, SW_OP_MAX_POOL, SW_OP_CUMULATIVE, SW_OP_ARG_REDUCE};
  const Ops sums = {SW_OP_REDUCE,   SW_OP_MEAN,           SW_OP_MATMUL,
                    SW_OP_CONV,     SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD,
                    SW_OP_ATTENTION};

  r.cause("nan-dropped", "ignores NaN instead of passing it on")
      .rival(any_op, nan_dropped, general)
      .rival(arg_reduce, nan_lines, general);
  r.cause("last-nan-wins", "picks another NaN than the first").rival(arg_reduce, any_nan_index);
  r.cause("nan-misordered", "does not sort NaN as the largest value")
      .rival(sorts, nan_lines, general);
  r.cause("nan-compared-wrongly", "gives the wrong answer when it compares with NaN")
      .rival({SW_OP_COMPARE}, curried(wherever_reached, is_nan), general);
  r.cause("compares-by-subtraction",
          "compares by the sign of a - b, which overflows, and is NaN for equal infinities")
      .rival({SW_OP_COMPARE}, sign_of_difference);
  r.cause("bool-not-0-or-1", "writes another byte than 0 or 1 for a bool")
      .rival(any_op, other_bool_bytes);
  r.cause("zero-factors-skipped", "skips factors that are zero, so 0 times NaN or infinity is lost")
      .rival({SW_OP_MATMUL, SW_OP_CONV}, zero_factors_skipped)
      .rival({SW_OP_MUL}, [](View v) {
        return v.accepting(
            [](Wrong w) { return (w.x == 0 || w.x2 == 0) && w.got == 0 && !std::signbit(w.got); });
      });
  r.cause("select-by-arithmetic",
          "selects by multiplying with a mask, so a NaN or infinity on the other side leaks")
      .rival({SW_OP_SELECT}, select_by_arithmetic)
      .rival({SW_OP_RELU}, computing([](double x, double) { return x * (x > 0 ? 1 : 0); }))
      .rival({SW_OP_DROPOUT}, [](View v) {
        return v.accepting([](Wrong w) { return std::isnan(w.got) && !std::isfinite(w.x); });
      });
  r.cause("masked-row-not-nan", "gives numbers for a fully masked row of -inf, where NaN is right")
      .rival({SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX, SW_OP_ATTENTION}, masked_rows);
  r.cause("invalid-gives-number", "gives a number where the result is undefined and NaN is right")
      .rival(any_op, invalid_gives_number, vague);
  r.cause("infinity-mishandled", "mishandles infinite inputs")
      .rival(any_op, curried(wherever_reached, is_infinite), general);
  r.cause("empty-reduction", "gives the wrong result for a reduction over no elements")
      .rival(sums, no_terms, certain);
  r.cause(
       "extreme-starts-at-zero",
       "starts a running maximum or minimum at zero, so all-negative or all-positive inputs lose")
      .rival(extremes, curried(starting_from, 0))
      .rival(extremes, [](View v) {
        return is_float(v.dtype()) ? starting_from(v, Format::of(v.dtype()).tiny()) : Prediction{};
      });
  r.cause("extreme-starts-finite",
          "starts a running maximum or minimum at the last finite value instead of infinity")
      .rival(extremes, starting_from_lowest, patchy);
  r.cause("zero-sign-lost", "gives a zero the wrong sign").rival(any_op, zero_sign, general);
  r.cause("sign-of-zero", "gives 1 or -1 as the sign of zero").rival({SW_OP_SIGN}, [](View v) {
    return v.accepting([](Wrong w) { return w.x == 0 && std::abs(w.got) == 1; });
  });
  r.cause("zeros-differ", "takes -0 to be less than +0")
      .rival({SW_OP_COMPARE, SW_OP_SORT, SW_OP_TOP_K, SW_OP_ARG_REDUCE}, negative_zero_less);
  r.cause("subnormals-flushed", "flushes subnormal numbers to zero")
      .rival(any_op, curried(flushing, true, true), patchy)
      .rival(any_op, curried(flushing, true, false), patchy)
      .rival(any_op, curried(flushing, false, true), patchy)
      .rival({SW_OP_CAST}, flushed_before_cast, patchy);
  r.cause("subnormals-mishandled", "gives wrong results for subnormal inputs")
      .rival(any_op, subnormal_inputs, general);
  r.cause("tie-takes-last", "breaks a tie in favour of the last index")
      .choice(arg_reduce, "tie", SW_TIE_LAST);
  r.cause("tie-takes-first", "breaks a tie in favour of the first index")
      .choice(arg_reduce, "tie", SW_TIE_FIRST);
  r.cause("tie-takes-any", "breaks a tie by no fixed rule, taking any of the equal elements")
      .rival(arg_reduce, any_equal_element, general);
  r.cause("sort-unstable", "sorts unstably, so tied elements lose their order")
      .rival(sorts, any_equal_element);
  r.cause("clip-low-wins", "lets the low bound win when the bounds cross")
      .rival({SW_OP_CLIP},
             [](View v) { return v.as({SW_OP_MAXIMUM, {}}, {v.truth[0].value, v.value(1)}); });
}

}  // namespace samewise::conformance::rivals
