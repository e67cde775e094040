// Rivals of integer arithmetic.
#include "conformance/causes/rivals/rival.hpp"

namespace samewise::conformance {
namespace {

uint64_t low_bits(int64_t word, int width) {
  return static_cast<uint64_t>(word) << (64 - width) >> (64 - width);
}

Maybe euclidean(const Guess& g) {
  if (!is_signed(g.dtype())) return {};
  const bool is_div = g.node.op == SW_OP_DIV;
  return g.each_word([&](int64_t a, int64_t b) -> int64_t {
    if (b == 0 || b == -1)
      return is_div == (b == 0) ? 0 : is_div ? static_cast<int64_t>(-static_cast<uint64_t>(a)) : a;
    const int64_t rest = a % b;
    if (is_div) return a / b - (rest >= 0 ? 0 : b > 0 ? 1 : -1);
    return rest >= 0 ? rest : b > 0 ? rest + b : rest - b;
  });
}

Maybe remainder_by_formula(const Guess& g) {
  if (!is_float(g.dtype())) return {};
  const Format f = Format::of(g.dtype());
  const bool floors = g.is("division", SW_DIVISION_FLOOR);
  return g.each([&](double a, double b) {
    const double quotient = f.nearest(a / b);
    return a - f.nearest(b * (floors ? std::floor(quotient) : std::trunc(quotient)));
  });
}

Maybe at_divisor(const Guess& g, double divisor) {
  if (!is_integer(g.dtype())) return {};
  const Numbers a = g.x();
  const Numbers b = g.x(1);
  return g.taking([&](size_t i, double) {
    return b[i] == divisor && (divisor == 0 || a[i] == lowest(g.dtype()));
  });
}

Maybe count_masked(const Guess& g, int modulus) {
  Ints counts = words_of(g.value(1));
  for (int64_t& count : counts) count &= modulus - 1;
  return g.on(1, tensor_of_words(g.dtype(), g.shape(), counts));
}

sw_dtype other_signedness(sw_dtype dtype) { return dtype ^ (SW_I8 ^ SW_U8); }

// The node on the same bits, with the operands in `mask` read with the other signedness.
Maybe misread(const Guess& g, unsigned mask) {
  if (!is_integer(g.dtype())) return {};
  Tensors tensors = g.values();
  for (size_t k = 0; k < tensors.size(); ++k) {
    if ((mask >> k & 1U) == 0 || !is_integer(tensors[k].dtype())) continue;
    tensors[k] =
        tensor_of_words(other_signedness(tensors[k].dtype()), g.shape(k), words_of(tensors[k]));
  }
  const bool follows = g.is("result_type", g.dtype());
  Tensors y =
      g.judge.compute(follows ? g.node.with({"result_type", tensors[0].dtype()}) : g.node, tensors);
  Judge::Results results;
  for (size_t k = 0; k < y.size(); ++k) {
    results.push_back({tensor_of_words(g.truth[k].value.dtype(), y[k].shape(), words_of(y[k]))});
  }
  return results;
}

// The node on changed 64-bit words, with `undo` applied to a result of that type.
Maybe on_words(const Guess& g, int64_t (*change)(int64_t), int64_t (*undo)(int64_t)) {
  const auto changed = [](const Tensor& tensor, int64_t (*by)(int64_t)) {
    if (!is_integer(tensor.dtype()) || bit_width(tensor.dtype()) != 64) return tensor;
    Ints words = words_of(tensor);
    for (int64_t& word : words) word = by(word);
    return tensor_of_words(tensor.dtype(), tensor.shape(), words);
  };
  Tensors tensors = g.values();
  for (Tensor& tensor : tensors) tensor = changed(tensor, change);
  Judge::Results results;
  for (const Tensor& y : g.judge.compute(g.node, tensors)) {
    const bool is_index = !results.empty() || g.node.op == SW_OP_ARG_REDUCE;
    results.push_back({is_index ? y : changed(y, undo)});
  }
  return results;
}

Maybe narrowed(const Guess& g, int64_t (*narrow)(int64_t)) {
  const auto is_wide = [](sw_dtype dtype) { return dtype == SW_I64 || dtype == SW_U64; };
  const bool indexes =
      g.node.op == SW_OP_GATHER || g.node.op == SW_OP_SCATTER || g.node.op == SW_OP_UPDATE_SLICE;
  const bool makes_wide = g.node.op == SW_OP_CAST && is_wide(g.result_dtype());
  return is_wide(g.dtype()) || makes_wide || indexes ? on_words(g, narrow, narrow) : Maybe{};
}

int64_t flip_bit_31(int64_t word) { return word ^ 0x80000000; }

// The same fault where the other side of the comparison is zero.
Maybe low_half_negative(const Guess& g) {
  if (g.dtype() != SW_I64) return {};
  const bool is_sign = g.node.op == SW_OP_SIGN;
  return g.each_word([&](int64_t x, int64_t) -> int64_t {
    if (x < 0 || x >> 31 == 1) return is_sign ? -1 : 0;
    return is_sign && x > 0 ? 1 : x;
  });
}

// Picks a whole operand by comparing the low words alone.
Maybe low_words_compared(const Guess& g, bool as_signed) {
  if (!is_integer(g.dtype()) || bit_width(g.dtype()) != 64) return {};
  const Ints a = words_of(g.value(0));
  const Ints b = words_of(g.value(1));
  const auto key = [&](int64_t word) { return low_bits(as_signed ? flip_bit_31(word) : word, 32); };
  Ints y = words_of(g.truth[0].value);
  const Ints got =
      g.actual.empty() || g.actual[0].count() != std::ssize(y) ? y : words_of(g.actual[0]);
  for (size_t i = 0; i < y.size(); ++i) {
    const bool takes_a = key(a[i]) == key(b[i])
                             ? got[i] == a[i]
                             : (key(a[i]) > key(b[i])) == (g.node.op == SW_OP_MAXIMUM);
    y[i] = takes_a ? a[i] : b[i];
  }
  return g.giving(tensor_of_words(g.dtype(), g.shape(), y));
}

// The node in a float type. Empty if it has no such form.
Judge::Results in_floats(const Guess& g, sw_dtype wide) {
  Node node = g.node.has("result_type") ? g.node.with({"result_type", wide}) : g.node;
  if (node.op == SW_OP_DIV) node = node.with({"division", SW_DIVISION_TRUE});
  if (node.op == SW_OP_CAST)
    node = node.with({"to", wide}).with({"overflow", SW_OVERFLOW_INFINITY});
  Tensors tensors = g.values();
  for (size_t k = 0; k < tensors.size(); ++k) {
    const bool is_index = node.op == SW_OP_UPDATE_SLICE ? k == 2 : k == 1 && node.has("batch_dims");
    if (tensors[k].dtype() == g.dtype() && !is_index)
      tensors[k] = tensor_of(wide, g.shape(k), g.x(k));
  }
  return *g.as(node, tensors);
}

Maybe through_float(const Guess& g, sw_dtype wide) {
  const bool can_lose = is_integer(g.dtype()) && bit_width(g.dtype()) > Format::of(wide).precision;
  if (!can_lose || (g.node.op == SW_OP_CAST && is_float(g.result_dtype()))) return {};
  Judge::Results results = in_floats(g, wide);
  if (results[0].value.dtype() != wide) return results;
  const Expected y = banded(results[0]);
  const bool floors = g.is("division", SW_DIVISION_FLOOR);
  const auto whole = [&](double x) { return floors ? std::floor(x) : std::trunc(x); };
  const auto fits = [&](double x) {
    return x >= lowest(g.result_dtype()) && x < highest(g.result_dtype()) + 1;
  };
  bool loses_bits = false;
  Maybe taken = g.taking([&](size_t i, double got) {
    // What does not fit converts back to anything, though mostly to the lowest integer.
    if (!fits(y.low[i]) || !fits(y.high[i])) {
      const bool is_over = y.truth[i] > 0 && std::isfinite(y.truth[i]) && g.node.op != SW_OP_CAST;
      loses_bits = loses_bits || (got == lowest(g.result_dtype()) && is_over);
      return true;
    }
    const bool is_near =
        got >= whole(y.low[i]) && got <= whole(y.high[i]) && Format::of(wide).nearest(got) == got;
    loses_bits = loses_bits || is_near;
    return is_near;
  });
  if (taken && results.size() > 1) taken->at(1) = results[1];
  return loses_bits ? taken : Maybe{};
}

Maybe summed_in_f32(const Guess& g) {
  if (!is_integer(g.dtype())) return {};
  const Numbers truth = g.true_numbers();
  const auto terms = static_cast<double>(g.value(1).count());
  return g.taking([&](size_t i, double y) {
    return std::abs(truth[i]) > 0x1p24 &&
           std::abs(y - truth[i]) <= terms * 0x1p-24 * std::abs(truth[i]) &&
           Format::of(SW_F32).nearest(y) == y;
  });
}

Maybe saturating(const Guess& g) {
  if (!is_integer(g.dtype())) return {};
  const Numbers exact = numbers_of(in_floats(g, SW_F64)[0].value);
  const Ints limited = words_of(tensor_of(g.dtype(), g.truth[0].value.shape(), exact));
  Ints words = words_of(g.truth[0].value);
  for (size_t i = 0; i < words.size(); ++i) {
    if (exact[i] <= lowest(g.dtype()) || exact[i] >= highest(g.dtype())) words[i] = limited[i];
  }
  return g.giving(tensor_of_words(g.dtype(), g.truth[0].value.shape(), words));
}

// Adds each two neighbouring products in 16 bits, with saturation, as vpmaddubsw does.
Maybe saturated_pairs(const Guess& g) {
  if (!is_integer(g.dtype())) return {};
  const Numbers a = g.x();
  const Numbers b = g.x(1);
  const int64_t rows = g.shape().end()[-2];
  const int64_t depth = g.shape().back();
  const int64_t columns = g.shape(1).back();
  Numbers y = g.true_numbers();
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const double* row = a.data() + i / columns * depth;
    const double* column = b.data() + i / columns / rows * depth * columns + i % columns;
    for (int64_t k = 0; k + 1 < depth; k += 2) {
      const double pair = row[k] * column[k * columns] + row[k + 1] * column[(k + 1) * columns];
      y[i] += std::clamp(pair, -32768.0, 32767.0) - pair;
    }
  }
  return g.giving(y);
}

// Which products are paired is the kernel's own affair, so this only asks that some could saturate.
Maybe some_saturated_pairs(const Guess& g) {
  if (!is_integer(g.dtype())) return {};
  const auto largest = [](const Numbers& x) {
    return x.empty() ? 0 : std::ranges::max(mapped(x, [](double a) { return std::abs(a); }));
  };
  // A signed left operand is first shifted to be unsigned.
  const double left = largest(g.x()) + (g.dtype() == SW_I8 ? 128 : 0);
  return g.taking([can = 2 * left * largest(g.x(1)) > 32767](size_t, double) { return can; });
}

Maybe without_zero_points(const Guess& g, bool left_too) {
  if (g.operands.size() < 4) return {};
  Tensors tensors = g.values();
  for (size_t k = left_too ? 2 : 3; k < 4; ++k) {
    tensors[k] = tensor_of(tensors[k].dtype(), g.shape(k), Numbers(tensors[k].count()));
  }
  return g.as(g.node, tensors);
}

Maybe narrow_accumulator(const Guess& g) {
  if (!is_integer(g.dtype())) return {};
  Ints words = words_of(g.truth[0].value);
  for (int64_t& word : words) word = static_cast<int16_t>(word);
  return g.giving(tensor_of_words(SW_I32, g.truth[0].value.shape(), words));
}

}  // namespace

