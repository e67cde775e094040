// Control ops round nothing themselves: the judge follows their bodies, trip by trip.
#include <cstring>

#include "conformance/judge/bounds.hpp"

namespace samewise::conformance {
namespace {

// Nothing if the bands allow both.
std::optional<bool> decision_of(const Expected& predicate) {
  if (!predicate.is_exact() && is_uncertain(predicate, 0)) return std::nullopt;
  return numbers_of(predicate.value)[0] != 0;
}

Expected row_of(const Expected& whole, int64_t t) {
  const Shape shape = whole.value.shape();
  Expected row{.value = Tensor::empty(whole.value.dtype(), {shape.begin() + 1, shape.end()}),
               .any_zero_sign = whole.any_zero_sign,
               .terms = whole.terms};
  const int64_t bytes = row.value.bytes();
  std::memcpy(row.value.data(), static_cast<std::byte*>(whole.value.data()) + t * bytes, bytes);
  if (whole.is_exact()) return row;
  const int64_t count = row.value.count();
  const auto part = [&](const auto& all) {
    return std::vector(all.begin() + t * count, all.begin() + (t + 1) * count);
  };
  row.truth = part(whole.truth);
  row.low = part(whole.low);
  row.high = part(whole.high);
  row.also = part(whole.also);
  return row;
}

Expected stack_of(const Judge::Results& rows, sw_dtype dtype, const Shape& shape) {
  Expected stack{Tensor::empty(dtype, shape)};
  const bool is_exact = std::ranges::all_of(rows, &Expected::is_exact);
  auto* next = static_cast<std::byte*>(stack.value.data());
  for (const Expected& row : rows) {
    next = std::copy_n(static_cast<std::byte*>(row.value.data()), row.value.bytes(), next);
    stack.any_zero_sign |= row.any_zero_sign;
    stack.terms = std::max(stack.terms, row.terms);
    if (is_exact) continue;
    const Expected bands = banded(row);
    const auto append = [](auto& all, const auto& more) {
      all.insert(all.end(), more.begin(), more.end());
    };
    append(stack.truth, bands.truth);
    append(stack.low, bands.low);
    append(stack.high, bands.high);
    append(stack.also, bands.also);
  }
  return stack;
}

Judge::Results copies_of(std::span<const Expected* const> operands) {
  return list_of(operands, [](const Expected* operand) { return *operand; });
}

}  // namespace

Judge::Results cond_bound(const JudgedNode& judged) {
  const std::optional<bool> is_true = decision_of(*judged.operands[0]);
  if (!is_true) return allow_any_results(judged);
  return judged.judge.expect_body(*judged.node.bodies[*is_true ? 0 : 1],
                                  copies_of(std::span(judged.operands).subspan(1)));
}

Judge::Results while_bound(const JudgedNode& judged) {
  Judge::Results state = copies_of(judged.operands);
  while (true) {
    const auto goes_on = decision_of(judged.judge.expect_body(*judged.node.bodies[0], state)[0]);
    if (!goes_on) return allow_any_results(judged);
    if (!*goes_on) break;
    std::ranges::move(judged.judge.expect_body(*judged.node.bodies[1], state), state.begin());
  }
  state.resize(judged.shapes.size());
  return state;
}

Judge::Results scan_bound(const JudgedNode& judged) {
  const int64_t carried = judged.node.integer("carried");
  const int64_t length = judged.node.integer("length");
  Judge::Results state = copies_of(judged.operands);
  std::vector<Judge::Results> rows(judged.shapes.size() - carried, Judge::Results(length));
  for (int64_t trip = 0; trip < length; ++trip) {
    const int64_t t = judged.node.integer("reverse") != 0 ? length - 1 - trip : trip;
    for (int64_t i = carried; i < carried + judged.node.integer("sequences"); ++i) {
      state[i] = row_of(*judged.operands[i], t);
    }
    Judge::Results results = judged.judge.expect_body(*judged.node.bodies[0], state);
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      (i < carried ? state[i] : rows[i - carried][t]) = std::move(results[i]);
    }
  }
  state.resize(carried);
  for (const Judge::Results& each : rows) {
    state.push_back(stack_of(each, judged.dtypes[state.size()], judged.shapes[state.size()]));
  }
  return state;
}

}  // namespace samewise::conformance
