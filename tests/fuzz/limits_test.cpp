// Each limit of docs/limits.md, tried in a process of its own that has little memory.
#include <fmt/format.h>
#include <onnx/defs/parser.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <chrono>
#include <cstring>
#include <samewise/cpp/safetensors.hpp>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/inputs.hpp>
#include <samewise/samewise.hpp>

#include "archives.hpp"
#include "conformance/reports/json_reader.hpp"
#include "core/tests/scratch_folder.hpp"

namespace samewise {
namespace {

using namespace std::string_literals;
using Work = std::function<void()>;

constexpr int64_t huge = int64_t{1} << 40;

std::string outcome_of(const Work& work) {
  constexpr rlimit cap{512U << 20U, 512U << 20U};
  alarm(120);
  if (setrlimit(RLIMIT_AS, &cap) != 0) return "the memory has no cap";
  try {
    work();
    return "no refusal";
  } catch (const std::exception& error) {
    return error.what();
  }
}

// With `-s`, Catch2 shows each message and its time.
void refuses(const Work& work, const std::string& words) {
  const ScratchFolder folder;
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    folder.write("outcome", outcome_of(work));
    _exit(0);
  }
  int status = -1;
  rusage used{};
  wait4(child, &status, 0, &used);
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  INFO(fmt::format("took {:.3f} s, and {} MiB", wall.count(), used.ru_maxrss >> 10));
  std::string outcome = fmt::format("the process ended with status {}", status);
  if (status == 0) std::getline(std::ifstream(folder.path + "/outcome"), outcome, '\0');
  CHECK_THAT(outcome, Catch::Matchers::ContainsSubstring(words));
}

std::string repeated(std::string_view text, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += text;
  return all;
}

// A graph of one custom node that stands for 2^(levels + 1) - 2 others.
Graph doubling(int levels, int copies = 2) {
  const Graph graph;
  Value x = graph.input("x", SW_F32, {});
  const Graph inner = levels > 1 ? doubling(levels - 1, copies) : Graph();
  for (int i = 0; i < copies; ++i) x = levels > 1 ? graph.add_custom("a.b", 1, inner, {x})[0] : -x;
  graph.output("y", x);
  return graph;
}

void expand(const Value& y) {
  const Context context;
  y.graph().output("y", y);
  Executable(context, y.graph(),
             {.devices = {context.open("reference")}, .flags = SW_COMPILE_EXPAND_COMPOSITES});
}

::onnx::ModelProto proto_of(const std::string& text) {
  const std::string whole = R"(<ir_version: 10, opset_import: ["": 21]>)" + text;
  ::onnx::ModelProto model;
  const auto status = ::onnx::OnnxParser::Parse(model, whole.c_str());
  if (!status.IsOK()) throw std::runtime_error(status.ErrorMessage());
  return model;
}

// Both ways of loading must refuse it, if either does.
void refuses_file(const std::string& bytes, const std::string& words) {
  const ScratchFolder folder;
  const std::string path = folder.write("model.onnx", bytes);
  refuses([&] { onnx::Model::load(path); }, words);
  refuses([&] { onnx::Model::parse(bytes, "model"); }, words);
}

void refuses_model(const std::string& text, const std::string& words) {
  const std::string bytes = proto_of(text).SerializeAsString();
  refuses(
      [&] {
        const onnx::Model model = onnx::Model::parse(bytes, "model");
        Tensors inputs;
        onnx::make_missing_inputs(model, {}, 0, inputs);
        model.trace(inputs);
      },
      words);
}

// `call` is the body of each function, with {0} for the next one. f0 is the last.
std::string chain_of_functions(int count, const std::string& call, const std::string& last) {
  std::string text = fmt::format("g (bool x) => (y) {{ y = f{} (x) }}", count);
  for (int i = count; i > 0; --i) {
    text += fmt::format("f{} <way> (x) => (y) {{ {} }}", i,
                        fmt::format(fmt::runtime(call), "f" + std::to_string(i - 1)));
  }
  return text + "f0 <way> (x) => (y) { " + last + " }";
}

std::string nested_ifs(int depth) {
  std::string text = "y = Not (x)";
  for (int i = 0; i < depth; ++i) {
    text = "y = If (x) <else_branch = e () => (x) {}, then_branch = t () => (bool[1] y) {" + text +
           "}>";
  }
  return proto_of("g (bool[1] x) => (y) {" + text + "}").SerializeAsString();
}

// Protobuf's field `number`, of a kind that has a length.
std::string field(char number, const std::string& payload) {
  std::string bytes(1, static_cast<char>(number << 3 | 2));
  size_t size = payload.size();
  for (; size >= 0x80; size >>= 7U) bytes += static_cast<char>(size | 0x80U);
  return bytes + static_cast<char>(size) + payload;
}

void refuses_tensors(const std::string& bytes, const std::string& words) {
  const ScratchFolder folder;
  const std::string path = folder.write("tensors", bytes);
  refuses([&] { onnx::read_tensors(path); }, words);
}

std::string npy_of_shape(const std::string& shape) {
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" + shape + ")}";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header;
}

