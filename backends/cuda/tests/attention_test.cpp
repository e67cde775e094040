// Which kernel attention gets, and the corners that the suite's cases do not reach.
#include <catch2/generators/catch_generators.hpp>

#include "fixture.hpp"

namespace {

Value attend(const Value& q, const Value& k, const Value& v) {
  return apply(SW_OP_ATTENTION, {q, k, v}, {{"scale", 0.25}, {"causal", SW_CAUSAL_NONE}});
}

}  // namespace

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

TEST_CASE("unfused attention takes only a kernel that means the same") {
  enum Kind { fits, rounds_scores, scales_queries, stays_wide, saturates, old_card };
  const Kind kind = GENERATE(fits, rounds_scores, scales_queries, stays_wide, saturates, old_card);
  CAPTURE(kind);
  const Graph g;
  const auto operand = [&](const char* name, const Shape& shape) {
    const Value x = g.input(name, SW_F16, shape);
    return kind == rounds_scores ? x : cast(x, SW_F32);
  };
  const Value q = operand("q", {5, 2});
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
  const Tensors inputs = {Tensor::from_doubles(SW_F16, {5, 2}, Numbers(10, 1)),
                          Tensor::from_doubles(SW_F16, {2, 2}, {2048, 2048, 0, 1}),
                          Tensor::from_doubles(SW_F16, {2, 1}, {0, 1})};
  const Names names = kernels_of(g, inputs, 1e-3, {.capability = kind == old_card ? 75 : 80});
  CHECK(std::ranges::count(names, "attention") == (kind == fits ? 1 : 0));
  CHECK(std::ranges::count(names, "tiled attention") ==
        (kind != fits && kind != rounds_scores ? 1 : 0));
}

TEST_CASE("unfused attention in f32 is one launch, with its factors, its masks and its guard") {
  const int64_t queries = GENERATE(3, 70);
  const int64_t depth = GENERATE(8, 72);
  const Graph g;
  const Shape scores_shape = {2, queries, 131};
  Tensors inputs;
  const auto input = [&](const Tensor& x) {
    inputs.push_back(x);
    return g.input("x" + std::to_string(inputs.size()), x.dtype(), x.shape());
  };
  const Value q = input(waves(SW_F32, {2, queries, depth}));
  const Value k = input(waves(SW_F32, {2, 131, depth}, 1));
  const Value v = input(waves(SW_F32, {2, 131, depth}, 2));
  const Value bias = input(waves(SW_F32, {131}, 3));
  // The second query sees no key.
  Numbers seen(queries * 131);
  for (size_t i = 0; i < seen.size(); ++i) seen[i] = i / 131 != 1 && i % 3 != 0 ? 1 : 0;
  const Value mask =
      broadcast(input(Tensor::from_doubles(SW_BOOL, {queries, 131}, seen)), scores_shape);
  const Value scores = matmul(q * 0.3, transpose(k, {0, 2, 1}) * 0.7) * 0.5;
  const Value weights = softmax(select(mask, scores + bias, -HUGE_VAL));
  g.output("y", matmul(select(not_equal(weights, weights), 0.0, weights), v));
  CHECK(kernels_of(g, inputs, 2e-6) == Names{queries == 3 ? "token attention" : "tiled attention"});
}

TEST_CASE("each kernel keeps a cache's lengths and window, and reads nothing past them") {
  const auto [dtype, queries, kernel] =
      GENERATE(table<sw_dtype, int64_t, std::string>({{SW_F32, 2, "token attention"},
                                                      {SW_F16, 1, "token attention"},
                                                      {SW_F32, 67, "tiled attention"},
                                                      {SW_BF16, 21, "attention"}}));
  const int64_t window = GENERATE(0, 40);
  const int64_t causal = GENERATE(as<int64_t>(), SW_CAUSAL_NONE, SW_CAUSAL_BOTTOM_RIGHT);
  CAPTURE(kernel, window, causal);
  const Ints lengths = {150, 0, 9};
  const Shape cache_shape = {3, 2, 160, 16};
  const auto cache = [&](sw_dtype type, int seed) {
    Numbers numbers = waves(type, cache_shape, seed).to_doubles();
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      if (i / 16 % 160 >= lengths[i / (2 * 160 * 16)]) numbers[i] = NAN;
    }
    return Tensor::from_doubles(type, cache_shape, numbers);
  };
  const Tensors inputs = {waves(dtype, {3, 4, queries, 16}), cache(dtype, 1), cache(dtype, 2),
                          Tensor::of({3}, lengths)};
  const Graph g;
  Values x;
  for (const Tensor& given : inputs)
    x.push_back(g.input("x" + std::to_string(x.size()), given.dtype(), given.shape()));
  const Value y =
      apply(SW_OP_CACHE_ATTENTION, x, {{"scale", 0.25}, {"causal", causal}, {"window", window}});
  g.output("y", transpose(y, {0, 2, 1, 3}));
  CHECK(kernels_of(g, inputs, dtype == SW_F32 ? 2e-6 : 8e-3) == Names{kernel});
}

