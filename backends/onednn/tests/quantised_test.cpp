// Networks on bytes: products with their requantisation, and what lies between them.
#include <random>

#include "harness.hpp"

namespace samewise::testing {
namespace {

int lowest_of(sw_dtype dtype) { return dtype == SW_U8 ? 0 : -128; }

// Within `reach` of the type's middle.
Tensor random_bytes(const Shape& shape, sw_dtype dtype, int reach = 128) {
  std::minstd_rand random(element_count(shape) + dtype);
  Numbers numbers(element_count(shape));
  for (double& number : numbers) {
    number = lowest_of(dtype) + 128 - reach + static_cast<int>(random() / 16 % (2 * reach));
  }
  return Tensor::from_doubles(dtype, shape, numbers);
}

// A tensor's parameters. The zero point is counted from the type's lowest value.
struct Steps {
  double scale;
  int zero;
  sw_dtype dtype = SW_I8;

  Value zero_in(const Graph& graph) const {
    return full(graph, dtype, {}, lowest_of(dtype) + zero);
  }
  Value real(const Value& q) const {
    return dequantize(q, full(q.graph(), SW_F32, {}, scale), zero_in(q.graph()));
  }
  Value bytes(const Value& x) const {
    return quantize(x, full(x.graph(), SW_F32, {}, scale), zero_in(x.graph()),
                    SW_ROUND_HALF_TO_EVEN);
  }
};

// A constant with `first`, `first * ratio` and `first * ratio^2` in turn.
Value in_turn(const Trial& t, const Shape& shape, double first, double ratio,
              sw_dtype dtype = SW_F32) {
  Numbers numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = first * std::pow(ratio, i % 3);
  return t.graph.constant(Tensor::from_doubles(dtype, shape, numbers));
}

// Powers of two, so that the reference's floats are exact too, and ties are many.
Value real_weights(const Trial& t, const Shape& shape, const Shape& scales) {
  return dequantize(t.graph.constant(random_bytes(shape, SW_I8)), in_turn(t, scales, 0x1p-8, 2),
                    full(t.graph, SW_I8, {}, 0));
}

struct Layer {
  int64_t channels, filters, taps, groups = 1, stride = 1, pad = taps / 2;

