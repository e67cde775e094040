#include "array.hpp"

namespace samewise::reference_tests {
namespace {

Array reduced(const Array& x, int64_t reduction, const Ints& axes = {0}) {
  return run(SW_OP_REDUCE, {x},
             {{"reduction", reduction}, {"axes", axes}, {"result_type", x.tensor.dtype()}});
}

TEST_CASE("reduce combines along any axes") {
  const Array x = "i32 2x2x2: 1 2 3 4 5 6 7 8";
  CHECK(reduced(x, SW_REDUCE_SUM, {0, 2}) == "i32: 14 22");
  CHECK(reduced(x, SW_REDUCE_PRODUCT, {1}) == "i32 2x2: 3 8 35 48");
  CHECK(reduced(x, SW_REDUCE_MIN, {}) == x);
  CHECK(reduced("f32: 1 nan 3", SW_REDUCE_MAX) == "f32 scalar: nan");
  CHECK(reduced("bool 2x2: 1 0 1 1", SW_REDUCE_MIN) == "bool: 1 0");
  CHECK(run(SW_OP_MEAN, {"f16 2x2: 65504 65504 1 2"},
            {{"axes", Ints{1}}, {"result_type", SW_F32}}) == "f32: 65504 1.5");
}

TEST_CASE("sums neither stall nor lose digits, and integers wrap") {
  CHECK(reduced("f32 33554432: 1", SW_REDUCE_SUM) == "f32 scalar: 33554432");
  CHECK(reduced("i64: 9007199254740993 0", SW_REDUCE_SUM) == "i64 scalar: 9007199254740993");
  CHECK(reduced("u8: 200 100", SW_REDUCE_SUM) == "u8 scalar: 44");
  CHECK(reduced("f64: 1 0x1p-60 -1", SW_REDUCE_SUM) == "f64 scalar: 0x1p-60");
  CHECK(reduced("f32: 1e38 1e38 1e38 1e38 1e38 1e38 1e38 1e38 1e38 0", SW_REDUCE_PRODUCT) ==
        "f32 scalar: 0");
}

TEST_CASE("no elements give the identity, and a mean of NaN") {
  CHECK(reduced("f32 0x2:", SW_REDUCE_SUM) == "f32: 0 0");
  CHECK(reduced("f32 0:", SW_REDUCE_PRODUCT) == "f32 scalar: 1");
  CHECK(reduced("f16 0:", SW_REDUCE_MAX) == "f16 scalar: -inf");
  CHECK(reduced("i8 0:", SW_REDUCE_MAX) == "i8 scalar: -128");
  CHECK(reduced("u64 0:", SW_REDUCE_MIN) == "u64 scalar: 18446744073709551615");
  CHECK(reduced("bool 0:", SW_REDUCE_MIN) == "bool scalar: 1");
  CHECK(run(SW_OP_MEAN, {"f32 2x0:"}, {{"axes", Ints{1}}, {"result_type", SW_F32}}) ==
        "f32 2: nan");
}

TEST_CASE("arg_reduce takes the first NaN, and settles ties as it is told") {
  const auto index = [](const Array& x, int64_t reduction, int64_t tie) {
    return run(SW_OP_ARG_REDUCE, {x}, {{"reduction", reduction}, {"axis", 0}, {"tie", tie}});
  };
  CHECK(index("f32: 5 nan 7 nan", SW_REDUCE_MAX, SW_TIE_LAST) == "i64 scalar: 1");
  CHECK(index("f32 600: -inf", SW_REDUCE_MAX, SW_TIE_FIRST) == "i64 scalar: 0");
  CHECK(index("f32 600: 3", SW_REDUCE_MAX, SW_TIE_LAST) == "i64 scalar: 599");
  CHECK(index("f32 3x2: 0 2 -0 1 1 3", SW_REDUCE_MIN, SW_TIE_FIRST) == "i64: 0 1");
  CHECK(index("i64: 9223372036854775806 9223372036854775807", SW_REDUCE_MAX, SW_TIE_FIRST) ==
        "i64 scalar: 1");
  CHECK_THROWS(index("f32 0:", SW_REDUCE_MAX, SW_TIE_FIRST));
}

TEST_CASE("cumulative runs in either direction, with or without the element") {
  const auto running = [](int64_t reduction, bool exclusive, bool reverse) {
    return run(SW_OP_CUMULATIVE, {"f32 3x2: 1 4 2 nan 3 6"},
               {{"reduction", reduction},
                {"axis", 0},
                {"exclusive", exclusive},
                {"reverse", reverse},
                {"result_type", SW_F32}});
  };
  CHECK(running(SW_REDUCE_SUM, false, false) == "f32 3x2: 1 4 3 nan 6 nan");
  CHECK(running(SW_REDUCE_PRODUCT, true, true) == "f32 3x2: 6 nan 3 6 1 1");
  CHECK(running(SW_REDUCE_MAX, true, false) == "f32 3x2: -inf -inf 1 4 2 nan");
}

TEST_CASE("sorting is stable, and NaN is the largest value") {
  const Array x = "f32: 0 nan -0 inf -1 nan";
  const Arrays up = run_all(SW_OP_SORT, {x}, {{"axis", 0}, {"descending", false}});
  CHECK(up[0] == "f32: -1 0 -0 inf nan nan");
  CHECK(up[1] == "i64: 4 0 2 3 1 5");
  CHECK(run_all(SW_OP_SORT, {x}, {{"axis", 0}, {"descending", true}})[1] == "i64: 1 5 3 0 2 4");
  const Arrays top = run_all(SW_OP_TOP_K, {"u64 3x2: 1 18446744073709551614 5 2 5 3"},
                             {{"axis", 0}, {"k", 2}, {"largest", true}});
  CHECK(top[0] == "u64 2x2: 5 18446744073709551614 5 3");
  CHECK(top[1] == "i64 2x2: 1 0 2 2");
}

Attributes pooling(int64_t low, int64_t high, int64_t overhang, int64_t dilation = 1) {
  return {{"layout", "NWC"},           {"window", Ints{2}},
          {"strides", Ints{2}},        {"dilations", Ints{dilation}},
          {"pad_low", Ints{low}},      {"pad_high", Ints{high}},
          {"overhang", Ints{overhang}}};
}

TEST_CASE("padding never wins a maximum, and a NaN always does") {
  CHECK(run(SW_OP_MAX_POOL, {"f32 1x3x1: -1 2 3"}, pooling(1, 1, 0)) == "f32 1x2x1: -1 3");
  CHECK(run(SW_OP_MAX_POOL, {"f32 1x2x2: nan 2 2 nan"}, pooling(0, 0, 0)) == "f32 1x1x2: nan");
  CHECK(run(SW_OP_MAX_POOL, {"f32 1x2x1: 1 2"}, pooling(2, 0, 0)) == "f32 1x2x1: -inf 2");
  CHECK(run(SW_OP_MAX_POOL, {"i8 1x2x1: 1 2"}, pooling(0, 2, 0)) == "i8 1x2x1: 2 -128");
  CHECK(run(SW_OP_MAX_POOL, {"i8 1x4x1: 9 1 9 2"}, pooling(1, 0, 0, 2)) == "i8 1x2x1: 1 2");
}

TEST_CASE("an average counts padding as it is told, and overhang never") {
  const auto average = [](const Attributes& window, bool count_padding) {
    return run(SW_OP_AVG_POOL, {"f32 1x3x1: 6"}, with(window, {{"count_padding", count_padding}}));
  };
  CHECK(average(pooling(0, 0, 1), true) == "f32 1x2x1: 6 6");
  CHECK(average(pooling(0, 1, 0), true) == "f32 1x2x1: 6 3");
  CHECK(average(pooling(0, 1, 0), false) == "f32 1x2x1: 6 6");
  CHECK(average(pooling(3, 0, 0), false) == "f32 1x3x1: nan 6 6");
  CHECK(average(pooling(3, 0, 0), true) == "f32 1x3x1: 0 3 6");
}

TEST_CASE("softmax does not overflow, and a masked row is NaN") {
  const Array x = "f32 5x2: 1e30 1e30 -inf -inf -inf 3 inf 1 nan 1";
  CHECK(run(SW_OP_SOFTMAX, {x}, {{"axis", 1}}) == "f32 5x2: 0.5 0.5 nan nan 0 1 nan nan nan nan");
  CHECK(distance(run(SW_OP_LOG_SOFTMAX, {x}, {{"axis", 1}}),
                 "f32 5x2: -0.6931472 -0.6931472 nan nan -inf 0 nan nan nan nan") == 0);
  CHECK(run(SW_OP_LOG_SOFTMAX, {"f32: 0 -50"}, {{"axis", 0}}) ==
        "f32: -1.9287498479639178e-22 -50");
}

TEST_CASE("norms keep epsilon inside the root, and survive a large mean") {
  const auto normalised = [](const Array& x, double epsilon) {
    return run(SW_OP_LAYER_NORM, {x, "f32 2: 1", "f32 2: 0"}, {{"axis", 0}, {"epsilon", epsilon}});
  };
  CHECK(distance(normalised("f32: 30000 30001", 1e-5), "f32: -0.99998 0.99998") < 1e-6);
  CHECK(distance(normalised("f32: -0.001 0.001", 1e-4), "f32: -0.0995037 0.0995037") < 1e-6);
  CHECK(run(SW_OP_RMS_NORM, {"f16: 300 -300", "f32: 2 3"}, {{"axis", 0}, {"epsilon", 0.0}}) ==
        "f16: 2 -3");
}

TEST_CASE("batch_norm in training returns the biased variance") {
  const Attributes training = {{"layout", "NC"}, {"epsilon", 0.0}, {"training", true}};
  const Arrays results = run_all(SW_OP_BATCH_NORM, {"f32 2x1: 0 2", "f32: 3", "f32: 1"}, training);
  CHECK(results[0] == "f32 2x1: -2 4");
  CHECK(results[1] == "f32: 1");
  CHECK(results[2] == "f32: 1");
  CHECK(run_all(SW_OP_BATCH_NORM, {"f32 0x1:", "f32: 3", "f32: 1"}, training)[1] == "f32: nan");
}

TEST_CASE("a query that sees no key gives NaN, and no keys give zeros") {
  const auto attended = [](const Arrays& operands, int64_t causal) {
    return run(SW_OP_ATTENTION, operands, {{"scale", 1.0}, {"causal", causal}});
  };
  const Arrays level = {"f32 3x1: 0", "f32 2x1: 1", "f32 2x1: 2 4"};
  CHECK(attended(level, SW_CAUSAL_NONE) == "f32 3x1: 3 3 3");
  CHECK(attended(level, SW_CAUSAL_TOP_LEFT) == "f32 3x1: 2 3 3");
  CHECK(attended(level, SW_CAUSAL_BOTTOM_RIGHT) == "f32 3x1: nan 2 3");
  CHECK(attended({"f32 1x1: 1", "f32 0x1:", "f32 0x2:"}, SW_CAUSAL_NONE) == "f32 1x2: 0 0");
}

// The two were written apart: the kernels from the mathematics, the decompositions in core.
TEST_CASE("a composite taken whole agrees with its decomposition") {
  const auto agree = [](sw_op op, const std::vector<Shape>& shapes, const Attributes& attributes) {
    Arrays inputs;
    for (const Shape& shape : shapes) {
      inputs.push_back(small_numbers(SW_F64, shape, inputs.size(), 0.3));
    }
    const Arrays whole = run_all(op, inputs, attributes);
    const Arrays expanded = run_all(op, inputs, attributes, SW_COMPILE_EXPAND_COMPOSITES);
    INFO(sw_op_by_id(op)->name);
    for (size_t i = 0; i < whole.size(); ++i) CHECK(distance(whole[i], expanded[i]) < 1e-13);
  };
  const Attribute epsilon("epsilon", 1.5);
  agree(SW_OP_SOFTMAX, {{3, 4, 5}}, {{"axis", 1}});
  agree(SW_OP_LOG_SOFTMAX, {{3, 4, 5}}, {{"axis", 0}});
  agree(SW_OP_LAYER_NORM, {{3, 4, 5}, {4, 5}, {4, 5}}, {{"axis", 1}, epsilon});
  agree(SW_OP_RMS_NORM, {{3, 4, 5}, {5}}, {{"axis", 2}, epsilon});
  for (const char* letters : {"NCHW", "NHWC", "CHNW"}) {
    const Attribute layout("layout", letters);
    const Shape x = {6, 6, 6, 6};
    agree(SW_OP_GROUP_NORM, {x, {6}, {6}}, {layout, {"groups", 3}, epsilon});
    agree(SW_OP_BATCH_NORM, {x, {6}, {6}}, {layout, epsilon, {"training", true}});
    agree(SW_OP_BATCH_NORM, {x, {6}, {6}, {6}, {6}}, {layout, epsilon, {"training", false}});
  }
  agree(SW_OP_ATTENTION, {{2, 3, 4}, {2, 5, 4}, {2, 5, 6}, {2, 3, 5}},
        {{"scale", 0.4}, {"causal", SW_CAUSAL_BOTTOM_RIGHT}});
  for (int mapping = SW_MAP_HALF_PIXEL; mapping <= SW_MAP_ASYMMETRIC; ++mapping) {
    agree(SW_OP_RESIZE, {{2, 11, 3}},
          {{"sizes", Ints{2, 4, 7}},
           {"scales", std::vector{1.0, 0.4, 2.5}},
           {"interpolation", SW_INTERPOLATE_LINEAR},
           {"mapping", mapping},
           {"rounding", SW_ROUND_HALF_TO_EVEN},
           {"antialias", true}});
  }
}

}  // namespace
}  // namespace samewise::reference_tests
