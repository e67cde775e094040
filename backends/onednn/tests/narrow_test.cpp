// The kernels for short axes, few channels and f64, and the choices between them.
#include <catch2/generators/catch_generators.hpp>
#include <random>

#include "harness.hpp"

namespace samewise::testing {
namespace {

// Whole numbers below `range`, of which about one in `rarity` is NaN or infinite in a float type.
Tensor drawn(const Shape& shape, sw_dtype dtype, int range, int rarity = 0) {
  std::minstd_rand random(range);
  Numbers numbers(element_count(shape));
  for (double& number : numbers) {
    number = static_cast<double>(random() / 16 % range);
    if (rarity > 0 && is_float(dtype) && random() / 16 % rarity == 0) {
      number = std::array<double, 3>{NAN, INFINITY, -INFINITY}[random() / 16 % 3];
    }
  }
  return Tensor::from_doubles(dtype, shape, numbers);
}

void check_all(const Trial& t) {
  const Executable executable = t.compile();
  const Numbers expected = t.expected();
  CHECK(same(t.run(executable, 1), expected));
  CHECK(same(t.run(executable, 2), expected));
}

bool took_step(const std::string& name) { return std::ranges::count(notes().steps, name) > 0; }

TEST_CASE("copies transpose, interleave, repeat, skip and reverse elements of each size") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_U8, SW_I16, SW_F32, SW_F64);
  const int64_t width = GENERATE(2, 3, 4, 7, 19, 70);
  CAPTURE(dtype, width);
  Trial t;
  const Value x = abs(t.input(drawn({131, width}, dtype, 251)));
  const Value planes = abs(t.input(drawn({width, 131}, dtype, 241)));
  const Value column = slice(x, 1, width - 1, 1);
  for (const Value& y : {transpose(x), transpose(planes), column, broadcast(column, x.shape()),
                         flip(x, 1), flip(planes, 1), stack({planes, planes + planes}, 2)}) {
    t.output(y);
  }
  check_all(t);
}

TEST_CASE("a large view of an input is copied by the plugin") {
  Trial t;
  t.check(reshape(transpose(t.input({130, 131})), {130 * 131}));
  CHECK(notes().steps == Names{"copy"});
}

TEST_CASE("a concat that is part of one along another axis is written in its place") {
  Trial t;
  const Value x = t.input({3, 4, 5});
  const Value tall = concat({flip(x, 1), x}, 1);
  t.check(concat({slice(tall, 2, 2, 2, -1), tall, slice(tall, 2, 3, 1)}, 2));
  CHECK(notes().steps == Names(4, "copy"));
}

TEST_CASE("a chain writes straight into a concat") {
  Trial t;
  const Value x = t.input({70, 33});
  t.check(stack({abs(x), x * x}, 2));
  CHECK(notes().steps == Names{"abs, copy", "mul, copy"});
}

TEST_CASE("a large concat of narrow parts goes by blocks") {
  Trial t;
  const Value x = t.input({2, 11001, 3});
  t.check(concat({flip(x, 1), slice(x, 2, 1, 1), x}, 2));
  CHECK(notes().steps == Names{"concat"});
}

TEST_CASE("reductions, searches and running totals take any axis, however short") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F32, SW_F64, SW_I32, SW_U8);
  const Shape shape =
      GENERATE(Shape{530, 3, 1}, Shape{37, 49, 5}, Shape{2, 300, 3}, Shape{2, 70, 530},
               Shape{3, 4200, 1}, Shape{41, 49, 1}, Shape{9, 30, 4}, Shape{1, 4200, 19});
  CAPTURE(dtype, shape);
  Trial t;
  const Value x = t.input(drawn(shape, dtype, 50, 4 * static_cast<int>(shape[1])));
  for (const int64_t reduction : {SW_REDUCE_MAX, SW_REDUCE_MIN}) {
    t.output(reduce(x, reduction, {1}));
    t.output(arg_reduce(x, reduction, 1, SW_TIE_FIRST));
    t.output(arg_reduce(x, reduction, 1, SW_TIE_LAST));
  }
  t.output(reduce(x, SW_REDUCE_SUM, {0, 2}));
  t.output(cumulative(x, SW_REDUCE_SUM, 1, true, true, dtype));
  check_all(t);
}