  Shape kernel() const { return {filters, channels / groups, taps, taps}; }
  ConvOptions options() const {
    return {
        .strides = {stride, stride}, .pad_low = {pad, pad}, .pad_high = {pad, 0}, .groups = groups};
  }
};

// Each width of a tile and of its last vector; words that need filling up; and depthwise filters.
constexpr Layer layers[] = {
    {8, 121, 1},        {12, 40, 3},     {3, 32, 3, 1, 2}, {2, 5, 2},          {1, 17, 3},
    {7, 64, 1, 1, 2},   {12, 6, 3, 3},   {6, 4, 3, 2},     {4, 9, 2, 1, 1, 3}, {144, 144, 3, 144},
    {50, 50, 3, 50, 2}, {21, 21, 5, 21}, {5, 15, 2, 5},    {3, 3, 1, 3, 1, 2}};

}  // namespace

TEST_CASE("a convolution of bytes is requantised in its own step") {
  struct Weights {
    sw_dtype dtype;
    int reach, zero;
  };
  // They take quads with VNNI, quads everywhere, and pairs.
  for (const Weights& w : {Weights{SW_I8, 128, 0}, Weights{SW_I8, 64, 0}, Weights{SW_U8, 128, 3}}) {
    for (const Layer& layer : layers) {
      CAPTURE(w.reach, w.zero, layer.channels, layer.filters);
      Trial t;
      const Steps x{1, layer.taps == 1 ? 0 : 77, w.dtype};
      ConvOptions options = layer.options();
      options.x_zero = x.zero_in(t.graph);
      options.w_zero = full(t.graph, w.dtype, {}, w.zero);
      const Value sums =
          conv(t.input(random_bytes({2, layer.channels, 7, 6}, x.dtype)),
               t.graph.constant(random_bytes(layer.kernel(), w.dtype, w.reach)), options);
      const Shape line = {layer.filters, 1, 1};
      const Value scaled =
          cast(sums + in_turn(t, line, 999, -3, SW_I32), SW_F32) * in_turn(t, line, 7e-4, 1.9);
      t.check(Steps{1, 100, x.dtype}.bytes(scaled));
      CHECK(std::ranges::count(notes().steps, "conv+add+cast+mul+quantize") == 1);
    }
  }
}

TEST_CASE("a few large weights among small ones do not saturate, whatever they meet") {
  // Without VNNI, two lines of the first share their sums of 16 bits, and those of the second
  // don't.
  for (const int reach : {20, 64}) {
    for (const Layer& layer : {Layer{100, 121, 1}, Layer{20, 40, 3}, Layer{36, 51, 3, 3, 2}}) {
      CAPTURE(reach, layer.channels);
      Numbers w = random_bytes(layer.kernel(), SW_I8, reach).to_doubles();
      const int64_t taps = layer.taps * layer.taps;
      // Runs of neighbouring channels at either extreme.
      for (int64_t run = 0, first = 5; first + 8 * taps < std::ssize(w); first += 1201, ++run) {
        for (int64_t i = 0; i < 2 + run % 7; ++i) w[first + i * taps] = run % 2 == 0 ? 127 : -128;
      }
      Trial t;
      ConvOptions options = layer.options();
      options.x_zero = full(t.graph, SW_U8, {}, 9);
      options.w_zero = full(t.graph, SW_I8, {}, 0);
      const Shape shape = {2, layer.channels, 7, 6};
      Numbers x = random_bytes(shape, SW_U8).to_doubles();
      std::fill_n(x.begin(), x.size() / 2, 255);
      t.check(conv(t.input(shape, x, SW_U8),
                   t.graph.constant(Tensor::from_doubles(SW_I8, layer.kernel(), w)), options));
      CHECK(std::ranges::count(notes().steps, "cast") == 0);
      const Executable first = t.compile(), second = t.compile();
      CHECK(notes().packings == 0);
      CHECK(t.run(second) == t.run(first));
    }
  }
}

TEST_CASE("a convolution of bytes takes a zero point that is only known at the run") {
  for (const Layer& layer : layers) {
    CAPTURE(layer.channels, layer.filters);
    Trial t;
    ConvOptions options = layer.options();
    options.x_zero = t.input({}, {-9}, SW_I8);
    options.w_zero = t.graph.constant(random_bytes({layer.filters}, SW_I8, 9));
    t.check(conv(t.input(random_bytes({1, layer.channels, 5, 6}, SW_I8)),
                 t.graph.constant(random_bytes(layer.kernel(), SW_I8, 99)), options));
  }
}

TEST_CASE("a dense layer of bytes is right for every height of a tile") {
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 150}) {
    CAPTURE(rows);
    Trial t;
    const Value x = Steps{0.5, 131}.real(t.input(random_bytes({2, rows, 23}, SW_I8)));
    const Value y = matmul(x, transpose(real_weights(t, {150, 23}, {150, 1}))) + t.constant({150});
    t.check(Steps{2, 90}.bytes(clip(y, -101.0, 60.0)));
    CHECK(notes().implementations == Names{"bytes]"});
  }
}

TEST_CASE("a quantised network stays in unsigned bytes from end to end") {
  for (const sw_dtype dtype : {SW_I8, SW_U8}) {
    Trial t;
    const auto again = [&](const Value& x, double scale, int zero) {
      const Steps steps{scale, zero, dtype};
      return steps.real(steps.bytes(x));
    };
    const auto layer = [&](const Value& x, const Layer& l) {
      return conv(x, real_weights(t, l.kernel(), {l.filters, 1, 1, 1}), l.options()) +
             t.constant({l.filters, 1, 1});
    };
    Value x = again(t.input({1, 3, 37, 37}), 0x1p-5, 128);
    x = again(relu(layer(x, {3, 24, 3})), 0x1p-4, 20);
    x = again(max_pool(x, {2, 2}), 0x1p-4, 20);
    const Value wide = again(layer(x, {24, 72, 1}), 0.5, 0);
    const Value filtered = again(layer(wide, {72, 72, 1, 72}), 0.25, 128);
    x = again(x + again(layer(filtered, {72, 24, 1}), 2, 128), 1.7, 100);
    t.check(Steps{0.9, 128, dtype}.bytes(mean(x, {2, 3})));
    Names steps = notes().steps;
    std::erase(steps, "interleave");
    for (const char* name : {"cast", "copy", "cast, copy"}) std::erase(steps, name);
    CHECK(std::erase(steps, "make unsigned") == (dtype == SW_I8 ? 1 : 0));
    CHECK(steps == Names{"quantize", "conv+add+relu+quantize", "max_pool+quantize",
                         "conv+add+quantize", "conv+add+quantize", "conv+add+quantize",
                         "add+quantize", "mean", "scale", "quantize"});
  }
}

