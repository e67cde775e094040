// Tensors of more than 2^31 elements. It takes minutes and gigabytes, so CI only builds it.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstring>
#include <samewise/onnx/files.hpp>
#include <samewise/samewise.hpp>

#include "core/tests/scratch_folder.hpp"

namespace samewise {
namespace {

constexpr int64_t edge = int64_t{1} << 31;
constexpr int64_t columns = 4100;
constexpr int64_t rows = 524'032;
constexpr int64_t total = rows * columns;
static_assert(total > edge + 100 * columns);

// Whole pages in any type, and no divisor of a power of two: an index that wraps reads another
// number.
constexpr int64_t period = 4096 * 509;

// From 41 to 100, so that no softmax of them is subnormal. The last element alone is larger.
int64_t number_at(int64_t i) {
  return i == total - 1 ? 101 : 41 + ((i % period * 2654435761) >> 20) % 60;
}

// One block of memory, mapped again and again, so that an input takes next to none.
Tensor large_input(sw_dtype dtype, const Shape& shape) {
  std::vector<double> numbers(period);
  for (int64_t i = 0; i < period; ++i) numbers[i] = static_cast<double>(number_at(i));
  const Tensor block = Tensor::from_doubles(dtype, {period}, numbers);
  const int file = static_cast<int>(syscall(SYS_memfd_create, "block", 0));
  REQUIRE(write(file, block.data(), block.bytes()) == block.bytes());

  const int64_t bytes = (total / period + 1) * block.bytes();
  auto* all = static_cast<char*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0));
  if (all == MAP_FAILED) FAIL("there is no room for the input");
  for (char* next = all; next < all + bytes; next += block.bytes()) {
    const void* mapped =
        mmap(next, block.bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0);
    if (mapped != next) FAIL("the block cannot be mapped");
  }
  close(file);
  const auto last = static_cast<double>(number_at(total - 1));
  check(sw_dtype_encode(dtype, &last, 1, all + (total - 1) * element_size(dtype)));
  const std::shared_ptr<char> owner(all, [bytes](char* start) { munmap(start, bytes); });
  return Tensor::wrap(dtype, shape, {}, all, owner);
}

using Expected = std::function<double(int64_t)>;

// Every 1,009th element; and all from just below 2^31 on, or else the last 100,000.
void check_elements(const Tensor& y, const Expected& expected, double relative_error = 0) {
  const int64_t count = y.count();
  const int64_t all_from = std::min(edge, count) - 100'000;
  for (int64_t i = 0; i < count; i = i >= all_from ? i + 1 : std::min(i + 1009, all_from)) {
    double found = 0;
    check(sw_dtype_decode(y.dtype(), static_cast<char*>(y.data()) + i * element_size(y.dtype()), 1,
                          &found));
    const double right = expected(i);
    if (std::abs(found - right) <= relative_error * right) continue;
    FAIL("element " << i << " of " << count << " is " << found << ", not " << right);
  }
  SUCCEED();
}

struct Trial {
  sw_dtype dtype;
  Shape shape;
  std::function<Value(const Value&)> op;
  Expected expected;
  double relative_error = 0;
  std::vector<std::string> backends = {"reference", "onednn"};
};

void try_on_each(const Trial& trial) {
  for (const std::string& backend : trial.backends) {
    DYNAMIC_SECTION(backend) {
      const Context context;
      const Graph g;
      g.output("y", trial.op(g.input("x", trial.dtype, trial.shape)));
      // Verbatim, so that the backend itself does a view.
      const Device device = backend == "onednn-library"
                                ? context.open("onednn", {{"products", "library"}})
                                : context.open(backend);
      const Executable executable(context, g, {.devices = {device}, .flags = SW_COMPILE_VERBATIM});
      const Tensor x = large_input(trial.dtype, trial.shape);
      check_elements(executable.run(Stream(), {x})[0], trial.expected, trial.relative_error);
    }
  }
}

const std::vector<std::string> with_products = {"reference", "onednn", "onednn-library",
                                                "openblas"};

Value numbers(const Value& beside, sw_dtype dtype, const Shape& shape,
              const std::vector<double>& list) {
  return beside.graph().constant(Tensor::from_doubles(dtype, shape, list));
}

TEST_CASE("add") {
  try_on_each({SW_U8,
               {total},
               [](const Value& x) { return x + x; },
               [](int64_t i) { return 2 * number_at(i); }});
}