TEST_CASE("softmax along a short or an outer axis keeps NaN to its own line") {
  const Shape shape = GENERATE(Shape{530, 3, 1}, Shape{2, 21, 70});
  Trial t;
  const Value x = t.input(drawn(shape, SW_F32, 9, 60));
  t.output(softmax(x, 1));
  t.output(log_softmax(x, 1));
  CHECK(std::ranges::equal(t.run(t.compile()), t.expected(), [](double y, double expected) {
    return same({y}, {expected}) || std::abs(y - expected) <= 1e-6 * std::abs(expected);
  }));
}

TEST_CASE("top_k selects as a stable sort does, among few or many ties") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F32, SW_F64, SW_I64, SW_U32);
  const int range = GENERATE(3, 100000);
  const int64_t length = GENERATE(9, 100, 5003);
  CAPTURE(dtype, range, length);
  Trial t;
  const Value x = t.input(drawn({2, length}, dtype, range, 700));
  for (const int64_t k : {int64_t{1}, int64_t{7}, length / 20, length}) {
    for (const Value& y : top_k(x, k, 1, k != 7)) t.output(y);
  }
  check_all(t);
  CHECK(took_step("top_k"));
}

TEST_CASE("top_k takes a few of many short lines, or along an outer axis") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F32, SW_F64, SW_U8);
  const Shape shape = GENERATE(Shape{531, 4, 1}, Shape{23, 17, 3}, Shape{2, 40, 70});
  CAPTURE(dtype, shape);
  Trial t;
  const Value x = t.input(drawn(shape, dtype, 9, 20));
  for (const int64_t k : {int64_t{1}, int64_t{3}, std::min<int64_t>(shape[1], 16)}) {
    for (const Value& y : top_k(x, k, 1, k != 3)) t.output(y);
  }
  check_all(t);
}

TEST_CASE("pools slide along the rows of few channels, and separate large windows") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F32, SW_F64);
  const int64_t channels = GENERATE(1, 3, 17);
  const int64_t stride = GENERATE(1, 2, 5);
  const bool is_planar = GENERATE(false, true);
  CAPTURE(dtype, channels, stride, is_planar);
  Trial t;
  const Shape shape = is_planar ? Shape{2, channels, 21, 53} : Shape{2, 21, 53, channels};
  const Value x = t.input(drawn(shape, dtype, 50, 900));
  const char* layout = is_planar ? "NCHW" : "NHWC";
  const PoolOptions options{layout, {stride, stride}, {1, 2}, {4, 3}, {2, 5}};
  t.output(max_pool(x, {7, 5}, options));
  t.output(avg_pool(x, {8, 4}, options, true));
  t.output(avg_pool(x, {3, 3}, options, false));
  t.output(max_pool(x, {21, 53}, {.layout = layout}));
  check_all(t);
}

TEST_CASE("constant indices that are evenly spaced, or repeat each element, need no gather") {
  const Ints indices = GENERATE(Ints{2}, Ints{2, 1, 0}, Ints{1, 1}, Ints{0, 0, 1, 1, 2, 2});
  Trial t;
  const Value known = t.graph.constant(Tensor::of({std::ssize(indices)}, indices));
  t.check(gather(t.input({40, 3}), known, 1));
  CHECK_FALSE(took_step("gather"));
}

TEST_CASE("a gather counts negative indices from the end by itself") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_I32, SW_I64);
  const int64_t mode = GENERATE(as<int64_t>(), SW_INDEX_CLAMP, SW_INDEX_FILL);
  const int added = GENERATE(40, 41);
  Numbers numbers = drawn({1100}, SW_F32, 100).to_doubles();
  for (double& number : numbers) number -= 50;
  Trial t;
  const Value i = t.input({25, 44}, numbers, dtype);
  t.check(gather(t.input({40}), transpose(select(i < 0, i + added, i)), 0, mode));
  CHECK(took_step("compare+add+select") + took_step("add+compare+select") == (added == 41 ? 1 : 0));
}