Rivals integer_rivals() {
  const std::vector<sw_op> divides = {SW_OP_DIV, SW_OP_REM};
  const std::vector<sw_op> shifts = {SW_OP_SHIFT_LEFT, SW_OP_SHIFT_RIGHT};
  const std::vector<sw_op> products = {SW_OP_MATMUL, SW_OP_CONV};
  const std::vector<sw_op> orders = {SW_OP_MAXIMUM,  SW_OP_MINIMUM,    SW_OP_CLIP, SW_OP_COMPARE,
                                     SW_OP_REDUCE,   SW_OP_ARG_REDUCE, SW_OP_SORT, SW_OP_TOP_K,
                                     SW_OP_MAX_POOL, SW_OP_CUMULATIVE};
  std::vector<sw_op> signed_ops = orders;
  signed_ops.insert(signed_ops.end(), {SW_OP_DIV, SW_OP_REM, SW_OP_CAST, SW_OP_ABS, SW_OP_SIGN,
                                       SW_OP_RELU, SW_OP_DEQUANTIZE});
  using G = const Guess&;
  return {
      choice_rival("division-floors", "floors the quotient of an integer division", {SW_OP_DIV},
                   "division", SW_DIVISION_FLOOR),
      choice_rival("division-truncates", "truncates the quotient of an integer division",
                   {SW_OP_DIV}, "division", SW_DIVISION_TRUNCATE),
      {"remainder-sign-of-divisor",
       "gives the remainder the divisor's sign, as a flooring division does; the dividend's was "
       "asked",
       {SW_OP_REM},
       [](G g) { return g.with({"division", SW_DIVISION_FLOOR}); }},
      {"remainder-sign-of-dividend",
       "gives the remainder the dividend's sign, as a truncating division does; the divisor's was "
       "asked",
       {SW_OP_REM},
       [](G g) { return g.with({"division", SW_DIVISION_TRUNCATE}); }},
      {"division-euclidean", "divides so that the remainder is never negative", divides, euclidean,
       Rival::general},
      {"remainder-to-nearest",
       "takes the remainder from the nearest multiple, as IEEE's remainder does",
       {SW_OP_REM},
       [](G g) { return g.each([](double a, double b) { return std::remainder(a, b); }); }},
      {"remainder-by-formula",
       "computes the remainder as a - b * trunc(a / b), which rounds",
       {SW_OP_REM},
       remainder_by_formula},
      {"division-by-zero", "gives another result for an integer division by zero", divides,
       [](G g) { return at_divisor(g, 0); }},
      {"division-overflow", "gives another result for the lowest integer divided by -1", divides,
       [](G g) { return at_divisor(g, -1); }},
      {"shift-count-wraps", "takes the shift count modulo the width", shifts,
       [](G g) { return count_masked(g, bit_width(g.dtype())); }, Rival::specific, true},
      {"shift-count-wraps", "", shifts, [](G g) { return count_masked(g, 32); }, Rival::specific,
       true},
      {"shift-count-wraps", "", shifts, [](G g) { return count_masked(g, 64); }, Rival::specific,
       true},
      {"wide-shift-mishandled", "mishandles a shift count that is negative, or the width or more",
       shifts,
       [](G g) {
         return g.taking([b = g.x(1), width = bit_width(g.dtype())](size_t i, double) {
           return b[i] < 0 || b[i] >= width;
         });
       },
       Rival::general},
      {"shift-is-logical",
       "shifts a signed value logically, filling with zeros instead of the sign",
       {SW_OP_SHIFT_RIGHT},
       [](G g) { return is_signed(g.dtype()) ? misread(g, ~0U) : Maybe{}; }},
      {"shift-is-arithmetic",
       "shifts an unsigned value arithmetically, filling with its top bit",
       {SW_OP_SHIFT_RIGHT},
       [](G g) { return is_unsigned(g.dtype()) ? misread(g, ~0U) : Maybe{}; }},
      {"signedness-misread", "reads unsigned integers as signed, or signed ones as unsigned",
       signed_ops,
       [](G g) { return misread(g, 0b10101U | 0b10U * (g.node.op != SW_OP_DEQUANTIZE)); }},
      {"signedness-misread", "", products, [](G g) { return misread(g, 0b0101); }},
      {"signedness-misread", "", products, [](G g) { return misread(g, 0b1010); }},
      {"low-half-compared-as-signed",
       "compares the low 32 bits of 64-bit integers as signed, so 2^31 counts as less than 1",
       orders, [](G g) { return on_words(g, flip_bit_31, flip_bit_31); }, Rival::specific, true},
      {"low-half-compared-as-signed",
       "",
       {SW_OP_SIGN, SW_OP_RELU},
       low_half_negative,
       Rival::specific,
       true},
      {"integers-narrowed",
       "narrows 64-bit integers to 32 bits",
       {},
       [](G g) {
         return narrowed(g, [](int64_t word) -> int64_t { return static_cast<int32_t>(word); });
       }},
      {"integers-narrowed",
       "",
       {},
       [](G g) {
         return narrowed(g, [](int64_t word) { return static_cast<int64_t>(low_bits(word, 32)); });
       }},
      {"integers-narrowed",
       "",
       {},
       [](G g) {
         return narrowed(
             g, [](int64_t word) { return std::clamp<int64_t>(word, INT32_MIN, INT32_MAX); });
       }},
      {"integers-narrowed",
       "",
       {SW_OP_MAXIMUM, SW_OP_MINIMUM},
       [](G g) { return low_words_compared(g, true); }},
      {"integers-narrowed",
       "",
       {SW_OP_MAXIMUM, SW_OP_MINIMUM},
       [](G g) { return low_words_compared(g, false); }},
      {"integers-through-float",
       "passes integers through a float, which loses their low bits",
       {},
       [](G g) { return through_float(g, SW_F32); }},
      {"integers-through-float", "", {}, [](G g) { return through_float(g, SW_F64); }},
      {"integers-through-float", "", products, summed_in_f32},
      {"integers-saturate",
       "saturates on integer overflow instead of wrapping",
       {SW_OP_ADD, SW_OP_SUB, SW_OP_MUL, SW_OP_NEG, SW_OP_ABS, SW_OP_REDUCE, SW_OP_CUMULATIVE},
       saturating},
      {"pairs-saturate",
       "adds pairs of 8-bit products in 16 bits, where they saturate",
       {SW_OP_MATMUL},
       saturated_pairs,
       Rival::specific,
       true},
      {"pairs-saturate", "", products, some_saturated_pairs, Rival::vague},
      {"accumulates-in-i16", "sums 8-bit products in 16 bits, where they wrap", products,
       narrow_accumulator},
      {"zero-point-ignored", "", products, [](G g) { return without_zero_points(g, false); }},
      {"zero-point-ignored", "", products, [](G g) { return without_zero_points(g, true); }},
  };
}

}  // namespace samewise::conformance
