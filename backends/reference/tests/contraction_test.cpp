#include <numeric>
#include <random>
#include <thread>

#include "array.hpp"

namespace samewise::reference_tests {
namespace {

Array product(const Arrays& operands, sw_dtype result_type = SW_F32) {
  return run(SW_OP_MATMUL, operands, {{"result_type", result_type}});
}

TEST_CASE("matmul sums in a wide type") {
  CHECK(product({"f16 1x2: 256 256", "f16 2x1: 256 -255"}, SW_F16) == "f16 1x1: 256");
  CHECK(product({"f32 64x64: 2049", "f32 64x64: 0x1p-6"}) == "f32 64x64: 2049");
  CHECK(product({"f32 64x1: 1e5", "f32 1x1: 0.5"}) == "f32 64x1: 50000");
  CHECK(product({"f64 1x3: 1 0x1p-60 -1", "f64 3x1: 1"}, SW_F64) == "f64 1x1: 0x1p-60");
  CHECK(product({"f32 1x2: 0 1", "f32 2x2: inf 1 1 1"}) == "f32 1x2: nan 1");
  CHECK(product({"f32 2x0:", "f32 0x2:"}) == "f32 2x2: 0");
}

TEST_CASE("8-bit products are exact, and wrap in i32") {
  CHECK(product({"u8 1x2: 200", "i8 2x1: 100", "u8 scalar: 0", "i8 scalar: 0"}, SW_I32) ==
        "i32 1x1: 40000");
  CHECK(product({"u8 2x1: 0 10", "i8 1x2: 127 5", "u8: 255 1", "i8: -128 2"}, SW_I32) ==
        "i32 2x2: -65025 -765 2295 27");
  CHECK(product({"u8 1x40000: 255", "u8 40000x1: 255", "u8 scalar: 0", "u8 scalar: 0"}, SW_I32) ==
        "i32 1x1: -1693967296");
}

TEST_CASE("matmul is right across tiles, on any number of threads") {
  constexpr int64_t batch = 2, m = 131, k = 133, n = 130;
  const std::vector<double> a = small_numbers(SW_F64, {batch, m, k}, 1).tensor.to_doubles();
  const std::vector<double> b = small_numbers(SW_F64, {batch, k, n}, 2).tensor.to_doubles();
  std::vector<double> expected(batch * m * n);
  for (int64_t i = 0; i < batch * m * n; ++i) {
    const double* row = &a[i / n * k];
    const double* column = &b[i / (m * n) * k * n + i % n];
    double sum = 0;
    for (int64_t term = 0; term < k; ++term) sum += row[term] * column[term * n];
    expected[i] = sum;
  }
  for (const sw_dtype dtype : {SW_F32, SW_F64}) {
    const Arrays operands = {Tensor::from_doubles(dtype, {batch, m, k}, a),
                             Tensor::from_doubles(dtype, {batch, k, n}, b)};
    for (const int threads : {1, 3}) {
      const Array y = run_all(SW_OP_MATMUL, operands, {{"result_type", dtype}}, 0, threads)[0];
      CHECK(distance(y, Tensor::from_doubles(dtype, {batch, m, n}, expected)) == 0);
    }
  }
}

TEST_CASE("concurrent callers each get their own product") {
  std::vector<double> errors(8, 1);
  std::vector<std::thread> callers;
  for (int i = 0; i < 8; ++i) {
    callers.emplace_back([&errors, i] {
      const Array x = small_numbers(SW_F32, {96, 1}, i);
      const Array y = product({product({x, "f32 1x512: 1"}), "f32 512x1: 0x1p-9"});
      errors[i] = distance(x, y);
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(errors == std::vector<double>(8, 0));
}

Attributes along_a_line(const Attributes& changes = {}) {
  return with({{"data_layout", "NCW"},
               {"kernel_layout", "OIW"},
               {"strides", Ints{1}},
               {"dilations", Ints{1}},
               {"pad_low", Ints{0}},
               {"pad_high", Ints{0}},
               {"groups", 1},
               {"flip", false},
               {"result_type", SW_F32}},
              changes);
}

TEST_CASE("conv flips, pads, dilates and groups as it is told") {
  const auto conv = [](const Arrays& operands, const Attributes& changes) {
    return run(SW_OP_CONV, operands, along_a_line(changes));
  };
  CHECK(conv({"f32 1x1x2: 1 0", "f32 1x1x2: 2 3"}, {}) == "f32 1x1x1: 2");
  CHECK(conv({"f32 1x1x2: 1 0", "f32 1x1x2: 2 3"}, {{"flip", true}}) == "f32 1x1x1: 3");
  const Arrays box = {"f32 1x1x4: 1 2 3 4", "f32 1x1x3: 1"};
  CHECK(conv(box, {{"strides", Ints{2}}, {"pad_high", Ints{1}}}) == "f32 1x1x2: 6 7");
  CHECK(conv(box, {{"strides", Ints{2}}, {"pad_low", Ints{1}}}) == "f32 1x1x2: 3 9");
  CHECK(conv(box, {{"dilations", Ints{2}}, {"pad_low", Ints{2}}}) == "f32 1x1x2: 4 6");
  CHECK(conv({"f32 1x4x1: 1 2 3 4", "f32 4x2x1: 1 0 0 1 10 0 0 10"}, {{"groups", 2}}) ==
        "f32 1x4x1: 1 2 30 40");
  CHECK(conv({"f32 1x0x2:", "f32 1x0x1:"}, {}) == "f32 1x1x2: 0");
  CHECK(conv({"u8 1x1x2: 10 20", "i8 2x1x2: 1 2 3 4", "u8 scalar: 5", "i8: 0 1"},
             {{"pad_low", Ints{1}}, {"result_type", SW_I32}}) == "i32 1x2x2: 10 35 15 55");
}

// A convolution in two dimensions, with seeded sizes and attributes.
struct RandomConvolution {
  Shape x, w;  // As NCHW and OIHW.
  Ints strides, dilations, low, high;
  int64_t groups;
  bool flip;

  explicit RandomConvolution(uint32_t seed) {
    std::mt19937 random(seed);
    const auto pick = [&](int64_t least, int64_t most) {
      return least + static_cast<int64_t>(random() % (most - least + 1));
    };
    groups = pick(1, 3);
    flip = pick(0, 1) == 1;
    w = {groups * pick(1, 5), pick(1, 4), pick(1, 3), pick(1, 3)};
    x = {pick(1, 2), groups * w[1], pick(5, 13), pick(5, 13)};
    strides = {pick(1, 3), pick(1, 3)};
    dilations = {pick(1, 2), pick(1, 2)};
    low = {pick(0, 3), pick(0, 3)};
    high = {pick(0, 3), pick(0, 3)};
  }

  Attributes attributes(const char* data_layout = "NCHW", const char* kernel = "OIHW") const {
    return {{"data_layout", data_layout},
            {"kernel_layout", kernel},
            {"strides", strides},
            {"dilations", dilations},
            {"pad_low", low},
            {"pad_high", high},
            {"groups", groups},
            {"flip", flip},
            {"result_type", SW_F32}};
  }

  double element(const float* data, const float* weights, const Ints& at) const {
    double sum = 0;
    for (int64_t term = 0; term < w[1] * w[2] * w[3]; ++term) {
      const int64_t channel = at[1] / (w[0] / groups) * w[1] + term / (w[2] * w[3]);
      const int64_t i = term / w[3] % w[2];
      const int64_t j = term % w[3];
      const int64_t row = at[2] * strides[0] - low[0] + (flip ? w[2] - 1 - i : i) * dilations[0];
      const int64_t column = at[3] * strides[1] - low[1] + (flip ? w[3] - 1 - j : j) * dilations[1];
      if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
      sum += data[((at[0] * x[1] + channel) * x[2] + row) * x[3] + column] *
             weights[at[1] * w[1] * w[2] * w[3] + term];
    }
    return sum;
  }
};

Array permuted(const Array& x, const Ints& permutation) {
  return run(SW_OP_TRANSPOSE, {x}, {{"permutation", permutation}});
}

double dot(const Array& a, const Array& b) {
  const std::vector<double> x = a.tensor.to_doubles();
  return std::inner_product(x.begin(), x.end(), b.tensor.to_doubles().begin(), 0.0);
}

TEST_CASE("conv is its written-out sum, in either layout") {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const RandomConvolution c(seed);
    const Array x = small_numbers(SW_F32, c.x, seed);
    const Array w = small_numbers(SW_F32, c.w, seed + 100);
    const Array y = run(SW_OP_CONV, {x, w}, c.attributes());
    const Shape s = y.tensor.shape();
    std::vector<double> expected;
    for (int64_t i = 0; i < y.tensor.count(); ++i) {
      const Ints at = {i / s[3] / s[2] / s[1], i / s[3] / s[2] % s[1], i / s[3] % s[2], i % s[3]};
      expected.push_back(
          c.element(x.tensor.elements<float>().data(), w.tensor.elements<float>().data(), at));
    }
    CHECK(distance(y, Tensor::from_doubles(SW_F32, s, expected)) == 0);
    const Array last = run(SW_OP_CONV, {permuted(x, {0, 2, 3, 1}), permuted(w, {2, 3, 1, 0})},
                           c.attributes("NHWC", "HWIO"));
    CHECK(distance(last, permuted(y, {0, 2, 3, 1})) == 0);
  }
}

void check_adjoints(const Shape& x_shape, const Shape& w_shape, const Attributes& attributes,
                    const Ints& image, const Ints& kernel, uint32_t seed) {
  const Array x = small_numbers(SW_F32, x_shape, seed);
  const Array w = small_numbers(SW_F32, w_shape, seed + 100);
  const Array y = run(SW_OP_CONV, {x, w}, attributes);
  const Array dy = small_numbers(SW_F32, y.tensor.shape(), seed + 200);
  const Array dx = run(SW_OP_CONV_TRANSPOSE, {dy, w}, with(attributes, {{"output_size", image}}));
  const Array dw =
      run(SW_OP_CONV_WEIGHT_GRAD, {x, dy}, with(attributes, {{"kernel_size", kernel}}));
  CHECK(dot(dx, x) == dot(y, dy));
  CHECK(dot(dw, w) == dot(y, dy));
}

TEST_CASE("conv_transpose and conv_weight_grad are the adjoints of conv") {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const RandomConvolution c(seed);
    check_adjoints(c.x, c.w, c.attributes(), {c.x[2], c.x[3]}, {c.w[2], c.w[3]}, seed);
  }
  const Attributes volume = along_a_line({{"data_layout", "NDHWC"},
                                          {"kernel_layout", "DHWIO"},
                                          {"strides", Ints{2, 1, 3}},
                                          {"dilations", Ints{1, 2, 1}},
                                          {"pad_low", Ints{1, 0, 2}},
                                          {"pad_high", Ints{0, 1, 1}},
                                          {"groups", 2}});
  check_adjoints({2, 5, 6, 7, 4}, {3, 2, 2, 2, 6}, volume, {5, 6, 7}, {3, 2, 2}, 1);
}

}  // namespace
}  // namespace samewise::reference_tests
