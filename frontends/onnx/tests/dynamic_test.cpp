// Control flow and shapes that depend on data. test_programs.py compares more with ONNX Runtime.
#include <random>
#include <samewise/onnx/inputs.hpp>
#include <thread>

#include "fixtures.hpp"

namespace samewise::onnx {
namespace {

const Port open_vector{"x", SW_F32, {{{-1, "n"}}}};

Subgraph body_of(std::vector<Port> inputs, std::vector<Port> outputs, std::vector<Node> nodes) {
  return std::make_shared<const Definition>(
      Definition{17, std::move(inputs), std::move(outputs), {}, std::move(nodes)});
}

Tensor one(int64_t number) { return Tensor::of({}, Ints{number}); }

int64_t control_nodes_in(const std::vector<Executable>& executables) {
  int64_t count = 0;
  for (const Executable& executable : executables) {
    const Placement placement = executable.placement();
    count += std::ranges::count(placement.entries(), SW_PLACE_CONTROL, &sw_place::kind);
  }
  return count;
}

// Twice the positive elements.
Definition doubled_positives() {
  return {17,
          {open_vector},
          {{"y"}},
          {{"zero", Weight::of(Tensor::of({}, Floats{0}))}},
          {{"Greater", {"x", "zero"}, {"mask"}},
           {"Compress", {"x", "mask"}, {"kept"}, {}, "choose"},
           {"Add", {"kept", "kept"}, {"y"}}}};
}

Tensor with_positives(int64_t count) {
  Floats numbers(12, -1);
  std::fill_n(numbers.begin(), count, 3);
  return Tensor::of({12}, numbers);
}

TEST_CASE("a shape that depends on data cuts the graph, and each stage has a bounded cache") {
  const Context context;
  const Session session(context, model_of(doubled_positives()),
                        {.devices = {context.open("reference")}}, 3);
  for (int64_t count = 0; count <= 12; ++count) {
    CHECK(session.run(Stream(1), {with_positives(count)})[0].to_vector<float>() ==
          Floats(count, 6));
  }
  CHECK(session.executables().size() == 1 + 3);
}

TEST_CASE("threads share the stages of a session") {
  const Context context;
  const Session session(context, model_of(doubled_positives()),
                        {.devices = {context.open("reference")}}, 2);
  Ints totals(4);
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        const Stream stream(1);
        for (int64_t k = 0; k < 8; ++k) {
          totals[i] += session.run(stream, {with_positives(i + k)})[0].count();
        }
      });
    }
  }
  CHECK(totals == Ints{28, 36, 44, 52});
}

TEST_CASE("a whole trace says where it read data") {
  const Trace trace = model_of(doubled_positives()).trace({with_positives(2)});
  CHECK(trace.cuts == std::vector<size_t>{1});
  REQUIRE(trace.measured.size() == 1);
  CHECK(trace.measured[0].to_vector<float>() == Floats{3, 3});
}

// Runs `step` on a vector `trips` times. The step may read the trip's number as "i".
Definition looping(std::vector<Node> step) {
  step.push_back({"Identity", {"go"}, {"still"}});
  const Subgraph body = body_of({{"i"}, {"go"}, {"v"}}, {{"still"}, {"next"}}, std::move(step));
  return {17,
          {open_vector, Port::fixed("trips", SW_I64, {})},
          {{"y"}},
          {},
          {{"Loop", {"trips", "", "x"}, {"y"}, {{"body", body}}, "loop"}}};
}

TEST_CASE("a loop of fixed shapes is compiled once for any count of trips, and core runs it") {
  const Session session = on_reference(model_of(looping({{"Add", {"v", "x"}, {"next"}}})));
  for (const int64_t trips : {0, 3, 1000}) {
    const auto times = static_cast<float>(trips + 1);
    CHECK(session.run(Stream(1), {counting({3}), one(trips)})[0].to_vector<float>() ==
          Floats{0, times, 2 * times});
  }
  CHECK(session.executables().size() == 1);
  CHECK(control_nodes_in(session.executables()) == 1);
}

TEST_CASE("a loop whose shapes grow is unrolled while it is short, and driven after that") {
  const Session session =
      on_reference(model_of(looping({{"Concat", {"v", "x"}, {"next"}, {{"axis", 0}}}})));
  CHECK(session.prepare(Stream(1), {counting({2}), one(3)}).size() == 1);
  CHECK(session.run(Stream(1), {counting({2}), one(1)})[0].to_vector<float>() ==
        Floats{0, 1, 0, 1});
  CHECK(session.run(Stream(1), {counting({2}), one(99)})[0].shape() == Shape{200});
  CHECK(session.executables().size() <= 2 * 16);
}

