#include <cfenv>

#include "array.hpp"

namespace samewise::reference_tests {
namespace {

Array rounded(const Array& x, int64_t mode) { return run(SW_OP_ROUND, {x}, {{"rounding", mode}}); }

Array converted(const Array& x, sw_dtype to, int64_t overflow = SW_OVERFLOW_SATURATE,
                int64_t rounding = SW_ROUND_HALF_TO_EVEN) {
  return run(SW_OP_CAST, {x}, {{"to", to}, {"rounding", rounding}, {"overflow", overflow}});
}

const Attributes truncating = {{"division", SW_DIVISION_TRUNCATE}};
const Attributes flooring = {{"division", SW_DIVISION_FLOOR}};

TEST_CASE("round settles ties as it is told, and keeps the sign") {
  const Array x = "f32: 0.5 2.5 -1.5 -0.5 0.49999997 -0.4 8388609 inf nan";
  CHECK(rounded(x, SW_ROUND_HALF_TO_EVEN) == "f32: 0 2 -2 -0 0 -0 8388609 inf nan");
  CHECK(rounded(x, SW_ROUND_HALF_AWAY_FROM_ZERO) == "f32: 1 3 -2 -1 0 -0 8388609 inf nan");
  CHECK(rounded(x, SW_ROUND_HALF_UP) == "f32: 1 3 -1 -0 0 -0 8388609 inf nan");
  CHECK(rounded(x, SW_ROUND_HALF_DOWN) == "f32: 0 2 -2 -1 0 -0 8388609 inf nan");
  CHECK(rounded(x, SW_ROUND_FLOOR) == "f32: 0 2 -2 -1 0 -1 8388609 inf nan");
  CHECK(rounded(x, SW_ROUND_CEIL) == "f32: 1 3 -1 -0 1 -0 8388609 inf nan");
  CHECK(rounded(x, SW_ROUND_TOWARD_ZERO) == "f32: 0 2 -1 -0 0 -0 8388609 inf nan");
  const Array near_ties = "f64: 0.49999999999999994 -0.49999999999999994 4503599627370497";
  CHECK(rounded(near_ties, SW_ROUND_HALF_UP) == "f64: 0 -0 4503599627370497");
  CHECK(rounded(near_ties, SW_ROUND_HALF_DOWN) == "f64: 0 -0 4503599627370497");
}

TEST_CASE("a float cast to an integer saturates, and NaN gives 0") {
  CHECK(converted("f32: nan inf 3e9 -3e9", SW_I32) == "i32: 0 2147483647 2147483647 -2147483648");
  CHECK(converted("f32: -3 300 254.5", SW_U8) == "u8: 0 255 254");
  CHECK(converted("f64: 0x1p32 0x1p63 -0x1p63", SW_I64) ==
        "i64: 4294967296 9223372036854775807 -9223372036854775808");
  CHECK(converted("f64: 0x1p63 0x1p64 -1", SW_U64) ==
        "u64: 9223372036854775808 18446744073709551615 0");
  CHECK(converted("f16: -1.25 1.75", SW_I8, SW_OVERFLOW_SATURATE, SW_ROUND_FLOOR) == "i8: -2 1");
  CHECK(converted("f32: nan -0 1e-45 0.25", SW_BOOL) == "bool: 1 0 1 1");
}

TEST_CASE("an integer cast wraps or saturates") {
  CHECK(converted("i32: -3 300", SW_U8, SW_OVERFLOW_WRAP) == "u8: 253 44");
  CHECK(converted("i32: -3 300", SW_U8) == "u8: 0 255");
  CHECK(converted("u64: 18446744073709551615", SW_I64, SW_OVERFLOW_WRAP) == "i64: -1");
  CHECK(converted("u64: 18446744073709551615", SW_I64) == "i64: 9223372036854775807");
  CHECK(converted("i64: -200 256 0", SW_I8) == "i8: -128 127 0");
  CHECK(converted("i64: -200 256 0", SW_BOOL) == "bool: 1 1 0");
  CHECK(converted("bool: 0 1", SW_BF16) == "bf16: 0 1");
}

TEST_CASE("a cast to a float rounds once, and overflows as it is told") {
  CHECK(converted("f32: 1.005859375", SW_BF16) == "bf16: 1.0078125");
  CHECK(converted("f64: 2049.0000001 2049", SW_F16) == "f16: 2050 2048");
  CHECK(converted("f32: 65519 65520", SW_F16, SW_OVERFLOW_INFINITY) == "f16: 65504 inf");
  CHECK(converted("f32: 65520 -inf nan", SW_F16) == "f16: 65504 -65504 nan");
  CHECK(converted("f32: 464 465 inf", SW_F8E4M3FN, SW_OVERFLOW_INFINITY) ==
        "f8e4m3fn: 448 nan nan");
  CHECK(converted("f32: 465 -inf", SW_F8E4M3FN) == "f8e4m3fn: 448 -448");
  CHECK(converted("i64: 1157425104234217473", SW_BF16) == "bf16: 0x1.02p60");  // 2^60 + 2^52 + 1
  CHECK(converted(run(SW_OP_BITCAST, {"u32: 2139095041"}, {{"to", SW_F32}}), SW_BF16) ==
        "bf16: nan");
}

TEST_CASE("quantize rounds the quotient before it adds the zero point") {
  const Attributes even = {{"rounding", SW_ROUND_HALF_TO_EVEN}};
  CHECK(run(SW_OP_QUANTIZE, {"f32: 0.5 2.5 nan 1e30 -inf", "f32 5: 1", "i8 5: 1"}, even) ==
        "i8: 1 3 1 127 -128");
  // In f16 the quotient 1024.67 is 1025 before it is floored.
  CHECK(run(SW_OP_QUANTIZE, {"f16: 3074", "f16: 3", "i16: 0"}, {{"rounding", SW_ROUND_FLOOR}}) ==
        "i16: 1025");
  CHECK(run(SW_OP_QUANTIZE, {"f32: 3 1000 nan", "f32 3: 2", "f8e4m3fn 3: 1"}, even) ==
        "f8e4m3fn: 2.5 448 nan");
  CHECK(run(SW_OP_DEQUANTIZE, {"u8: 0 255", "f16 2: 0.5", "u8 2: 128"}) == "f16: -64 63.5");
  CHECK(run(SW_OP_DEQUANTIZE, {"i32: 16777217 2147483647", "f32: 3 1", "i32: 0 -2147483648"}) ==
        "f32: 50331648 4294967296");
}

TEST_CASE("integer division has an answer for every pair") {
  const Array a = "i32: -9 -7 7 6 -2147483648";
  const Array b = "i32: 4 4 -4 0 -1";
  CHECK(run(SW_OP_DIV, {a, b}, truncating) == "i32: -2 -1 -1 0 -2147483648");
  CHECK(run(SW_OP_DIV, {a, b}, flooring) == "i32: -3 -2 -2 0 -2147483648");
  CHECK(run(SW_OP_REM, {a, b}, truncating) == "i32: -1 -3 3 6 0");
  CHECK(run(SW_OP_REM, {a, b}, flooring) == "i32: 3 1 -1 6 0");
  CHECK(run(SW_OP_DIV, {"i64: -9223372036854775808", "i64: -1"}, flooring) ==
        "i64: -9223372036854775808");
  CHECK(run(SW_OP_DIV, {"u64: 18446744073709551615", "u64: 2"}, flooring) ==
        "u64: 9223372036854775807");
}

TEST_CASE("a float remainder has the sign of a, or of b") {
  const Arrays operands = {"f32: -7 7 -8 8 -1 1 inf", "f32: 4 -4 4 -4 inf 0 1"};
  CHECK(run(SW_OP_REM, operands, truncating) == "f32: -3 3 -0 0 -1 nan nan");
  CHECK(run(SW_OP_REM, operands, flooring) == "f32: 1 -1 0 -0 inf nan nan");
}

TEST_CASE("integers wrap, and never pass through a float") {
  CHECK(run(SW_OP_ADD, {"i64: 9007199254740992 9223372036854775807", "i64 2: 1"}) ==
        "i64: 9007199254740993 -9223372036854775808");
  CHECK(run(SW_OP_SUB, {"u8: 1", "u8: 2"}) == "u8: 255");
  CHECK(run(SW_OP_MUL, {"u64: 18446744073709551615", "u64: 18446744073709551615"}) == "u64: 1");
  CHECK(run(SW_OP_MUL, {"i16: -300", "i16: 300"}) == "i16: -24464");
  CHECK(run(SW_OP_NEG, {"i8: -128 5"}) == "i8: -128 -5");
  CHECK(run(SW_OP_ABS, {"i8: -128 -5"}) == "i8: -128 5");
  CHECK(run(SW_OP_MAXIMUM, {"i64: 2147483648 -1", "i64 2: 1"}) == "i64: 2147483648 1");
}

TEST_CASE("a shift by the width or more gives 0, or the sign") {
  CHECK(run(SW_OP_SHIFT_LEFT, {"u32 9: 3", "u32 9: 32"}) == "u32 9: 0");
  CHECK(run(SW_OP_SHIFT_LEFT, {"i8: 3 -1 1", "i8: 6 1 -1"}) == "i8: -64 -2 0");
  CHECK(run(SW_OP_SHIFT_RIGHT, {"i64: -8 -8 -8 8", "i64: 2 64 -1 200"}) == "i64: -2 -1 -1 0");
  CHECK(run(SW_OP_SHIFT_RIGHT, {"u64 2: 18446744073709551615", "u64: 63 64"}) == "u64: 1 0");
}

TEST_CASE("bitwise ops work on integers and on truth") {
  CHECK(run(SW_OP_AND, {"i8: -1 12", "i8: 5 10"}) == "i8: 5 8");
  CHECK(run(SW_OP_OR, {"bool: 0 0 1", "bool: 0 1 1"}) == "bool: 0 1 1");
  CHECK(run(SW_OP_XOR, {"u16: 12", "u16: 10"}) == "u16: 6");
  CHECK(run(SW_OP_NOT, {"bool: 0 1"}) == "bool: 1 0");
  CHECK(run(SW_OP_NOT, {"u8: 1"}) == "u8: 254");
}

TEST_CASE("NaN passes through arithmetic") {
  CHECK(run(SW_OP_RELU, {"f32: nan -1 2"}) == "f32: nan 0 2");
  CHECK(run(SW_OP_MAXIMUM, {"f32: nan 4 1", "f32: 4 nan 2"}) == "f32: nan nan 2");
  CHECK(run(SW_OP_MINIMUM, {"f16: nan 4 1", "f16: 4 nan 2"}) == "f16: nan nan 1");
  CHECK(run(SW_OP_CLIP, {"f32: nan 0 0 -3 0", "f32: -2 nan -2 -2 5", "f32: 2 2 nan 2 2"}) ==
        "f32: nan nan nan -2 2");
  CHECK(run(SW_OP_SIGN, {"f32: nan -0 0 -3 inf"}) == "f32: nan -0 0 -1 1");
  CHECK(run(SW_OP_LEAKY_RELU, {"f32: nan -0 -2 3"}, {{"alpha", 0.25}}) == "f32: nan -0 -0.5 3");
}

TEST_CASE("with a NaN only ne is true, and select ignores the other side") {
  const auto compared = [](int64_t comparison) {
    return run(SW_OP_COMPARE, {"f32: nan -0 1 3", "f32: 2 0 2 2"}, {{"comparison", comparison}});
  };
  CHECK(compared(SW_COMPARE_EQ) == "bool: 0 1 0 0");
  CHECK(compared(SW_COMPARE_NE) == "bool: 1 0 1 1");
  CHECK(compared(SW_COMPARE_LT) == "bool: 0 0 1 0");
  CHECK(compared(SW_COMPARE_LE) == "bool: 0 1 1 0");
  CHECK(compared(SW_COMPARE_GT) == "bool: 0 0 0 1");
  CHECK(compared(SW_COMPARE_GE) == "bool: 0 1 0 1");
  CHECK(run(SW_OP_SELECT, {"bool: 1 0", "f16: -0 nan", "f16: nan 2"}) == "f16: -0 2");
}

TEST_CASE("signed zeros and subnormals are kept") {
  const Array zero = rounded("f32: -0.25", SW_ROUND_HALF_TO_EVEN);
  CHECK(run(SW_OP_DIV, {"f32: 1", zero}, {{"division", SW_DIVISION_TRUE}}) == "f32: -inf");
  CHECK(run(SW_OP_MUL, {"f32: 0x1p-130 0x1p-100", "f32: 0x1p100 0x1p-49"}) ==
        "f32: 0x1p-30 0x1p-149");
  CHECK(run(SW_OP_NEG, {"f64: 0 -0"}) == "f64: -0 0");
  CHECK(run(SW_OP_ABS, {"f64: -0"}) == "f64: 0");
  CHECK(run(SW_OP_SQRT, {"f32: -0 -1"}) == "f32: -0 nan");
  CHECK(run(SW_OP_RSQRT, {"f32: -0 4"}) == "f32: -inf 0.5");
}

TEST_CASE("activations keep their form and their limits") {
  const Attributes by_erf = {{"form", SW_GELU_ERF}};
  const Attributes by_tanh = {{"form", SW_GELU_TANH}};
  CHECK(distance(run(SW_OP_GELU, {"f32: -2.75"}, by_erf), "f32: -0.008194") < 1e-6);
  CHECK(distance(run(SW_OP_GELU, {"f32: -2.75"}, by_tanh), "f32: -0.007723") < 1e-6);
  const Array extremes = "f32: -inf -1e30 1e30 inf nan";
  CHECK(run(SW_OP_GELU, {extremes}, by_erf) == "f32: -0 -0 1e30 inf nan");
  CHECK(run(SW_OP_GELU, {extremes}, by_tanh) == "f32: -0 -0 1e30 inf nan");
  CHECK(run(SW_OP_SILU, {extremes}) == "f32: -0 -0 1e30 inf nan");
  CHECK(run(SW_OP_SOFTPLUS, {extremes}) == "f32: 0 0 1e30 inf nan");
  CHECK(run(SW_OP_TANH, {"f32: 44 120"}) == "f32: 1 1");
  CHECK(run(SW_OP_POW, {"f32: 1 nan -8", "f32: nan 0 0.5"}) == "f32: 1 1 nan");
}

TEST_CASE("each node of a graph rounds") {
  const Graph graph;
  const Value x = graph.input("", SW_F32, {1});
  const Value c = graph.input("", SW_F32, {1});
  graph.output("", apply(SW_OP_SUB, {apply(SW_OP_MUL, {x, x}), c}));
  const Attributes plain = {{"rounding", SW_ROUND_HALF_TO_EVEN},
                            {"overflow", SW_OVERFLOW_INFINITY}};
  const Value half = apply(SW_OP_CAST, {x}, with(plain, {{"to", SW_F16}}));
  graph.output("", apply(SW_OP_CAST, {half}, with(plain, {{"to", SW_F32}})));
  const Arrays results = run_graph(graph, {"f32: 4097", "f32: 16785408"});
  CHECK(results[0] == "f32: 0");
  CHECK(results[1] == "f32: 4096");
}

TEST_CASE("an input's strides decide what it holds") {
  float channels_last[] = {1, 3, 2, 4};
  const Array x = Tensor::wrap(SW_F32, {1, 2, 1, 2}, {4, 1, 4, 2}, channels_last);
  CHECK(run(SW_OP_ADD, {x, "f32 1x2x1x2: 0"}) == "f32 1x2x1x2: 1 2 3 4");
}

TEST_CASE("the caller's rounding mode neither matters nor changes") {
  const Arrays operands = {"f32: 1", "f32: 0x1p-30"};
  std::fesetround(FE_UPWARD);
  const Array sum = run(SW_OP_ADD, operands);
  const int mode_after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(sum == "f32: 1");
  CHECK(mode_after == FE_UPWARD);
}

}  // namespace
}  // namespace samewise::reference_tests
