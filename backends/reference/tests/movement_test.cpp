#include "array.hpp"

namespace samewise::reference_tests {
namespace {

TEST_CASE("views move elements as they are") {
  const Array x = "f16 2x3: 1 2 3 -0 nan 6";
  CHECK(run(SW_OP_RESHAPE, {x}, {{"shape", Ints{3, 2}}}) == "f16 3x2: 1 2 3 -0 nan 6");
  CHECK(run(SW_OP_TRANSPOSE, {"u8 2x1x3: 1 2 3 4 5 6"}, {{"permutation", Ints{2, 0, 1}}}) ==
        "u8 3x2x1: 1 4 2 5 3 6");
  CHECK(run(SW_OP_BROADCAST, {"i64 2x1: 1 2"}, {{"shape", Ints{2, 2, 2}}}) ==
        "i64 2x2x2: 1 1 2 2 1 1 2 2");
  CHECK(run(SW_OP_SLICE, {x},
            {{"starts", Ints{1, 2}}, {"sizes", Ints{1, 2}}, {"steps", Ints{INT64_MAX, -2}}}) ==
        "f16 1x2: 6 -0");
  CHECK(run(SW_OP_TRANSPOSE, {"f32 scalar: 7"}, {{"permutation", Ints{}}}) == "f32 scalar: 7");
  CHECK(run(SW_OP_BITCAST, {"f32: 1 -0"}, {{"to", SW_U32}}) == "u32: 1065353216 2147483648");
}

TEST_CASE("a copy that threads share starts in the middle of a row") {
  const Array x = small_numbers(SW_I16, {33, 35, 37}, 1);
  const Array y = run_all(SW_OP_TRANSPOSE, {x}, {{"permutation", Ints{2, 0, 1}}}, 0, 2)[0];
  CHECK(distance(y, Tensor::wrap(SW_I16, {37, 33, 35}, {1, 35 * 37, 37}, x.tensor.data())) == 0);
}

TEST_CASE("iota counts along its axis, and wraps or rounds in a narrow type") {
  const auto last_of = [](sw_dtype type, int64_t count) {
    const Attributes attributes = {{"type", type}, {"shape", Ints{count}}, {"axis", 0}};
    return run(SW_OP_IOTA, {}, attributes).tensor.to_doubles().back();
  };
  CHECK(run(SW_OP_IOTA, {}, {{"type", SW_I32}, {"shape", Ints{2, 2, 2}}, {"axis", 1}}) ==
        "i32 2x2x2: 0 0 1 1 0 0 1 1");
  CHECK(last_of(SW_I8, 129) == -128);
  CHECK(last_of(SW_F16, 2050) == 2048);
}

TEST_CASE("concat, pad and update_slice place their operands") {
  CHECK(run(SW_OP_CONCAT, {"i8 2x1: 1 2", "i8 2x0:", "i8 2x2: 3 4 5 6"}, {{"axis", 1}}) ==
        "i8 2x3: 1 3 4 2 5 6");
  const Attributes padding = {{"low", Ints{0, 1}}, {"high", Ints{1, 0}}, {"interior", Ints{5, 1}}};
  CHECK(run(SW_OP_PAD, {"f32 1x2: 1 2", "f32 scalar: 9"}, padding) == "f32 2x4: 9 1 9 2 9 9 9 9");
  CHECK(run(SW_OP_PAD, {"f32 0x0:", "f32 scalar: 9"}, padding) == "f32 1x1: 9");
  CHECK(run(SW_OP_UPDATE_SLICE, {"i32 2x3: 0", "i32 1x2: 7 8", "i64: -5 9"}) ==
        "i32 2x3: 0 7 8 0 0 0");
}

TEST_CASE("gather clamps or fills an index that is out of range") {
  const Attributes clamp = {{"axis", 0}, {"batch_dims", 0}, {"out_of_range", SW_INDEX_CLAMP}};
  const Attributes fill = with(clamp, {{"out_of_range", SW_INDEX_FILL}});
  CHECK(run(SW_OP_GATHER, {"f32: 10 20", "i64: -1 1 2 4294967296"}, clamp) == "f32: 10 20 20 20");
  CHECK(run(SW_OP_GATHER, {"f32: 10 20", "i64: -1 1 2 4294967296"}, fill) == "f32: 0 20 0 0");
  CHECK(run(SW_OP_GATHER, {"f32 0:", "i32 scalar: 0"}, fill) == "f32 scalar: 0");
  CHECK(run(SW_OP_GATHER, {"u8 2x2x2x2: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15", "i32 2x1: 1 0"},
            with(clamp, {{"axis", 2}, {"batch_dims", 1}})) == "u8 2x2x1x2: 2 3 6 7 8 9 12 13");
}

TEST_CASE("scatter lets the last duplicate win, or combines them all") {
  const auto scattered = [](const Arrays& operands, int64_t reduction, int64_t out_of_range) {
    return run(
        SW_OP_SCATTER, operands,
        {{"axis", 0}, {"batch_dims", 0}, {"reduction", reduction}, {"out_of_range", out_of_range}});
  };
  const Arrays operands = {"i32: 1 2 3", "i32: 0 0 5 -1", "i32: 4 5 6 7"};
  CHECK(scattered(operands, SW_REDUCE_REPLACE, SW_INDEX_DROP) == "i32: 5 2 3");
  CHECK(scattered(operands, SW_REDUCE_REPLACE, SW_INDEX_CLAMP) == "i32: 7 2 6");
  CHECK(scattered(operands, SW_REDUCE_PRODUCT, SW_INDEX_DROP) == "i32: 20 2 3");
  CHECK(scattered(operands, SW_REDUCE_MIN, SW_INDEX_CLAMP) == "i32: 1 2 3");
  CHECK(scattered({"f32 2x2: 0", "i64: 1 1", "f32 2x2: nan 1 2 3"}, SW_REDUCE_MAX, SW_INDEX_DROP) ==
        "f32 2x2: 0 0 nan 3");
  CHECK(scattered({"f16: 0 -0", "i64 10000: 0", "f16 10000: 1"}, SW_REDUCE_SUM, SW_INDEX_DROP) ==
        "f16: 10000 -0");
}

Array resized(const Array& x, int64_t size, double scale, const Attributes& changes = {}) {
  return run(SW_OP_RESIZE, {x},
             with({{"sizes", Ints{size}},
                   {"scales", std::vector{scale}},
                   {"interpolation", SW_INTERPOLATE_LINEAR},
                   {"mapping", SW_MAP_HALF_PIXEL},
                   {"rounding", SW_ROUND_HALF_TO_EVEN},
                   {"antialias", false}},
                  changes));
}

TEST_CASE("resize samples where its mapping says") {
  CHECK(resized("f32: 0 4", 4, 2) == "f32: 0 1 3 4");
  CHECK(resized("f32: 0 4", 4, 2, {{"mapping", SW_MAP_ASYMMETRIC}}) == "f32: 0 2 4 4");
  CHECK(resized("f32: 0 3", 4, 2, {{"mapping", SW_MAP_ALIGN_CORNERS}}) == "f32: 0 1 2 3");
  CHECK(resized("f32: 0 4", 1, 0.5) == "f32: 2");
  CHECK(resized("f32: 0 4", 1, 0.5, {{"mapping", SW_MAP_PYTORCH_HALF_PIXEL}}) == "f32: 0");
  CHECK(resized("f32: 0 4 8", 1, 0.5, {{"mapping", SW_MAP_HALF_PIXEL_SYMMETRIC}}) == "f32: 4");
  CHECK(resized("f32: 0 8 16 24", 2, 0.5, {{"antialias", true}}) == "f32: 5 19");
  CHECK(resized("f32: 1 inf 3", 3, 1) == "f32: 1 inf 3");
  const Attributes nearest = {{"interpolation", SW_INTERPOLATE_NEAREST},
                              {"mapping", SW_MAP_ASYMMETRIC}};
  CHECK(resized("u8: 1 2 3", 6, 2, nearest) == "u8: 1 1 2 3 3 3");
  CHECK(resized("u8: 1 2 3", 6, 2, with(nearest, {{"rounding", SW_ROUND_HALF_DOWN}})) ==
        "u8: 1 1 2 2 3 3");
}

Array words(const std::vector<uint32_t>& list) { return Tensor::of({std::ssize(list)}, list); }

Array bits(const Array& key, const Array& counter, int64_t count, int64_t offset = 0) {
  return run(SW_OP_RANDOM_BITS, {key, counter}, {{"shape", Ints{count}}, {"offset", offset}});
}

// The known-answer vectors of Random123, the library of Philox's authors.
TEST_CASE("random_bits is Philox 4x32-10") {
  CHECK(bits("u32 2: 0", "u32 4: 0", 4) == words({0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  CHECK(bits("u32 2: 4294967295", "u32 4: 4294967295", 4) ==
        words({0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  CHECK(bits(words({0xa4093822, 0x299f31d0}),
             words({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}),
             4) == words({0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST_CASE("an offset carries through the whole counter") {
  CHECK(bits("u32 2: 0", "u32 4: 4294967295", 2, 5) == words({0xe169c58d, 0xbc57ac4c}));
  CHECK(bits("u32: 1 2", "u32: 1 0 0 0", 5, int64_t{1} << 34) ==
        bits("u32: 1 2", "u32: 1 1 0 0", 5));
}

TEST_CASE("distributions are made of the top bits of each word") {
  const auto drawn = [](sw_op op, sw_dtype type, int64_t offset) {
    return run(op, {"u32 2: 0", "u32 4: 0"},
               {{"type", type}, {"shape", Ints{1}}, {"offset", offset}});
  };
  CHECK(drawn(SW_OP_UNIFORM, SW_F32, 0) == "f32: 0x0.6627e8p0");
  CHECK(drawn(SW_OP_UNIFORM, SW_F16, 1) == "f16: 0x0.e16p0");
  CHECK(drawn(SW_OP_UNIFORM, SW_BF16, 2) == "bf16: 0x0.bcp0");
  CHECK(drawn(SW_OP_UNIFORM, SW_F64, 1) == "f64: 0x0.bc57ac4c9b00d8p0");
  CHECK(distance(drawn(SW_OP_NORMAL, SW_F32, 0), "f32: 0.73792566") == 0);
  const Arrays dropped = run_all(SW_OP_DROPOUT, {"f32: nan 1 2 3", "u32 2: 0", "u32 4: 0"},
                                 {{"rate", 0.5}, {"offset", 0}});
  CHECK(dropped[0] == "f32: 0 2 4 6");
  CHECK(dropped[1] == "bool: 0 1 1 1");
}

}  // namespace
}  // namespace samewise::reference_tests
