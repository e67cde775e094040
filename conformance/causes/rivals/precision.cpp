// Rivals that compute with fewer bits, or fewer terms, than they should.
#include "conformance/causes/rivals/rival.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

bool is_finer(const Guess& g, const Format& narrow) {
  return is_float(g.dtype()) && Format::of(g.dtype()).precision > narrow.precision;
}

double ties_away(const Format& f, double x) {
  return std::isfinite(x) ? f.toward_zero(x + std::copysign(f.spacing(x) / 2, x)) : x;
}

// Rules out results that are no numbers of the format, which tells it from any other small error.
void keep_to(const Format& f, const Tensor& actual, Expected& e) {
  const Numbers y = numbers_of(actual);
  for (size_t i = 0; i < y.size(); ++i) {
    if (std::isfinite(y[i]) && f.nearest(y[i]) != y[i]) pin(e, i, f.nearest(e.truth[i]));
  }
}

// The node in a narrower type, by that type's own bounds, with its result widened again.
Maybe computed_in(const Guess& g, sw_dtype narrow) {
  if (!is_finer(g, Format::of(narrow)) || g.node.op == SW_OP_CAST || g.node.has("type")) return {};
  Tensors tensors = g.values();
  for (size_t k = 0; k < tensors.size(); ++k) {
    if (tensors[k].dtype() == g.dtype()) tensors[k] = tensor_of(narrow, g.shape(k), g.x(k));
  }
  Maybe results =
      g.as(g.node.has("result_type") ? g.node.with({"result_type", narrow}) : g.node, tensors);
  for (size_t k = 0; k < results->size(); ++k) {
    Expected& e = results->at(k);
    if (e.value.dtype() != narrow) continue;
    e.value = tensor_of(g.truth[k].value.dtype(), e.value.shape(), numbers_of(e.value));
    e.unit.clear();
    if (e.is_exact()) continue;
    if (k >= g.actual.size() || g.actual[k].count() != e.value.count()) return {};
    keep_to(Format::of(narrow), g.actual[k], e);
  }
  return results;
}

// A 16-bit result bears no mark of its sum's type, so a rival that blames that type takes any small
// error. Where an earlier node rounds, the error may as well be that node's.
bool follows_a_rounding(const Guess& g, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](Ref ref) {
    const Node* maker = g.maker(ref);
    return maker != nullptr &&
           ((maker->info().traits & SW_TRAIT_VIEW) == 0 || follows_a_rounding(g, *maker));
  });
}

Maybe accumulated_in(const Guess& g, sw_dtype narrow) {
  if (is_half(g.dtype()) && follows_a_rounding(g, g.node)) return {};
  const Expected& e = g.truth[0];
  const Format f = Format::of(narrow);
  if (e.unit.empty() || f.precision >= Format::of_sum(g.dtype()).precision) return {};
  const bool averages = g.node.op == SW_OP_MEAN || g.node.op == SW_OP_AVG_POOL;
  // A quotient shows nothing of the type that its sum had.
  if ((is_half(g.dtype()) || averages) && g.dtype() != narrow) return {};
  const auto is_whole = [](double x) { return x == std::trunc(x); };
  const bool has_whole_terms = !averages && std::ranges::all_of(g.x(), is_whole) &&
                               std::ranges::all_of(g.x(g.operands.size() - 1), is_whole);
  const double count =
      averages ? static_cast<double>(g.value(0).count()) / std::max<double>(e.unit.size(), 1) : 1;
  Maybe results = g.taking([&](size_t i, double y) {
    const double magnitude = e.unit[i] / Format::of_sum(g.dtype()).roundoff();
    if (!std::isfinite(y)) return magnitude * std::max(count, averages ? e.terms : 1) >= f.max;
    if (has_whole_terms && magnitude * f.roundoff() <= 1) return false;
    return std::abs(y - e.truth[i]) <=
           (std::max(e.terms, count) + 2) * (f.roundoff() * magnitude + f.spacing(0));
  });
  if (results && !averages) keep_to(f, g.actual[0], results->front());
  return results;
}

Maybe product_in_16_bits(const Guess& g) {
  if (follows_a_rounding(g, g.node)) return {};
  if (!is_half(g.dtype()) || !(g.is("reduction", SW_REDUCE_PRODUCT) || g.node.op == SW_OP_SOFTMAX))
    return {};
  const double steps = g.node.op == SW_OP_SOFTMAX
                           ? static_cast<double>(g.shape()[g.node.integer("axis")])
                           : g.truth[0].terms;
  return g.taking([&, truth = g.true_numbers()](size_t i, double y) {
    return std::abs(y - truth[i]) <=
               (steps + 8) * Format::of(g.dtype()).roundoff() * std::abs(truth[i]) + 0x1p-24 ||
           (g.node.op != SW_OP_SOFTMAX && g.dtype() == SW_F16 && !std::isfinite(y));
  });
}

