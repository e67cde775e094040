// Follows one dimension, such as a batch, through nodes and graphs. See sw_node_follow_axis.
#pragma once

#include <samewise/transforms.h>

#include "graph/graph.hpp"

namespace samewise::core {

struct GraphFlow;

// How the dimension passes through one node. With no results, the node needs all entries at once.
struct AxisFlow {
  Ints operands;  // The axis along which the node reads each, or SW_NO_AXIS.
  Ints results;
  sw_axis_flow kind = SW_AXIS_KEPT;
  // What differs in a node that does only some entries: a list that holds the result's shape, and
  // a count of the result's elements that come before.
  std::string_view shape_attribute;
  std::string_view offset_attribute;
  std::shared_ptr<const GraphFlow> inner;  // Through its body, or its decomposition.

  explicit operator bool() const { return !results.empty(); }
};

struct GraphFlow {
  std::shared_ptr<const Graph> graph;  // Of an inner one.
  Ints axes;                           // For each value.
  Ints result_axes;
  std::vector<bool> is_live;  // For each node.
  std::vector<AxisFlow> nodes;
  bool keeps_entries_apart = true;
};

// The input of an axis rule. It has the node's attributes.
struct AxisQuery : Attributes {
  const Node& node;
  int64_t length;
  Ints axes;       // For each operand.
  size_t operand;  // The first that carries the dimension. Past the end if only the result does.
  int64_t axis;    // Of that operand, or of the result.

  // If it is the first operand that carries it: to that axis of each result. The others are whole.
  AxisFlow first_to(int64_t result_axis, std::string_view shape_attribute = {}) const;
};

inline AxisFlow only_if(bool condition, AxisFlow flow) {
  return condition ? std::move(flow) : AxisFlow{};
}

// Rules that many ops share.
inline AxisFlow no_axis_passes(const AxisQuery&) { return {}; }
// Any axis passes, and is the same in all operands and results;
AxisFlow same_axis(const AxisQuery& q);
// or any but the one that the attribute "axis" names.
AxisFlow all_but_own_axis(const AxisQuery& q);
// As through the pieces. A split graph has those in place of the composite.
AxisFlow decomposition_axes(const AxisQuery& q);

// `axes` is by operand, and not all SW_NO_AXIS.
AxisFlow follow_axis(const Node& node, const Ints& axes, int64_t length);
// Whether the flow reads each operand along the axis that carries the dimension.
bool reads_along(const AxisFlow& flow, const Ints& axes);
// Through the nodes that `results` need.
GraphFlow follow_axis(const Graph& graph, const Values& results, const Ints& input_axes,
                      int64_t length);
GraphFlow follow_axis(std::shared_ptr<const Graph> graph, const Ints& input_axes, int64_t length);

// See sw_graph_split_batch.
Values split_batch(Graph& graph, const Values& batch, const Values& results, int64_t ways);

}  // namespace samewise::core
