// Exact ops that move or pick elements, on operands that are only known to lie in bands. No result
// falls when an element rises, so the low ends give the low ends, and the high ends the high ones.
#include "conformance/judge/bands.hpp"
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

bool is_monotone(const Site& site) {
  const sw_op op = site.node.op;
  const bool orders = op == SW_OP_SORT || op == SW_OP_TOP_K || op == SW_OP_ARG_REDUCE;
  // An uncertain integer may be an index or a key, or wrap in a sum.
  const bool only_moves = (site.node.info().traits & SW_TRAIT_VIEW) != 0 || op == SW_OP_CONCAT;
  return std::ranges::none_of(site.operands, [&](const Expected* operand) {
    if (is_integer(operand->value.dtype())) return !only_moves && has_uncertain(*operand);
    return orders && may_be_nan(*operand);
  });
}

Tensor with_possible_nans(const Expected& e) {
  if (!may_be_nan(e)) return e.value;
  Numbers x = numbers_of(e.value);
  for (size_t i = 0; i < x.size(); ++i) {
    if ((e.also[i] & also_nan) != 0) x[i] = not_a_number;
  }
  return tensor_of(e.value.dtype(), e.value.shape(), x);
}

// The band of an index runs from the first element that could win to the last.
Expected expect_arg_reduce(const Site& site, const Tensor& value) {
  const Expected& x = *site.operands[0];
  const Rows rows(x.value.shape(), site.node.integer("axis"));
  const bool is_max = site.node.integer("reduction") == SW_REDUCE_MAX;
  const Numbers low = numbers_of(low_ends(x));
  const Numbers high = numbers_of(high_ends(x));
  Expected result = banded({value});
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
  return result;
}

}  // namespace

Judge::Results expect_monotone(const Site& site) {
  const Tensors values = site.judge.compute(site.node, site.values());
  Judge::Results results;
  for (const Tensor& value : values) results.push_back(anything_like(value));
  if (!is_monotone(site)) return results;
  if (site.node.op == SW_OP_ARG_REDUCE) return {expect_arg_reduce(site, values[0])};

  const auto on = [&](Tensor (*ends)(const Expected&)) {
    Tensors operands;
    for (const Expected* operand : site.operands) operands.push_back(ends(*operand));
    return numbers_of(site.judge.compute(site.node, operands)[0]);
  };
  Expected& result = results[0];
  result.low = on(low_ends);
  result.high = on(high_ends);
  const Numbers nans = on(with_possible_nans);
  for (size_t i = 0; i < nans.size(); ++i) result.also[i] = std::isnan(nans[i]) ? also_nan : 0;
  // The mask does not depend on x. The indices of a sort do, and stay free.
  if (site.node.op == SW_OP_DROPOUT) results[1] = {values[1]};
  return results;
}

}  // namespace samewise::conformance