// Scores or weights that are rounded to 16 bits move a result by a few roundings of the values.
Maybe attention_in_16_bits(const Guess& g, sw_dtype narrow) {
  if (g.dtype() != narrow || g.value(2).count() == 0 || follows_a_rounding(g, g.node)) return {};
  const double size = std::ranges::max(mapped(g.x(2), [](double v) { return std::abs(v); }));
  return g.taking([&, truth = g.true_numbers()](size_t i, double y) {
    return std::abs(y - truth[i]) <= 32 * Format::of(narrow).roundoff() * size;
  });
}

// Each result is the true sum over another whole number.
Maybe wrong_divisor(const Guess& g) {
  const Numbers truth = g.true_numbers();
  if (g.actual.empty() || g.actual[0].count() != std::ssize(truth) || truth.empty()) return {};
  const double count = g.node.op == SW_OP_MEAN ? static_cast<double>(g.value(0).count()) /
                                                     static_cast<double>(truth.size())
                                               : g.truth[0].terms;
  const auto largest = std::ranges::max_element(
      truth, {}, [](double y) { return std::isfinite(y) ? std::abs(y) : 0; });
  const double divisor =
      std::round(count * *largest / numbers_of(g.actual[0])[largest - truth.begin()]);
  // A long sum that stalls looks like one with a slightly larger divisor.
  if (!(divisor >= 0 && divisor < infinity) || divisor == count || count > 65536) return {};
  return g.giving(mapped(truth, [&](double y) { return y * count / divisor; }));
}

Maybe unblocked(const Guess& g) {
  const Expected& e = g.truth[0];
  if (e.unit.empty() || g.value(0).count() <= 4096 * std::ssize(e.unit)) return {};
  const auto count = static_cast<double>(g.value(0).count()) / static_cast<double>(e.unit.size());
  return g.taking(
      [&](size_t i, double y) { return std::abs(y - e.truth[i]) <= count * e.unit[i]; });
}

// A 16-bit result that is cut from the f32 one.
Maybe truncated_result(const Guess& g) {
  if (!is_half(g.dtype()) || g.result_dtype() != g.dtype() || g.node.op == SW_OP_CAST) return {};
  Tensors tensors = g.values();
  for (size_t k = 0; k < tensors.size(); ++k) {
    if (tensors[k].dtype() == g.dtype()) tensors[k] = tensor_of(SW_F32, g.shape(k), g.x(k));
  }
  const Format f = Format::of(g.dtype());
  const Maybe cut =
      then(g.as(g.node.has("result_type") ? g.node.with({"result_type", SW_F32}) : g.node, tensors),
           [&](double y) { return f.toward_zero(y); });
  if (!cut) return {};
  Judge::Results results = g.truth;
  results[0] = cut->front();
  results[0].value = tensor_of(g.dtype(), results[0].value.shape(), numbers_of(results[0].value));
  return results;
}

// The axis of operand 0 along which a kernel's innermost loop takes its terms.
std::optional<int64_t> term_axis(const Guess& g) {
  if (g.node.op == SW_OP_MATMUL) return g.value(0).rank() - 1;
  if (g.node.op == SW_OP_CONV) return g.node.text("data_layout").find('C');
  if (g.node.has("axis")) return g.node.integer("axis");
  return g.node.ints("axes").empty() ? std::nullopt : std::optional(g.node.ints("axes").back());
}

// Leaves out the terms past the last whole block of `width` (with a width of 1, the last term), or
// all but the last block.
Maybe without_terms(const Guess& g, int64_t width, bool keeps_last_block) {
  const std::optional<int64_t> axis = term_axis(g);
  if (!axis) return {};
  const Rows rows(g.shape(), *axis);
  const int64_t border = (rows.length - (width == 1 || keeps_last_block ? 1 : 0)) / width * width;
  if (border == (keeps_last_block ? 0 : rows.length)) return {};
  const double identity = g.is("reduction", SW_REDUCE_PRODUCT) ? 1
                          : g.is("reduction", SW_REDUCE_MAX)   ? -infinity
                          : g.is("reduction", SW_REDUCE_MIN)   ? infinity
                          : g.operands.size() == 4             ? g.x(2).at(0)
                                                               : 0;
  const int64_t filler = words_of(tensor_of(g.dtype(), {}, {identity}))[0];
  Ints x = words_of(g.value(0));
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if ((i / rows.step % rows.length >= border) != keeps_last_block) x[i] = filler;
  }
  Tensors tensors = g.values();
  tensors[0] = tensor_of_words(g.dtype(), g.shape(), x);
  if (tensors.size() == 2) {
    // A term that is left out takes its other factor with it, which may be a NaN.
    const Rows right(g.shape(1),
                     g.node.op == SW_OP_MATMUL
                         ? *axis - 1
                         : static_cast<int64_t>(g.node.text("kernel_layout").find('I')));
    Numbers w = g.x(1);
    for (int64_t i = 0; i < std::ssize(w) && right.length == rows.length; ++i) {
      if ((i / right.step % right.length >= border) != keeps_last_block) w[i] = 0;
    }
    tensors[1] = tensor_of(g.dtype(), g.shape(1), w);
  }
  return g.as(g.node, tensors);
}

