// Which kernels a graph gets, and the corners of the fast ones that the suite's cases do not reach.
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "fixture.hpp"
#include "plan/plan.hpp"

namespace {

using Names = std::vector<std::string>;

// Checks the result against the reference's, within that share of its largest element.
Names kernels_of(const Graph& graph, const Tensors& inputs, double tolerance = 0,
                 const simulator::Setup& setup = {}) {
  const Simulated gpu(setup);
  Names names;
  const Stream stream(0, {}, [&](const sw_timing& timing) {
    if (*timing.device != 0 && timing.end_ns > timing.begin_ns) names.emplace_back(timing.kernel);
  });
  const Executable executable(gpu.context, graph, {.devices = {gpu.open()}});
  const Numbers y = executable.run(stream, inputs)[0].to_doubles();
  const Numbers right = gpu.expected(graph, inputs);
  double largest = 0;
  for (const double x : right) largest = std::max(largest, std::abs(x));
  CHECK(largest > 0);
  CHECK(std::ranges::equal(
      y, right, [&](double a, double b) { return std::abs(a - b) <= tolerance * largest; }));
  return names;
}

Tensor waves(sw_dtype dtype, const Shape& shape, int seed = 0, double size = 2) {
  Numbers numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = size * std::sin(static_cast<double>(i * i % 1009 + seed));
  return Tensor::from_doubles(dtype, shape, numbers);
}

Value attend(const Value& q, const Value& k, const Value& v) {
  return apply(SW_OP_ATTENTION, {q, k, v}, {{"scale", 0.25}, {"causal", SW_CAUSAL_NONE}});
}

}  // namespace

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

TEST_CASE("unfused attention on widened operands is one launch, with the bits of the op") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F16, SW_BF16);
  const bool has_bias = GENERATE(false, true);
  const std::vector<Shape> shapes = {{2, 3, 19, 16}, {2, 3, 37, 16}, {2, 3, 37, 24}, {19, 37}};
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(waves(dtype, shape, std::ssize(inputs)));
  const auto graph_of = [&](bool is_whole) {
    const Graph g;
    Values x;
    for (const Shape& shape : shapes)
      x.push_back(g.input("x" + std::to_string(x.size()), dtype, shape));
    if (is_whole) {
      x[3] = broadcast(x[3], {2, 3, 19, 37});
      if (!has_bias) x.pop_back();
      g.output("y", apply(SW_OP_ATTENTION, x, {{"scale", 0.25}, {"causal", SW_CAUSAL_NONE}}));
      return g;
    }
    for (Value& operand : x) operand = cast(operand, SW_F32);
    const Value scores = matmul(x[0], transpose(x[1], {0, 1, 3, 2})) * 0.25;
    g.output("y", cast(matmul(softmax(has_bias ? scores + x[3] : scores), x[2]), dtype));
    return g;
  };
  const Names names = kernels_of(graph_of(false), inputs, dtype == SW_F16 ? 1e-3 : 8e-3);
  CHECK(names == kernels_of(graph_of(true), inputs, 8e-3));
  CHECK(names[0] == "attention");
  const Simulated gpu;
  CHECK(gpu.run(graph_of(false), inputs) == gpu.run(graph_of(true), inputs));
}

TEST_CASE("unfused attention keeps its nodes where the kernel would mean something else") {
  enum Kind { fits, rounds_scores, scales_queries, stays_wide, saturates, old_card };
  const Kind kind = GENERATE(fits, rounds_scores, scales_queries, stays_wide, saturates, old_card);
  CAPTURE(kind);
  const Graph g;
  const auto operand = [&](const char* name, const Shape& shape) {
    const Value x = g.input(name, SW_F16, shape);
    return kind == rounds_scores ? x : cast(x, SW_F32);
  };
  const Value q = operand("q", {1, 2});
  const Value k = operand("k", {2, 2});
  const Value weights = softmax(matmul(kind == scales_queries ? q * 0.3 : q, k));
  Value y = matmul(weights, operand("v", {2, 1}));
  if (kind != stays_wide && kind != rounds_scores) {
    const int64_t overflow = kind == saturates ? SW_OVERFLOW_SATURATE : SW_OVERFLOW_INFINITY;
    y = apply(SW_OP_CAST, {y},
              {{"to", SW_F16}, {"rounding", SW_ROUND_HALF_TO_EVEN}, {"overflow", overflow}});
  }
  g.output("y", y);
  // The scores are 2048 and 2049, which are equal in f16.
  const Tensors inputs = {Tensor::from_doubles(SW_F16, {1, 2}, {1, 1}),
                          Tensor::from_doubles(SW_F16, {2, 2}, {2048, 2048, 0, 1}),
                          Tensor::from_doubles(SW_F16, {2, 1}, {0, 1})};
  const Names names = kernels_of(g, inputs, 1e-3, {.capability = kind == old_card ? 75 : 80});
  CHECK(std::ranges::count(names, "attention") == (kind == fits ? 1 : 0));
}

TEST_CASE("a transformer's layer in f16 is eight launches") {
  constexpr int64_t batch = 2, tokens = 37, heads = 2, depth = 16, width = heads * depth;
  const Graph g;
  int seed = 0;
  const auto weight = [&](const Shape& shape) {
    return g.constant(waves(SW_F16, shape, ++seed, 0.3));
  };
  const auto dense = [&](const Value& x, int64_t size) {
    return matmul(x, weight({x.shape().back(), size})) + weight({size});
  };
  const auto norm = [&](const Value& x) { return layer_norm(x, weight({width}), weight({width})); };
  const Value x = g.input("x", SW_F16, {batch, tokens, width});
  const Value all = transpose(reshape(dense(norm(x), 3 * width), {batch, tokens, 3 * heads, depth}),
                              {0, 2, 1, 3});
  const Value mixed =
      attend(slice(all, 1, 0, heads), slice(all, 1, heads, heads), slice(all, 1, 2 * heads, heads));
  const Value y = x + dense(reshape(transpose(mixed, {0, 2, 1, 3}), x.shape()), width);
  g.output("y", y + dense(gelu(dense(norm(y), 4 * width)), width));
  CHECK(kernels_of(g, {waves(SW_F16, x.shape())}, 5e-3) == Names{"rows", "cuBLASLt", "attention",
                                                                 "cuBLASLt", "rows", "cuBLASLt",
                                                                 "fixed chain", "cuBLASLt"});
}

TEST_CASE("attention reads heads that a group shares in place") {
  const Graph g;
  const Value k = g.input("k", SW_BF16, {1, 2, 1, 9, 8});
  const Value shared = reshape(broadcast(k, {1, 2, 3, 9, 8}), {1, 6, 9, 8});
  g.output("y", attend(g.input("q", SW_BF16, {1, 6, 1, 8}), shared, shared));
  CHECK(kernels_of(g, {waves(SW_BF16, k.shape()), waves(SW_BF16, {1, 6, 1, 8}, 1)}, 1e-2) ==
        Names{"attention"});
}

TEST_CASE("attention keeps an infinite value, and does not overflow on large ones") {
  const Simulated gpu;
  const Graph g;
  const Value zeros = g.input("zeros", SW_BF16, {3, 1});
  g.output("y", attend(slice(zeros, 0, 0, 1), zeros, g.input("v", SW_BF16, {3, 2})));
  const Tensor v =
      Tensor::from_doubles(SW_BF16, {3, 2}, {INFINITY, 0x1p127, 1, 0x1p127, 2, 0x1p127});
  CHECK(gpu.run(g, {waves(SW_BF16, {3, 1}, 0, 0), v}) == Numbers{INFINITY, 0x1p127});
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
