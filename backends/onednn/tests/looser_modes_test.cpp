// The own products under SW_ALLOW_BF16 and SW_ALLOW_TRANSFORMS.
#include <cfloat>

#include "harness.hpp"

namespace samewise::testing {
namespace {

const Device& always_bf16() {
  static const Device device = context().open("watched", {{"products", "own_bf16"}});
  return device;
}

int64_t steps_in(const std::string& form) {
  return std::ranges::count(notes().implementations, form + "]");
}

// Small whole numbers are exact in bf16.
void check_in_bf16(const Trial& t, const Value& value, int64_t products) {
  t.output(value);
  CHECK(same(t.run(t.compile_on(always_bf16(), SW_ALLOW_BF16)), t.expected()));
  CHECK(steps_in("bf16") == products);
}

Numbers with_transforms(const Trial& t, uint64_t threads = 2) {
  return t.run(t.compile_on(onednn(), SW_ALLOW_TRANSFORMS), threads);
}

const ConvOptions keeps_size{.pad_low = {1, 1}, .pad_high = {1, 1}};

}  // namespace

TEST_CASE("a bf16 product is right for every height and width of a tile") {
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 13}) {
    for (const int64_t columns : {1, 23, 121}) {
      CAPTURE(rows, columns);
      Trial t;
      const Value y = matmul(t.input({rows, 10}), t.constant({10, columns})) * 2.0;
      check_in_bf16(t, relu(y + t.constant({columns}) + t.input({rows, columns})), 1);
    }
  }
}

TEST_CASE("bf16 products take chunks, batches, groups and borders, but no odd matmul") {
  Trial t;
  t.output(matmul(t.input({2, 3, 1542}), t.constant({2, 1542, 70})));
  t.output(matmul(t.input({3, 7}), t.constant({7, 20})));
  const ConvOptions options{.strides = {2, 1}, .pad_low = {2, 1}, .pad_high = {1, 3}, .groups = 2};
  const Value w = t.constant({20, 6, 3, 3});
  const Value y = conv(t.input({2, 12, 7, 9}), w, options);
  t.output(y);
  check_in_bf16(t, conv_transpose(t.input(y.shape()), w, {7, 9}, options), 3);
}

TEST_CASE("a bf16 convolution takes an odd count of channels, and spreads no NaN for it") {
  for (const int64_t channels : {3, 7}) {
    Trial t;
    Numbers x(2 * channels * 7 * 9, 2);
    x[3 * 9 + 4] = NAN;
    const ConvOptions options{.strides = {2, 1}, .pad_low = {2, 1}, .pad_high = {1, 3}};
    const Value w = t.constant({71, channels, 3, 2});
    t.output(conv(t.input({2, channels, 7, 9}, x), w, options));
    const Value y = conv(t.input({2, channels, 7, 9}), w, options);
    t.output(y);
    check_in_bf16(t, conv_transpose(t.input(y.shape()), w, {7, 9}, options), 3);
  }
}

TEST_CASE("a convolution stays f32 if it does too little with x to repay rounding it") {
  Trial t;
  t.output(conv(t.input({1, 66, 8, 8}), t.constant({32, 66, 1, 1}), {.strides = {2, 2}}));
  t.output(conv(t.input({1, 65, 8, 8}), t.constant({64, 65, 1, 1})));
  CHECK(same(t.run(t.compile_on(onednn(), SW_ALLOW_BF16)), t.expected()));
  CHECK(steps_in("bf16") == 0);
}

TEST_CASE("products that share an operand round it once") {
  Trial t;
  const Value x = t.input({3, 8});
  t.output(matmul(x, t.constant({8, 5})));
  check_in_bf16(t, matmul(x, t.constant({8, 6})), 2);
  CHECK(std::ranges::count(notes().steps, "round to bf16") == 1);
}

TEST_CASE("a bf16 product rounds its result for the next one, with or without other readers") {
  for (const int64_t columns : {2, 24, 122}) {
    for (const bool has_other_reader : {false, true}) {
      CAPTURE(columns, has_other_reader);
      Trial t;
      const Value x = t.input({2, 100, 5, 4});
      const Value y = clip(conv(x, t.constant({columns, 100, 3, 3}), keeps_size), -200.0, 200.0);
      const Value z = conv(y, t.constant({columns, columns, 1, 1}));
      check_in_bf16(t, has_other_reader ? z + y : z, 2);
      CHECK(std::ranges::count(notes().steps, "round to bf16") == 1);
    }
  }
}

