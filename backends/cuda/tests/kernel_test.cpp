// Which kernels a graph gets, and the corners of the fast ones that the suite's cases do not reach.
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "fixture.hpp"
#include "plan/plan.hpp"

TEST_CASE("a divisor divides every number below 2^31") {
  for (const uint32_t size : {1U, 2U, 3U, 7U, 197U, 65537U, 0x40000001U, 0x7FFFFFFFU}) {
    for (const uint32_t x : {0U, size - 1, size, 0x7FFFFFFFU / size * size - 1, 0x7FFFFFFFU}) {
      CHECK(cuda::divisor_of(size).quotient(x) == x / size);
    }
  }
}

TEST_CASE("each fixed chain is reached, and rounds after every step") {
  using Chain = Value (*)(const Value&, const Value&, const Value&, const Value&);
  using V = const Value&;
  const std::pair<Chain, bool> chains[] = {
      {[](V a, V, V, V) { return slice(a, 1, 8, 8); }, true},
      {[](V a, V, V, V) { return -a; }, true},
      {[](V a, V, V, V) { return relu(a); }, true},
      {[](V a, V, V, V) { return silu(a); }, false},
      {[](V a, V, V, V) { return gelu(a); }, false},
      {[](V a, V, V, V) { return gelu(a, SW_GELU_TANH); }, false},
      {[](V a, V, V, V) { return a * 0.3; }, true},
      {[](V a, V b, V, V) { return a * b; }, true},
      {[](V a, V b, V, V) { return a + b; }, true},
      {[](V a, V b, V c, V) { return a + b + c; }, true},
      {[](V a, V b, V, V) { return relu(a + b); }, true},
      {[](V a, V b, V c, V) { return relu(a + b + c); }, true},
      {[](V a, V b, V, V) { return silu(a + b); }, false},
      {[](V a, V b, V, V) { return gelu(a + b); }, false},
      {[](V a, V b, V, V) { return silu(a) * b; }, false},
      {[](V a, V b, V, V) { return a * sigmoid(a) * b; }, false},
      {[](V a, V b, V c, V d) { return a * b + c * d; }, true}};
  STATIC_REQUIRE(std::size(chains) == std::size(cuda::fixed::chains));
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F16, SW_BF16, SW_F32);
  for (const auto& chain : chains) {
    CAPTURE(dtype, &chain - chains);
    const Graph g;
    Values x;
    Tensors inputs;
    for (const char* name : {"a", "b", "c", "d"}) {
      inputs.push_back(waves(dtype, {5, 24}, static_cast<int>(x.size())));
      x.push_back(g.input(name, dtype, {5, 24}));
    }
    const Value y = chain.first(x[0], x[1], x[2], x[3]);
    // A view alone would be core's work.
    g.output("y", &chain == chains ? concat({y, y}, 0) : y);
    const double rounding = dtype == SW_F32 ? 1e-6 : 1e-2;
    CHECK(kernels_of(g, inputs, chain.second ? 0 : rounding).back() == "fixed chain");
  }
}

TEST_CASE("a chain with more live values than the vector kernel keeps takes the general one") {
  const int live = GENERATE(2, 3);
  const Graph g;
  const Value x = g.input("x", SW_F16, {21});
  Value y = x * x;
  for (int i = 0; i < live; ++i) y = x * (1.5 + i) - y;
  g.output("y", y);
  CHECK(kernels_of(g, {waves(SW_F16, {21})}) == Names{live == 2 ? "vector chain" : "chain"});
}

TEST_CASE("a copy keeps the bits of every NaN") {
  const Simulated gpu;
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F16, SW_BF16);
  const std::vector<uint16_t> bits = {0x7C01, 0xFE01, 0x7F81, 0xFFC1, 0x7FFF, 1, 0x8000, 0x7E00};
  const Graph g;
  const Value x = apply(SW_OP_BITCAST, {g.input("x", SW_U16, {8})}, {{"to", dtype}});
  const Value twice = broadcast(reshape(x, {1, 8}), {2, 8});
  g.output("y", apply(SW_OP_BITCAST, {concat({twice, twice}, 1)}, {{"to", SW_U16}}));
  const Numbers y = gpu.run(g, {Tensor::of({8}, bits)});
  CHECK(std::equal(bits.begin(), bits.end(), y.end() - 8));
}

TEST_CASE("a softmax and a norm are one launch each, however many warps share a row") {
  const int64_t length = GENERATE(5, 197, 768, 5000, 5001);
  const Graph g;
  const Value scale = g.constant(waves(SW_F32, {length}, 1));
  g.output("y", softmax(layer_norm(g.input("x", SW_F32, {3, length}), scale, scale)));
  CHECK(kernels_of(g, {waves(SW_F32, {3, length})}, 1e-5) == Names{"rows", "rows"});
}

TEST_CASE("an op that the backend does not know is declined, whatever its id") {
  const int64_t size = 3;
  const sw_value value{.dtype = SW_F32, .rank = 1, .shape = &size};
  const sw_value* const values[] = {&value};
  sw_node node{.op = SW_OP_ATANH,
               .op_name = "new",
               .inputs = values,
               .input_count = 1,
               .outputs = values,
               .output_count = 1};
  CHECK(!cuda::refusal_of(&node, 0));
  for (const sw_op op : {199, 399, 499, 599, 2999}) {
    node.op = op;
    CHECK(cuda::refusal_of(&node, 0));
  }
}

