// Control ops round nothing themselves: the judge follows their bodies, trip by trip.
#include <cstring>

#include "conformance/judge/bands.hpp"

namespace samewise::conformance {
namespace {

// Nothing if the bands allow both.
std::optional<bool> decision_of(const Expected& predicate) {
  if (!predicate.is_exact() && is_uncertain(predicate, 0)) return std::nullopt;
  return numbers_of(predicate.value)[0] != 0;
}

Judge::Results anything_from(const Site& site) {
  Judge::Results results;
  for (const Tensor& value : site.judge.compute(site.node, site.values())) {
    results.push_back(anything_like(value));
  }
  return results;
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
  Judge::Results copies;
  for (const Expected* operand : operands) copies.push_back(*operand);
  return copies;
}

Judge::Results expect_cond(const Site& site) {
  const std::optional<bool> is_true = decision_of(*site.operands[0]);
  if (!is_true) return anything_from(site);
  return site.judge.expect_body(*site.node.bodies[*is_true ? 0 : 1],
                                copies_of(std::span(site.operands).subspan(1)));
}

Judge::Results expect_while(const Site& site) {
  Judge::Results state = copies_of(site.operands);
  while (true) {
    const auto goes_on = decision_of(site.judge.expect_body(*site.node.bodies[0], state)[0]);
    if (!goes_on) return anything_from(site);
    if (!*goes_on) break;
    std::ranges::move(site.judge.expect_body(*site.node.bodies[1], state), state.begin());
  }
  state.resize(site.shapes.size());
  return state;
}

Judge::Results expect_scan(const Site& site) {
  const int64_t carried = site.node.integer("carried");
  const int64_t length = site.node.integer("length");
  Judge::Results state = copies_of(site.operands);
  std::vector<Judge::Results> rows(site.shapes.size() - carried, Judge::Results(length));
  for (int64_t trip = 0; trip < length; ++trip) {
    const int64_t t = site.node.integer("reverse") != 0 ? length - 1 - trip : trip;
    for (int64_t i = carried; i < carried + site.node.integer("sequences"); ++i) {
      state[i] = row_of(*site.operands[i], t);
    }
    Judge::Results results = site.judge.expect_body(*site.node.bodies[0], state);
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      (i < carried ? state[i] : rows[i - carried][t]) = std::move(results[i]);
    }
  }
  state.resize(carried);
  for (const Judge::Results& each : rows) {
    state.push_back(stack_of(each, site.dtypes[state.size()], site.shapes[state.size()]));
  }
  return state;
}

}  // namespace

Judge::Results expect_control(const Site& site) {
  if (site.node.op == SW_OP_COND) return expect_cond(site);
  return site.node.op == SW_OP_WHILE ? expect_while(site) : expect_scan(site);
}

}  // namespace samewise::conformance