TEST_CASE("a product of dequantised operands may stay in floats") {
  Trial t;
  const Value x = Steps{0.5, 3}.real(t.input(random_bytes({1, 5, 4, 4}, SW_I8)));
  t.output(x);
  t.check(-conv(x, real_weights(t, {6, 5, 3, 3}, {6, 1, 1, 1})));
  CHECK(notes().implementations == Names{"bytes]"});

  // Its scales differ along the sum.
  Trial other;
  const Value rows = Steps{0.5, 3}.real(other.input(random_bytes({4, 9}, SW_I8)));
  other.check(Steps{4, 128}.bytes(matmul(rows, real_weights(other, {9, 9}, {9, 1}))));
}

TEST_CASE("quotients beyond the range of i32 saturate") {
  Trial t;
  const Value x = Steps{1, 128}.real(t.input(random_bytes({4, 9}, SW_I8)));
  const Steps fine{0x1p-30, 128};
  t.output(fine.bytes(matmul(x, real_weights(t, {9, 9}, {9}))));
  t.output(fine.bytes(x));
  t.check(fine.bytes(x + x));
}

TEST_CASE("sums and products of quantised tensors keep each rounding, for every pair of bytes") {
  Numbers all(256);
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<double>(i);
  // The first has many ties, which a reciprocal gets wrong.
  for (const double scale : {0.04, 0.0371}) {
    Trial t;
    const Value a = Steps{0.02, 100, SW_U8}.real(t.input({256, 1}, all, SW_U8));
    const Value b = Steps{0.03, 7, SW_U8}.real(t.input({256}, all, SW_U8));
    t.output(Steps{scale, 50}.bytes(relu(a + b)));
    t.output(Steps{scale, 128}.bytes(a * b));
    t.check(Steps{scale, 99}.bytes(concat({a, slice(expand_dims(b, 1), 0, 3, 201)}, 0)));
    CHECK(notes().implementations.size() == 3);
  }
}

TEST_CASE("a max pool between other steps rounds again") {
  Trial t;
  const Value x = Steps{0.3, 9}.real(t.input(random_bytes({1, 3, 4, 4}, SW_I8)));
  t.output(Steps{0.4, 9}.bytes(max_pool(x, {2, 2})));
  t.output(Steps{0.3, 9}.bytes(clip(max_pool(x, {2, 2}), 0.0, 60.0)));
  t.check(max_pool(Steps{0.4, 99}.bytes(x), {2, 2}));
}

TEST_CASE("a mean of bytes is right along any axes") {
  for (const Ints& axes : {Ints{1}, Ints{2}, Ints{0, 2}, Ints{0, 1, 2}}) {
    Trial t;
    const Shape shape = axes == Ints{1} ? Shape{2, 512, 300} : Shape{2, 4, 32};
    t.check(-mean(Steps{0.5, 9}.real(t.input(random_bytes(shape, SW_I8))), axes));
    CHECK(notes().implementations == Names{"bytes]"});
  }
}

TEST_CASE("constant bytes are packed whatever their depth") {
  for (const int64_t depth : {1, 3, 5, 6, 67}) {
    for (const double zero : {0, 100}) {
      Trial t;
      const Value a = t.input(random_bytes({7, depth}, SW_I8));
      const Value b = t.graph.constant(random_bytes({depth, 19}, SW_I8));
      const Value b_zero = full(t.graph, SW_I8, {}, zero);
      t.check(matmul_integer(a, b, t.input({}, {-9}, SW_I8), b_zero));
      CHECK(std::ranges::count(notes().steps, "matmul") == 1);
    }
  }
}

TEST_CASE("two variables of bytes give exact sums, whatever their zero points") {
  for (const sw_dtype dtype : {SW_I8, SW_U8}) {
    for (const int zero : {128, 5}) {
      Trial t;
      const Value a = t.input(random_bytes({3, 7, 18}, SW_I8));
      const Value b = t.input(random_bytes({3, 18, 83}, dtype));
      t.output(
          matmul_integer(a, b, t.input({}, {-9}, SW_I8), Steps{1, zero, dtype}.zero_in(t.graph)));
      t.check(matmul_integer(transpose(b, {0, 2, 1}), b, t.input({}, {99}, dtype),
                             t.input({}, {77}, dtype)));
    }
  }
}

}  // namespace samewise::testing
