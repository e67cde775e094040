#include <omp.h>
#include <sys/mman.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <future>
#include <numeric>
#include <random>
#include <samewise/samewise.hpp>

#include "../gemm.hpp"

using namespace samewise;
using openblas::Matrix;

namespace {

// Small whole numbers, whose sums are exact in any order.
std::vector<float> whole_numbers(int64_t count, std::mt19937& random) {
  std::vector<float> numbers(count);
  for (float& number : numbers) number = static_cast<float>(random() % 9) - 4;
  return numbers;
}

Tensor whole_tensor(const Shape& shape, std::mt19937& random) {
  return Tensor::of(shape, whole_numbers(sw_element_count(shape.data(), shape.size()), random));
}

// By rows or by columns; with gaps or none; forwards or backwards.
struct AnyMatrix {
  AnyMatrix(int64_t rows, int64_t columns, std::mt19937& random)
      : memory(whole_numbers(4 * (rows + 1) * (columns + 1), random)) {
    const bool by_columns = random() % 2 == 0;
    if (by_columns) std::swap(rows, columns);
    const int64_t step = random() % 4 == 0 ? 2 : 1;
    matrix = {memory.data(), rows, columns, (columns + int64_t(random() % 2)) * step, step};
    if (random() % 4 == 0 && rows > 0) {
      matrix.data += (rows - 1) * matrix.row_step;
      matrix.row_step = -matrix.row_step;
    }
    if (by_columns) matrix = matrix.transposed();
  }

  std::vector<float> memory;
  Matrix<float> matrix{};
};

// Zeros that take memory only where they are written.
class SparseFloats {
 public:
  explicit SparseFloats(int64_t count)
      : bytes_(count * sizeof(float)),
        data_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    REQUIRE(data_ != MAP_FAILED);
  }
  SparseFloats(const SparseFloats&) = delete;
  ~SparseFloats() { munmap(data_, bytes_); }
  float* data() const { return static_cast<float*>(data_); }

 private:
  size_t bytes_;
  void* data_;
};

using Formula = std::function<Value(const Value&, const Value&)>;

Executable compiled_on(const std::string& backend, const Formula& formula, const Tensors& inputs) {
  const Context context;
  const Graph g;
  const Value a = g.input("a", SW_F32, inputs[0].shape());
  g.output("y", formula(a, g.input("b", SW_F32, inputs[1].shape())));
  return {context, g, {.devices = {context.open(backend)}, .max_threads = 8}};
}

std::vector<float> result_on(const std::string& backend, const Formula& formula,
                             const Tensors& inputs, int threads = 1) {
  return compiled_on(backend, formula, inputs).run(Stream(threads), inputs)[0].to_vector<float>();
}

Value product(const Value& a, const Value& b) { return matmul(a, b); }

}  // namespace

TEST_CASE("gemm splits sizes and steps past the limit, and writes only its result") {
  std::mt19937 random(1);
  const openblas::BlasGuard guard;
  for (int round = 0; round < 2000; ++round) {
    const int64_t m = random() % 9, n = random() % 9, k = random() % 9, limit = 1 + random() % 12;
    const bool adds = random() % 2 == 0;
    const AnyMatrix a(m, k, random), b(k, n, random), c(m, n, random);
    std::vector<float> expected = c.memory;
    for (int64_t i = 0; i < m * n; ++i) {
      float& element = c.matrix.at(i / n, i % n);
      float sum = adds ? element : 0;
      for (int64_t j = 0; j < k; ++j) sum += a.matrix.at(i / n, j) * b.matrix.at(j, i % n);
      expected[&element - c.memory.data()] = sum;
      if (!adds) element = std::numeric_limits<float>::quiet_NaN();
    }
    std::vector<float> scratch(openblas::gemm_scratch(m, n, k));
    openblas::gemm<float>(a.matrix, b.matrix, c.matrix, adds, scratch.data(), limit);
    CAPTURE(round, m, n, k, limit);
    REQUIRE(c.memory == expected);
  }
}

TEST_CASE("matmul reads rows that lie more than 2^32 elements apart") {
  constexpr int64_t step = (int64_t{1} << 32) + 2;
  const SparseFloats memory(step + 2);
  std::iota(memory.data(), memory.data() + 2, 1.0F);
  std::iota(memory.data() + step, memory.data() + step + 2, 3.0F);
  const Tensor a = Tensor::wrap(SW_F32, {2, 2}, {step, 1}, memory.data());
  CHECK(result_on("openblas", product, {a, a}) == std::vector<float>{7, 10, 15, 22});
}

// It takes some seconds: openblas_tests '[.huge]'
TEST_CASE("matmul sums more than 2^31 terms", "[.huge]") {
  constexpr int64_t k = (int64_t{1} << 31) + 5;
  const SparseFloats memory(k);
  memory.data()[0] = 2;
  memory.data()[k - 1] = 3;
  const Tensors inputs = {Tensor::wrap(SW_F32, {1, k}, {k, 1}, memory.data()),
                          Tensor::wrap(SW_F32, {k, 1}, {1, 1}, memory.data())};
  CHECK(result_on("openblas", product, inputs) == std::vector<float>{13});
}

TEST_CASE("conv takes any layout, and images and filters of more than one block") {
  std::mt19937 random(2);
  const std::string data = GENERATE("NCHW", "NHWC", "WNCH", "HWCN");
  const std::string kernel = GENERATE("OIHW", "HWIO", "IOHW");
  const int64_t side = GENERATE(1, 3);
  const auto shape_in = [](const std::string& layout, const Shape& outer_channel_h_w) {
    Shape shape;
    for (const char letter : layout) {
      shape.push_back(outer_channel_h_w[std::string_view("NCHWOI").find(letter) % 4]);
    }
    return shape;
  };
  const Tensors inputs = {whole_tensor(shape_in(data, {2, 140, 25, 23}), random),
                          whole_tensor(shape_in(kernel, {6, 70, side, side}), random)};
  const Formula formula = [&](const Value& x, const Value& w) {
    const Ints pads = {side / 2, side / 2};
    return conv(x, w, {data, kernel, {}, {}, pads, pads, 2, true});
  };
  CAPTURE(data, kernel, side);
  CHECK(result_on("openblas", formula, inputs, 3) == result_on("reference", formula, inputs));
}

TEST_CASE("callers with different thread counts share a program, and keep their OpenMP setting") {
  std::mt19937 random(3);
  const Tensors inputs = {whole_tensor({3, 101, 70}, random), whole_tensor({3, 70, 93}, random)};
  const std::vector<float> expected = result_on("reference", product, inputs);
  const Executable executable = compiled_on("openblas", product, inputs);
  std::vector<std::future<bool>> callers;
  for (const int threads : {1, 2, 4, 5, 8}) {
    callers.push_back(std::async(std::launch::async, [&, threads] {
      omp_set_num_threads(7);
      const Stream stream(threads);
      for (int round = 0; round < 10; ++round) {
        if (executable.run(stream, inputs)[0].to_vector<float>() != expected) return false;
      }
      return omp_get_max_threads() == 7;
    }));
  }
  for (auto& caller : callers) CHECK(caller.get());
}
