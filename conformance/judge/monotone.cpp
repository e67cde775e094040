// Exact ops that move or pick elements, on operands that are only known to lie in bands. They are
// non-decreasing in every element, so the low ends give the low ends, and the high ends the high
// ones.
#include "conformance/judge/bounds.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

bool has_uncertain(const Expected& e) {
  for (size_t i = 0; i < e.low.size(); ++i) {
    if (is_uncertain(e, i)) return true;
  }
  return false;
}

bool may_be_nan(const Expected& e) {
  for (size_t i = 0; i < e.low.size(); ++i) {
    if ((e.also[i] & also_nan) != 0 && is_uncertain(e, i)) return true;
  }
  return false;
}

bool has_uncertain_integer(const JudgedNode& judged) {
  return std::ranges::any_of(judged.operands, [](const Expected* operand) {
    return is_integer(operand->value.dtype()) && has_uncertain(*operand);
  });
}

bool has_uncertain_order(const JudgedNode& judged) {
  return has_uncertain_integer(judged) || may_be_nan(*judged.operands[0]);
}

Tensor with_possible_nans(const Expected& e) {
  if (!may_be_nan(e)) return e.value;
  Numbers x = numbers_of(e.value);
  for (size_t i = 0; i < x.size(); ++i) {
    if ((e.also[i] & also_nan) != 0) x[i] = not_a_number;
  }
  return tensor_of(e.value.dtype(), e.value.shape(), x);
}

// An element whose band meets no other's in its line has one place in the order.
void pin_certain_places(const JudgedNode& judged, Expected& indices) {
  const Expected& x = *judged.operands[0];
  const Rows lines(x.value.shape(), judged.node.integer("axis"));
  const Rows places(indices.value.shape(), judged.node.integer("axis"));
  const Numbers low = numbers_of(low_ends(x));
  const Numbers high = numbers_of(high_ends(x));
  if (std::ranges::any_of(low, is_nan)) return;
  Numbers lows(lines.length);
  Numbers highs(lines.length);
  for (int64_t line = 0; line < places.count; ++line) {
    for (int64_t j = 0; j < lines.length; ++j) {
      lows[j] = low[lines.index(line, j)];
      highs[j] = high[lines.index(line, j)];
    }
    std::ranges::sort(lows);
    std::ranges::sort(highs);
    for (int64_t j = 0; j < places.length; ++j) {
      const int64_t place = places.index(line, j);
      const int64_t i = lines.index(line, static_cast<int64_t>(indices.truth[place]));
      const auto not_above = std::ranges::upper_bound(lows, high[i]) - lows.begin();
      const auto below = std::ranges::lower_bound(highs, low[i]) - highs.begin();
      if (not_above - below == 1) pin(indices, place, indices.truth[place]);
    }
  }
}

}  // namespace

// The band of an index runs from the first element that could win to the last.
Judge::Results arg_reduce_bound(const JudgedNode& judged) {
  if (has_uncertain_order(judged)) return allow_any_results(judged);
  const Expected& x = *judged.operands[0];
  const Rows rows(x.value.shape(), judged.node.integer("axis"));
  const bool is_max = judged.node.integer("reduction") == SW_REDUCE_MAX;
  const Numbers low = numbers_of(low_ends(x));
  const Numbers high = numbers_of(high_ends(x));
  Expected result = banded({judged.computed()[0]});
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t winner = rows.index(row, static_cast<int64_t>(result.truth[row]));
    for (int64_t j = 0; j < rows.length; ++j) {
      const int64_t i = rows.index(row, j);
      const bool could_win = is_max ? high[i] >= low[winner] : low[i] <= high[winner];
      if (!could_win || !(is_uncertain(x, i) || is_uncertain(x, winner))) continue;
      result.low[row] = std::min(result.low[row], static_cast<double>(j));
      result.high[row] = std::max(result.high[row], static_cast<double>(j));
    }
  }
  return {result};
}