TEST_CASE("a product that rounds its result gives the nearest bf16, and a finite one if it was") {
  const Numbers given = {1 + 0x1p-8, 1 + 0x3p-9, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
  const Numbers rounded = {1, 1 + 0x1p-7, 0x1.FEp127, -0x1.FEp127, INFINITY, -INFINITY, NAN};
  Numbers pairs;
  for (const double x : given) pairs.insert(pairs.end(), {x, 0});
  Trial t;
  const Value zeros = matmul(t.input({7, 2}, Numbers(14, 0)), t.constant({2, 2}));
  t.output(matmul(zeros + t.input({7, 2}, pairs), t.constant({2, 1}, {1, 1})));
  CHECK(same(t.run(t.compile_on(always_bf16(), SW_ALLOW_BF16)), rounded));
  CHECK(std::ranges::count(notes().steps, "round to bf16") == 1);
}

TEST_CASE("a bf16 operand is the nearest one, and finite if it was, and only when allowed") {
  const Numbers given = {1 + 0x1p-8, 1 + 0x3p-9, FLT_MAX, -FLT_MAX, INFINITY, NAN};
  const Numbers rounded = {1, 1 + 0x1p-7, 0x1.FEp127, -0x1.FEp127, INFINITY, NAN};
  Numbers pairs;
  for (const double x : given) pairs.insert(pairs.end(), {x, 0});
  Trial of_x;
  of_x.output(matmul(of_x.input({6, 2}, pairs), of_x.constant({2, 1}, {1, 1})));
  Trial of_weights;
  of_weights.output(matmul(of_weights.input({1, 2}, {1, 1}),
                           transpose(of_weights.constant({6, 2}, pairs), {1, 0})));
  for (const Trial* t : {&of_x, &of_weights}) {
    CHECK(same(t->run(t->compile_on(always_bf16(), SW_ALLOW_BF16)), rounded));
    CHECK(same(t->run(t->compile_on(always_bf16(), SW_ALLOW_TF32 | SW_ALLOW_TRANSFORMS)), given));
  }
}

TEST_CASE("on any CPU one row reads weights that no cache holds as bf16, if that is allowed") {
  Trial t;
  const Tensor weights = whole_numbers({1024, 1024});
  t.output(matmul(t.input({1, 1024}), t.graph.constant(weights)));
  for (int i = 0; i < 11; ++i) {
    const Tensor others = Tensor::from_doubles(SW_F32, {1024, 1024}, Numbers(1 << 20, i));
    t.output(matmul(t.input({1, 1024}), t.graph.constant(others)));
  }
  const Numbers strict = t.run(t.compile());
  CHECK(steps_in("bf16") == 0);
  CHECK(t.run(t.compile_on(onednn(), SW_ALLOW_BF16)) == strict);
  CHECK(steps_in("bf16") == 12);
}

TEST_CASE("Winograd's convolution is right at the edges of patches, blocks and stripes") {
  struct Size {
    int64_t batch, channels, filters, height, width, pad;
  };
  for (const Size& n : {Size{1, 16, 16, 12, 12, 1}, Size{3, 19, 21, 17, 13, 0},
                        Size{1, 33, 150, 9, 10, 2}, Size{1, 67, 70, 7, 7, 1}}) {
    CAPTURE(n.channels);
    Trial t;
    const Value y = conv(t.input({n.batch, n.channels, n.height, n.width}),
                         t.constant({n.filters, n.channels, 3, 3}),
                         {.pad_low = {n.pad, 1}, .pad_high = {1, n.pad}});
    const Value scaled = y * t.constant({n.filters, 1, 1}) + t.constant({n.filters, 1, 1});
    t.output(n.batch > 1 ? y : clip(scaled + t.input(y.shape()), -60.0, 70.0));
    const Numbers actual = with_transforms(t);
    CHECK(steps_in("winograd") == 1);
    CHECK(std::ranges::equal(actual, t.expected(),
                             [](double a, double b) { return std::abs(a - b) < 0.02; }));
    CHECK(actual == with_transforms(t, 1));
  }
}

TEST_CASE("Winograd's points keep its error within a few times a direct sum's") {
  Trial t;
  t.output(conv(t.input({1, 64, 12, 12}), t.constant({16, 64, 3, 3}), keeps_size));
  const Numbers actual = with_transforms(t), exact = t.expected();
  double errors = 0, squares = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    errors += std::pow(actual[i] - exact[i], 2);
    squares += std::pow(exact[i], 2);
  }
  // The points 1 and 2 give 1.4e-6.
  CHECK(std::sqrt(errors / squares) < 9e-7);
}

TEST_CASE("Winograd's convolution runs only if transforms are allowed") {
  Trial t;
  t.output(conv(t.input({1, 16, 12, 12}), t.constant({16, 16, 3, 3}), keeps_size));
  const Numbers exact = t.expected();
  CHECK(with_transforms(t) != exact);
  for (const sw_allow allow : {0, SW_ALLOW_TF32 | SW_ALLOW_BF16 | SW_ALLOW_NONDETERMINISTIC}) {
    CHECK(t.run(t.compile_on(onednn(), allow)) == exact);
    CHECK(steps_in("winograd") == 0);
  }
}

TEST_CASE("Winograd's convolution neither spreads a NaN nor overflows early") {
  for (const auto& [wild, side] :
       {std::pair<double, int64_t>(NAN, 12), {INFINITY, 12}, {0x1p126, 12}, {NAN, 6}}) {
    Trial t;
    Numbers x(64 * side * side, 0);
    x[5 * side + 5] = wild;
    const Value y = conv(t.input({1, 64, side, side}, x), t.constant({64, 64, 3, 3}), keeps_size);
    t.output(relu(y + abs(t.input(y.shape())) * 0.0));
    CHECK(same(with_transforms(t), t.expected()));
    CHECK(steps_in("winograd") == 1);
  }
}

}  // namespace samewise::testing
