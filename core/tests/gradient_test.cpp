// Kinks, and the behaviour of sw_graph_add_gradients as a whole.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <samewise/cpp/array.hpp>
#include <samewise/cpp/control.hpp>
#include <samewise/cpp/executable.hpp>
#include <samewise/cpp/grad.hpp>

namespace samewise::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Rows = std::vector<std::vector<double>>;
using In = const Values&;

constexpr double inf = INFINITY;
constexpr double nan = NAN;

// The gradients of the sum of f, by vectors of these numbers. With and without composites.
Rows slopes(const std::function<Value(In)>& f, const Rows& point, sw_dtype dtype = SW_F64) {
  static const Context context;
  const Graph graph;
  Values inputs;
  Tensors tensors;
  for (const std::vector<double>& row : point) {
    inputs.push_back(graph.input("", dtype, {std::ssize(row)}));
    tensors.push_back(Tensor::from_doubles(dtype, {std::ssize(row)}, row));
  }
  for (const Value& gradient : grad(f(inputs), inputs)) graph.output("", gradient);
  const auto run = [&](uint64_t flags) {
    CompileOptions options{.devices = {context.open("reference")}};
    options.flags = flags;
    Rows rows;
    for (const Tensor& row : Executable(context, graph, options).run(Stream(1), tensors)) {
      rows.push_back(row.to_doubles());
    }
    return rows;
  };
  Rows whole = run(0);
  CHECK(whole == run(SW_COMPILE_EXPAND_COMPOSITES));
  return whole;
}

Value running(const Value& x, int64_t reduction) {
  return apply(SW_OP_CUMULATIVE, {x},
               {{"reduction", reduction},
                {"axis", 0},
                {"exclusive", false},
                {"reverse", false},
                {"result_type", x.dtype()}});
}

}  // namespace

TEST_CASE("relu and abs give 0 at 0, and leaky_relu its slope") {
  const Rows x = {{-1, -0.0, 0, 1, nan}};
  CHECK(slopes([](In v) { return relu(v[0]); }, x) == Rows{{0, 0, 0, 1, 1}});
  CHECK(slopes([](In v) { return abs(v[0]); }, x) == Rows{{-1, 0, 0, 1, 0}});
  CHECK(slopes([](In v) { return leaky_relu(v[0], 0.25); }, x) ==
        Rows{{0.25, 0.25, 0.25, 1, 0.25}});
}

TEST_CASE("round and sign give 0") {
  CHECK(slopes([](In v) { return round(v[0]) + sign(v[0]); }, {{0, 0.5, 1}}) == Rows{{0, 0, 0}});
}

TEST_CASE("clip passes at its bounds") {
  CHECK(slopes([](In v) { return clip(v[0], v[1], v[2]); },
               {{-1, 0, 1, 2, 5, nan}, {0, 0, 0, 0, 7, 0}, {1, 1, 1, 1, 6, 1}}) ==
        Rows{{0, 1, 1, 0, 0, 0}, {1, 0, 0, 0, 0, 0}, {0, 0, 0, 1, 1, 0}});
}

TEST_CASE("maximum, minimum and reduce split evenly among ties") {
  const Rows pairs = {{1, 2, 3, nan}, {2, 2, 2, 2}};
  CHECK(slopes([](In v) { return maximum(v[0], v[1]); }, pairs) ==
        Rows{{0, 0.5, 1, 1}, {1, 0.5, 0, 1}});
  CHECK(slopes([](In v) { return minimum(v[0], v[1]); }, pairs) ==
        Rows{{1, 0.5, 0, 1}, {0, 0.5, 1, 1}});
  const auto largest = [](In v) { return reduce(v[0], SW_REDUCE_MAX, {0}); };
  CHECK(slopes(largest, {{3, 1, 3, 3, 3}}) == Rows{{0.25, 0, 0.25, 0.25, 0.25}});
  CHECK(slopes(largest, {{-inf, -inf}}) == Rows{{0.5, 0.5}});
  CHECK(slopes(largest, {{1, nan, nan}}) == Rows{{0, 0.5, 0.5}});
}