// A cumulative that treats each block as a line of its own.
Maybe restarted(const Guess& g, int64_t width) {
  const int64_t axis = g.node.integer("axis");
  const Rows rows(g.shape(), axis);
  if (rows.length <= width || rows.length > 512 * width) return {};
  Ints words = words_of(g.truth[0].value);
  for (int64_t done = 0; done < rows.length; done += width) {
    Shape shape = g.shape();
    shape[axis] = std::min(width, rows.length - done);
    const int64_t start = g.is("reverse", 1) ? rows.length - done - shape[axis] : done;
    const Tensor block =
        strided_copy(g.value(0), shape, dense_strides(g.shape()), start * rows.step);
    const Ints part = words_of(g.judge.compute(g.node, {block})[0]);
    const Rows lines(shape, axis);
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t j = 0; j < lines.length; ++j)
        words[rows.index(row, start + j)] = part[lines.index(row, j)];
    }
  }
  const Tensor y = tensor_of_words(g.result_dtype(), g.shape(), words);
  return g.truth[0].is_exact() ? g.giving(y) : g.giving(numbers_of(y));
}

// The result's last elements, or those of each row, hold one value or the input's. Arithmetic makes
// NaN and infinity far more often than old memory holds them, and can lose a whole result too.
Maybe tail_unwritten(const Guess& g, bool by_rows, bool may_be_all) {
  const Shape shape = g.truth[0].value.shape();
  if (g.actual.empty() || g.actual[0].shape() != shape || element_count(shape) == 0) return {};
  const Ints y = words_of(g.actual[0]);
  const Ints x = !g.operands.empty() && g.shape() == shape ? words_of(g.value(0)) : Ints{};
  const int64_t length = by_rows && !shape.empty() ? shape.back() : std::ssize(y);
  const auto is_tail_from = [&](int64_t start, bool copies) {
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      if (i % length >= start && y[i] != (copies ? x[i] : y.back())) return false;
    }
    return true;
  };
  const double last = numbers_of(strided_copy(g.actual[0], {}, {}, std::ssize(y) - 1))[0];
  for (int64_t width = int64_t{1} << 31; width >= 2; width /= 2) {
    const int64_t start = length / width * width;
    // A block of over 64 is a limit on the size, not a vector, and one value alone is no pattern.
    if (start == length || (start == 0 && width > 64 && length > 63)) continue;
    if (start == 0 && !may_be_all) continue;
    const bool is_telling =
        last == 0 || (std::isfinite(last) && (length - start) * (std::ssize(y) / length) > 2);
    if ((is_telling && is_tail_from(start, false)) ||
        (!x.empty() && start > 0 && is_tail_from(start, true))) {
      return g.taking([&](size_t i, double) { return static_cast<int64_t>(i) % length >= start; });
    }
  }
  return {};
}

void add_narrow_inputs(Rivals& rivals, const char* id, const char* text, const Format& f,
                       const std::vector<sw_op>& ops) {
  const std::vector<sw_op> products = {SW_OP_MATMUL, SW_OP_CONV, SW_OP_CONV_TRANSPOSE,
                                       SW_OP_CONV_WEIGHT_GRAD};
  const auto add = [&](const std::vector<sw_op>& of, const Guess::Change& round, unsigned mask) {
    rivals.push_back({id, text, of, [=](const Guess& g) {
                        // On the way to a still narrower type, that is double rounding.
                        const bool is_twice = g.node.op == SW_OP_CAST &&
                                              is_float(g.result_dtype()) &&
                                              Format::of(g.result_dtype()).precision <= f.precision;
                        return is_finer(g, f) && !is_twice ? g.on_floats(round, mask) : Maybe{};
                      }});
  };
  add(ops, [f](double x) { return f.nearest(x); }, ~0U);
  add(ops, [f](double x) { return f.toward_zero(x); }, ~0U);
  add(products, [f](double x) { return ties_away(f, x); }, ~0U);
  add(products, [f](double x) { return f.nearest(x); }, 1);
  add(products, [f](double x) { return f.nearest(x); }, 2);
}

}  // namespace

