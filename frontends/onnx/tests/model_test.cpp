#include <samewise/onnx/files.hpp>
#include <samewise/onnx/inputs.hpp>
#include <thread>

#include "fixtures.hpp"

namespace samewise::onnx {
namespace {

const Port batch_of_rows{"x", SW_F32, {{{-1, "batch"}, {2}, {3}}}};

// Reshapes x to [batch, -1], with the batch read from its shape as exporters do.
Definition flattening() {
  return {17,
          {batch_of_rows},
          {{"y"}},
          {{"zero", Weight::of(Tensor::of({}, Ints{0}))},
           {"axes", Weight::of(vector_of({0}))},
           {"rest", Weight::of(vector_of({-1}))}},
          {{"Shape", {"x"}, {"shape"}},
           {"Gather", {"shape", "zero"}, {"batch"}},
           {"Unsqueeze", {"batch", "axes"}, {"batches"}},
           {"Concat", {"batches", "rest"}, {"target"}, {{"axis", 0}}},
           {"Reshape", {"x", "target"}, {"flat"}},
           {"Relu", {"flat"}, {"y"}, {}, "last"}}};
}

// One node, whose first operand is an input and whose others are constants.
Tensor result_of(Node node, int64_t opset, const Tensor& x, const Tensors& constants = {}) {
  Definition definition{opset, {Port::fixed("x", x.dtype(), x.shape())}, {{"y"}}};
  node.inputs = {"x"};
  node.outputs = {"y"};
  for (const Tensor& constant : constants) {
    definition.weights[node.inputs.emplace_back(std::to_string(node.inputs.size()))] =
        Weight::of(constant);
  }
  definition.nodes = {node};
  return results_of(definition, {x})[0];
}

TEST_CASE("shape arithmetic is folded anew for each batch, and each trace is kept") {
  const Session session = on_reference(model_of(flattening()));
  for (const int64_t batch : {1, 5}) {
    CHECK(session.run(Stream(1), {counting({batch, 2, 3})})[0].shape() == Shape{batch, 6});
  }
  const Executable compiled = session.prepare(Stream(1), {counting({5, 2, 3})}).at(0);
  CHECK(session.executables().size() == 2);
  const Placement placement = compiled.placement();
  CHECK(std::ranges::count(placement.entries(), SW_PLACE_COMPUTED, &sw_place::kind) == 1);
}

TEST_CASE("threads share a session while each traces its own shapes") {
  const Session session = on_reference(model_of(flattening()));
  Shape rows(4);
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 0; i < 4; ++i) {
      threads.emplace_back(
          [&, i] { rows[i] = session.run(Stream(1), {counting({i + 1, 2, 3})})[0].shape()[0]; });
    }
  }
  CHECK(rows == Shape{1, 2, 3, 4});
}

TEST_CASE("an input whose values decide a shape is part of the trace's key") {
  const Model model = model_of({17,
                                {Port::fixed("x", SW_F32, {6}), Port::fixed("shape", SW_I64, {2})},
                                {{"y"}},
                                {},
                                {{"Reshape", {"x", "shape"}, {"y"}}}});
  const Session session = on_reference(model);
  for (const Shape& shape : {Shape{2, 3}, Shape{3, 2}}) {
    CHECK(session.run(Stream(1), {counting({6}), vector_of(shape)})[0].shape() == shape);
  }
  Tensors inputs;
  CHECK_THROWS_WITH(make_missing_inputs(model, {}, 0, inputs), ContainsSubstring("decide shapes"));
  CHECK_FALSE(model_of(flattening()).decides_shapes(0));
}

TEST_CASE("a trace tells which nodes and values each ONNX node became") {
  const Model model = model_of(flattening());
  const Trace trace = model.trace({counting({4, 2, 3})});
  for (size_t i = 0; i < trace.graph.nodes().size(); ++i) {
    CHECK(trace.graph.nodes()[i]->name == model.nodes()[trace.origin_of(i)].name);
  }
  CHECK(model.nodes()[trace.origin_of(trace.graph.nodes().size() - 1)].name == "last");
  CHECK(trace.values.at("flat").shape() == Shape{4, 6});
}

TEST_CASE("unsorted nodes are sorted, and unnamed or namesake ones get names of their own") {
  const Model model = model_of({17,
                                {batch_of_rows},
                                {{"y"}},
                                {},
                                {{"Neg", {"b"}, {"y"}, {}, "Abs_2"},
                                 {"Neg", {"a"}, {"b"}, {}, "Abs_2"},
                                 {"Abs", {"x"}, {"a"}}}});
  Names names;
  for (const Node& node : model.nodes()) names.push_back(node.name);
  CHECK(names == Names{"Abs_2_", "Abs_2_1", "Abs_2"});
}