TEST_CASE("a block that takes one query after another keeps them apart") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {300, 1, 40});
  const Value k = g.input("k", SW_F32, {300, 33, 40});
  g.output("y", attend(x, k, k));
  CHECK(kernels_of(g, {waves(SW_F32, x.shape()), waves(SW_F32, k.shape(), 1)}, 2e-6) ==
        Names{"token attention"});
}

TEST_CASE("a transformer's layer is eight launches") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F16, SW_F32);
  constexpr int64_t batch = 2, tokens = 37, heads = 2, depth = 16, width = heads * depth;
  const Graph g;
  int seed = 0;
  const auto weight = [&](const Shape& shape) {
    return g.constant(waves(dtype, shape, ++seed, 0.3));
  };
  const auto dense = [&](const Value& x, int64_t size) {
    return matmul(x, weight({x.shape().back(), size})) + weight({size});
  };
  const auto norm = [&](const Value& x) { return layer_norm(x, weight({width}), weight({width})); };
  const Value x = g.input("x", dtype, {batch, tokens, width});
  const Value all = transpose(reshape(dense(norm(x), 3 * width), {batch, tokens, 3 * heads, depth}),
                              {0, 2, 1, 3});
  const Value mixed =
      attend(slice(all, 1, 0, heads), slice(all, 1, heads, heads), slice(all, 1, 2 * heads, heads));
  const Value y = x + dense(reshape(transpose(mixed, {0, 2, 1, 3}), x.shape()), width);
  g.output("y", y + dense(gelu(dense(norm(y), 4 * width)), width));
  CHECK(kernels_of(g, {waves(dtype, x.shape())}, 5e-3) ==
        Names{"rows", "cuBLASLt", dtype == SW_F16 ? "attention" : "tiled attention", "cuBLASLt",
              "rows", "cuBLASLt", "fixed chain", "cuBLASLt"});
}

TEST_CASE("attention reads heads that a group shares in place") {
  const Graph g;
  const Value k = g.input("k", SW_BF16, {1, 2, 1, 9, 8});
  const Value shared = reshape(broadcast(k, {1, 2, 3, 9, 8}), {1, 6, 9, 8});
  g.output("y", attend(g.input("q", SW_BF16, {1, 6, 1, 8}), shared, shared));
  CHECK(kernels_of(g, {waves(SW_BF16, k.shape()), waves(SW_BF16, {1, 6, 1, 8}, 1)}, 1e-2) ==
        Names{"token attention"});
}

TEST_CASE("attention keeps an infinite value, and does not overflow on large ones") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_BF16, SW_F32);
  const int64_t queries = GENERATE(1, 5);
  const Simulated gpu;
  const Graph g;
  const Value zeros = g.input("zeros", dtype, {5, 1});
  g.output("y",
           attend(slice(zeros, 0, 0, queries), slice(zeros, 0, 0, 3), g.input("v", dtype, {3, 2})));
  const Tensor v = Tensor::from_doubles(dtype, {3, 2}, {INFINITY, 0x1p127, 1, 0x1p127, 2, 0x1p127});
  Numbers y = gpu.run(g, {waves(dtype, {5, 1}, 0, 0), v});
  y.resize(2);
  CHECK(y == Numbers{INFINITY, 0x1p127});
}
