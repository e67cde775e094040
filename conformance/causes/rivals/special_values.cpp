// Rivals on NaN, infinities, zeros, subnormals, ties and empty inputs.
#include "conformance/causes/rivals/rival.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

bool is_nan(double x) { return std::isnan(x); }
bool is_infinite(double x) { return std::isinf(x); }

// For each element of the first result, whether an operand's element of this kind goes into it.
std::vector<uint8_t> reached_by(const Guess& g, bool (*kind)(double)) {
  std::vector<uint8_t> reached(g.truth[0].value.count());
  const bool is_elementwise = (g.node.info().traits & SW_TRAIT_ELEMENTWISE) != 0;
  bool has_any = false;
  for (size_t k = 0; k < g.operands.size(); ++k) {
    if (!is_float(g.value(k).dtype())) continue;
    const Numbers x = g.x(k);
    for (size_t i = 0; i < x.size(); ++i) {
      has_any = has_any || kind(x[i]);
      if (is_elementwise && kind(x[i])) reached[i] = 1;
    }
  }
  if (is_elementwise || !has_any || !is_float(g.result_dtype())) return reached;
  // A NaN marks all that it goes into.
  const Maybe marked = g.on_floats([&](double x) {
    return kind(x) ? not_a_number : std::isfinite(x) ? x : 1;
  });
  const Numbers y = numbers_of(marked->front().value);
  for (size_t i = 0; i < y.size(); ++i) reached[i] = std::isnan(y[i]) ? 1 : 0;
  return reached;
}

Maybe nan_dropped(const Guess& g) {
  if (!is_float(g.result_dtype())) return {};
  const std::vector<uint8_t> reached = reached_by(g, is_nan);
  Judge::Results results = g.truth;
  Expected& e = results[0] = banded(results[0]);
  for (size_t i = 0; i < reached.size(); ++i) {
    // Kernels that lose one NaN often keep another, so NaN stays allowed.
    if (reached[i] != 0 && std::isnan(e.truth[i])) allow_anything(e, i);
  }
  return results;
}

// Takes whatever the subject gives in lines that hold a NaN.
Maybe nan_lines(const Guess& g) {
  const Numbers x = g.x();
  const Rows rows(g.shape(), g.node.integer("axis"));
  const int64_t kept = rows.count == 0 ? 0 : g.truth[0].value.count() / rows.count;
  Shape result_shape = g.shape();
  result_shape[g.node.integer("axis")] = kept;
  const Rows result_rows(result_shape, g.node.integer("axis"));
  Judge::Results results = g.truth;
  for (Expected& e : results) {
    e = banded(e);
    for (int64_t row = 0; row < rows.count; ++row) {
      bool has_nan = false;
      for (int64_t j = 0; j < rows.length; ++j)
        has_nan = has_nan || std::isnan(x[rows.index(row, j)]);
      for (int64_t j = 0; j < kept && has_nan; ++j) allow_anything(e, result_rows.index(row, j));
    }
  }
  return results;
}

// For arg_reduce, sort and top_k: the subject's indices, wherever they name an equal element.
Maybe any_equal_element(const Guess& g) {
  if (g.actual.size() != g.truth.size() || g.actual.back().shape() != g.truth.back().value.shape())
    return {};
  const Numbers x = g.x();
  const Ints x_words = words_of(g.value(0));
  const Rows rows(g.shape(), g.node.integer("axis"));
  const Ints got = words_of(g.actual.back());
  Ints indices = words_of(g.truth.back().value);
  const int64_t kept = rows.count == 0 ? 0 : std::ssize(got) / rows.count;
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    if (got[i] < 0 || got[i] >= rows.length) continue;
    const int64_t row = i / rows.step / kept * rows.step + i % rows.step;
    const int64_t a = rows.index(row, got[i]);
    const int64_t b = rows.index(row, indices[i]);
    const bool both_nan = std::isnan(x[a]) && std::isnan(x[b]);
    if (x_words[a] == x_words[b] || (x[a] == 0 && x[b] == 0) || both_nan) indices[i] = got[i];
  }
  Judge::Results results = g.truth;
  results[0].any_zero_sign = true;
  results.back() = {Tensor::of(g.actual.back().shape(), indices)};
  return results;
}

