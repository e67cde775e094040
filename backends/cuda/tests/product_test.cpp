// Products of few rows, of packed weights, and of bytes.
#include <catch2/generators/catch_generators.hpp>

#include "fixture.hpp"

namespace {

// Over all of the type's range.
Tensor bytes(sw_dtype dtype, const Shape& shape, int seed = 0) {
  Numbers numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] =
        static_cast<double>((i * i * 7 + i * 90 + seed) % 256) - (dtype == SW_I8 ? 128 : 0);
  return Tensor::from_doubles(dtype, shape, numbers);
}

Value requantised(const Value& sums) {
  const Graph& g = sums.graph();
  const auto all = [&](sw_dtype dtype, double x) { return full(g, dtype, sums.shape(), x); };
  const Value real = apply(SW_OP_DEQUANTIZE, {sums, all(SW_F32, 1e-3), all(SW_I32, 0)});
  return apply(SW_OP_QUANTIZE, {real, all(SW_F32, 0.7), all(SW_U8, 120)},
               {{"rounding", SW_ROUND_HALF_TO_EVEN}});
}

}  // namespace

TEST_CASE("one row times a weight is one launch, with its bias and its addend") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F16, SW_BF16, SW_F32);
  const int64_t depth = GENERATE(8, 328);
  const Graph g;
  const Value x = g.input("x", dtype, {1, 1, depth});
  const Value rest = g.input("rest", dtype, {1, 1, 19});
  g.output("y", matmul(x, g.constant(waves(dtype, {depth, 19}, 1))) +
                    g.constant(waves(dtype, {19}, 2)) + rest);
  CHECK(kernels_of(g, {waves(dtype, x.shape()), waves(dtype, rest.shape(), 3)},
                   dtype == SW_F32 ? 1e-6 : 8e-3) == Names{"thin product"});
}

TEST_CASE("the programs for one row and for many share a weight") {
  const Simulated gpu;
  const Device device = gpu.open();
  const Constant weight(wholes({64, 40}));
  const auto for_rows = [&](int64_t rows) {
    const Graph g;
    g.output("y", matmul(g.input("x", SW_F32, {1, rows, 64}), g.constant(weight)));
    return Executable(gpu.context, g, {.devices = {device}});
  };
  const Executable prompt = for_rows(9);
  const Executable token = for_rows(1);
  CHECK(simulator::copied_bytes() == 64 * 40 * 4);
}

TEST_CASE("packed weights stay packed for a few rows, and are unpacked for cuBLAS with more") {
  const int64_t bits = GENERATE(2, 4, 8);
  const int64_t rows = GENERATE(1, 8, 9);
  const Graph g;
  const Value x = g.input("x", SW_F32, {rows, 3 * 48});
  g.output("y", apply(SW_OP_PACKED_MATMUL,
                      {x, g.constant(bytes(SW_U8, {22, 3, 6 * bits})),
                       g.constant(waves(SW_F32, {22, 3}, 1)), full(g, SW_U8, {22, 3}, 2)},
                      {{"bits", bits}, {"activations", SW_ACTIVATIONS_AS_GIVEN}}));
  CHECK(kernels_of(g, {waves(SW_F32, x.shape())}, 1e-6) ==
        (rows <= 8 ? Names{"thin product"} : Names{"unpack", "cuBLAS"}));
}

TEST_CASE("the packed weights of a large vocabulary are not left to core's decomposition") {
  constexpr int64_t words = 256'000;
  constexpr int64_t blocks = 256;
  const Graph g;
  g.output("y", apply(SW_OP_PACKED_MATMUL,
                      {g.input("x", SW_F16, {GENERATE(1, 10'000), blocks * 32}),
                       g.input("codes", SW_U8, {words, blocks, 16}),
                       g.input("scales", SW_F16, {words, blocks}),
                       g.input("zero_points", SW_U8, {words, blocks})},
                      {{"bits", 4}, {"activations", SW_ACTIVATIONS_AS_GIVEN}}));
  const Simulated gpu;
  const Placement placement(gpu.context, g, {.devices = {gpu.open()}});
  CHECK(std::ranges::none_of(placement.entries(), &sw_place::is_piece));
}

TEST_CASE("a quantised layer is cuBLASLt's, between launches of the vector kernel") {
  const sw_dtype left = GENERATE(as<sw_dtype>(), SW_U8, SW_I8);
  const sw_dtype right = GENERATE(as<sw_dtype>(), SW_U8, SW_I8);
  const bool has_engines = GENERATE(true, false);
  const Graph g;
  const Value x = g.input("x", left, {5, 40});
  g.output("y", requantised(apply(SW_OP_MATMUL,
                                  {x, g.constant(bytes(right, {40, 24}, 1)), full(g, left, {}, 3),
                                   g.constant(bytes(right, {24}, 2))},
                                  {{"result_type", SW_I32}})));
  const Names names = kernels_of(g, {bytes(left, x.shape())}, 0, {.has_engines = has_engines});
  CHECK(names == (has_engines ? Names{"vector chain", "vector chain", "cuBLASLt", "vector chain"}
                              : Names{"chain", "matmul", "vector chain"}));
}

TEST_CASE("a convolution of bytes is a product of its windows, and its padding adds nothing") {
  const Graph g;
  const Value x = g.input("x", SW_U8, {2, 8, 7, 6});
  const Attributes window = {{"data_layout", "NCHW"}, {"kernel_layout", "OIHW"},
                             {"strides", Ints{2, 1}}, {"dilations", Ints{1, 2}},
                             {"pad_low", Ints{1, 2}}, {"pad_high", Ints{0, 1}},
                             {"groups", 1},           {"flip", true},
                             {"result_type", SW_I32}};
  g.output("y", apply(SW_OP_CONV,
                      {x, g.constant(bytes(SW_I8, {5, 8, 3, 2}, 1)), full(g, SW_U8, {}, 77),
                       g.constant(bytes(SW_I8, {5}, 2))},
                      window));
  const Names names = kernels_of(g, {bytes(SW_U8, x.shape())});
  CHECK(std::ranges::count(names, "cuBLASLt") == 1);
  CHECK(std::ranges::count(names, "chain") == 0);
}

TEST_CASE("a sum of bytes wraps") {
  const Graph g;
  constexpr int64_t depth = 1 << 17;
  const Value x = g.input("x", SW_I8, {1, depth});
  const Value zero = full(g, SW_I8, {}, 0);
  g.output("y",
           apply(SW_OP_MATMUL, {x, reshape(x, {depth, 1}), zero, zero}, {{"result_type", SW_I32}}));
  CHECK(Simulated().run(g, {Tensor::from_doubles(SW_I8, x.shape(), Numbers(depth, -128))}) ==
        Numbers{INT32_MIN});
}