TEST_CASE("core's limits") {
  refuses([] { Tensor::empty(SW_F32, Shape(17, 1)); }, "rank 17 is above the limit of 16");
  refuses([] { Graph().input("x", SW_U8, {huge, 0, huge}); },
          "u8 1099511627776x0x1099511627776 is too large: the limit is 2^56 bytes");
  refuses([] { Tensor::empty(SW_U8, {huge}); },
          "out of memory on the host: 1048576 MiB were asked");
  refuses([] { Stream(4097); }, "4097 threads were asked for, but the limit is 4096");
  refuses([] { doubling(35, 1); }, "it nests 33 deep and expands to 33 nodes; the limits are 32");
  refuses([] { doubling(23); }, "expands to 8388606 nodes; the limits are 32 and 4194304");
  refuses(
      [] {
        const Graph inner = doubling(21);
        const Graph graph;
        const Value x = graph.input("x", SW_F32, {});
        for (int i = 0; i < 5; ++i) graph.add_custom("a.b", 1, inner, {x});
      },
      "the graph would have 20971515 nodes, with those in bodies; the limit is 16777216");
}

TEST_CASE("the tables of decompositions") {
  refuses(
      [] {
        expand(apply(SW_OP_RESIZE, {Graph().input("x", SW_F32, {1})},
                     {{"sizes", Ints{huge}},
                      {"scales", std::vector<double>{huge}},
                      {"interpolation", SW_INTERPOLATE_NEAREST},
                      {"mapping", SW_MAP_ASYMMETRIC},
                      {"rounding", SW_ROUND_FLOOR},
                      {"antialias", false}}));
      },
      "a table of 1099511627776 entries; the limit is 67108864");
  refuses(
      [] {
        const Value x = Graph().input("x", SW_F32, {1, 1, huge});
        expand(grad(max_pool(x, {2}), {x})[0]);
      },
      "a table of 1099511627776 entries; the limit is 67108864");
}

TEST_CASE("the extent of a model's file") {
  refuses_file(field(7, repeated(field(1, ""), (1 << 22) + 1)),
               "it has 4194305 nodes; the limit is 4194304");
  CHECK_NOTHROW(onnx::Model::parse(nested_ifs(31), "model"));
  refuses_file(nested_ifs(32), "its subgraphs nest at least 32 deep; the limit is 31");
  std::string type;
  for (int i = 0; i < 1000; ++i) type = field(4, field(1, type));
  refuses_file(field(7, field(11, field(2, type))),
               "its messages nest at least 101 deep; the limit is 100");
}

TEST_CASE("a model's weights") {
  ::onnx::ModelProto model = proto_of("g () => (w) <float[0] w = {}> {}");
  ::onnx::TensorProto& weight = *model.mutable_graph()->mutable_initializer(0);
  ::onnx::ModelProto sparse = model;
  *sparse.mutable_graph()->add_sparse_initializer()->mutable_values() = weight;
  sparse.mutable_graph()->mutable_sparse_initializer(0)->add_dims(huge);
  sparse.mutable_graph()->clear_initializer();
  refuses_file(sparse.SerializeAsString(), "at least 4398046511104 bytes; the limit is 8589934592");
  weight.set_dims(0, huge);
  refuses_file(model.SerializeAsString(), "takes 4398046511104 bytes, but there are 0");
  weight.add_dims(huge);
  refuses_file(model.SerializeAsString(), "the size 4398046511104 * 1099511627776 is too large");
  for (int i = 0; i < 15; ++i) weight.add_dims(1);
  refuses_file(model.SerializeAsString(), "the rank is 17, and the limit is 16");
}

TEST_CASE("the expansion of a model's functions") {
  const std::string twice = "t = {0} (x)  y = {0} (t)";
  refuses_model(chain_of_functions(101, "y = {0} (x)", "y = Not (x)"),
                "its functions nest at least 101 deep; the limit is 100");
  refuses_model(chain_of_functions(40, twice, "y = Not (x)"),
                "expand to 3298534883327 nodes and calls; the limit is 4194304");
  refuses_model(chain_of_functions(20, twice, std::string(10000, 'n') + " = Not (x)  y = Not (x)"),
                "bytes; the limit is 4294967296");
  // Few calls, but each passes on a graph that holds the one before it twice.
  const std::string either = "If <then_branch: graph = @way, else_branch: graph = @way> (x)";
  refuses_model(chain_of_functions(40, "y = {0} <way = w () => (z) {{ z = " + either + " }}> (x)",
                                   "y = " + either),
                "nodes and calls; the limit is 4194304");
}