TEST_CASE("a scatter adds runs of constant indices, and drops what is out of range") {
  Ints indices(90);
  for (int64_t i = 0; i < 90; ++i) indices[i] = i % 30 + i / 30 * 7 - 2;
  Trial t;
  t.check(scatter(t.input({3, 39}), t.graph.constant(Tensor::of({90}, indices)), t.input({3, 90}),
                  1, SW_REDUCE_SUM));
}

TEST_CASE("threads that divide a scatter's rows keep the order of its updates") {
  const int64_t reduction = GENERATE(as<int64_t>(), SW_REDUCE_REPLACE, SW_REDUCE_SUM);
  Trial t;
  const Value x = t.input({7, 50}), indices = t.input(drawn({900}, SW_I64, 8));
  t.output(scatter(x, indices, t.input({900, 50}), 0, reduction));
  t.output(scatter(x, indices, transpose(t.input({50, 900})), 0, reduction));
  check_all(t);
}

TEST_CASE("a scatter does not lose many small updates to one large element") {
  constexpr int64_t count = 8192;
  const int range = GENERATE(1, 64);
  Trial t;
  const Value indices = t.input(drawn({count}, SW_I32, range));
  const Value x = t.input({64}, Numbers(64, range == 1 ? 0x1p24 : 0));
  t.check(scatter(x, indices, t.input({count}, Numbers(count, 1)), 0, SW_REDUCE_SUM));
}

TEST_CASE("products of few rows, of few columns or in f64 are exact on whole numbers") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F32, SW_F64);
  const auto [m, k, n] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{1, 70, 1100}, {3, 33, 45}, {300, 3, 5}, {261, 140, 37}, {2, 1030, 3}}));
  CAPTURE(dtype, m, k, n);
  Trial t;
  const Value a = t.input(whole_numbers({2, m, k}, 1, dtype));
  t.output(matmul(a, t.input(whole_numbers({2, k, n}, 2, dtype))) + 1);
  t.output(matmul(a, transpose(t.input(whole_numbers({n, k}, 3, dtype)))));
  check_all(t);
}

TEST_CASE("a product of wide integers wraps, and stores no terms") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_I32, SW_I64);
  const int64_t columns = GENERATE(3, 37, 150);
  CAPTURE(dtype, columns);
  Trial t;
  const Value a = t.input(drawn({2, 5, 9}, dtype, 1 << 26));
  const Value b = t.input(drawn({columns, 9}, dtype, 1 << 25));
  t.check(matmul(a, transpose(b)));
  CHECK(took_step("integer matmul"));
  t.output(sum(expand_dims(a, 3) * t.input(drawn({2, 5, 9, columns}, dtype, 7)), {2}));
  check_all(t);
}

TEST_CASE("convolutions and their transposes with few filters, or in f64") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F32, SW_F64);
  const int64_t stride = GENERATE(1, 3);
  const int64_t groups = GENERATE(1, 2);
  CAPTURE(dtype, stride, groups);
  Trial t;
  const auto weights = [&](const Shape& shape) {
    return t.graph.constant(whole_numbers(shape, 5, dtype));
  };
  const ConvOptions options{.strides = {2, stride},
                            .dilations = {2, 1},
                            .pad_low = {1, 2},
                            .pad_high = {2, 0},
                            .groups = groups};
  const Value x = t.input(whole_numbers({2, 3 * groups, 7, 101}, 1, dtype));
  const Value w = weights({3 * groups, 3, 2, 4});
  const Value y = conv(x, w, options);
  t.output(relu(y + 1));
  t.output(conv(t.input(whole_numbers({1, 1, 3200}, 2, dtype)), weights({19, 1, 10}),
                {.strides = {stride}}));
  t.output(conv_transpose(y, w, {7, 101}, options));
  t.output(conv_transpose(x, w, {14, 404}, {.strides = {2, 4}, .groups = groups}));
  check_all(t);
}

}  // namespace
}  // namespace samewise::testing