// Clamps the result of a maximum from below, or that of a minimum from above.
Maybe starting_from(const Guess& g, double start) {
  const bool is_min = g.is("reduction", SW_REDUCE_MIN);
  if (g.node.has("reduction") && g.node.integer("reduction") < SW_REDUCE_MAX) return {};
  const auto limited = [&](double x) { return is_min ? std::min(x, -start) : std::max(x, start); };
  if (g.node.op == SW_OP_ARG_REDUCE) return g.on(0, limited);
  Ints words = words_of(g.truth[0].value);
  const Numbers y = g.true_numbers();
  const Ints changed = words_of(tensor_of(g.result_dtype(), {std::ssize(y)}, mapped(y, limited)));
  for (size_t i = 0; i < y.size(); ++i) words[i] = limited(y[i]) == y[i] ? words[i] : changed[i];
  return g.giving(tensor_of_words(g.result_dtype(), g.truth[0].value.shape(), words));
}

Maybe flushing(const Guess& g, bool inputs, bool outputs) {
  const Format in = Format::of(g.dtype());
  const Format out = Format::of(g.result_dtype());
  Maybe results = inputs ? g.on_floats([&](double x) { return in.flushed(x); }) : g.truth;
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

Maybe subnormal_inputs(const Guess& g) {
  if (!is_float(g.dtype()) || (g.node.info().traits & SW_TRAIT_ELEMENTWISE) == 0) return {};
  const double tiny = Format::of(g.dtype()).tiny();
  return g.taking(
      [x = g.x(), tiny](size_t i, double) { return x[i] != 0 && std::abs(x[i]) < tiny; });
}

Maybe zero_sign(const Guess& g) {
  Judge::Results results = g.truth;
  results[0].any_zero_sign = true;
  for (uint8_t& also : results[0].also) also &= ~signed_zero;
  return results;
}

Maybe zero_factors_skipped(const Guess& g) {
  if (!is_float(g.dtype())) return {};
  const auto flags = [&](size_t k, bool wild) {
    return tensor_of(g.dtype(), g.shape(k),
                     mapped(g.x(k), [&](double x) { return wild ? !std::isfinite(x) : x != 0; }));
  };
  const Numbers left = numbers_of(g.judge.compute(g.node, {flags(0, true), flags(1, false)})[0]);
  const Numbers right = numbers_of(g.judge.compute(g.node, {flags(0, false), flags(1, true)})[0]);
  const Numbers truth = g.true_numbers();
  const auto is_wild = [](double x) { return !std::isfinite(x); };
  const bool has_wild = std::ranges::any_of(g.x(), is_wild) || std::ranges::any_of(g.x(1), is_wild);
  return g.taking([&](size_t i, double y) {
    return has_wild && std::isnan(truth[i]) && (std::isinf(y) || left[i] + right[i] == 0);
  });
}

Maybe select_by_arithmetic(const Guess& g) {
  if (!is_float(g.dtype())) return {};
  Numbers y = g.x();
  const Numbers a = g.x(1);
  const Numbers b = g.x(2);
  for (size_t i = 0; i < y.size(); ++i) y[i] = y[i] * a[i] + (1 - y[i]) * b[i];
  return g.giving(y);
}

Maybe invalid_gives_number(const Guess& g) {
  if (g.node.op == SW_OP_CAST) return {};
  const std::vector<uint8_t> reached = reached_by(g, is_nan);
  return g.taking([&, truth = g.true_numbers()](size_t i, double) {
    return std::isnan(truth[i]) && reached[i] == 0;
  });
}

Maybe masked_rows(const Guess& g) {
  const Numbers x = g.x(g.node.op == SW_OP_ATTENTION && g.operands.size() == 4 ? 3 : 0);
  const bool masks = g.node.op == SW_OP_ATTENTION || std::ranges::count(x, infinity) == 0;
  return masks ? invalid_gives_number(g) : Maybe{};
}

Maybe infinity_mishandled(const Guess& g) {
  return g.taking(
      [reached = reached_by(g, is_infinite)](size_t i, double) { return reached[i] != 0; });
}

Maybe no_terms(const Guess& g) {
  const bool is_empty =
      std::ranges::any_of(g.values(), [](const Tensor& t) { return t.count() == 0; });
  return is_empty ? g.taking([](size_t, double) { return true; }) : Maybe{};
}

}  // namespace