TEST_CASE("a long loop that slices by its counter is core's, unless the slice leaves the axis") {
  Definition definition = looping({{"Mul", {"i", "two"}, {"start"}},
                                   {"Add", {"start", "two"}, {"end"}},
                                   {"Slice", {"x", "start", "end"}, {"pair"}},
                                   {"ReduceSum", {"pair"}, {"sum"}},
                                   {"Add", {"v", "sum"}, {"next"}}});
  definition.weights.insert({"two", Weight::of(Tensor::of({1}, Ints{2}))});
  for (const int64_t size : {1200, 1197}) {
    const Session session = on_reference(model_of(definition));
    const Floats y = session.run(Stream(1), {counting({size}), one(600)})[0].to_vector<float>();
    CHECK(y[0] == static_cast<float>(size * (size - 1)) / 2);
    CHECK(control_nodes_in(session.executables()) == (size == 1200 ? 1 : 0));
  }
}

TEST_CASE("outputs that are the same selection do not share their memory") {
  Definition definition = doubled_positives();
  definition.nodes.back() = {"Identity", {"kept"}, {"y"}};
  definition.outputs.push_back({"kept"});
  const Tensors y = on_reference(model_of(definition)).run(Stream(1), {with_positives(2)});
  CHECK(y[0].data() != y[1].data());
  CHECK(y[1].to_vector<float>() == Floats{3, 3});
}

TEST_CASE("a long loop that only appends is one scan") {
  const Session session =
      on_reference(model_of(looping({{"Concat", {"v", "x"}, {"next"}, {{"axis", 0}}}})));
  const Floats y = session.run(Stream(1), {counting({2}), one(600)})[0].to_vector<float>();
  REQUIRE(y.size() == 1202);
  for (size_t i = 0; i < y.size(); ++i) REQUIRE(y[i] == static_cast<float>(i % 2));
  CHECK(session.executables().size() == 1);
  CHECK(control_nodes_in(session.executables()) == 1);
}

TEST_CASE("an index out of range inside a loop is an error only if that trip runs") {
  const Session session = on_reference(model_of(looping(
      {{"Gather", {"x", "i"}, {"picked"}, {}, "pick"}, {"Add", {"v", "picked"}, {"next"}}})));
  CHECK(session.run(Stream(1), {counting({2}), one(0)})[0].to_vector<float>() == Floats{0, 1});
  CHECK(session.run(Stream(1), {counting({2}), one(2)})[0].to_vector<float>() == Floats{1, 2});
  CHECK_THROWS_WITH(session.run(Stream(1), {counting({2}), one(3)}),
                    ContainsSubstring("node \"pick\" (Gather): the index 2 is out of range"));
}

Definition branching(const Node& otherwise) {
  const Subgraph then_branch = body_of({}, {{"a"}}, {{"Neg", {"x"}, {"a"}}});
  const Subgraph else_branch = body_of({}, {{"b"}}, {otherwise});
  return {17,
          {open_vector},
          {{"y"}},
          {},
          {{"ReduceMax", {"x"}, {"most"}},
           {"Cast", {"most"}, {"any"}, {{"to", element_type_of(SW_BOOL)}}},
           {"If", {"any"}, {"y"}, {{"then_branch", then_branch}, {"else_branch", else_branch}}}}};
}

TEST_CASE("an If on data goes to core if its branches agree in shape, and else cuts the graph") {
  const Session same = on_reference(model_of(branching({"Exp", {"x"}, {"b"}})));
  CHECK(same.run(Stream(1), {counting({2})})[0].to_vector<float>() == Floats{0, -1});
  CHECK(same.run(Stream(1), {Tensor::of({2}, Floats(2))})[0].to_vector<float>() == Floats{1, 1});
  CHECK(same.executables().size() == 1);
  CHECK(control_nodes_in(same.executables()) == 1);

  const Session other =
      on_reference(model_of(branching({"Concat", {"x", "x"}, {"b"}, {{"axis", 0}}})));
  CHECK(other.run(Stream(1), {counting({2})})[0].shape() == Shape{2});
  CHECK(other.run(Stream(1), {Tensor::of({2}, Floats(2))})[0].shape() == Shape{4});
  CHECK(control_nodes_in(other.executables()) == 0);
}

TEST_CASE("an unsupported op in a body is listed with the node that it is in") {
  CHECK_THROWS_WITH(model_of(branching({"Unheard", {"x"}, {"b"}, {}, "odd"})).require_supported(),
                    ContainsSubstring("op Unheard, at \"odd\" in \"If_2\""));
  CHECK_THROWS_WITH(model_of(branching({"Neg", {"lost"}, {"b"}})),
                    ContainsSubstring("reads \"lost\""));
}