Judge::Results copy_bound(const JudgedNode& judged) {
  Judge::Results results = allow_any_results(judged);
  const auto on = [&](Tensor (*ends)(const Expected&)) {
    const Tensors operands = list_of(judged.operands, [&](const Expected* x) { return ends(*x); });
    return numbers_of(judged.judge.compute(judged.node, operands)[0]);
  };
  Expected& result = results[0];
  result.low = on(low_ends);
  result.high = on(high_ends);
  const Numbers nans = on(with_possible_nans);
  for (size_t i = 0; i < nans.size(); ++i) result.also[i] = std::isnan(nans[i]) ? also_nan : 0;
  return results;
}

Judge::Results monotone_bound(const JudgedNode& judged) {
  return has_uncertain_integer(judged) ? allow_any_results(judged) : copy_bound(judged);
}

Judge::Results gather_bound(const JudgedNode& judged) {
  const Expected& indices = *judged.operands[1];
  if (!has_uncertain(indices)) return copy_bound(judged);
  const Expected likeliest = exactly(indices.value);
  const Judge::Operands certain = {judged.operands[0], &likeliest};
  Judge::Results results = copy_bound({judged.judge, judged.node, certain, judged.is_last});
  // The uncertain indices are put out of range, where a tensor of ones gives 0.
  Numbers places(indices.low.size());
  for (size_t i = 0; i < places.size(); ++i) places[i] = is_uncertain(indices, i) ? -1 : 0;
  const Tensor& x = judged.value(0);
  const Numbers is_certain =
      numbers_of(judged.judge.compute(judged.node.with({"out_of_range", SW_INDEX_FILL}),
                                      {tensor_of(SW_U8, x.shape(), Numbers(x.count(), 1)),
                                       tensor_of(SW_I64, indices.value.shape(), places)})[0]);
  for (size_t i = 0; i < is_certain.size(); ++i) {
    if (is_certain[i] == 0) allow_anything(results[0], i);
  }
  return results;
}

// Each step of doubt in one factor moves a sum by at most the other's range.
Judge::Results integer_product_bound(const JudgedNode& judged) {
  if (has_uncertain(*judged.operands[2]) || has_uncertain(*judged.operands[3])) {
    return allow_any_results(judged);
  }
  Expected result = banded({judged.computed()[0]});
  const auto filled = [&](size_t k, double x) {
    return tensor_of(SW_U8, judged.value(k).shape(), Numbers(judged.value(k).count(), x));
  };
  for (const size_t k : {0, 1}) {
    if (!has_uncertain(*judged.operands[k])) continue;
    Numbers doubt = numbers_of(high_ends(*judged.operands[k]));
    const Numbers low = numbers_of(low_ends(*judged.operands[k]));
    for (size_t i = 0; i < doubt.size(); ++i) doubt[i] -= low[i];
    Tensors factors = {filled(0, 1), filled(1, 1), filled(2, 0), filled(3, 0)};
    factors[k] = tensor_of(SW_U8, judged.value(k).shape(), doubt);
    const Numbers steps = numbers_of(judged.judge.compute(judged.node, factors)[0]);
    for (size_t i = 0; i < steps.size(); ++i) {
      result.low[i] -= 255 * steps[i];
      result.high[i] += 255 * steps[i];
      const bool wraps =
          !is_in_range(SW_I32, result.low[i]) || !is_in_range(SW_I32, result.high[i]);
      if (wraps) allow_anything(result, i);
    }
  }
  return {std::move(result)};
}

Judge::Results order_bound(const JudgedNode& judged) {
  if (has_uncertain_order(judged)) return allow_any_results(judged);
  Judge::Results results = copy_bound(judged);
  pin_certain_places(judged, results[1]);
  return results;
}

Judge::Results dropout_bound(const JudgedNode& judged) {
  Judge::Results results = monotone_bound(judged);
  // The mask does not depend on x.
  if (!has_uncertain_integer(judged)) results[1] = {results[1].value};
  return results;
}

}  // namespace samewise::conformance
