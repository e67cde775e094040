// Where oneDNN or SLEEF, left alone, would break the semantics.
#include "harness.hpp"

namespace samewise::testing {
namespace {

int64_t nan_count(const Numbers& numbers) {
  return std::ranges::count_if(numbers, [](double number) { return std::isnan(number); });
}

// The function of each number, in a vector's body and in its tail.
template <class Function>
void check_each(const Numbers& numbers, const Numbers& expected, Function function,
                sw_dtype dtype = SW_F32) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    CAPTURE(numbers[i]);
    Trial t;
    t.output(function(t.input({19}, Numbers(19, numbers[i]), dtype)));
    for (const double actual : t.run(t.compile())) {
      const bool close = std::abs(actual / expected[i] - 1) < 5e-7 && dtype == SW_F32;
      CAPTURE(actual);
      REQUIRE((close || same({actual}, {expected[i]})));
    }
  }
}

}  // namespace

TEST_CASE("a NaN passes a fused relu or clip, whichever thread meets it") {
  for (const bool clips : {false, true}) {
    Trial t;
    const Tensor image = whole_numbers({1, 16, 32, 32});
    const Value y =
        conv(t.input(image), t.constant({16, 16, 1, 1})) + abs(t.input({1, 16, 32, 32}));
    t.output(clips ? clip(y, 0.0, 6.0) : relu(y));
    const Executable executable = t.compile();
    CHECK(std::ranges::count(notes().steps, clips ? "conv+add+clip" : "conv+add+relu") == 1);
    for (const int place : {0, 32 * 32 - 1}) {
      image.elements<float>()[place] = NAN;
      CHECK(nan_count(t.run(executable)) == 16);
      CHECK(same(t.run(executable), t.expected()));
      image.elements<float>()[place] = 1;
    }
    CHECK(t.run(executable) == t.expected());
  }
}

TEST_CASE("a NaN in another step does not make a run start again") {
  Trial t;
  const Value x = t.input({1, 16, 64, 64});
  const Value first = relu(conv(x, t.constant({16, 16, 1, 1})));
  t.output(sqrt(x));
  t.check(relu(conv(first, t.constant({16, 16, 1, 1}))));
  CHECK(notes().restarts == 0);
}

TEST_CASE("a NaN that a sum makes passes its fused relu") {
  Trial t;
  const Value x = t.input({2, 2}, {INFINITY, -INFINITY, -INFINITY, 1});
  CHECK(same(t.check(relu(matmul(x, t.constant({2, 1}, {1, 1})))), {NAN, 0}));
}

TEST_CASE("relu, clip, maximum and minimum pass a NaN on either side") {
  check_each({NAN}, {NAN}, [](const Value& x) { return relu(x); });
  check_each({NAN}, {NAN}, [](const Value& x) { return clip(x, -2.0, 2.0); });
  check_each({NAN}, {NAN}, [](const Value& x) { return maximum(x, 1.0); });
  check_each({NAN}, {NAN}, [](const Value& x) { return minimum(1.0, x); });
}

TEST_CASE("functions hold at the ends of their ranges") {
  const double tiny = 0x1p-140;
  const double huge = 0x1p127;
  check_each({NAN, -87, 88.5, 200, -INFINITY}, {NAN, std::exp(-87), std::exp(88.5), INFINITY, 0},
             [](const Value& x) { return exp(x); });
  check_each({tiny, 1 + 0x1p-23}, {std::log(tiny), std::log1p(0x1p-23)},
             [](const Value& x) { return log(x); });
  check_each({INFINITY, -INFINITY}, {INFINITY, 0}, [](const Value& x) { return gelu(x); });
  check_each({-20}, {std::log1p(std::exp(-20))}, [](const Value& x) { return softplus(x); });
  check_each({huge}, {std::sin(huge)}, [](const Value& x) { return sin(x); });
  check_each({huge}, {std::log1p(huge)}, [](const Value& x) { return log1p(x); });
  check_each({huge}, {std::asinh(huge)}, [](const Value& x) { return asinh(x); });
  check_each({huge}, {std::acosh(huge)}, [](const Value& x) { return acosh(x); });
  check_each({-89}, {std::sinh(-89)}, [](const Value& x) { return sinh(x); });
  check_each({89}, {std::cosh(89)}, [](const Value& x) { return cosh(x); });
}

TEST_CASE("integers do not pass through a float") {
  check_each({16777217}, {16777218}, [](const Value& x) { return x + 1.0; }, SW_I32);
}

TEST_CASE("casts saturate, keep subnormals and round once") {
  const auto to = [](sw_dtype dtype) { return [=](const Value& x) { return cast(x, dtype); }; };
  check_each({3e9, NAN}, {2147483647, 0}, to(SW_I32), SW_BF16);
  check_each({0x1p-130}, {0x1p-130}, to(SW_BF16));
  check_each({2049.0000001, 65520, 0x1p-24}, {2050, INFINITY, 0x1p-24}, to(SW_F16), SW_F64);
}

TEST_CASE("max_pool passes NaN and -inf") {
  Trial t;
  const Value x = t.input({1, 1, 6}, {NAN, 2, 2, NAN, -INFINITY, -INFINITY});
  CHECK(same(t.check(max_pool(x, {2})), {NAN, NAN, -INFINITY}));
}

TEST_CASE("one NaN makes a whole row of softmax NaN") {
  Trial t;
  CHECK(nan_count(t.check(softmax(t.input({4}, {1, NAN, 2, 3})))) == 4);
}

TEST_CASE("an 8-bit matmul does not saturate") {
  Trial t;
  const Values operands = {t.input({1, 64}, Numbers(64, 255), SW_U8),
                           t.input({64, 1}, Numbers(64, 127), SW_I8), t.input({}, {0}, SW_U8),
                           t.input({}, {0}, SW_I8)};
  CHECK(t.check(apply(SW_OP_MATMUL, operands, {{"result_type", SW_I32}})) ==
        Numbers{255 * 127 * 64});
}

TEST_CASE("a depthwise convolution adds to rows that are not aligned") {
  Trial t;
  const Value y = conv(t.input({1, 17, 3, 9}), t.constant({17, 1, 1, 3}), {.groups = 17});
  t.check(y + t.input(y.shape()));
}

TEST_CASE("a strided pointwise convolution and its gradients take odd channel counts") {
  Trial t;
  const ConvOptions strided{.strides = {2, 1}};
  const Value x = t.input({3, 5, 6, 10});
  const Value w = t.constant({3, 5, 1, 1});
  const Value y = conv(x, w, strided);
  Attributes attributes = attributes_of(*t.graph.nodes().back());
  attributes.emplace_back("kernel_size", Ints{1, 1});
  t.output(apply(SW_OP_CONV_WEIGHT_GRAD, {x, y}, attributes));
  t.check(conv_transpose(y, w, {6, 10}, strided));
}

TEST_CASE("a sum of no terms is zero, and the nodes after it still run") {
  Trial t;
  CHECK(t.check(matmul(t.input({2, 0}), t.input({0, 3})) + 1.0) == Numbers(6, 1));
}

}  // namespace samewise::testing
