// Matmuls and convolutions at the edges of tiles, chunks and borders, and what they take over.
#include "harness.hpp"

namespace samewise::testing {
namespace {

Tensor bytes(const Shape& shape, sw_dtype dtype, int least, int most) {
  Numbers numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i) {
    // Runs of each extreme, where pairs of products would saturate, among other values.
    const int other = least + static_cast<int>(i * 37 % (most - least + 1));
    numbers[i] = i % 11 < 4 ? most : i % 11 < 8 ? least : other;
  }
  return Tensor::from_doubles(dtype, shape, numbers);
}

bool has_step(const std::string& name) { return std::ranges::count(notes().steps, name) == 1; }

}  // namespace

TEST_CASE("a dense layer is right for every height and width of a tile") {
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13, 20}) {
    for (const int64_t columns : {1, 8, 23, 40, 56, 57, 64, 121}) {
      CAPTURE(rows, columns);
      Trial t;
      const Value y = matmul(t.input({rows, 5}), t.constant({5, columns})) + t.constant({columns});
      t.check(relu(y + t.input({rows, columns})));
    }
  }
}

TEST_CASE("a deep sum is carried from chunk to chunk, and a tall one from block to block") {
  for (const Shape& size : {Shape{9, 1543, 70}, Shape{530, 3, 130}}) {
    Trial t;
    const Value y = matmul(t.input({size[0], size[1]}), t.constant({size[1], size[2]}));
    t.check(clip(y + t.constant({size[2]}) + abs(t.input(y.shape())), -90.0, 90.0));
  }
}

TEST_CASE("a large bias or addend costs a sum one rounding, and not one for each term") {
  // Each term is a quarter of the large number's last place, so added to that it would vanish.
  const double large = 1 << 23;
  for (const int64_t depth : {64, 1024}) {
    for (const int64_t rows : {1, 48}) {
      for (const bool is_bias : {false, true}) {
        CAPTURE(depth, rows, is_bias);
        Trial t;
        const auto filled = [&](const Shape& shape, double number, bool is_constant) {
          const Numbers numbers(element_count(shape), number);
          return is_constant ? t.constant(shape, numbers) : t.input(shape, numbers);
        };
        const auto plus_large = [&](const Value& y, const Shape& channels) {
          return y + filled(is_bias ? channels : y.shape(), large, is_bias);
        };
        const Value y = matmul(filled({rows, depth}, 1, false), filled({depth, 70}, 0.25, true));
        CHECK(t.check(plus_large(y, {70}))[0] == large + static_cast<double>(depth) / 4);
        if (!has_own_products()) continue;
        const Value image = filled({1, depth, rows, 2}, 1, false);
        t.check(plus_large(conv(image, filled({70, depth, 1, 2}, 0.25, true)), {70, 1, 1}));
      }
    }
  }
}

TEST_CASE("a convolution is right where its taps leave the image") {
  for (const int64_t groups : {1, 3, 7, 28}) {
    for (const int64_t stride : {1, 2, 3}) {
      CAPTURE(groups, stride);
      Trial t;
      const int64_t channels = groups > 3 ? 28 : 12;
      const int64_t filters = groups > 3 ? 28 : 27;
      const ConvOptions options{.strides = {stride, 1},
                                .dilations = {1, stride},
                                .pad_low = {2, 1},
                                .pad_high = {6, 3},
                                .groups = groups};
      const Value w = t.constant({filters, channels / groups, 5, 3});
      const Value y = conv(t.input({2, channels, 7, 9}), w, options);
      t.output(relu(y + t.constant({filters, 1, 1})));
      t.check(conv_transpose(t.input(y.shape()), w, {7, 9}, options));
    }
  }
}

TEST_CASE("the taps of a deep convolution are cut into chunks") {
  Trial t;
  t.check(conv(t.input({1, 131, 4, 4}), t.constant({17, 131, 3, 3}),
               {.pad_low = {1, 1}, .pad_high = {1, 1}}));
}

