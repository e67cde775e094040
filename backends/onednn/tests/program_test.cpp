// Weights, threads, instruction sets, and what the backend declines.
#include <omp.h>
#include <xmmintrin.h>

#include <catch2/matchers/catch_matchers.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>
#include <set>
#include <thread>

#include "harness.hpp"

namespace samewise::testing {
namespace {

// Large enough for oneDNN and the other steps to use threads.
Trial threaded_layer(const Constant& weights, int64_t batch = 1) {
  Trial t;
  const Value y = conv(t.input({batch, 32, 40, 40}), t.graph.constant(weights));
  t.output(max_pool(relu(y * 2.0), {2, 2}));
  return t;
}

// One node of the op with `dtype` as its main type.
Value node_of(Trial& t, const sw_op_info& op, sw_dtype dtype) {
  const auto in = [&](sw_dtype type, const Shape& shape) {
    return t.input(Tensor::empty(type, shape));
  };
  const bool floats = is_float(dtype);
  const Value x = in(dtype, {1, 1, 1});
  const Value one = in(dtype, {1});
  const Value scalar = in(dtype, {});
  const Value index = in(SW_I64, {1});
  const auto matrix = [&](int64_t rows) { return in(dtype, {rows, 1}); };
  Values operands = {x};
  const std::string_view signature = op.signature;
  if (signature.starts_with("(a") || signature.starts_with("(x, count")) operands = {x, x};
  if (std::ranges::count(
          std::array{SW_OP_MATMUL, SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD},
          op.op) != 0) {
    operands = floats ? Values{x, x} : Values{x, x, scalar, scalar};
  }
  if (signature.find("key") != signature.npos) operands = {in(SW_U32, {2}), in(SW_U32, {4})};
  switch (op.op) {
    case SW_OP_IOTA: operands = {}; break;
    case SW_OP_SELECT: operands = {in(SW_BOOL, x.shape()), x, x}; break;
    case SW_OP_CLIP:
    case SW_OP_ATTENTION: operands = {x, x, x}; break;
    case SW_OP_CACHE_ATTENTION: {
      const Value heads = in(dtype, {1, 1, 1, 1});
      operands = {heads, heads, heads, index};
      break;
    }
    case SW_OP_PACKED_MATMUL:
      operands = {in(dtype, {1, 16}), in(SW_U8, {1, 1, 8}), matrix(1), in(SW_U8, {1, 1})};
      break;
    case SW_OP_UPDATE_SLICE: operands = {x, x, in(SW_I64, {3})}; break;
    case SW_OP_PAD: operands = {x, scalar}; break;
    case SW_OP_GATHER: operands = {x, index}; break;
    case SW_OP_SCATTER: operands = {x, index, x}; break;
    case SW_OP_RMS_NORM: operands = {x, one}; break;
    case SW_OP_LAYER_NORM:
    case SW_OP_GROUP_NORM:
    case SW_OP_BATCH_NORM: operands = {x, one, one}; break;
    case SW_OP_MAX_POOL_GRAD: operands = {x, x}; break;
    case SW_OP_BATCH_NORM_GRAD: operands = {x, one, one, one, x}; break;
    case SW_OP_QUANTIZE: operands = {x, x, in(SW_I8, x.shape())}; break;
    case SW_OP_DEQUANTIZE: operands = {x, in(SW_F32, x.shape()), x}; break;
    case SW_OP_LSTM:
      operands = {x, matrix(1), matrix(1), matrix(4), matrix(4), in(dtype, {4})};
      break;
    case SW_OP_GRU:
      operands = {x, matrix(1), matrix(3), matrix(3), in(dtype, {3}), in(dtype, {3})};
      break;
    case SW_OP_DROPOUT: operands.insert(operands.begin(), x); break;
  }
  const bool is_matmul_or_conv = op.op == SW_OP_MATMUL || op.op == SW_OP_CONV;
  const Attributes choices = {
      {"division", floats && op.op == SW_OP_DIV ? SW_DIVISION_TRUE : SW_DIVISION_FLOOR},
      {"reduction", op.op == SW_OP_SCATTER ? SW_REDUCE_REPLACE : SW_REDUCE_MAX},
      {"result_type", is_matmul_or_conv && !floats ? sw_dtype{SW_I32} : dtype},
      {"to", dtype},
      {"type", dtype},
      {"overflow", SW_OVERFLOW_SATURATE},
      {"axis", 2},
      {"bits", 4},
      {"batch_dims", 0},
      {"rate", 0.5},
      {"antialias", false},
      {"kernel_layout", std::string("OIW")},
      {"permutation", Ints{0, 1, 2}},
      {"shape", x.shape()},
      {"sizes", x.shape()},
      {"steps", x.shape()},
      {"low", x.shape()},
      {"high", x.shape()},
      {"interior", x.shape()},
      {"starts", Ints{0, 0, 0}},
      {"pad_low", Ints{0}},
      {"pad_high", Ints{0}},
      {"overhang", Ints{0}},
      {"scales", Numbers{2, 2, 2}}};
  Attributes attributes;
  for (const sw_attribute_info* info : std::span(op.attributes, op.attribute_count)) {
    const auto chosen = std::ranges::find(choices, info->name, &Attribute::name);
    attributes.push_back(chosen != choices.end()            ? *chosen
                         : info->kind == SW_ATTRIBUTE_INT   ? Attribute(info->name, 1)
                         : info->kind == SW_ATTRIBUTE_FLOAT ? Attribute(info->name, 1.0)
                         : info->kind == SW_ATTRIBUTE_STRING
                             ? Attribute(info->name, std::string("NCW"))
                             : Attribute(info->name, Ints{1}));
  }
  return t.graph.add(op.op, operands, attributes)[0];
}

}  // namespace

TEST_CASE("a run can be cancelled between the steps of one program") {
  const Trial t = threaded_layer(Constant(whole_numbers({32, 32, 3, 3})));
  const Executable executable = t.compile();
  // Core itself asks twice: before the one part, and after it.
  int calls = 0;
  const Stream stream(2, [&](uint64_t, uint64_t) { return ++calls != 3; });
  Tensors outputs = {Tensor::empty(SW_F32, shape_of(*executable.info().outputs[0]))};
  const Stream counting(2, [&](uint64_t, uint64_t) { return ++calls > 0; });
  executable.run(counting, t.inputs, outputs);
  CHECK(calls == 2 + std::ssize(notes().steps));

  calls = 0;
  CHECK_THROWS_WITH(executable.run(stream, t.inputs, outputs), "the work was cancelled");
  CHECK(same(executable.run(stream, t.inputs)[0].to_doubles(), t.expected()));
}

TEST_CASE("it takes a small node of every op, in every type") {
  for (uint64_t i = 0; const sw_op_info* op = sw_op_at(i); ++i) {
    // Core hands the plugin an op of a later op set as pieces.
    if (op->op == SW_OP_CONSTANT || (op->traits & SW_TRAIT_CONTROL) != 0 || op->since > 2) continue;
    for (const sw_dtype dtype : std::span(op->dtypes, op->dtype_count)) {
      CAPTURE(op->name, dtype_name(dtype));
      Trial t;
      t.output(node_of(t, *op, dtype));
      CHECK_NOTHROW(t.compile());
    }
  }
}

TEST_CASE("it declines a resize whose table of weights would pass a gibibyte") {
  Trial t;
  t.output(apply(SW_OP_RESIZE, {t.input({2})},
                 {{"sizes", Shape{int64_t{1} << 26}},
                  {"scales", Numbers{1 << 25}},
                  {"interpolation", int64_t{SW_INTERPOLATE_LINEAR}},
                  {"mapping", int64_t{SW_MAP_HALF_PIXEL}},
                  {"rounding", int64_t{SW_ROUND_HALF_TO_EVEN}},
                  {"antialias", false}}));
  CHECK_THROWS_WITH(t.compile(), Catch::Matchers::ContainsSubstring("2^26 weights"));
}

TEST_CASE("weights are packed once, shared by programs, and not held as well") {
  const Constant weights(whole_numbers({32, 32, 3, 3}));
  Trial t;
  t.output(conv(t.input({1, 32, 8, 8}), t.graph.constant(weights)));
  {
    const Executable first = t.compile();
    CHECK(notes().packings == 1);
    CHECK(constants_held() == 0);

    Trial other;
    other.check(abs(conv(other.input({1, 32, 8, 8}), other.graph.constant(weights))));
    CHECK(notes().packings == 0);

    Trial scaled;
    scaled.check(conv(scaled.input({1, 32, 8, 8}), scaled.graph.constant(weights)) * 2.0);
    CHECK(notes().packings == 1);
  }
  t.compile();
  CHECK(notes().packings == 1);  // They went with the last program.
}

TEST_CASE("a dense layer's weights serve any number of rows") {
  const Constant weights(whole_numbers({96, 200}));
  std::vector<Executable> programs;
  for (const int64_t rows : {40, 1, 2, 7, 300}) {
    Trial t;
    t.output(matmul(t.input({rows, 96}), t.graph.constant(weights)));
    programs.push_back(t.compile());
    CAPTURE(rows);
    CHECK(notes().packings == (rows == 40 ? 1 : 0));
    CHECK(t.run(programs.back()) == t.expected());
  }
}

TEST_CASE("weights that were packed for one row are right for many, whichever kernel reads them") {
  const Constant weights(whole_numbers({70, 150}));
  std::vector<Executable> programs;
  for (const int64_t rows : {1, 300}) {
    Trial t;
    t.output(matmul(t.input({rows, 70}), t.graph.constant(weights)));
    programs.push_back(t.compile());
    CHECK(t.run(programs.back()) == t.expected());
  }
}

TEST_CASE("a pointwise convolution's weights serve any batch") {
  for (const Ints& batches : {Ints{1, 16}, Ints{16, 1}}) {
    const Constant weights(whole_numbers({32, 64, 1, 1}));
    std::vector<Executable> programs;
    for (const int64_t batch : batches) {
      Trial t;
      t.output(conv(t.input({batch, 64, 7, 7}), t.graph.constant(weights)));
      programs.push_back(t.compile());
      CHECK(t.run(programs.back()) == t.expected());
    }
    // The batch-reduce kernels, which AVX-512 always uses, may insist on another layout.
    if (kernel_target() != "AVX3" && batches[0] == 1) CHECK(notes().packings == 0);
  }
}

TEST_CASE("a program runs with any number of threads up to its most") {
  const Trial t = threaded_layer(Constant(whole_numbers({48, 32, 3, 3})), 2);
  const Executable executable = t.compile(4);
  const Numbers expected = t.expected();
  const int limit = omp_get_max_threads();
  for (const int threads : {1, 4, 3}) CHECK(t.run(executable, threads) == expected);
  CHECK(omp_get_max_threads() == limit);
}

TEST_CASE("several threads run one program at once") {
  const Trial t = threaded_layer(Constant(whole_numbers({16, 32, 3, 3})));
  const Executable executable = t.compile();
  std::vector<Numbers> results(4);
  {
    std::vector<std::jthread> threads;
    for (Numbers& result : results) threads.emplace_back([&] { result = t.run(executable); });
  }
  const Numbers expected = t.expected();
  for (const Numbers& result : results) CHECK(result == expected);
}

TEST_CASE("oneDNN does not inherit the rounding mode of the OpenMP pool, which keeps it") {
  Trial t;
  const Value x = t.input({256, 64}, Numbers(256 * 64, 1 + 0x1p-23));
  Numbers weights(64 * 64, 0);
  std::fill_n(weights.begin(), 64, 1 + 0x1p-23);
  t.output(matmul(x, t.constant({64, 64}, weights)));
  const Executable executable = t.compile();
  const auto swap_worker_mode = [](unsigned mode) {
    unsigned found = 0;
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) {
      found = _MM_GET_ROUNDING_MODE();
      _MM_SET_ROUNDING_MODE(mode);
    }
    return found;
  };
  swap_worker_mode(_MM_ROUND_UP);
  // LLVM's runtime gives its workers the caller's mode at each region, and GNU's does not.
  const unsigned kept = swap_worker_mode(_MM_ROUND_UP);
  const Numbers actual = t.run(executable);
  CHECK(swap_worker_mode(_MM_ROUND_NEAREST) == kept);
  CHECK(actual == Numbers(256 * 64, 1 + 0x1p-22));
}

