// What the SDK tells a backend about the nodes and subgraphs that core gives it.
#include <catch2/catch_test_macros.hpp>
#include <deque>
#include <functional>
#include <samewise/samewise.hpp>
#include <samewise/sdk.hpp>
#include <samewise/sdk/plan.hpp>

namespace samewise {
namespace {

using Names = std::vector<std::string>;

// Takes every node, and shows the subgraph to a test.
struct Inspector final : sdk::Device {
  static inline std::function<void(const sw_subgraph&)> look;
  static inline sw_host host;

  struct NeverRun : sdk::Program {
    void run(const sw_run_args&) const override {}
  };
  sdk::Refusal refuse(const sdk::Node&, sw_allow) const override { return {}; }
  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    look(subgraph);
    return std::make_unique<NeverRun>();
  }
};

// What `look` gives for the graph that ends in `y`.
template <class Look>
auto inspect(const Graph& graph, const Value& y, const Look& look) {
  graph.output("y", y);
  std::deque<std::invoke_result_t<Look, const sw_subgraph&>> results;
  Inspector::look = [&](const sw_subgraph& subgraph) { results.push_back(look(subgraph)); };
  const Context context;
  context.add_plugin([](const sw_host* host) {
    Inspector::host = *host;
    return sdk::export_backend<Inspector>(
        &Inspector::host, {"inspector", "0", 1, 0, SW_CAN_SUBGRAPHS | SW_CAN_CONSTANTS});
  });
  const Executable executable(context, graph, {.devices = {context.open("inspector")}});
  REQUIRE(results.size() == 1);
  return results[0];
}

template <class Fusion>
Names names_of(sdk::Grouping<Fusion>& grouping) {
  Names names;
  for (const sdk::Group<Fusion>& group : std::move(grouping).finish()) {
    std::string& name = names.emplace_back();
    for (const sdk::Node& node : group.nodes)
      name.append(name.empty() ? "" : "+").append(node.op_name());
  }
  return names;
}

// The first match in the graph. Its pointers are of no use any more.
template <class Matcher>
auto first_match(const Graph& graph, const Value& y, const Matcher& matcher) {
  return inspect(graph, y, [&](const sw_subgraph& subgraph) {
    const sdk::Dataflow flow(subgraph);
    sdk::Constants constants(subgraph);
    auto found = matcher(flow, constants, 0);
    for (size_t i = 1; i < flow.size() && !found; ++i) found = matcher(flow, constants, i);
    return found;
  });
}

Value counting(const Graph& graph, const Shape& shape) {
  std::vector<double> numbers(element_count(shape));
  std::iota(numbers.begin(), numbers.end(), 1);
  return graph.constant(Tensor::from_doubles(SW_F32, shape, numbers));
}

}  // namespace

TEST_CASE("a node gives its op's traits, unless the host's table ends before op_by_id") {
  const Graph g;
  CHECK(inspect(g, relu(g.input("x", SW_F32, {2})), [](const sw_subgraph& subgraph) {
    const sdk::Node node = subgraph.nodes[0];
    CHECK(node.is_any_of({SW_OP_ADD, SW_OP_RELU}));
    CHECK(!node.is_any_of({SW_OP_ADD}));
    CHECK(node.info()->max_operands == 1);
    CHECK(node.has_trait(SW_TRAIT_ELEMENTWISE));
    CHECK(!node.has_trait(SW_TRAIT_VIEW));
    Inspector::host.struct_size = offsetof(sw_host, op_by_id);
    return node.info() == nullptr && !node.has_trait(SW_TRAIT_ELEMENTWISE);
  }));
}

TEST_CASE("a value's readers count each operand, and the outside for an output") {
  const Graph g;
  const Value x = abs(g.input("x", SW_F32, {2}));
  g.output("x again", x);
  CHECK(inspect(g, -(x * x), [](const sw_subgraph& subgraph) {
    const sdk::Dataflow flow(subgraph);
    CHECK(flow.producer(*subgraph.inputs[0]) == sdk::outside);
    CHECK(flow.producer(flow.node(2).input(0)) == 1);
    CHECK(flow.sole_reader(flow.node(1).output()) == 2);
    CHECK(flow.sole_reader(flow.node(0).output()) == sdk::outside);
    CHECK(flow.sole_reader(flow.node(2).output()) == sdk::outside);
    return std::ranges::equal(flow.readers(flow.node(0).output()),
                              sdk::Indices{1, 1, sdk::outside});
  }));
}

