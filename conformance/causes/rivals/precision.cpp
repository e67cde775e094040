// Rivals that compute with fewer bits, or fewer terms, than they should.
#include "conformance/causes/registry.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance::rivals {
namespace {

bool is_finer(View v, const Format& narrow) {
  return is_float(v.dtype()) && Format::of(v.dtype()).precision > narrow.precision;
}

double ties_away(const Format& f, double x) {
  return std::isfinite(x) ? f.toward_zero(x + std::copysign(f.spacing(x) / 2, x)) : x;
}

// Rules out results that the format cannot represent, which tells it from any other small error.
void keep_to(const Format& f, const Tensor& actual, Expected& e) {
  const Numbers y = numbers_of(actual);
  for (size_t i = 0; i < y.size(); ++i) {
    if (std::isfinite(y[i]) && f.nearest(y[i]) != y[i]) pin(e, i, f.nearest(e.truth[i]));
  }
}

// The node in a narrower type, by that type's own bounds, with its result widened again.
Prediction computed_in(View v, sw_dtype narrow) {
  if (!is_finer(v, Format::of(narrow)) || v.node.op == SW_OP_CAST || v.node.has("type")) return {};
  Prediction results = v.in_type(narrow);
  for (size_t k = 0; k < results->size(); ++k) {
    Expected& e = results->at(k);
    if (e.value.dtype() != narrow) continue;
    e.value = converted(e.value, v.truth[k].value.dtype());
    e.unit.clear();
    if (e.is_exact()) continue;
    if (k >= v.actual.size() || v.actual[k].count() != e.value.count()) return {};
    keep_to(Format::of(narrow), v.actual[k], e);
  }
  return results;
}

// A 16-bit result does not reveal its accumulator's type, so a rival that blames that type fits any
// small error. Where an earlier node rounds, the error may as well be that node's.
bool follows_a_rounding(View v, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](Ref ref) {
    const Node* producer = v.producer(ref);
    return producer != nullptr &&
           ((producer->info().traits & SW_TRAIT_VIEW) == 0 || follows_a_rounding(v, *producer));
  });
}

Prediction accumulated_in(View v, sw_dtype narrow) {
  if (is_half(v.dtype()) && follows_a_rounding(v, v.node)) return {};
  const Expected& e = v.truth[0];
  const Format f = Format::of(narrow);
  if (e.unit.empty() || f.precision >= Format::of_sum(v.dtype()).precision) return {};
  const bool averages = v.node.op == SW_OP_MEAN || v.node.op == SW_OP_AVG_POOL;
  // A quotient hides its accumulator's type.
  if ((is_half(v.dtype()) || averages) && v.dtype() != narrow) return {};
  const auto is_whole = [](double x) { return x == std::trunc(x); };
  const bool has_whole_terms = !averages && std::ranges::all_of(v.x(), is_whole) &&
                               std::ranges::all_of(v.x(v.operands.size() - 1), is_whole);
  const double count =
      averages ? static_cast<double>(v.value(0).count()) / std::max<double>(e.unit.size(), 1) : 1;
  Prediction results = v.accepting([&](Wrong w) {
    const double magnitude = e.unit[w.index] / Format::of_sum(v.dtype()).roundoff();
    if (!std::isfinite(w.got)) return magnitude * std::max(count, averages ? e.terms : 1) >= f.max;
    if (has_whole_terms && magnitude * f.roundoff() <= 1) return false;
    return std::abs(w.got - w.truth) <=
           (std::max(e.terms, count) + 2) * (f.roundoff() * magnitude + f.spacing(0));
  });
  if (results && !averages) keep_to(f, v.actual[0], results->front());
  return results;
}

Prediction product_in_16_bits(View v, sw_dtype narrow) {
  if (v.dtype() != narrow || follows_a_rounding(v, v.node)) return {};
  if (!v.is("reduction", SW_REDUCE_PRODUCT) && v.node.op != SW_OP_SOFTMAX) return {};
  const double steps = v.node.op == SW_OP_SOFTMAX
                           ? static_cast<double>(v.shape()[v.node.integer("axis")])
                           : v.truth[0].terms;
  return v.accepting([&](Wrong w) {
    return std::abs(w.got - w.truth) <=
               (steps + 8) * Format::of(v.dtype()).roundoff() * std::abs(w.truth) + 0x1p-24 ||
           (v.node.op != SW_OP_SOFTMAX && v.dtype() == SW_F16 && !std::isfinite(w.got));
  });
}