TEST_CASE("what a trace computes") {
  const std::string start =
      "g (float[2] x) => (y) <int64 zero = {0}, int64 one = {1}, int64[1] ones = {1}, "
      "int64 n = {1099511627776}, int64[1] s = {1099511627776}, int64[2] none = {1099511627776, "
      "0}> {";
  for (const char* large : {"ConstantOfShape <value = int64[1] {1}> (s)", "Expand (one, s)",
                            "Range (zero, n, one)", "Tile (ones, s)"}) {
    refuses_model(start + "t = " + large + " m = ReduceMax (t)  y = Reshape (x, m) }",
                  "takes 8796093022208 bytes; the limit is 1073741824");
  }
  refuses_model(start + "t = Expand (one, s)  y = Reshape (x, t) }",
                "has 1099511627776 elements; the limit is 1048576");
  refuses_model(start + "t = Expand (one, none)  y = SplitToSequence (t) }",
                "would have 1099511627776 tensors; the limit is 1048576");
  refuses_model(start +
                    "square = Constant <value_ints = [5000, 5000]> ()  f = Cast <to = 1> (one)"
                    "t = Expand (f, square)  y = Det (t) }",
                "the order is 5000; the limit is 4096");
  refuses_model(start + R"(t = Expand (one, s)  y = TfIdfVectorizer <mode = "TF",
                    min_gram_length = 2, max_gram_length = 2, max_skip_count = 99999,
                    ngram_counts = [0, 0], ngram_indexes = [0], pool_int64s = [1, 2]> (t) })",
                "at least 200000 comparisons; the limit is 16384");
  refuses_model(start + "y = HannWindow (n) }", "is 1099511627776; the limit is 67108864");
  refuses_model(start + R"(t = Div (s, ones)  two = Constant <value_ints = [2]> ()  h = Div (t, two)
                           y = Resize <mode = "cubic"> (x, , , h) })",
                "would have 2199023255552 taps; the limit is 67108864");
  refuses_model(start + R"(y = Loop (n, , x) <body = b (i, go, v) => (still, w) {
                             still = Identity (go)  w = Concat <axis = 0> (v, x) }> })",
                "unroll to at least 3298534884867 nodes; the limit for one graph is 1048576");
}

TEST_CASE("tensor files") {
  refuses_tensors(npy_of_shape(repeated("1,", 17)), "the rank is 17, and the limit is 16");
  refuses_tensors(npy_of_shape("1099511627776,"), "takes 4398046511104 bytes, but there are 0");
  const std::string archive =
      fuzz::zip_of({{"a", std::string(1000, 'a')}, {"b", "b"}}, false, true);
  // In the directory, each entry's unpacked size, packed size and offset follow its name.
  const size_t last = archive.rfind("PK\1\2");
  const auto with_sizes = [&](char method, std::array<int64_t, 3> numbers) {
    std::string changed = archive;
    changed[last + 10] = method;
    std::memcpy(&changed[last + 46 + 1 + 4], numbers.data(), sizeof numbers);
    return changed;
  };
  refuses_tensors(with_sizes(0, {1000, 1000, 0}),
                  "they have 2000 bytes; the limit is the archive's");
  refuses_tensors(with_sizes(8, {huge, 1, 0}), "to 1099511627776 bytes; the limit is 34359738368");
  refuses_tensors(with_sizes(8, {1 << 30, 1, 0}), "b: its size is damaged");
  refuses_tensors(with_sizes(12, {1, 1, 0}), "b: compression 12 is not supported");

  const ScratchFolder folder;
  const auto load = [&](uint64_t size, const std::string& header) {
    load_safetensors(folder.write("w", std::string(reinterpret_cast<char*>(&size), 8) + header));
  };
  refuses([&] { load(100'000'001, "{"); }, "100000001 bytes; the limit is 100000000");
  const std::string high = R"({"w":{"shape":[)" + repeated("1,", 17) + "1]}}";
  refuses([&] { load(high.size(), high); }, "at most 16 sizes");
  const std::string deep = R"({"w":{"shape":)" + std::string(10'000'000, '[');
  refuses([&] { load(deep.size(), deep); }, "expected a size");
}

TEST_CASE("reports") {
  const auto refuses_report = [](const std::string& json, const std::string& words) {
    refuses([&] { conformance::parse_report(json, "it"); }, words);
  };
  std::string keys;
  std::string subjects;
  for (int i = 0; i < 2000; ++i) {
    keys += fmt::format("\"{}\":0,", i);
    subjects += fmt::format(R"({{"name":"{}"}},)", i);
  }
  refuses_report(repeated("[", 100000), "at least 65 levels of nesting; the limit is 64");
  refuses_report("{" + keys + "\"\":0}", "at least 1025 keys in one object; the limit is 1024");
  refuses_report(
      R"({"format":"samewise-report","version":1,"results":[],"subjects":[)" + subjects + "{}]}",
      "at least 2001 subjects; the limit is 1024");
}

}  // namespace
}  // namespace samewise