TEST_CASE("an unfused norm is one launch, with or without its scale and bias") {
  const bool is_centred = GENERATE(false, true);
  const int parameters = GENERATE(0, 1, 2);
  const int64_t axis = GENERATE(1, 2);
  CAPTURE(is_centred, parameters, axis);
  const Graph g;
  const Shape shape = {2, 21, 768};
  Value x = g.input("x", SW_F32, shape);
  if (is_centred) x = x - mean(x, {axis}, true);
  Value y = x * (1.0 / sqrt(mean(pow(x, 2.0), {axis}, true) + 1e-5));
  const Shape row = axis == 1 ? Shape{21, 1} : Shape{768};
  if (parameters > 0) y = y * g.constant(waves(SW_F32, row, 1));
  if (parameters > 1) y = y + g.constant(waves(SW_F32, row, 2));
  g.output("y", y);
  // The kernel's RMS norm has no bias.
  const bool adds = !is_centred && parameters == 2;
  const Names chain = {"rows", axis == 2 ? "fixed chain" : "vector chain"};
  CHECK(kernels_of(g, {waves(SW_F32, shape)}, 2e-6) == (adds ? chain : Names{"rows"}));
}

TEST_CASE("an unfused norm overflows where its nodes do") {
  const Simulated gpu;
  const Graph g;
  const Value x = g.input("x", SW_F32, {1, 8});
  g.output("y", x / sqrt(mean(x * x, {1}, true) + 1e-5));
  const Tensors inputs = {floats({1, 8}, {2e19, 1, 2, 3, 4, 5, 6, 7})};
  CHECK(gpu.expected(g, inputs) == Numbers(8, 0));
  CHECK(gpu.run(g, inputs) == Numbers(8, 0));
}

TEST_CASE("an unfused norm whose rows do not fit the kernel runs as its nodes") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {3, 4, 5});
  g.output("y", x / sqrt(mean(x * x, {0, 2}, true) + 1e-5));
  CHECK(kernels_of(g, {waves(SW_F32, x.shape())}, 1e-6).size() > 1);
}

TEST_CASE("a convolution whose windows tile the image is a product") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 3, 9, 6});
  g.output("y", conv(x, g.constant(wholes({5, 3, 4, 2}, 1)), {.strides = {4, 2}}));
  CHECK(std::ranges::count(kernels_of(g, {wholes(x.shape())}), "cuBLAS") == 1);
}

TEST_CASE("what many chains read is computed once") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 8});
  const Value mask = iota(g, SW_I64, x.shape(), 1) < g.input("length", SW_I64, {});
  Value y = x;
  for (int layer = 0; layer < 3; ++layer) y = softmax(select(mask, y, -9.0));
  g.output("y", y);
  const Names names = kernels_of(g, {wholes(x.shape()), Tensor::of<int64_t>({}, {5})}, 1e-6);
  CHECK(std::ranges::count(names, "chain") == 1);
}

TEST_CASE("what each layer computes again is computed once") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 8});
  const Value table = g.constant(wholes({5, 8}));
  const Value rows = g.input("rows", SW_I64, {2});
  Value y = x;
  for (const double factor : {2, 2, 3}) y = softmax(y) + softmax(gather(table, rows, 0) * factor);
  g.output("y", y);
  const Names names = kernels_of(g, {wholes(x.shape()), Tensor::of<int64_t>({2}, {4, 1})}, 1e-6);
  CHECK(std::ranges::count(names, "gather") == 1);
  CHECK(std::ranges::count(names, "fixed chain") == 2 + 3);
}

TEST_CASE("a norm keeps large and equal elements, and a pool a long sum") {
  const Graph norm;
  const Value one = full(norm, SW_F32, {768}, 1);
  norm.output("y", layer_norm(norm.input("x", SW_F32, {768}), one, one));
  kernels_of(norm, {waves(SW_F32, {768}, 0, 2e18)}, 1e-6);
  kernels_of(norm, {floats({768}, Numbers(768, 1000.1))});
  const Graph pool;
  pool.output("y", avg_pool(pool.input("x", SW_F32, {1, 1, 200, 200}), {200, 200}));
  kernels_of(pool, {floats({1, 1, 200, 200}, Numbers(40000, 0.1))}, 1e-6);
}

TEST_CASE("a product that is read late, or only written out, keeps no layer's values until then") {
  const bool is_read_late = GENERATE(false, true);
  const auto bytes_for = [&](int layers) {
    const Simulated gpu;
    const Graph g;
    Value x = g.input("x", SW_F32, {1, 4096});
    Values products;
    for (int i = 0; i < layers; ++i) {
      x = softmax(x);
      products.push_back(matmul(x, transpose(x, {1, 0})));
    }
    if (is_read_late) products = {concat(products, 0)};
    for (const Value& y : products) g.output(std::to_string(&y - products.data()), y);
    const Device device = gpu.open();
    const Executable executable(gpu.context, g, {.devices = {device}});
    const Stream stream;
    executable.run(stream, {waves(SW_F32, {1, 4096})});
    sw_memory_figures figures{sizeof figures};
    check(sw_device_memory(device.get(), &figures));
    return figures.in_use;
  };
  CHECK(bytes_for(60) - bytes_for(20) < 40 * 4096);
}