// Scores or weights that are rounded to 16 bits move a result by a few roundings of the values.
Prediction attention_in_16_bits(View v, sw_dtype narrow) {
  if (v.dtype() != narrow || v.value(2).count() == 0 || follows_a_rounding(v, v.node)) return {};
  const double size = std::ranges::max(mapped(v.x(2), [](double x) { return std::abs(x); }));
  return v.accepting([&](Wrong w) {
    return std::abs(w.got - w.truth) <= 32 * Format::of(narrow).roundoff() * size;
  });
}

// Each result is the true sum over another whole number.
Prediction wrong_divisor(View v) {
  const Numbers truth = v.true_numbers();
  if (v.actual.empty() || v.actual[0].count() != std::ssize(truth) || truth.empty()) return {};
  const double count = v.node.op == SW_OP_MEAN ? static_cast<double>(v.value(0).count()) /
                                                     static_cast<double>(truth.size())
                                               : v.truth[0].terms;
  const auto largest = std::ranges::max_element(
      truth, {}, [](double y) { return std::isfinite(y) ? std::abs(y) : 0; });
  const double divisor =
      std::round(count * *largest / numbers_of(v.actual[0])[largest - truth.begin()]);
  // A long sum that stalls looks like one with a slightly larger divisor.
  if (!(divisor >= 0 && divisor < infinity) || divisor == count || count > 65536) return {};
  return v.giving(mapped(truth, [&](double y) { return y * count / divisor; }));
}

Prediction unblocked(View v) {
  const Expected& e = v.truth[0];
  if (e.unit.empty() || v.value(0).count() <= 4096 * std::ssize(e.unit)) return {};
  const auto count = static_cast<double>(v.value(0).count()) / static_cast<double>(e.unit.size());
  return v.accepting([&](Wrong w) { return std::abs(w.got - w.truth) <= count * e.unit[w.index]; });
}

// A 16-bit result that is truncated from the f32 one.
Prediction truncated_result(View v) {
  if (!is_half(v.dtype()) || v.result_dtype() != v.dtype() || v.node.op == SW_OP_CAST) return {};
  const Format f = Format::of(v.dtype());
  const Prediction cut = then(v.in_type(SW_F32), [&](double y) { return f.toward_zero(y); });
  if (!cut) return {};
  Judge::Results results = v.truth;
  results[0] = cut->front();
  results[0].value = converted(results[0].value, v.dtype());
  return results;
}

// The axis of operand 0 along which a kernel's innermost loop takes its terms.
std::optional<int64_t> term_axis(View v) {
  if (v.node.op == SW_OP_MATMUL) return v.value(0).rank() - 1;
  if (v.node.op == SW_OP_CONV) return v.node.text("data_layout").find('C');
  if (v.node.has("axis")) return v.node.integer("axis");
  return v.node.ints("axes").empty() ? std::nullopt : std::optional(v.node.ints("axes").back());
}

// Leaves out the terms past the last whole block of `width` (with a width of 1, the last term), or
// all but the last block.
Prediction without_terms(View v, int64_t width, bool keeps_last_block) {
  const std::optional<int64_t> axis = term_axis(v);
  if (!axis) return {};
  const Rows rows(v.shape(), *axis);
  const int64_t border = (rows.length - (width == 1 || keeps_last_block ? 1 : 0)) / width * width;
  if (border == (keeps_last_block ? 0 : rows.length)) return {};
  const double identity = v.is("reduction", SW_REDUCE_PRODUCT) ? 1
                          : v.is("reduction", SW_REDUCE_MAX)   ? -infinity
                          : v.is("reduction", SW_REDUCE_MIN)   ? infinity
                          : v.operands.size() == 4             ? v.x(2).at(0)
                                                               : 0;
  const int64_t filler = words_of(tensor_of(v.dtype(), {}, {identity}))[0];
  Ints x = words_of(v.value(0));
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if ((rows.position(i) >= border) != keeps_last_block) x[i] = filler;
  }
  Tensors tensors = v.values();
  tensors[0] = tensor_of_words(v.dtype(), v.shape(), x);
  if (tensors.size() == 2) {
    // A term that is left out takes its other factor with it, which may be a NaN.
    const Rows right(v.shape(1),
                     v.node.op == SW_OP_MATMUL
                         ? *axis - 1
                         : static_cast<int64_t>(v.node.text("kernel_layout").find('I')));
    Numbers w = v.x(1);
    for (int64_t i = 0; i < std::ssize(w) && right.length == rows.length; ++i) {
      if ((right.position(i) >= border) != keeps_last_block) w[i] = 0;
    }
    tensors[1] = tensor_of(v.dtype(), v.shape(1), w);
  }
  return v.as(v.node, tensors);
}