TEST_CASE("made-up inputs of a decoder fit its table of tokens, its cache and each other") {
  const auto ids = [](const char* name, const char* length) {
    return Port{name, SW_I64, {{{-1, "batch"}, {-1, length}}}};
  };
  const Model model = model_of({17,
                                {ids("attention_mask", "total"),
                                 ids("input_ids", "n"),
                                 ids("position_ids", "n"),
                                 {"past.0.key", SW_F32, {{{-1, "batch"}, {2}, {-1, "p"}, {4}}}}},
                                {{"y"}},
                                {{"table", Weight::of(counting({50, 2}))}},
                                {{"Gather", {"table", "input_ids"}, {"y"}}}});
  for (const int64_t past : {0, 3}) {
    Tensors inputs;
    make_missing_inputs(model, past > 0 ? DimensionSizes{{"p", past}} : DimensionSizes(), 0,
                        inputs);
    CHECK(inputs[0].to_vector<int64_t>() == Ints(past + 8, 1));
    const auto [least, greatest] = std::ranges::minmax(inputs[1].to_vector<int64_t>());
    CHECK((least >= 0 && greatest > 1 && greatest < 50));
    CHECK(inputs[2].to_vector<int64_t>().back() == past + 7);
    CHECK(inputs[3].shape() == Shape{1, 2, past, 4});
  }
}

TEST_CASE("changing an output changes no later run") {
  Definition definition = doubled_positives();
  definition.nodes.insert(definition.nodes.begin(), {"Shape", {"x"}, {"size"}});
  definition.outputs = {{"size"}};
  const Session session = on_reference(model_of(definition));
  session.run(Stream(1), {with_positives(1)})[0].elements<int64_t>()[0] = 0;
  CHECK(session.run(Stream(1), {with_positives(1)})[0].to_vector<int64_t>() == Ints{12});
}

Tensor drawn_operand(std::mt19937_64& random, sw_dtype dtype) {
  const Shape shapes[] = {{}, {1}, {1}, {1}, {2}, {3}, {0}, {1, 1}, {2, 1}};
  const double numbers[] = {0, 0, 1, 1, 2, 3, -1, -1, -2, 7, 2147483647, -0x1p63};
  const Shape& shape = shapes[random() % std::size(shapes)];
  std::vector<double> elements(element_count(shape));
  for (double& element : elements) element = numbers[random() % std::size(numbers)];
  return Tensor::from_doubles(dtype, shape, elements);
}

// As text, or "error". Weights are computed on directly; what a node made goes through the graph.
std::string outcome_of(Node node, const Tensors& operands, bool is_direct) {
  Definition definition{17, {}, {{"y"}}};
  for (const Tensor& operand : operands) {
    const std::string name = node.inputs.emplace_back(std::to_string(node.inputs.size()));
    definition.weights[is_direct ? name : "w" + name] = Weight::of(operand);
    if (is_direct) continue;
    const Ints axes = operand.rank() == 2 ? Ints{0, 1} : Ints{0};
    definition.nodes.push_back({"Transpose", {"w" + name}, {name}});
    if (operand.rank() > 0) definition.nodes.back().attributes["perm"] = axes;
  }
  node.outputs = {"y"};
  definition.nodes.push_back(node);
  try {
    const Tensor y = results_of(definition, {})[0];
    std::string text = dtype_name(y.dtype()) + " " + shape_text(y.shape()) + " ";
    return text.append(static_cast<const char*>(y.data()), y.bytes());
  } catch (const Error&) {
    return "error";
  }
}

TEST_CASE("shape arithmetic that skips the graph gives what the graph does") {
  const std::vector<std::pair<Node, size_t>> ops = {
      {{"Add"}, 2},         {{"Sub"}, 2},       {{"Mul"}, 2},
      {{"Div"}, 2},         {{"Mod"}, 2},       {{"Min"}, 2},
      {{"Max"}, 2},         {{"Neg"}, 1},       {{"Equal"}, 2},
      {{"LessOrEqual"}, 2}, {{"Less"}, 2},      {{"GreaterOrEqual"}, 2},
      {{"Greater"}, 2},     {{"And"}, 2},       {{"Or"}, 2},
      {{"Not"}, 1},         {{"Where"}, 3},     {{"Gather"}, 2},
      {{"Reshape"}, 2},     {{"Unsqueeze"}, 2}, {{"Squeeze"}, 2},
      {{"Slice"}, 3},       {{"CastLike"}, 2},  {{"Concat", {}, {}, {{"axis", 0}}}, 2}};
  std::mt19937_64 random(5);
  for (const auto& [node, arity] : ops) {
    const bool is_logic = node.op_type == "And" || node.op_type == "Or" || node.op_type == "Not";
    int results = 0;
    for (int trial = 0; trial < 40; ++trial) {
      const sw_dtype dtype = is_logic ? SW_BOOL : trial % 4 == 0 ? SW_I32 : SW_I64;
      Tensors operands;
      while (operands.size() < arity) operands.push_back(drawn_operand(random, dtype));
      if (node.op_type == "Where") operands[0] = drawn_operand(random, SW_BOOL);
      if (node.op_type == "CastLike")
        operands[1] = drawn_operand(random, trial % 2 ? SW_BOOL : SW_I32);
      const std::string direct = outcome_of(node, operands, true);
      INFO(node.op_type << " " << trial);
      CHECK(direct == outcome_of(node, operands, false));
      results += direct != "error" ? 1 : 0;
    }
    CHECK(results > 0);
  }
}

}  // namespace
}  // namespace samewise::onnx
