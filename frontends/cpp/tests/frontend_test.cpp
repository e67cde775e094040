#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <samewise/samewise.hpp>

using namespace samewise;
using Catch::Matchers::ContainsSubstring;
using Doubles = std::vector<double>;

namespace {

Tensor evaluate(const std::function<Value(const Value&)>& body, const Tensor& x) {
  const Context context;
  const Function function(context, [&](const Values& inputs) { return Values{body(inputs[0])}; },
                          {.devices = {context.open("reference")}});
  return function({x})[0];
}

}  // namespace

TEST_CASE("operators broadcast, and numbers take the value's type") {
  const Tensor x = Tensor::from_doubles(SW_BF16, {2, 2}, {1, 2, 3, 4});
  const Tensor y = evaluate([](const Value& v) { return 2 * v - sum(v, {-1}, true); }, x);
  CHECK(y.dtype() == SW_BF16);
  CHECK(y.to_doubles() == Doubles{-1, 1, -1, 1});
  CHECK(evaluate([](const Value& v) { return select(v > 2, v, 0); }, x).to_doubles() ==
        Doubles{0, 0, 3, 4});
}

TEST_CASE("an integer literal keeps all its bits, and one that does not fit is an error") {
  const int64_t odd = (int64_t{1} << 53) + 1;
  const Tensor x = Tensor::of<int64_t>({1}, {-9});
  CHECK(evaluate([&](const Value& v) { return v / 4 + odd; }, x).to_vector<int64_t>()[0] ==
        odd - 2);
  CHECK_THROWS_WITH(evaluate([](const Value& v) { return v * 0.5; }, x),
                    ContainsSubstring("is no i64"));
  CHECK_THROWS_WITH(evaluate([](const Value& v) { return v + (uint64_t{1} << 63U); }, x),
                    ContainsSubstring("is no i64"));
}

TEST_CASE("matmul follows NumPy's rules for vectors and batches") {
  const auto shape_of_product = [](const Shape& a, const Shape& b) {
    const Graph g;
    return matmul(g.input("a", SW_F32, a), g.input("b", SW_F32, b)).shape();
  };
  CHECK(shape_of_product({3}, {3}).empty());
  CHECK(shape_of_product({5, 2, 3}, {3}) == Shape{5, 2});
  CHECK(shape_of_product({3}, {5, 3, 4}) == Shape{5, 4});
  CHECK(shape_of_product({7, 1, 2, 3}, {5, 3, 4}) == Shape{7, 5, 2, 4});
  CHECK_THROWS_WITH(shape_of_product({2, 3}, {4, 5}), ContainsSubstring("3 columns"));
}

TEST_CASE("a pool's options are not read as the library's strides and padding") {
  const Value x = Graph().input("x", SW_F32, {1, 1, 4});
  CHECK(avg_pool(x, {2}, {}, true).shape() == Shape{1, 1, 2});
  CHECK(sw_node_attribute(x.graph().nodes().back(), "count_padding")->int_value == 1);
}

TEST_CASE("indices that only a run could check are refused, and leave no node behind") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {3});
  CHECK_THROWS_WITH(take(x, g.input("i", SW_I64, {})), ContainsSubstring("out_of_range"));
  CHECK(g.nodes().empty());
}

TEST_CASE("a call of the array library checks its arguments") {
  const Value x = Graph().input("x", SW_F32, {3});
  const auto call = [&](const char* name) { return detail::ArrayCall(name, Where(), &x.graph()); };
  CHECK_THROWS_WITH(call("nothing").results(), ContainsSubstring("no function \"nothing\""));
  CHECK_THROWS_WITH(call("exp").results(), ContainsSubstring("too few"));
  CHECK_THROWS_WITH(call("index").add(x).results(), ContainsSubstring("too few"));
  CHECK_THROWS_WITH(call("exp").add(x).add(x).results(), ContainsSubstring("too many"));
  CHECK_THROWS_WITH(call("reshape").add(x).add(x).results(), ContainsSubstring("wrong kind"));
  CHECK_THROWS_WITH(x + Value(), ContainsSubstring("\"b\" is empty"));
  CHECK_THROWS_WITH(x + Graph().input("y", SW_F32, {}), ContainsSubstring("another graph"));
  CHECK_THROWS_WITH(round(x, 99), ContainsSubstring("half_to_even"));
  CHECK_THROWS_WITH(concat({}), ContainsSubstring("no operand is a value"));
}

TEST_CASE("an error carries the user's source line, also from an operator") {
  const Graph g;
  const Value a = g.input("a", SW_F32, {2});
  const Value b = g.input("b", SW_I32, {2});
  const auto line_of = [](int line) { return "frontend_test.cpp:" + std::to_string(line); };
  CHECK_THROWS_WITH(a + b, ContainsSubstring(line_of(__LINE__)));
  CHECK_THROWS_WITH(reshape(a, {3}), ContainsSubstring(line_of(__LINE__)));
}

TEST_CASE(
    "a function is traced once for each shape, and forgets the one that was used longest ago") {
  const Context context;
  Ints traced;
  const Function function(
      context,
      [&](const Values& inputs) {
        traced.push_back(inputs[0].shape()[0]);
        return Values{-inputs[0]};
      },
      {.devices = {context.open("reference")}}, 2);
  for (const int64_t size : {1, 2, 1, 3, 1, 2}) {
    CHECK(function({Tensor::from_doubles(SW_F32, {size}, Doubles(size, 1))})[0].to_doubles() ==
          Doubles(size, -1));
  }
  CHECK(traced == Ints{1, 2, 3, 2});
}
