#include "conformance/subjects/runners/narrow_precision.hpp"

#include "conformance/judge/bands.hpp"

namespace samewise::conformance {
namespace {

// A runtime keeps some values in f32, so the band still holds the unrounded ones.
Expected with_rounding(Expected e, const Format& format) {
  if (e.value.dtype() != SW_F32) return e;
  e = banded(std::move(e));
  for (size_t i = 0; i < e.low.size(); ++i) {
    const double low = e.low[i];
    const double high = e.high[i];
    if (std::isnan(low) || (low == high && (std::isinf(low) || low == 0))) continue;
    if (std::max(-low, high) > format.max) {
      allow_anything(e, i);
      continue;
    }
    e.low[i] = std::min(format.down(low), format.flushed(low));
    e.high[i] = std::max(format.up(high), format.flushed(high));
  }
  return e;
}

}  // namespace

Expectation expect_in_precision(const Judge& judge, const Case& c, sw_dtype narrow) {
  const auto rounded = [&](const Expected& e) { return with_rounding(e, Format::of(narrow)); };
  return {propagate(c, [&](const Node& node, const Judge::Operands& operands, bool is_last) {
    const Judge::Results given = list_of(operands, [&](const Expected* e) { return rounded(*e); });
    const Judge::Operands used = list_of(given, [](const Expected& e) { return &e; });
    return list_of(judge.expect(node, used, is_last), rounded);
  })};
}

}  // namespace samewise::conformance