Rivals precision_rivals() {
  const std::vector<sw_op> loops = {SW_OP_MATMUL, SW_OP_CONV, SW_OP_REDUCE, SW_OP_MEAN,
                                    SW_OP_ARG_REDUCE};
  using G = const Guess&;
  Rivals rivals = {
      {"accumulates-in-f16", "", {}, [](G g) { return accumulated_in(g, SW_F16); }, Rival::general},
      {"accumulates-in-f16",
       "",
       {},
       [](G g) { return g.dtype() == SW_F16 ? product_in_16_bits(g) : Maybe{}; },
       Rival::general},
      {"accumulates-in-bf16",
       "accumulates in bf16, where sums lose precision",
       {},
       [](G g) { return accumulated_in(g, SW_BF16); },
       Rival::general},
      {"accumulates-in-bf16",
       "",
       {},
       [](G g) { return g.dtype() == SW_BF16 ? product_in_16_bits(g) : Maybe{}; },
       Rival::general},
      {"accumulates-in-f16",
       "",
       {SW_OP_ATTENTION},
       [](G g) { return attention_in_16_bits(g, SW_F16); },
       Rival::vague},
      {"accumulates-in-bf16",
       "",
       {SW_OP_ATTENTION},
       [](G g) { return attention_in_16_bits(g, SW_BF16); },
       Rival::vague},
      {"wrong-divisor",
       "divides the sum by the wrong count",
       {SW_OP_MEAN, SW_OP_AVG_POOL},
       wrong_divisor,
       Rival::general},
      {"running-sum-stalls",
       "keeps one running sum over a long reduction, which stalls; it has to be blocked",
       {SW_OP_REDUCE, SW_OP_MEAN},
       unblocked,
       Rival::general},
      {"low-bits-dropped", "", {}, truncated_result},
  };
  for (const bool may_be_all : {false, true}) {
    for (const bool by_rows : {false, true}) {
      rivals.push_back(
          {.id = "output-not-written",
           .text = "does not write the tail of its output, past the last whole vector or block",
           .ops = {},
           .rewrite = [=](G g) { return tail_unwritten(g, by_rows, may_be_all); },
           .rank = Rival::general,
           .only_confirms = may_be_all});
    }
  }
  for (const int64_t width : {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096}) {
    rivals.push_back(
        {"tail-terms-dropped",
         "leaves out the last terms of a reduction, past the last whole vector or block", loops,
         [=](G g) { return without_terms(g, width, false); }});
    if (width < 4) continue;
    rivals.push_back(
        {"carry-lost",
         "loses what earlier blocks of a reduction gave, and starts afresh at each block", loops,
         [=](G g) { return without_terms(g, width, true); }});
    rivals.push_back(
        {"carry-lost", "", {SW_OP_CUMULATIVE}, [=](G g) { return restarted(g, width); }});
  }
  add_narrow_inputs(
      rivals, "tf32-inputs", "rounds its inputs to TF32, which keeps 10 bits of the mantissa",
      Format::tf32(),
      {SW_OP_MATMUL, SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD, SW_OP_ATTENTION});
  const std::tuple<const char*, const char*, sw_dtype> narrow_types[] = {
      {"narrowed-to-f16", "rounds its inputs or results to f16, losing precision and range",
       SW_F16},
      {"narrowed-to-bf16", "rounds its inputs or results to bf16, losing precision", SW_BF16},
      {"narrowed-to-f32", "computes f64 in f32, losing precision", SW_F32}};
  for (const auto& [id, text, dtype] : narrow_types) {
    const Format f = Format::of(dtype);
    add_narrow_inputs(rivals, id, text, f, {});
    rivals.push_back({id, text, {}, [dtype](G g) { return computed_in(g, dtype); }});
    rivals.push_back({id, text, {}, [f](G g) {
                        return is_finer(g, f) && g.node.op != SW_OP_CAST
                                   ? then(g.truth, [&](double y) { return f.nearest(y); })
                                   : Maybe{};
                      }});
  }
  rivals.push_back(
      {"narrowed-to-f32", "", {}, [](G g) { return accumulated_in(g, SW_F32); }, Rival::general});
  return rivals;
}

}  // namespace samewise::conformance