TEST_CASE("a broken graph is refused with the node and the cause") {
  const auto loading = [](const std::vector<Node>& nodes) {
    model_of({17, {batch_of_rows}, {{"y"}}, {}, nodes});
  };
  CHECK_THROWS_WITH(
      loading({{"Neg", {"a"}, {"y"}}, {"Add", {"x", "a"}, {"a"}, {}, "loop"}}),
      "test.onnx: the graph has a cycle: node \"loop\" (Add) depends on its own result");
  CHECK_THROWS_WITH(loading({{"Neg", {"lost"}, {"y"}}}), ContainsSubstring("reads \"lost\""));
  CHECK_THROWS_WITH(loading({{"Neg", {"x"}, {"z"}}}), ContainsSubstring("the output \"y\""));
  CHECK_THROWS_WITH(loading({{"Neg", {"x"}, {"y"}}, {"Abs", {"x"}, {"y"}}}),
                    ContainsSubstring("already defined"));
  CHECK_THROWS_WITH(loading({{"Relu", {"x"}, {"y"}, {{"slope", 1.0}}}}),
                    ContainsSubstring("slope"));
  CHECK_THROWS_WITH(loading({{"Add", {"x"}, {"y"}}}), ContainsSubstring("node 0 (Add)"));
}

TEST_CASE("one error lists every unsupported op with its nodes") {
  const Model model = model_of({17,
                                {batch_of_rows},
                                {{"y"}},
                                {},
                                {{"Guess", {"x"}, {"a"}, {}, "one"},
                                 {"Gelu", {"a"}, {"b"}, {}, "early"},
                                 {"Guess", {"b"}, {"y"}, {}, "two"}}});
  CHECK_THROWS_WITH(model.require_supported(),
                    "test.onnx: these are not supported:\n  op Gelu in opset 17, at \"early\"\n"
                    "  op Guess, at \"one\", \"two\"");
}

TEST_CASE("an attribute that the lowering does not know is refused") {
  const auto normalised = [](const std::string& attribute) {
    return result_of({"SimplifiedLayerNormalization", {}, {}, {{attribute, 1}}}, 17,
                     counting({1, 2}), {counting({2})});
  };
  CHECK(normalised("axis").shape() == Shape{1, 2});
  CHECK_THROWS_WITH(normalised("colour"), ContainsSubstring("\"colour\" is not supported"));
}

TEST_CASE("an index out of range is an error, as an input and as a constant") {
  const Tensor x = Tensor::of({2}, Floats{10, 20});
  const Definition gathering{17,
                             {Port::fixed("x", SW_F32, {2}), Port::fixed("i", SW_I64, {1})},
                             {{"y"}},
                             {},
                             {{"Gather", {"x", "i"}, {"y"}, {}, "pick"}}};
  const Tensors last = results_of(gathering, {x, vector_of({-1})});
  REQUIRE(last.size() == 1);
  CHECK(last[0].to_vector<float>() == Floats{20});
  for (const int64_t index : {int64_t{2}, int64_t{-3}, INT64_MAX}) {
    const std::string cause = "the index " + std::to_string(index) + " is out of range";
    CHECK_THROWS_WITH(results_of(gathering, {x, vector_of({index})}),
                      ContainsSubstring("node \"pick\" (Gather): " + cause));
    CHECK_THROWS_WITH(result_of({"Gather"}, 17, x, {vector_of({index})}), ContainsSubstring(cause));
  }
}

TEST_CASE("before opset 13, softmax joins its axis and all later ones") {
  const Tensor x = Tensor::of({1, 2, 2}, Floats(4, 1));
  const Node softmax{"Softmax", {}, {}, {{"axis", 1}}};
  CHECK(result_of(softmax, 11, x).to_vector<float>() == Floats(4, 0.25));
  CHECK(result_of(softmax, 13, x).to_vector<float>() == Floats(4, 0.5));
}

TEST_CASE("an integer power keeps its low bits") {
  CHECK(result_of({"Pow"}, 15, vector_of({3, -1, 2, -1, 0}), {vector_of({39, 1001, -1, -3, 0})})
            .to_vector<int64_t>() == Ints{4052555153018976267, -1, 0, -1, 1});
}

