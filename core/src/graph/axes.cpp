#include "graph/axes.hpp"

#include <algorithm>

namespace samewise::core {
namespace {

bool is_axis(int64_t axis) { return axis != SW_NO_AXIS; }

void follow_forward(const Graph& graph, int64_t length, GraphFlow& all) {
  for (const Node& node : graph.nodes()) {
    Ints axes;
    for (const Value* operand : node.operands) axes.push_back(all.axes[operand->id]);
    if (!all.is_live[node.index] || std::ranges::none_of(axes, is_axis)) continue;
    const AxisFlow& flow = all.nodes[node.index] = follow_axis(node, axes, length);
    all.keeps_entries_apart &= reads_along(flow, axes) && flow.kind == SW_AXIS_KEPT;
    for (size_t i = 0; i < flow.results.size(); ++i)
      all.axes[node.results[i]->id] = flow.results[i];
  }
}

// If no operand of a node has the dimension, but all its readers split its result along one axis,
// it can compute each entry separately: so each device makes its own share of a broadcast or of
// random numbers.
void follow_back(const Graph& graph, const Values& results, int64_t length, GraphFlow& all) {
  std::vector<std::optional<int64_t>> read_along(all.axes.size());
  for (const Value* result : results) read_along[result->id] = SW_NO_AXIS;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!all.is_live[node->index]) continue;
    AxisFlow& flow = all.nodes[node->index];
    const uint64_t id = node->results[0]->id;
    const int64_t wanted = read_along[id].value_or(SW_NO_AXIS);
    if (!flow && is_axis(wanted) && !node->custom && node->def->axes.from_result != nullptr) {
      flow = node->def->axes.from_result(
          {node->attrs, *node, length, {}, node->operands.size(), wanted});
      if (flow) all.axes[id] = wanted;
    }
    for (size_t i = 0; i < node->operands.size(); ++i) {
      std::optional<int64_t>& axis = read_along[node->operands[i]->id];
      const int64_t here = flow ? flow.operands[i] : int64_t{SW_NO_AXIS};
      axis = axis.value_or(here) == here ? here : int64_t{SW_NO_AXIS};
    }
  }
}

}  // namespace

AxisFlow AxisQuery::first_to(int64_t result_axis, std::string_view shape_attribute) const {
  AxisFlow flow{Ints(node.operands.size(), SW_NO_AXIS), Ints(node.results.size(), result_axis)};
  flow.operands[0] = axis;
  flow.shape_attribute = shape_attribute;
  return only_if(operand == 0, std::move(flow));
}

AxisFlow same_axis(const AxisQuery& q) {
  return {Ints(q.node.operands.size(), q.axis), Ints(q.node.results.size(), q.axis)};
}

AxisFlow all_but_own_axis(const AxisQuery& q) {
  return only_if(q.axis != q.integer("axis"), same_axis(q));
}

AxisFlow decomposition_axes(const AxisQuery& q) {
  try {
    auto inner =
        std::make_shared<GraphFlow>(follow_axis(decomposition_of(q.node), q.axes, q.length));
    const sw_axis_flow kind = inner->keeps_entries_apart ? SW_AXIS_KEPT : SW_AXIS_MIXED;
    return {.operands = q.axes, .results = inner->result_axes, .kind = kind, .inner = inner};
  } catch (const Error& error) {
    // Pieces can pass a limit of rank or size that the node itself is within.
    if (error.status() != SW_INVALID_ARGUMENT) throw;
    return {};
  }
}

AxisFlow follow_axis(const Node& node, const Ints& axes, int64_t length) {
  if (node.custom) return {};
  const size_t first = std::ranges::find_if(axes, is_axis) - axes.begin();
  return node.def->axes.from_operand({node.attrs, node, length, axes, first, axes[first]});
}

bool reads_along(const AxisFlow& flow, const Ints& axes) {
  const auto agree = [](int64_t given, int64_t read) { return !is_axis(given) || given == read; };
  return flow && std::ranges::equal(axes, flow.operands, agree);
}

GraphFlow follow_axis(const Graph& graph, const Values& results, const Ints& input_axes,
                      int64_t length) {
  GraphFlow all{.axes = Ints(graph.values().size(), SW_NO_AXIS),
                .is_live = graph.live_nodes(results),
                .nodes = std::vector<AxisFlow>(graph.nodes().size())};
  for (size_t i = 0; i < input_axes.size(); ++i) all.axes[graph.inputs()[i].id] = input_axes[i];
  follow_forward(graph, length, all);
  follow_back(graph, results, length, all);
  for (const Value* result : results) all.result_axes.push_back(all.axes[result->id]);
  return all;
}

GraphFlow follow_axis(std::shared_ptr<const Graph> graph, const Ints& input_axes, int64_t length) {
  GraphFlow all = follow_axis(*graph, graph->outputs().list(), input_axes, length);
  all.graph = std::move(graph);
  return all;
}

}  // namespace samewise::core