TEST_CASE("a product takes over the chain that alone reads it") {
  Trial t;
  const Value y = matmul(t.input({2, 7, 6}), t.constant({6, 150}));
  t.check(cast(abs(y) * t.input({2, 7, 1}) - t.input({150}) + t.input({2, 7, 150}), SW_I16));
  CHECK(notes().steps == Names{"matmul+reshape, abs+mul+sub+add+cast"});
}

TEST_CASE("an activation works on a product's result in place, in rows of any length") {
  for (const int64_t columns : {19, 100, 700}) {
    Trial t;
    const Value y = matmul(t.input({85, 3}), t.constant({3, columns}));
    t.output(abs(y) * y - 1.0);
    const Value z = matmul(t.input({85, 3}), t.constant({3, columns})) + abs(t.input(y.shape()));
    t.check(concat({abs(z) * z, t.input({85, 2})}, 1));
    CHECK(has_step("matmul, abs+mul+sub") == has_own_products());
  }
}

TEST_CASE("a product keeps its result for a chain that reads it transposed, or twice") {
  Trial t;
  const Value y = matmul(t.input({20, 6}), t.constant({6, 20}));
  t.check(abs(y) - transpose(y, {1, 0}));
  CHECK(notes().steps == Names{"matmul", "abs+sub"});
}

TEST_CASE("convolutions write straight into their concat") {
  Trial t;
  const Value x = conv(t.input({2, 4, 5, 5}), t.constant({6, 4, 1, 1}));
  const Value left = abs(conv(x, t.constant({16, 6, 1, 1})));
  const Value right = relu(conv(x, t.constant({9, 6, 1, 1})));
  t.check(max_pool(concat({left, right}, 1), {2, 2}));
  CHECK(has_step("conv, abs, copy") == has_own_products());
  CHECK(has_step("conv+relu, copy") == has_own_products());
}

TEST_CASE("concats that each extend the one before write each part once") {
  for (const bool nests : {false, true}) {
    Trial t;
    Values parts = {abs(t.input({3, 2}))};
    Value all = parts[0];
    for (int i = 0; i < 4; ++i) {
      parts.push_back(sum(all, {1}, true) - t.input({3, 2}));
      all = concat(nests ? Values{all, parts.back()} : parts, 1);
    }
    t.output(concat({parts[0], parts[2]}, 1));
    t.check(-all);
    // The sums copy what they read, which is not dense.
    const auto copies = [](const std::string& step) { return step.ends_with("copy"); };
    CHECK(std::ranges::count_if(notes().steps, copies) == 5 + 2 + 3);
  }
}

TEST_CASE("packed 8-bit weights give exact sums, whatever their range") {
  struct Weights {
    sw_dtype dtype;
    int least, most, zero;
  };
  for (const Weights& w : {Weights{SW_I8, -64, 64, 0}, Weights{SW_I8, -128, 127, 0},
                           Weights{SW_U8, 64, 192, 128}, Weights{SW_U8, 0, 255, 3}}) {
    for (const sw_dtype dtype : {SW_U8, SW_I8}) {
      for (const int64_t depth : {6, 24}) {
        CAPTURE(w.least, w.most, dtype, depth);
        Trial t;
        const int least = dtype == SW_U8 ? 0 : -128;
        const auto weights = [&](const Shape& shape) {
          return t.graph.constant(bytes(shape, w.dtype, w.least, w.most));
        };
        const Value zero = t.input({}, {77}, dtype);
        const Value zeros =
            t.graph.constant(Tensor::from_doubles(w.dtype, {21}, Numbers(21, w.zero)));
        const Value image = t.input(bytes({1, depth, 3, 4}, dtype, least, least + 255));
        t.output(conv(image, weights({21, depth, 2, 2}),
                      {.pad_low = {1, 1}, .pad_high = {1, 0}, .x_zero = zero, .w_zero = zeros}));
        const Value rows = t.input(bytes({7, depth}, dtype, least, least + 255));
        t.check(apply(SW_OP_MATMUL, {rows, weights({depth, 21}), zero, zeros},
                      {{"result_type", SW_I32}}));
        CHECK(notes().packings == 2);
      }
    }
  }
}

TEST_CASE("the option products takes only its own values") {
  CHECK_THROWS_AS(context().open("watched", {{"products", "mine"}}), Error);
}

}  // namespace samewise::testing