TEST_CASE("a constant is seen through its views") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 3});
  CHECK(inspect(g, x * counting(g, {3}) + 0.5, [](const sw_subgraph& subgraph) {
    const sdk::Dataflow flow(subgraph);
    sdk::Constants constants(subgraph);
    const sdk::Node sum = flow.node(flow.size() - 1);
    const sdk::View& row = *constants.view(flow.node(flow.producer(sum.input(0))).input(1));
    CHECK(row.strides == sdk::Ints{0, 1});
    CHECK(constants.hold<float>(row)[2] == 3);
    CHECK(!constants.scalar(row));
    CHECK(constants.view(sum.input(0)) == nullptr);
    return constants.scalar(*constants.view(sum.input(1))) == 0.5F;
  }));
}

TEST_CASE("an epilogue ends at a value with two readers, and no node is in two groups") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 2});
  const Value shared = relu(-matmul(x, x));
  CHECK(inspect(g, abs(shared) + shared, [](const sw_subgraph& subgraph) {
          const sdk::Dataflow flow(subgraph);
          sdk::Grouping<int> grouping(flow);
          const auto absorbs_all = [](const sdk::Node&, const sw_value&) { return true; };
          CHECK(grouping.add(grouping.with_epilogue(0, absorbs_all), 1));
          CHECK(!grouping.add({2, 3}, 2));
          return names_of(grouping);
        }) == Names{"matmul+neg+relu", "abs", "add"});
}

TEST_CASE("a chain takes the nodes whose readers are all in it, up to its limits") {
  const auto chains = [](size_t max_nodes, size_t max_operands, bool shows_inside) {
    const Graph g;
    const Value x = g.input("x", SW_F32, {2});
    const Value inside = abs(x);
    if (shows_inside) g.output("inside", inside);
    return inspect(g, (-inside + inside) * x, [&](const sw_subgraph& subgraph) {
      const sdk::Dataflow flow(subgraph);
      sdk::Grouping<int> grouping(flow);
      grouping.add_chains([](const sdk::Node&) { return true; }, max_nodes, max_operands);
      return names_of(grouping);
    });
  };
  CHECK(chains(9, 9, false) == Names{"abs+neg+add+mul"});
  CHECK(chains(9, 9, true) == Names{"abs", "neg+add+mul"});
  CHECK(chains(2, 9, false) == Names{"abs", "neg", "add+mul"});
  CHECK(chains(9, 2, false) == Names{"abs+neg+add", "mul"});
}

TEST_CASE("attention is matched with its factors, masks and guard") {
  const Graph g;
  const Value q = g.input("q", SW_F32, {3, 4});
  const Value scores = matmul(q * 0.5, g.input("k", SW_F32, {4, 3})) / 4.0;
  const Value masked = select(g.input("mask", SW_BOOL, {3, 3}), scores, -9.0);
  const Value weights = softmax(masked + g.input("bias", SW_F32, {3, 3}));
  const Value y = matmul(select(not_equal(weights, weights), 0.0, weights), q);
  const auto found = first_match(g, y, sdk::match_attention);
  REQUIRE(found);
  CHECK(std::array{found->query_factor, found->key_factor, found->scale} ==
        std::array{0.5F, 1.0F, 0.25F});
  REQUIRE(found->masks.size() == 2);
  CHECK((found->masks[0].filler == -9 && !found->masks[0].hides_if));
  CHECK(found->zeroes_nan);
  CHECK(found->members.size() == 9);
}

TEST_CASE("attention is not matched in 16 bits, down the columns, or with its weights in use") {
  const auto is_matched = [](sw_dtype dtype, int64_t axis, bool shows_weights) {
    const Graph g;
    const Value x = g.input("x", dtype, {3, 3});
    const Value weights = softmax(matmul(x, x), axis);
    if (shows_weights) g.output("weights", weights);
    return first_match(g, matmul(weights, x), sdk::match_attention).has_value();
  };
  CHECK(is_matched(SW_F32, 1, false));
  CHECK(!is_matched(SW_F16, 1, false));
  CHECK(!is_matched(SW_F32, 0, false));
  CHECK(!is_matched(SW_F32, 1, true));
}

TEST_CASE("a norm is matched with the parameters that are the same in every row") {
  const auto match = [](bool is_centred, const Shape& bias, double epsilon) {
    const Graph g;
    Value x = g.input("x", SW_F32, {4, 4});
    if (is_centred) x = x - mean(x, {1}, true);
    const Value y = x / sqrt(mean(x * x, {1}, true) + epsilon) * counting(g, {4});
    return first_match(g, y + counting(g, bias), sdk::match_norm);
  };
  const sdk::UnfusedNorm layer = match(true, {4}, 0.25).value();
  CHECK((layer.is_centred && layer.epsilon == 0.25F && layer.axes == sdk::Ints{1}));
  CHECK(layer.parameters.size() == 2);
  const sdk::UnfusedNorm rms = match(false, {4, 1}, 0.25).value();
  CHECK((!rms.is_centred && rms.parameters.size() == 1));
  CHECK(!match(false, {4}, -0.25));
}

}  // namespace samewise
