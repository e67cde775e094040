#include "conformance/latitude/latitude.hpp"

#include <catch2/catch_test_macros.hpp>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

bool is_open(const Case& c, const Outcome& outcome, const std::string& cause = "unknown") {
  const Judge judge(Context(), 0, 1);
  const Expectation expectation = judge.expect(c);
  REQUIRE((!outcome.ran() || !compare(expectation, outcome.outputs).passed()));
  return onnx_allows(judge, c, expectation, outcome, {find_cause(cause)});
}

Tensor row(const Numbers& numbers, sw_dtype dtype = SW_F32) {
  return tensor_of(dtype, {std::ssize(numbers)}, numbers);
}

Outcome gave(const Numbers& numbers, sw_dtype dtype = SW_F32) {
  return {.outputs = {row(numbers, dtype)}};
}

TEST_CASE("a NaN that relu drops is open, but excuses no other element") {
  const Case c = Case::of({SW_OP_RELU}, {row({not_a_number, 2})});
  CHECK(is_open(c, gave({0, 2})));
  CHECK_FALSE(is_open(c, gave({0, 3})));
}

TEST_CASE("a NaN that a function drops is not open") {
  CHECK_FALSE(is_open(Case::of({SW_OP_ERF}, {row({not_a_number})}), gave({1})));
}

TEST_CASE("attention may give 0 for a query without keys, but may not drop a NaN") {
  const auto one = [](double x) { return tensor_of(SW_F32, {1, 1}, {x}); };
  const Node attention{SW_OP_ATTENTION, {}, {{"scale", 1.0}, {"causal", SW_CAUSAL_NONE}}};
  const Outcome zero{.outputs = {one(0)}};
  CHECK(is_open(Case::of(attention, {one(1), one(1), one(1), one(-infinity)}), zero));
  CHECK_FALSE(is_open(Case::of(attention, {one(not_a_number), one(1), one(1)}), zero));
}

TEST_CASE("a cast to an integer is open only for NaN and what is out of range") {
  const Case c = Case::of(
      {SW_OP_CAST,
       {},
       {{"to", SW_U8}, {"rounding", SW_ROUND_TOWARD_ZERO}, {"overflow", SW_OVERFLOW_SATURATE}}},
      {row({not_a_number, 300, 255.5, 0.7})});
  CHECK(is_open(c, gave({9, 44, 255, 0}, SW_U8)));
  CHECK_FALSE(is_open(c, gave({0, 255, 0, 0}, SW_U8)));
  CHECK_FALSE(is_open(c, gave({0, 255, 255, 1}, SW_U8)));
}

TEST_CASE("a nearest resize is open only on a border, at a scale that f32 cannot hold") {
  const auto resized = [](double scale, int64_t size) {
    return Case::of({SW_OP_RESIZE,
                     {},
                     {{"sizes", Ints{size}},
                      {"scales", std::vector<double>{scale}},
                      {"interpolation", SW_INTERPOLATE_NEAREST},
                      {"mapping", SW_MAP_ASYMMETRIC},
                      {"rounding", SW_ROUND_FLOOR},
                      {"antialias", false}}},
                    {row({0, 1, 2, 3, 4, 5, 6, 7})});
  };
  CHECK(is_open(resized(0.6, 4), gave({0, 1, 3, 4})));
  CHECK_FALSE(is_open(resized(0.6, 4), gave({0, 2, 3, 5})));
  CHECK_FALSE(is_open(resized(0.5, 4), gave({0, 1, 4, 6})));
}

TEST_CASE("integer arithmetic is open only where it overflows") {
  const Case c = Case::of({SW_OP_ADD}, {row({100, 100}, SW_I8), row({100, 27}, SW_I8)});
  CHECK(is_open(c, gave({127, 127}, SW_I8)));
  CHECK_FALSE(is_open(c, gave({127, 126}, SW_I8)));
}

TEST_CASE("division by zero may give anything or an error, but not a crash") {
  const auto dividing_by = [](double divisor) {
    return Case::of({SW_OP_DIV, {}, {{"division", SW_DIVISION_TRUNCATE}}},
                    {row({6}, SW_I32), row({divisor}, SW_I32)});
  };
  CHECK(is_open(dividing_by(0), gave({-1}, SW_I32)));
  CHECK(is_open(dividing_by(0), {Outcome::Status::error}));
  CHECK_FALSE(is_open(dividing_by(0), {Outcome::Status::crash}));
  CHECK_FALSE(is_open(dividing_by(2), {Outcome::Status::error}));
}