TEST_CASE("ONEDNN_MAX_CPU_ISA caps the backend's own kernels too") {
  const char* cap = std::getenv("ONEDNN_MAX_CPU_ISA");
  const std::string isa = cap != nullptr ? cap : "";
  if (isa == "SSE41") CHECK(kernel_target() == "SSE2");
  if (isa == "AVX2") CHECK(kernel_target() != "AVX3");
  if (isa.empty() && __builtin_cpu_supports("avx2")) CHECK(kernel_target().starts_with("AVX"));
}

TEST_CASE("an op that the backend does not know is declined, whatever its id") {
  Trial t;
  t.output(abs(t.input({3})));
  for (const sw_op op : {199, 399, 499, 599, 2999}) {
    offer_as(op);
    CHECK_THROWS(t.compile());
  }
  offer_as(0);
  CHECK_NOTHROW(t.compile());
}

}  // namespace samewise::testing

TEST_CASE("an output that is a view is written at once, and so keeps no buffer until the end") {
  Trial t;
  const Value wide = -t.input(drawn({4, 64}, SW_F32, 2));
  t.output(slice(wide, 1, 8, 8));
  t.check(max(wide, {1}));
  const auto& steps = notes().steps;
  CHECK(std::ranges::count(steps, "copy") == 1);
  CHECK(steps.back() == "reduce");
}