TEST_CASE("max_pool feeds the first maximum, and never the padding") {
  const auto pooled = [](In v) {
    return max_pool(reshape(v[0], {1, 1, 2, -1}), {2, 2}, {.strides = {2, 2}, .pad_low = {0, 1}});
  };
  CHECK(slopes(pooled, {{-inf, 1, 5, 0, nan, -inf, 5, 5, nan, 9}}) ==
        Rows{{1, 0, 1, 0, 1, 0, 0, 0, 0, 0}});
}

TEST_CASE("a running maximum feeds the latest of equal elements, and top_k the first") {
  CHECK(slopes([](In v) { return running(v[0], SW_REDUCE_MAX); }, {{2, 1, 2, 0}}) ==
        Rows{{2, 0, 2, 0}});
  const auto best = [](In v) {
    return apply(SW_OP_TOP_K, v, {{"axis", 0}, {"k", 1}, {"largest", true}});
  };
  CHECK(slopes(best, {{1, 2, 2}}) == Rows{{0, 1, 0}});
}

TEST_CASE("no NaN is made of a zero or of what was not chosen") {
  CHECK(slopes([](In v) { return pow(v[0], v[1]); }, {{0, 0, 0}, {0, 1, 2}}) ==
        Rows{{0, 1, 0}, {0, 0, 0}});
  CHECK(slopes([](In v) { return pow(v[0], 0); }, {{inf, nan, 1e-320}}) == Rows{{0, 0, 0}});
  CHECK(slopes([](In v) { return atan2(v[0], v[1]); }, {{0}, {0}}) == Rows{{0}, {0}});
  CHECK(slopes([](In v) { return sqrt(relu(v[0])); }, {{-1, 0, 4}}) == Rows{{0, 0, 0.25}});
  CHECK(slopes([](In v) { return reduce(v[0], SW_REDUCE_PRODUCT, {0}); }, {{2, 0, 3}}) ==
        Rows{{0, 6, 0}});
  CHECK(slopes([](In v) { return running(v[0], SW_REDUCE_PRODUCT); }, {{0, 1e200, 1e200, 1e200}}) ==
        Rows{{inf, 0, 0, 0}});
  CHECK(slopes([](In v) { return v[0] / v[1]; }, {{0}, {0x1p-600}}) == Rows{{0x1p600}, {0}});
  const auto masked = [](In v) { return slice(log_softmax(v[0]), 0, 0, 1); };
  CHECK(slopes(masked, {{0, -inf}}) == Rows{{0, 0}});
}

TEST_CASE("smooth activations have their limits far out") {
  const Rows far = {{-1e300, 1e300}};
  CHECK(slopes([](In v) { return sigmoid(v[0]) + tanh(v[0]); }, far) == Rows{{0, 0}});
  CHECK(slopes([](In v) { return softplus(v[0]) + silu(v[0]); }, far) == Rows{{0, 2}});
  CHECK(slopes([](In v) { return gelu(v[0]) + gelu(v[0], SW_GELU_TANH); }, far) == Rows{{0, 2}});
  CHECK(slopes([](In v) { return softplus(v[0]); }, {{0}}) == Rows{{0.5}});
}

TEST_CASE("a cast passes a gradient between floats, unless it saturates") {
  const auto narrowed = [](In v) {
    return apply(
        SW_OP_CAST, v,
        {{"to", SW_F16}, {"rounding", SW_ROUND_HALF_TO_EVEN}, {"overflow", SW_OVERFLOW_SATURATE}});
  };
  CHECK(slopes(narrowed, {{1, -65504, 1e5}}) == Rows{{1, 1, 0}});
  CHECK(slopes([](In v) { return cast(cast(v[0], SW_I32), SW_F32); }, {{1.5}}) == Rows{{0}});
}

TEST_CASE("the uses of a shared value add up, in f32 for a 16-bit one") {
  const auto often = [](In v) {
    Value total = v[0];
    for (int i = 1; i < 512; ++i) total = total + v[0];
    return total;
  };
  CHECK(slopes(often, {{1}}, SW_BF16) == Rows{{512}});
}