// A cumulative that treats each block as a line of its own.
Prediction restarted(View v, int64_t width) {
  const int64_t axis = v.node.integer("axis");
  const Rows rows(v.shape(), axis);
  if (rows.length <= width || rows.length > 512 * width) return {};
  Ints words = words_of(v.truth[0].value);
  for (int64_t done = 0; done < rows.length; done += width) {
    Shape shape = v.shape();
    shape[axis] = std::min(width, rows.length - done);
    const int64_t start = v.is("reverse", 1) ? rows.length - done - shape[axis] : done;
    const Tensor block =
        strided_copy(v.value(0), shape, dense_strides(v.shape()), start * rows.step);
    const Ints part = words_of(v.run(v.node, {block}));
    const Rows lines(shape, axis);
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t j = 0; j < lines.length; ++j)
        words[rows.index(row, start + j)] = part[lines.index(row, j)];
    }
  }
  const Tensor y = tensor_of_words(v.result_dtype(), v.shape(), words);
  return v.truth[0].is_exact() ? v.giving(y) : v.giving(numbers_of(y));
}

// The result's last elements, or those of each row, hold one value or the input's. Arithmetic makes
// NaN and infinity far more often than old memory holds them, and can lose a whole result too.
Prediction tail_unwritten(View v, bool by_rows, bool may_be_all) {
  const Shape shape = v.truth[0].value.shape();
  if (!v.gave(shape) || element_count(shape) == 0) return {};
  const Ints y = words_of(v.actual[0]);
  const Ints x = !v.operands.empty() && v.shape() == shape ? words_of(v.value(0)) : Ints{};
  const int64_t length = by_rows && !shape.empty() ? shape.back() : std::ssize(y);
  const auto is_tail_from = [&](int64_t start, bool copies) {
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      if (i % length >= start && y[i] != (copies ? x[i] : y.back())) return false;
    }
    return true;
  };
  const double last = numbers_of(strided_copy(v.actual[0], {}, {}, std::ssize(y) - 1))[0];
  for (int64_t width = int64_t{1} << 31; width >= 2; width /= 2) {
    const int64_t start = length / width * width;
    // A block of over 64 is a limit on the size, not a vector, and one value alone is no pattern.
    if (start == length || (start == 0 && width > 64 && length > 63)) continue;
    if (start == 0 && !may_be_all) continue;
    const bool is_significant =
        last == 0 || (std::isfinite(last) && (length - start) * (std::ssize(y) / length) > 2);
    if ((is_significant && is_tail_from(start, false)) ||
        (!x.empty() && start > 0 && is_tail_from(start, true))) {
      return v.accepting([&](Wrong w) { return static_cast<int64_t>(w.index) % length >= start; });
    }
  }
  return {};
}

// Rounds the float operands whose bits are set in `mask`.
Prediction inputs_narrowed(View v, const Format& f, const NodeView::Change& round, unsigned mask) {
  // On the way to a still narrower type, that is double rounding.
  const bool is_twice = v.node.op == SW_OP_CAST && is_float(v.result_dtype()) &&
                        Format::of(v.result_dtype()).precision <= f.precision;
  return is_finer(v, f) && !is_twice ? v.with_floats(round, mask) : Prediction{};
}

