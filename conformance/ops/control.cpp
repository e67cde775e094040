// cond, while and scan. Core runs those, so their cases show whether a backend's programs can be
// run many times in one run, on rows at any address and on values that they overwrite.
#include <samewise/cpp/control.hpp>

#include "conformance/cases/case_builder.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

Values all_of(Scanned scanned) {
  scanned.carried.insert(scanned.carried.end(), scanned.outputs.begin(), scanned.outputs.end());
  return scanned.carried;
}

// A step that works in every type.
Value shifted(const Value& queue, const Value& newest) {
  const int64_t gone = newest.shape()[0];
  return concat({slice(queue, 0, gone, queue.shape()[0] - gone), newest}, 0);
}

// At most four trips from any start, so that no edit of the case makes it endless.
Values counted_loop(const Value& start, const Value& x,
                    const std::function<Value(const Value&)>& step) {
  const auto goes_on = [](const Values& v) {
    const Value has_begun = v[1] >= 0;
    return has_begun & (v[1] < 4);
  };
  return while_loop({x, start}, goes_on,
                    [&](const Values& v) { return Values{step(v[0]), v[1] + 1}; });
}

Values queue_cond(CaseBuilder& s, bool predicate) {
  const Value a = s.input({19});
  const Value b = s.input({3});
  return cond(
      s.scalar(SW_BOOL, predicate ? 1 : 0), [&] { return Values{shifted(a, b), b}; },
      [&] { return Values{a, shifted(b, slice(a, 0, 0, 1))}; });
}

Values queue_while(CaseBuilder& s, double start) {
  const Value x = s.input({19});
  return counted_loop(s.scalar(SW_I32, start), x,
                      [](const Value& v) { return shifted(v, slice(v, 0, 0, 3)); });
}

Values queue_scan(CaseBuilder& s, int64_t length, bool reverse) {
  const Value queue = s.input({19});
  const auto step = [](const Values& v, const Values& row) {
    return Scanned{{shifted(v[0], row[0])}, {v[0]}};
  };
  return all_of(scan({queue}, {s.input({length, 3})}, step, {.reverse = reverse}));
}

Values sums_scan(CaseBuilder& s, int64_t width) {
  const Value start = s.input({width});
  const Value factor = s.input({width});
  const auto step = [&](const Values& v, const Values& row) {
    const Value sum = v[0] + row[0] * factor;
    return Scanned{{v[1], sum}, {sum}};
  };
  return all_of(scan({start, start}, {s.input({7, width})}, step));
}

// The frames have an odd size, so most lie at addresses that no vector is aligned to.
Values conv_scan(CaseBuilder& s, bool flip, bool is_constant) {
  const Value start = s.input({1, 3, 5, 7});
  const Shape taps = {3, 3, 3, 3};
  const Value w =
      is_constant ? s.weight(taps, -0.2, 0.2) : s.input(taps, {"", uniformly(-0.2, 0.2)});
  const auto step = [&](const Values& v, const Values& frame) {
    const Value h = conv(v[0] + frame[0], w, {.pad_low = {1, 1}, .pad_high = {1, 1}, .flip = flip});
    return Scanned{{h}, {h}};
  };
  return all_of(scan({start}, {s.input({3, 1, 3, 5, 7})}, step));
}

Values matmul_while(CaseBuilder& s) {
  const Value x = s.input({5, 9});
  const Value w = s.weight({9, 9}, -0.2, 0.2);
  return counted_loop(s.scalar(SW_I32, 0), x, [&](const Value& v) { return matmul(v, w); });
}

Values nested_scan(CaseBuilder& s) {
  const Value start = s.input({11});
  const Value flags = s.input(tensor_of(SW_BOOL, {3}, {1, 0, 1}));
  const auto inner = [](const Values& v, const Values& row) { return Scanned{{v[0] + row[0]}}; };
  const auto outer = [&](const Values& v, const Values& row) {
    const Values next = cond(
        row[0], [&] { return scan(v, {row[1]}, inner, {.reverse = true}).carried; },
        [&] { return Values{v[0] * v[0]}; });
    return Scanned{next, next};
  };
  return all_of(scan({start}, {flags, s.input({3, 2, 11})}, outer));
}

void add_control_cases(const OpCases& cases) {
  const auto add = [&](sw_op op, const char* name, bool is_quick, auto build, auto... settings) {
    OpCases{cases.list, op, cases.dtype}.add_graph(name, is_quick, [=](Case& c, Random& random) {
      CaseBuilder builder{c.dtype, random};
      c.take_graph(builder.with_outputs(build(builder, settings...)));
    });
  };
  add(SW_OP_COND, "true", true, queue_cond, true);
  add(SW_OP_COND, "false", cases.is_f32, queue_cond, false);
  add(SW_OP_WHILE, "queue", true, queue_while, 1);
  add(SW_OP_WHILE, "no_trips", cases.is_f32, queue_while, 4);
  add(SW_OP_SCAN, "queue", true, queue_scan, 5, false);
  add(SW_OP_SCAN, "reverse/queue", cases.is_f32, queue_scan, 5, true);
  add(SW_OP_SCAN, "no_trips", cases.is_f32, queue_scan, 0, false);
  if (!is_wide_float(cases.dtype)) return;
  add(SW_OP_SCAN, "sums", cases.is_f32, sums_scan, 35);
  add(SW_OP_SCAN, "empty", cases.is_f32, sums_scan, 0);
  add(SW_OP_SCAN, "conv", cases.is_f32, conv_scan, false, true);
  add(SW_OP_SCAN, "flipped_conv", cases.is_f32, conv_scan, true, false);
  add(SW_OP_SCAN, "nested", cases.is_f32, nested_scan);
  add(SW_OP_WHILE, "matmul", cases.is_f32, matmul_while);
}

}  // namespace

OpFamily control_family() {
  using enum Property;
  return {{
      {SW_OP_COND, add_control_cases, cond_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_WHILE, added_with_previous, while_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_SCAN, added_with_previous, scan_bound, ordinary, no_overflow, nothing_open},
  }};
}

}  // namespace samewise::conformance