TEST_CASE("a 16-bit matmul with an f32 result keeps a gradient that 16 bits cannot hold") {
  const auto scaled = [](In v) {
    const Values matrices = {reshape(v[0], {1, 1}), reshape(v[1], {1, 1})};
    return apply(SW_OP_MATMUL, matrices, {{"result_type", SW_F32}}) * 0x1p20;
  };
  CHECK(slopes(scaled, {{0x1p-10}, {0x1p-12}}, SW_F16) == Rows{{256}, {1024}});
}

TEST_CASE("stop_gradient cuts one path, and an unused input gets zeros") {
  CHECK(slopes([](In v) { return v[0] * stop_gradient(v[0]); }, {{3}, {1, 2}}) ==
        Rows{{3}, {0, 0}});
}

TEST_CASE("any value may be differentiated by, and gradients again") {
  const auto by_both = [](In v) {
    const Value square = v[0] * v[0];
    const Values first = grad(square * square, {square, v[0]});
    return first[0] + grad(first[1], v)[0];  // 2 x^2 + 12 x^2
  };
  CHECK(slopes(by_both, {{2}}) == Rows{{56}});
}

TEST_CASE("a custom composite is differentiated through its definition") {
  const Graph inner;
  const Value a = inner.input("a", SW_F64, {1});
  const Value b = inner.input("b", SW_F64, {1});
  inner.output("product", a * b + stop_gradient(a));
  inner.output("same", a);
  const auto twice = [&](In v) {
    const Values y = v[0].graph().add_custom("test.pair", 1, inner, {v[0], v[0] * 2});
    return y[0] + y[1];
  };
  CHECK(slopes(twice, {{3}}) == Rows{{13}});
}

TEST_CASE("a long chain takes no stack, and a fixed number of nodes for each link") {
  const Graph graph;
  const Value x = graph.input("x", SW_F32, {});
  Value y = x;
  constexpr size_t links = 30000;
  for (size_t i = 0; i < links; ++i) y = apply(SW_OP_MUL, {y, y});
  grad(y, {x});
  CHECK(graph.nodes().size() == 4 * links);
}

TEST_CASE("a bad request names its cause, and leaves the graph as it was") {
  const Graph graph;
  const Value x = graph.input("x", SW_F16, {2});
  const Value i = graph.input("i", SW_I32, {2});
  graph.name_nodes("pun");
  const Value y = exp(apply(SW_OP_BITCAST, {x}, {{"to", SW_BF16}}));
  CHECK_THROWS_WITH(grad(y, {x}), ContainsSubstring("bitcast \"pun\": it has no gradient"));
  CHECK_THROWS_WITH(grad(i, {x}), ContainsSubstring("output 0 is i32"));
  CHECK_THROWS_WITH(grad(y, {x, i}), ContainsSubstring("input 1 is i32"));
  CHECK_THROWS_WITH(grad(y, {Value()}), ContainsSubstring("input 0 is null"));
  CHECK_THROWS_WITH(grad({y}, {x}, {x}), ContainsSubstring("seed 0 is f16"));
  CHECK_THROWS_WITH(grad(y, {Graph().input("x", SW_F16, {2})}), ContainsSubstring("another graph"));
  CHECK(graph.nodes().size() == 2);
}

TEST_CASE("a scan of no trips passes no gradient to the work that was done before it") {
  const auto f = [](In x) {
    const auto step = [&](In v, In) { return Scanned{{v[0] * sqrt(x[1]), log(x[1])}, {v[1]}}; };
    const Scanned scanned = scan({x[0], sqrt(x[1])}, {}, step, {.length = 0});
    return scanned.carried[0] + sum(scanned.outputs[0], {0});
  };
  CHECK(slopes(f, {{3}, {0}}) == Rows{{1}, {0}});
  CHECK(slopes(f, {{3}, {-1}}) == Rows{{1}, {0}});
}

}  // namespace samewise::testing
