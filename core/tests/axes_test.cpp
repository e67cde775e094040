#include <samewise/cpp/batch_split.hpp>

#include "mock.hpp"

namespace {

// The flow, then the operands' axes, then the results'.
Ints flow_through(const Value& y, int64_t length, Ints operands) {
  const sw_node* node = y.graph().nodes().back();
  Ints results(node->output_count, 99);
  sw_axis_flow flow = 0;
  check(sw_node_follow_axis(node, length, operands.data(), results.data(), &flow));
  operands.insert(operands.begin(), flow);
  operands.insert(operands.end(), results.begin(), results.end());
  return operands;
}

}  // namespace

TEST_CASE("a dimension is kept, summed, averaged or mixed, as the op's record says") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 6, 4});
  const Value w = g.input("w", SW_F32, {2, 4, 5});
  CHECK(flow_through(x + x, 6, {-1, 1}) == Ints{SW_AXIS_KEPT, 1, 1, 1});
  CHECK(flow_through(matmul(x, w), 6, {1, -1}) == Ints{SW_AXIS_KEPT, 1, -1, 1});
  CHECK(flow_through(matmul(x, w), 4, {2, 1}) == Ints{SW_AXIS_MIXED, 2, 1, 99});
  CHECK(flow_through(reshape(x, {2, 24}), 6, {1}) == Ints{SW_AXIS_KEPT, 1, 1});
  CHECK(flow_through(reshape(x, {12, 4}), 6, {1}) == Ints{SW_AXIS_MIXED, 1, 99});
  CHECK(flow_through(sum(x, {0}), 6, {1}) == Ints{SW_AXIS_KEPT, 1, 0});
  CHECK(flow_through(sum(x, {1}), 6, {1}) == Ints{SW_AXIS_SUMMED, 1, -1});
  CHECK(flow_through(mean(x, {1}), 6, {1}) == Ints{SW_AXIS_AVERAGED, 1, -1});
  CHECK(flow_through(softmax(x, 1), 6, {1}) == Ints{SW_AXIS_MIXED, 1, 99});
  CHECK(flow_through(x + x, 2, {0, 1}) == Ints{SW_AXIS_MIXED, 0, 1, 99});
  CHECK_THROWS_WITH(flow_through(-x, 4, {1}), ContainsSubstring("axis 1 cannot hold 4 entries"));
  CHECK_THROWS_WITH(flow_through(-x, 4, {3}), ContainsSubstring("axis 3 cannot hold"));
  CHECK_THROWS_WITH(flow_through(-x, 0, {1}), ContainsSubstring("cannot hold 0"));
  CHECK_THROWS_WITH(flow_through(-x, 4, {-1}), ContainsSubstring("no operand has an axis"));
}

TEST_CASE("a composite can take its axes from its decomposition") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {3, 2, 4});
  grad(max_pool(x, {2}), {x});
  REQUIRE(g.nodes().back()->op == SW_OP_MAX_POOL_GRAD);
  CHECK(flow_through(x, 3, {0, 0}) == Ints{SW_AXIS_KEPT, 0, 0, 0});
  CHECK(flow_through(x, 2, {2, 2}) == Ints{SW_AXIS_MIXED, 2, 2, 99});
}

TEST_CASE("a frontend gets the decomposition of a composite, and of nothing else") {
  const Graph g;
  exp(relu(g.input("x", SW_F32, {3})));
  sw_graph* pieces = nullptr;
  CHECK(sw_node_decompose(g.nodes()[1], &pieces) == SW_INVALID_ARGUMENT);
  CHECK_THAT(sw_last_error(), ContainsSubstring("exp is no composite"));
  REQUIRE(sw_node_decompose(g.nodes()[0], &pieces) == SW_OK);
  const sw_graph_info& info = *sw_graph_describe(pieces);
  CHECK(info.input_count == 1);
  CHECK(info.nodes[info.node_count - 1]->op == SW_OP_MAXIMUM);
  sw_graph_release(pieces);
}

TEST_CASE("a split that fails leaves the graph as it was") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {4});
  const Value y = exp(x);
  const sw_value* inside = nullptr;
  check(sw_graph_add_body_input(g.get(), SW_F32, nullptr, 0, &inside));
  const Value z = y + Value(g, inside);
  const size_t nodes = g.nodes().size();
  CHECK_THROWS_WITH(split_batch({x}, {z}, 2), ContainsSubstring("inside a loop's body"));
  CHECK_THROWS_WITH(split_batch({x}, {Graph().input("", SW_F32, {})}, 2),
                    ContainsSubstring("another graph"));
  CHECK(g.nodes().size() == nodes);
  CHECK(g.info().preferred_device == 0);
}