Rivals special_value_rivals() {
  const std::vector<sw_op> sorts = {SW_OP_SORT, SW_OP_TOP_K};
  const std::vector<sw_op> extremes = {SW_OP_REDUCE, SW_OP_MAX_POOL, SW_OP_CUMULATIVE,
                                       SW_OP_ARG_REDUCE};
  const std::vector<sw_op> sums = {SW_OP_REDUCE,   SW_OP_MEAN,           SW_OP_MATMUL,
                                   SW_OP_CONV,     SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD,
                                   SW_OP_ATTENTION};
  using G = const Guess&;
  return {
      {"nan-dropped", "ignores NaN instead of passing it on", {}, nan_dropped, Rival::general},
      {"nan-dropped", "", {SW_OP_ARG_REDUCE}, nan_lines, Rival::general},
      {"last-nan-wins",
       "picks another NaN than the first",
       {SW_OP_ARG_REDUCE},
       [](G g) {
         const Numbers x = g.x();
         const Rows rows(g.shape(), g.node.integer("axis"));
         return g.taking([&](size_t row, double y) {
           return y >= 0 && y < static_cast<double>(rows.length) &&
                  std::isnan(x[rows.index(row, static_cast<int64_t>(y))]);
         });
       }},
      {"nan-misordered", "does not sort NaN as the largest value", sorts, nan_lines,
       Rival::general},
      {"nan-compared-wrongly",
       "gives the wrong answer when it compares with NaN",
       {SW_OP_COMPARE},
       [](G g) {
         return g.taking(
             [reached = reached_by(g, is_nan)](size_t i, double) { return reached[i] != 0; });
       },
       Rival::general},
      {"compares-by-subtraction",
       "compares by the sign of a - b, which overflows, and is NaN for equal infinities",
       {SW_OP_COMPARE},
       [](G g) {
         const Tensor difference = g.judge.compute({SW_OP_SUB, {}}, g.values())[0];
         return g.as(g.node,
                     {difference, tensor_of(g.dtype(), g.shape(), Numbers(difference.count()))});
       }},
      {"bool-not-0-or-1",
       "writes another byte than 0 or 1 for a bool",
       {},
       [](G g) {
         if (g.result_dtype() != SW_BOOL || g.actual.empty()) return Maybe{};
         return g.taking(
             [bytes = words_of(g.actual[0])](size_t i, double) { return bytes[i] > 1; });
       }},
      {"zero-factors-skipped",
       "skips factors that are zero, so 0 times NaN or infinity is lost",
       {SW_OP_MATMUL, SW_OP_CONV},
       zero_factors_skipped},
      {"zero-factors-skipped",
       "",
       {SW_OP_MUL},
       [](G g) {
         return g.taking([a = g.x(), b = g.x(1)](size_t i, double y) {
           return (a[i] == 0 || b[i] == 0) && y == 0 && !std::signbit(y);
         });
       }},
      {"select-by-arithmetic",
       "selects by multiplying with a mask, so a NaN or infinity on the other side leaks",
       {SW_OP_SELECT},
       select_by_arithmetic},
      {"select-by-arithmetic",
       "",
       {SW_OP_RELU},
       [](G g) { return g.each([](double x, double) { return x * (x > 0 ? 1 : 0); }); }},
      {"select-by-arithmetic",
       "",
       {SW_OP_DROPOUT},
       [](G g) {
         return g.taking(
             [x = g.x()](size_t i, double y) { return std::isnan(y) && !std::isfinite(x[i]); });
       }},
      {"masked-row-not-nan",
       "gives numbers for a fully masked row of -inf, where NaN is right",
       {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX, SW_OP_ATTENTION},
       masked_rows},
      {"invalid-gives-number",
       "gives a number where the result is undefined and NaN is right",
       {},
       invalid_gives_number,
       Rival::vague},
      {"infinity-mishandled",
       "mishandles infinite inputs",
       {},
       infinity_mishandled,
       Rival::general},
      {"empty-reduction", "gives the wrong result for a reduction over no elements", sums, no_terms,
       Rival::certain},
      {"extreme-starts-at-zero",
       "starts a running maximum or minimum at zero, so all-negative or all-positive inputs lose",
       extremes, [](G g) { return starting_from(g, 0); }},
      {"extreme-starts-at-zero", "", extremes,
       [](G g) {
         return is_float(g.dtype()) ? starting_from(g, Format::of(g.dtype()).tiny()) : Maybe{};
       }},
      {"extreme-starts-finite",
       "starts a running maximum or minimum at the last finite value instead of infinity", extremes,
       [](G g) { return is_float(g.dtype()) ? starting_from(g, lowest(g.dtype())) : Maybe{}; },
       Rival::specific, true},
      {"zero-sign-lost", "gives a zero the wrong sign", {}, zero_sign, Rival::general},
      {"sign-of-zero",
       "gives 1 or -1 as the sign of zero",
       {SW_OP_SIGN},
       [](G g) {
         return g.taking([x = g.x()](size_t i, double y) { return x[i] == 0 && std::abs(y) == 1; });
       }},
      {"zeros-differ",
       "takes -0 to be less than +0",
       {SW_OP_COMPARE, SW_OP_SORT, SW_OP_TOP_K, SW_OP_ARG_REDUCE},
       [](G g) {
         const double least = Format::of(g.dtype()).spacing(0);
         Maybe results =
             g.on_floats([&](double x) { return x == 0 && std::signbit(x) ? -least : x; });
         return g.truth.size() == 1
                    ? results
                    : then(results, [&](double y) { return y == -least ? -0.0 : y; });
       }},
      {"subnormals-flushed",
       "flushes subnormal numbers to zero",
       {},
       [](G g) { return flushing(g, true, true); },
       Rival::specific,
       true},
      {"subnormals-flushed",
       "",
       {},
       [](G g) { return flushing(g, true, false); },
       Rival::specific,
       true},
      {"subnormals-flushed",
       "",
       {},
       [](G g) { return flushing(g, false, true); },
       Rival::specific,
       true},
      {"subnormals-flushed",
       "",
       {SW_OP_CAST},
       [](G g) {
         return g.on_floats([f = Format::of(g.result_dtype())](double x) { return f.flushed(x); });
       },
       Rival::specific,
       true},
      {"subnormals-mishandled",
       "gives wrong results for subnormal inputs",
       {},
       subnormal_inputs,
       Rival::general},
      choice_rival("tie-takes-last", "breaks a tie in favour of the last index", {SW_OP_ARG_REDUCE},
                   "tie", SW_TIE_LAST),
      choice_rival("tie-takes-first", "breaks a tie in favour of the first index",
                   {SW_OP_ARG_REDUCE}, "tie", SW_TIE_FIRST),
      {"tie-takes-any",
       "breaks a tie by no fixed rule, taking any of the equal elements",
       {SW_OP_ARG_REDUCE},
       any_equal_element,
       Rival::general},
      {"sort-unstable", "sorts unstably, so tied elements lose their order", sorts,
       any_equal_element},
      {"clip-low-wins",
       "lets the low bound win when the bounds cross",
       {SW_OP_CLIP},
       [](G g) { return g.as({SW_OP_MAXIMUM, {}}, {g.truth[0].value, g.value(1)}); }},
  };
}

}  // namespace samewise::conformance