TEST_CASE("cast") {
  try_on_each({SW_U8, {total}, [](const Value& x) { return cast(x, SW_I16); }, number_at});
}

TEST_CASE("reduce") {
  try_on_each({SW_U8,
               {total},
               [](const Value& x) { return reduce(x, SW_REDUCE_MAX, {0}); },
               [](int64_t) { return 101; }});
}

TEST_CASE("arg_reduce") {
  try_on_each({SW_U8,
               {total},
               [](const Value& x) { return arg_reduce(x, SW_REDUCE_MAX, 0); },
               [](int64_t) { return total - 1; }});
}

TEST_CASE("cumulative") {
  std::vector<int64_t> sums(period + 1);
  for (int64_t i = 0; i < period; ++i) sums[i + 1] = sums[i] + number_at(i);
  const Attributes how = {{"reduction", SW_REDUCE_SUM},
                          {"axis", 0},
                          {"exclusive", true},
                          {"reverse", false},
                          {"result_type", SW_U8}};
  try_on_each({SW_U8,
               {total},
               [&](const Value& x) { return apply(SW_OP_CUMULATIVE, {x}, how); },
               [&](int64_t i) { return (i / period * sums[period] + sums[i % period]) % 256; }});
}

double transposed_at(int64_t i) { return number_at(i % 4 * (total / 4) + i / 4); }

TEST_CASE("transpose") {
  try_on_each(
      {SW_U8, {4, total / 4}, [](const Value& x) { return transpose(x, {1, 0}); }, transposed_at});
}

TEST_CASE("strided copy") {
  const Tensor x = large_input(SW_U8, {total});
  check_elements(Tensor::wrap(SW_U8, {total / 4, 4}, {1, total / 4}, x.data()).copy(),
                 transposed_at);
}

TEST_CASE("slice") {
  try_on_each({SW_U8,
               {total},
               [](const Value& x) { return slice(x, 0, total - 1, total - 5, -1); },
               [](int64_t i) { return number_at(total - 1 - i); }});
}

TEST_CASE("concat") {
  try_on_each({SW_U8,
               {total},
               [](const Value& x) { return concat({x, numbers(x, SW_U8, {2}, {7, 7})}, 0); },
               [](int64_t i) { return i < total ? number_at(i) : 7; }});
}

TEST_CASE("pad") {
  try_on_each({SW_U8,
               {1000},
               [](const Value& x) { return pad(x, {edge}, {3}, 7); },
               [](int64_t i) { return i >= edge && i < edge + 1000 ? number_at(i - edge) : 7; }});
}

TEST_CASE("gather") {
  SECTION("elements") {
    const auto op = [](const Value& x) {
      return gather(x, numbers(x, SW_I64, {2}, {edge, total - 1}), 0);
    };
    try_on_each(
        {SW_U8, {total}, op, [](int64_t i) { return number_at(i == 0 ? edge : total - 1); }});
  }
  SECTION("rows") {
    std::vector<double> back(rows);
    for (int64_t i = 0; i < rows; ++i) back[i] = static_cast<double>(rows - 1 - i);
    const auto op = [&](const Value& x) { return gather(x, numbers(x, SW_I32, {rows}, back), 0); };
    try_on_each({SW_U8, {rows, columns}, op, [](int64_t i) {
                   return number_at((rows - 1 - i / columns) * columns + i % columns);
                 }});
  }
}

TEST_CASE("scatter") {
  const auto op = [](const Value& x) {
    return scatter(x, numbers(x, SW_I64, {1}, {edge + 5}), numbers(x, SW_U8, {1}, {200}), 0);
  };
  try_on_each({SW_U8, {total}, op, [](int64_t i) { return i == edge + 5 ? 200 : number_at(i); }});
}

TEST_CASE("softmax") {
  std::vector<double> powers(102);
  for (size_t n = 0; n < powers.size(); ++n) powers[n] = std::exp(static_cast<double>(n));
  constexpr int64_t length = 100;
  const auto expected = [&](int64_t i) {
    double sum = 0;
    for (int64_t j = 0; j < length; ++j) sum += powers[number_at(i - i % length + j)];
    return powers[number_at(i)] / sum;
  };
  // A rounding for each term, and 4 ULP for each of two exponentials, and one for the quotient.
  try_on_each({SW_F32,
               {total / length, length},
               [](const Value& x) { return softmax(x); },
               expected,
               (length + 17) * 0x1p-24});
}