void add_narrow_inputs(Registry& r, const Format& f, const Ops& ops) {
  const Ops products = {SW_OP_MATMUL, SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD};
  const auto nearest = [f](double x) { return f.nearest(x); };
  const auto cut = [f](double x) { return f.toward_zero(x); };
  const auto away = [f](double x) { return ties_away(f, x); };
  r.rival(ops, curried(inputs_narrowed, f, nearest, ~0U))
      .rival(ops, curried(inputs_narrowed, f, cut, ~0U))
      .rival(products, curried(inputs_narrowed, f, away, ~0U))
      .rival(products, curried(inputs_narrowed, f, nearest, 1U))
      .rival(products, curried(inputs_narrowed, f, nearest, 2U));
}

// Its inputs, all of its work, or its result.
void add_narrow_type(Registry& r, sw_dtype narrow) {
  const Format f = Format::of(narrow);
  add_narrow_inputs(r, f, any_op);
  r.rival(any_op, curried(computed_in, narrow)).rival(any_op, [f](View v) -> Prediction {
    if (!is_finer(v, f) || v.node.op == SW_OP_CAST) return {};
    return then(v.truth, [&](double y) { return f.nearest(y); });
  });
}

}  // namespace

void add_precision(Registry& r) {
  const Ops loops = {SW_OP_MATMUL, SW_OP_CONV, SW_OP_REDUCE, SW_OP_MEAN, SW_OP_ARG_REDUCE};
  const auto add_accumulators = [&](sw_dtype narrow) {
    r.rival(any_op, curried(accumulated_in, narrow), general)
        .rival(any_op, curried(product_in_16_bits, narrow), general)
        .rival({SW_OP_ATTENTION}, curried(attention_in_16_bits, narrow), vague);
  };

  r.cause("accumulates-in-f16");
  add_accumulators(SW_F16);
  r.cause("accumulates-in-bf16", "accumulates in bf16, where sums lose precision",
          blames_precision | sums_in_bf16);
  add_accumulators(SW_BF16);
  r.cause("wrong-divisor", "divides the sum by the wrong count")
      .rival({SW_OP_MEAN, SW_OP_AVG_POOL}, wrong_divisor, general);
  r.cause("running-sum-stalls",
          "keeps one running sum over a long reduction, which stalls; it has to be blocked")
      .rival({SW_OP_REDUCE, SW_OP_MEAN}, unblocked, general);
  r.cause("low-bits-dropped").rival(any_op, truncated_result);
  r.cause("output-not-written",
          "does not write the tail of its output, past the last whole vector or block");
  for (const bool may_be_all : {false, true}) {
    const RivalOptions options{.rank = Rank::general, .only_confirms = may_be_all};
    r.rival(any_op, curried(tail_unwritten, false, may_be_all), options)
        .rival(any_op, curried(tail_unwritten, true, may_be_all), options);
  }
  r.cause("tail-terms-dropped",
          "leaves out the last terms of a reduction, past the last whole vector or block");
  for (int64_t width = 1; width <= 4096; width *= 2)
    r.rival(loops, curried(without_terms, width, false));
  r.cause("carry-lost",
          "loses what earlier blocks of a reduction gave, and starts afresh at each block");
  for (int64_t width = 4; width <= 4096; width *= 2) {
    r.rival(loops, curried(without_terms, width, true))
        .rival({SW_OP_CUMULATIVE}, curried(restarted, width));
  }
  r.cause("tf32-inputs", "rounds its inputs to TF32, which keeps 10 bits of the mantissa");
  add_narrow_inputs(
      r, Format::tf32(),
      {SW_OP_MATMUL, SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD, SW_OP_ATTENTION});
  r.cause("narrowed-to-f16", "rounds its inputs or results to f16, losing precision and range");
  add_narrow_type(r, SW_F16);
  r.cause("narrowed-to-bf16", "rounds its inputs or results to bf16, losing precision");
  add_narrow_type(r, SW_BF16);
  r.cause("narrowed-to-f32", "computes f64 in f32, losing precision");
  add_narrow_type(r, SW_F32);
  r.rival(any_op, curried(accumulated_in, SW_F32), general);
}

}  // namespace samewise::conformance::rivals
