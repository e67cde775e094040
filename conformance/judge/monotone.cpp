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

Judge::Results order_bound(const JudgedNode& judged) {
  return has_uncertain_order(judged) ? allow_any_results(judged) : copy_bound(judged);
}

Judge::Results dropout_bound(const JudgedNode& judged) {
  Judge::Results results = monotone_bound(judged);
  // The mask does not depend on x.
  if (!has_uncertain_integer(judged)) results[1] = {results[1].value};
  return results;
}

}  // namespace samewise::conformance