// Sums of small whole numbers are exact in any order.
TEST_CASE("matmul") {
  SECTION("large operand") {
    std::vector<double> ends(columns);
    ends.front() = 1;
    ends.back() = 128;
    const auto op = [&](const Value& x) {
      return matmul(x, numbers(x, SW_F32, {columns, 1}, ends));
    };
    const auto expected = [](int64_t i) {
      return number_at(i * columns) + 128 * number_at((i + 1) * columns - 1);
    };
    try_on_each({SW_F32, {rows, columns}, op, expected, 0, with_products});
  }
  SECTION("large result") {
    std::vector<double> row(columns);
    for (int64_t i = 0; i < columns; ++i) row[i] = static_cast<double>(i + 1);
    const auto op = [&](const Value& x) {
      return matmul(x, numbers(x, SW_F32, {1, columns}, row));
    };
    const auto expected = [](int64_t i) { return number_at(i / columns) * (i % columns + 1); };
    try_on_each({SW_F32, {rows, 1}, op, expected, 0, with_products});
  }
}

// The last window of each axis ends on the last element.
constexpr int64_t across = (columns - 2) / 6 + 1;
int64_t tap_at(int64_t window, int64_t h, int64_t w) {
  return number_at((window / across * 10 + h) * columns + window % across * 6 + w);
}
static_assert((rows - 2) % 10 == 0 && (columns - 2) % 6 == 0);

TEST_CASE("conv") {
  const auto op = [](const Value& x) {
    return conv(x, numbers(x, SW_F32, {1, 1, 2, 2}, {1, 0, 0, 128}), {.strides = {10, 6}});
  };
  const auto expected = [](int64_t i) { return tap_at(i, 0, 0) + 128 * tap_at(i, 1, 1); };
  try_on_each({SW_F32, {1, 1, rows, columns}, op, expected, 0, with_products});
}

TEST_CASE("conv of channels") {
  constexpr int64_t channels = 20;
  constexpr int64_t width = columns / channels;
  // Filter 0 reads the first channel of the first tap, and filter 1 the last of the last.
  std::vector<double> ends(2 * 4 * channels);
  ends.front() = ends.back() = 1;
  const auto op = [&](const Value& x) {
    return conv(x, numbers(x, SW_F32, {2, 2, 2, channels}, ends),
                {.data_layout = "NHWC", .kernel_layout = "OHWI", .strides = {10, width - 2}});
  };
  const auto expected = [](int64_t i) {
    const int64_t corner = i / 4 * 10 * columns + i / 2 % 2 * (width - 2) * channels;
    return number_at(corner + i % 2 * (columns + 2 * channels - 1));
  };
  try_on_each({SW_F32, {1, rows, width, channels}, op, expected, 0, with_products});
}

TEST_CASE("conv along one axis") {
  constexpr int64_t stride = 50'021;
  const auto op = [](const Value& x) {
    return conv(x, numbers(x, SW_F32, {1, 1, 2}, {1, 128}), {.strides = {stride}});
  };
  const auto expected = [](int64_t i) {
    return number_at(i * stride) + 128 * number_at(i * stride + 1);
  };
  try_on_each({SW_F32, {1, 1, total}, op, expected, 0, with_products});
}

TEST_CASE("matmul along one axis") {
  const auto op = [](const Value& x) { return matmul(x, numbers(x, SW_F32, {1, 1}, {3})); };
  // The reference would take minutes, and has no other path for this.
  try_on_each({SW_F32,
               {total, 1},
               op,
               [](int64_t i) { return 3 * number_at(i); },
               0,
               {with_products.begin() + 1, with_products.end()}});
}

TEST_CASE("max_pool") {
  const auto op = [](const Value& x) { return max_pool(x, {2, 2}, {.strides = {10, 6}}); };
  const auto expected = [](int64_t i) {
    return std::max({tap_at(i, 0, 0), tap_at(i, 0, 1), tap_at(i, 1, 0), tap_at(i, 1, 1)});
  };
  try_on_each({SW_U8, {1, 1, rows, columns}, op, expected});
}

TEST_CASE("npy") {
  const ScratchFolder folder;
  const std::string path = folder.path + "/large.npy";
  onnx::write_tensors(path, {{"", large_input(SW_U8, {total})}});
  const Tensor read = onnx::read_tensors(path)[0].tensor;
  REQUIRE(read.shape() == Shape{total});
  check_elements(read, number_at);
}

}  // namespace
}  // namespace samewise