TEST_CASE("extreme numbers in shapes and slices give a result or an error, and never overflow") {
  const Tensor x = counting({4});
  const Tensor least = vector_of({INT64_MIN});
  const Tensor most = vector_of({INT64_MAX});
  CHECK(result_of({"Slice"}, 13, x, {most, least, vector_of({0}), least}).to_vector<float>() ==
        Floats{3});
  CHECK(result_of({"Slice"}, 13, x, {least, most, vector_of({0}), most}).to_vector<float>() ==
        Floats{0});
  for (const Tensor& number : {least, most}) {
    const int64_t n = number.to_vector<int64_t>()[0];
    for (const char* op_type : {"Reshape", "Expand", "Tile", "Unsqueeze", "Split", "ReduceSum"}) {
      CHECK_THROWS_AS(result_of({op_type}, 13, x, {number}), Error);
    }
    CHECK_THROWS_AS(result_of({"Pad"}, 13, x, {vector_of({n, n})}), Error);
    CHECK_THROWS_AS(result_of({"MaxPool", {}, {}, {{"kernel_shape", Ints{n}}, {"ceil_mode", 1}}},
                              13, counting({1, 1, 4})),
                    Error);
  }
}

TEST_CASE("every trace shares the weights, which owe nothing to the file") {
  const ScratchFolder folder;
  const Tensor weight = counting({1000});
  write_file(folder / "m.onnx", serialize({17,
                                           {{"x", SW_F32}},
                                           {{"y"}},
                                           {{"w", Weight::of(weight)}},
                                           {{"Add", {"x", "w"}, {"y"}}}}));
  const Model model = Model::load(folder / "m.onnx");
  CHECK(model.trace({counting({1})}).values.at("w").info().constant ==
        model.trace({counting({2, 1})}).values.at("w").info().constant);

  const File file(folder / "m.onnx");
  const std::string_view bytes(reinterpret_cast<const char*>(file.bytes().data()),
                               file.bytes().size());
  const size_t offset = bytes.find(std::string_view(static_cast<const char*>(weight.data()), 4000));
  CHECK(model.is_file());
  std::FILE* editing = std::fopen((folder / "m.onnx").c_str(), "r+b");
  const float edited = 7;
  std::fseek(editing, static_cast<long>(offset), SEEK_SET);
  std::fwrite(&edited, sizeof edited, 1, editing);
  std::fseek(editing, 0, SEEK_END);
  std::fputc(0, editing);
  std::fclose(editing);
  CHECK(model.definition().weights.at("w").constant.read().to_vector<float>()[0] == 0);
  CHECK(Constant(file, offset, SW_F32, {}).read().to_vector<float>()[0] == 0);
  CHECK_FALSE(model.is_file());
}

TEST_CASE("a sequence is an output of run_sequences") {
  Definition splitting = {
      17, {{"x", SW_F32}}, {{"rows"}, {"x"}}, {}, {{"SplitToSequence", {"x"}, {"rows"}}}};
  const Model untyped = model_of(splitting);
  splitting.outputs[0].foreign_type = "SEQUENCE";
  const Session session = on_reference(untyped.with_definition(splitting));
  const std::vector<Tensors> lists = session.run_sequences(Stream(1), {counting({3, 2})});
  REQUIRE(lists.at(0).size() == 3);
  CHECK(lists[0][2].to_vector<float>() == Floats{4, 5});
  CHECK(lists.at(1).size() == 1);
  CHECK_THROWS_WITH(session.run(Stream(1), {counting({3, 2})}), ContainsSubstring("run_sequences"));
}

TEST_CASE("made-up inputs follow the seed and the sizes of named dimensions") {
  const Model model = model_of(flattening());
  const auto made = [&](const DimensionSizes& sizes, uint64_t seed) {
    Tensors inputs;
    make_missing_inputs(model, sizes, seed, inputs);
    return inputs[0];
  };
  CHECK(made({}, 1).shape() == Shape{1, 2, 3});
  CHECK(made({{"batch", 4}}, 1).shape() == Shape{4, 2, 3});
  CHECK(made({}, 1).to_doubles() == made({}, 1).to_doubles());
  CHECK(made({}, 1).to_doubles() != made({}, 2).to_doubles());
  CHECK_THROWS_WITH(made({{"time", 4}}, 1), ContainsSubstring("there are \"batch\""));
}

}  // namespace
}  // namespace samewise::onnx
