// Layers that exporters write out, and those that only look like them.
#include <numbers>

#include "harness.hpp"

namespace samewise::testing {
namespace {

// Checks the output against the reference's, to a part in 10^5 of the largest, and gives the steps.
Names steps_of(const Trial& t, const Value& y) {
  t.output(y);
  const Numbers actual = t.run(t.compile());
  const Numbers expected = t.expected();
  double largest = 0;
  for (const double number : expected) largest = std::fmax(largest, std::abs(number));
  CHECK(std::ranges::equal(actual, expected, [&](double a, double b) {
    return std::abs(a - b) <= 1e-5 * largest || (std::isnan(a) && std::isnan(b));
  }));
  return notes().steps;
}

// [batch, heads, length, size], as a view of [batch, length, heads, size].
Value heads(Trial& t, int64_t length, int64_t size) {
  return transpose(t.input({2, length, 3, size}), {0, 2, 1, 3});
}

Value keys(Trial& t, int64_t length, int64_t size) {
  return transpose(heads(t, length, size), {0, 1, 3, 2});
}

Value joined_heads(const Value& y) { return transpose(y, {0, 2, 1, 3}); }

}  // namespace

TEST_CASE("written attention is one step, for one query and for many") {
  for (const Shape& size : {Shape{1, 37}, Shape{2, 5}, Shape{7, 300}, Shape{200, 3}}) {
    CAPTURE(size);
    Trial t;
    const Value scores = matmul(heads(t, size[0], 9) * 0.3, keys(t, size[1], 9) * 0.7) / 3.0;
    const Value weights = softmax(t.input({2, 1, 1, size[1]}) + scores);
    CHECK(steps_of(t, joined_heads(matmul(weights, heads(t, size[1], 19)))) == Names{"attention"});
  }
}

TEST_CASE("a query that a mask leaves no key gives NaN, or zeros behind a guard") {
  for (const bool is_guarded : {false, true}) {
    Trial t;
    const Value mask = t.input({4, 3}, {1, 0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 1}, SW_BOOL);
    const Value scores = select(mask, matmul(heads(t, 4, 5), keys(t, 3, 5)), -HUGE_VAL);
    Value weights = softmax(scores + t.input({3}));
    if (is_guarded) weights = select(not_equal(weights, weights), 0.0, weights);
    CHECK(steps_of(t, joined_heads(matmul(weights, heads(t, 3, 6)))) == Names{"attention"});
    CHECK(std::ranges::any_of(t.expected(), [](double y) { return std::isnan(y); }) != is_guarded);
  }
}

TEST_CASE("attention whose weights are read again, or that runs down the columns, is not fused") {
  for (const int kind : {0, 1, 2}) {
    Trial t;
    const Value weights = softmax(matmul(t.input({4, 5}), t.input({5, 4})), kind == 1 ? 0 : 1);
    if (kind == 0) t.output(weights);
    const Value y = matmul(weights, kind == 2 ? weights : t.input({4, 6}));
    CHECK(std::ranges::count(steps_of(t, y), "attention") == 0);
  }
}

TEST_CASE("causal attention skips the keys that a query may not see") {
  for (const int64_t causal : {SW_CAUSAL_TOP_LEFT, SW_CAUSAL_BOTTOM_RIGHT}) {
    for (const Shape& size : {Shape{70, 40}, Shape{2, 90}, Shape{31, 90}}) {
      Trial t;
      const Values operands = {heads(t, size[0], 4), heads(t, size[1], 4), heads(t, size[1], 8)};
      const Value y = apply(SW_OP_ATTENTION, operands, {{"scale", 0.5}, {"causal", causal}});
      CHECK(steps_of(t, joined_heads(y)) == Names{"attention"});
    }
  }
}

TEST_CASE("a written layer norm or RMS norm is one step") {
  Trial layer;
  const Value x = layer.input({2, 3, 21});
  const Value centred = x - mean(x, {2}, true);
  const Value y = centred / sqrt(mean(pow(centred, 2.0), {2}, true) + 1e-5);
  CHECK(steps_of(layer, y * layer.constant({21}) + layer.constant({21})) == Names{"layer_norm"});

  Trial rms;
  const Value z = rms.input({5, 21});
  const Value factor = 1.0 / sqrt(mean(z * z, {1}, true) + 1e-5);
  CHECK(steps_of(rms, rms.constant({21}) * (z * factor)) == Names{"rms_norm"});
}

TEST_CASE("a statistic that runs the other way, or a scale for each row, stays out of a norm") {
  Trial crossed;
  const Value x = crossed.input({6, 6});
  const Names steps = steps_of(crossed, x / sqrt(mean(x * x, {1}, false) + 1e-5));
  CHECK(std::ranges::count(steps, "rms_norm") == 0);

  Trial scaled;
  const Value z = scaled.input({6, 6});
  const Value y = z / sqrt(mean(z * z, {1}, true) + 1e-5) * scaled.constant({6, 1});
  CHECK(steps_of(scaled, y) == Names{"rms_norm", "mul"});
}

TEST_CASE("a power of three quarters, by roots, has the special values and the bound of pow") {
  Numbers numbers = {NAN, INFINITY, -INFINITY, 0, -0.0, -1, 0x1p-149, 0x1.FFFFFEp127};
  for (int i = 1; i < 2000; ++i) numbers.push_back(i * 0.00813);
  Trial t;
  const Value x = t.input({std::ssize(numbers)}, numbers);
  t.output(apply(SW_OP_POW, {x, broadcast(t.constant({}, {0.75}), x.shape())}));
  CHECK(std::ranges::equal(t.run(t.compile()), t.expected(), [](double y, double truth) {
    if (std::isnan(truth)) return std::isnan(y);
    return !std::signbit(y) && (y == truth || std::abs(y / truth - 1) <= 0x1p-22);
  }));
}

TEST_CASE("a written activation has the bits of its nodes") {
  using Formula = Values (*)(const Value&);
  // Each gives an inner value, which breaks the formula up if it is an output too, and the result.
  const Formula formulas[] = {[](const Value& x) -> Values {
                                const Value gate = erf(x / std::numbers::sqrt2) + 1.0;
                                return {gate, x * gate * 0.5};
                              },
                              [](const Value& x) -> Values {
                                const Value gate = sigmoid(x);
                                return {gate, gate * x};
                              },
                              [](const Value& x) -> Values {
                                const Value gate = clip(x * (1.0 / 6) + 0.5, 0.0, 1.0);
                                return {gate, x * gate};
                              },
                              [](const Value& x) -> Values { return {x * 0.1, x * 0.1 + 0.3}; },
                              [](const Value& x) -> Values { return {x * x, relu(x * x + x)}; }};
  Numbers numbers = {NAN, INFINITY, -INFINITY, 0x1p-149, 0x1.8p127};
  for (int i = -300; i < 300; ++i) numbers.push_back(i * 0.0237);
  for (const Formula formula : formulas) {
    Trial t;
    const Values values = formula(t.input({std::ssize(numbers)}, numbers));
    t.output(values[1]);
    const Numbers fused = t.run(t.compile());
    t.output(values[0]);
    Numbers apart = t.run(t.compile());
    apart.resize(fused.size());
    CHECK(same(fused, apart));
  }
}

}  // namespace samewise::testing
