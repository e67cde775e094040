#include "compile/placer.hpp"

namespace samewise::core {
namespace {

// The readers of a value.
struct Readers {
  bool is_output = false;
  bool has_nodes = false;
  Device* device = nullptr;  // The one device that all of those nodes are on, if there is one.

  void add(Device* reader) {
    device = !has_nodes || device == reader ? reader : nullptr;
    has_nodes = true;
  }
};

// Core's views are of host memory, and end a part. A backend that takes single host nodes loses
// nothing by that, and is spared a copy.
bool gains_from_views(const Device* device) {
  return device != nullptr && (device->can(SW_CAN_SUBGRAPHS) || device->has_own_memory());
}

// The device that computes a node's result, or in whose memory a control node leaves it.
Device* maker_of(const PlacedGraph& placed, const Value& result) {
  const Assignment& assignment = placed.assignments[result.producer->index];
  if (!assignment.control) return assignment.device;
  return assignment.control->result_memories[result.id - result.producer->results[0]->id];
}

// For an output that only rearranges an input or a constant in host memory. Core's own copy is not
// vectorised, so a large one goes to a backend that is tuned for such work.
Device* copier_of(const CompileOptions& options, const Graph& graph, const Node& view) {
  constexpr int64_t least_elements = 1 << 14;
  if (view.results[0]->type.count() < least_elements) return nullptr;
  const Value* x = view.results[0];
  bool moves = false;
  for (; x->producer != nullptr && x->producer->is_view(); x = x->producer->operands[0]) {
    moves = moves || x->producer->op != SW_OP_RESHAPE;
  }
  const bool is_on_host = x->id < graph.inputs().size() ? options.input_memories[x->id] == nullptr
                                                        : static_cast<bool>(x->elements);
  if (!moves || !is_on_host) return nullptr;
  for (const Ref<Device>& device : options.devices) {
    if (device->can(SW_CAN_SUBGRAPHS) && !device->has_own_memory()) return device.get();
  }
  return nullptr;
}

}  // namespace

void assign_views(const CompileOptions& options, PlacedGraph& placed) {
  const Graph& graph = placed.graph;
  const std::vector<bool> live = graph.live_nodes();
  std::vector<Readers> readers(graph.values().size());
  for (const Value* output : graph.outputs().list()) readers[output->id].is_output = true;
  const auto is_unassigned_view = [&](const Node& node) {
    return live[node.index] && node.is_view() && placed.assignments[node.index].device == nullptr;
  };
  const auto takes = [&](Device* device, const Node& node) {
    return gains_from_views(device) && !device->refusal(node, options.allow);
  };

  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!live[node->index]) continue;
    Assignment& assignment = placed.assignments[node->index];
    const Readers& of_result = readers[node->results[0]->id];
    if (is_unassigned_view(*node)) {
      Device* device = of_result.has_nodes ? of_result.device : copier_of(options, graph, *node);
      if (takes(device, *node))
        assignment = {device, device->can(SW_CAN_SUBGRAPHS) && !of_result.is_output};
    }
    for (const Value* operand : node->operands) readers[operand->id].add(assignment.device);
  }

  for (const Node& node : graph.nodes()) {
    if (!is_unassigned_view(node)) continue;
    const Value& x = *node.operands[0];
    // The inputs are the graph's first values.
    Device* maker = x.producer != nullptr          ? maker_of(placed, x)
                    : x.id < graph.inputs().size() ? options.input_memories[x.id]
                                                   : nullptr;
    const bool only_output = !readers[node.results[0]->id].has_nodes;
    const bool spares_host = memory_of(maker) != nullptr && node.op != SW_OP_BROADCAST;
    if ((only_output || spares_host) && takes(maker, node))
      placed.assignments[node.index] = {maker};
  }

  for (Decision& decision : placed.decisions) {
    if (decision.kind != SW_PLACE_VIEW) continue;
    decision.device = placed.assignments[decision.node].device;
    if (decision.device != nullptr) decision.kind = SW_PLACE_COMPUTED;
    // A broadcast that only fed folded nodes.
    if (!live[decision.node]) decision.kind = SW_PLACE_FOLDED;
  }
}

}  // namespace samewise::core