TEST_CASE("a function is open within the tolerance of ONNX's tests") {
  const Case c = Case::of({SW_OP_EXP}, {row({0})});
  CHECK(is_open(c, gave({1.0005})));
  CHECK_FALSE(is_open(c, gave({1.002})));
  CHECK_FALSE(is_open(c, gave({1.0005}, SW_F64)));
}

TEST_CASE("a tie, the sign of a zero and a flushed subnormal are not open") {
  const Node round{SW_OP_ROUND, {}, {{"rounding", SW_ROUND_HALF_TO_EVEN}}};
  CHECK_FALSE(is_open(Case::of(round, {row({4000.5})}), gave({4001})));
  CHECK_FALSE(is_open(Case::of(round, {row({-0.25})}), gave({0})));
  CHECK_FALSE(is_open(Case::of({SW_OP_MUL}, {row({0x1p-130}), row({0x1p100})}), gave({0})));
}

Case row_sums(sw_dtype dtype, const Shape& shape, const Numbers& terms) {
  return Case::of(
      {SW_OP_MATMUL, {}, {{"result_type", dtype}}},
      {tensor_of(dtype, shape, terms), tensor_of(dtype, {shape[1], 1}, Numbers(shape[1], 1))});
}

Outcome gave_column(const Numbers& numbers, sw_dtype dtype) {
  return {.outputs = {tensor_of(dtype, {std::ssize(numbers), 1}, numbers)}};
}

TEST_CASE("summing in the operands' own type is open, and in a narrower one is not") {
  for (const sw_dtype dtype : {SW_F16, SW_F32}) {
    const Case c = row_sums(dtype, {1, 2100}, Numbers(2100, 1));
    CHECK(is_open(c, gave_column({2048}, dtype), "accumulates-in-f16") == (dtype == SW_F16));
  }
}

TEST_CASE("a 16-bit sum that overflows or stalls is lost, and not open") {
  CHECK_FALSE(is_open(row_sums(SW_F16, {1, 3}, {60000, 60000, -60000}),
                      gave_column({infinity}, SW_F16), "accumulates-in-f16"));
  CHECK_FALSE(is_open(row_sums(SW_F16, {1, 4000}, Numbers(4000, 1)), gave_column({2048}, SW_F16),
                      "accumulates-in-f16"));
}

TEST_CASE("a 16-bit norm that overflows to zeros is not open") {
  const Case c = Case::of({SW_OP_RMS_NORM, {}, {{"axis", 0}, {"epsilon", 1e-5}}},
                          {row({300, 1, 2, 3}, SW_F16), row({1, 1, 1, 1}, SW_F16)});
  CHECK_FALSE(is_open(c, gave({0, 0, 0, 0}, SW_F16), "accumulates-in-f16"));
}

TEST_CASE("a sum is not lost in the latitude of a larger one, or in an absolute tolerance") {
  CHECK_FALSE(
      is_open(row_sums(SW_F16, {2, 2}, {30000, 30000, 100, 200}), gave_column({60000, 0}, SW_F16)));
  CHECK_FALSE(is_open(row_sums(SW_F32, {1, 2}, {1e-8, 2e-8}), gave_column({0}, SW_F32)));
}

TEST_CASE("a contracted multiply-add excuses only the elements that it explains") {
  Case c;
  const Ref x = c.input(row({4097, 3}));
  c.outputs = {c.add(SW_OP_ADD, {c.add(SW_OP_MUL, {x, x}), c.input(row({-16785408, 1}))})};
  CHECK(is_open(c, gave({1, 10}), "multiply-add-contracted"));
  CHECK_FALSE(is_open(c, gave({1, 0}), "multiply-add-contracted"));
}

TEST_CASE("an undefined element excuses only the results that it reaches") {
  Case c;
  const Ref rectified = c.add(SW_OP_RELU, {c.input(row({not_a_number, 2}))});
  c.outputs = {c.add(SW_OP_ADD, {rectified, c.input(row({5, 5}))})};
  CHECK(is_open(c, gave({5, 7})));
  CHECK_FALSE(is_open(c, gave({5, 0})));
}

TEST_CASE("a NaN puts only its own line's order in doubt") {
  Case c = Case::of({SW_OP_SORT, {}, {{"axis", 0}, {"descending", false}}},
                    {tensor_of(SW_F32, {2, 2}, {not_a_number, 4, 1, 3})});
  c.outputs.resize(1);
  CHECK(is_open(c, {.outputs = {tensor_of(SW_F32, {2, 2}, {not_a_number, 3, 1, 4})}}));
  CHECK_FALSE(is_open(c, {.outputs = {tensor_of(SW_F32, {2, 2}, {not_a_number, 4, 1, 3})}}));
}

}  // namespace
}  // namespace samewise::conformance
