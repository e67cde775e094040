#include "api/entry.hpp"
#include "graph/axes.hpp"

using namespace samewise::core;

sw_status sw_node_decompose(const sw_node* node, sw_graph** out_graph) {
  return api_make(out_graph, "out_graph", [&] {
    const auto& own = static_cast<const Node&>(need(node, "node"));
    if (!own.is_composite()) invalid(own.label(), " is no composite");
    return decomposition_of(own)->clone();
  });
}

sw_status sw_node_follow_axis(const sw_node* node, int64_t length, int64_t* operand_axes,
                              int64_t* out_result_axes, sw_axis_flow* out_flow) {
  return api_call([&] {
    const auto& own = static_cast<const Node&>(need(node, "node"));
    const auto given = need_list(operand_axes, own.input_count, "operand_axes");
    need(out_result_axes, "out_result_axes");
    need(out_flow, "out_flow");
    const Ints axes(given.begin(), given.end());
    if (std::ranges::count(axes, SW_NO_AXIS) == std::ssize(axes)) invalid("no operand has an axis");
    for (size_t i = 0; i < axes.size(); ++i) {
      const Ints& shape = own.shape(i);
      if (axes[i] == SW_NO_AXIS) continue;
      if (length < 1 || axes[i] < 0 || axes[i] >= std::ssize(shape) ||
          shape[axes[i]] % length != 0) {
        invalid(own.label(), ": operand ", i, " is ", shape_text(shape), ", so its axis ", axes[i],
                " cannot hold ", length, " entries");
      }
    }
    const AxisFlow flow = follow_axis(own, axes, length);
    *out_flow = reads_along(flow, axes) ? flow.kind : sw_axis_flow{SW_AXIS_MIXED};
    if (*out_flow == SW_AXIS_MIXED) return;
    std::ranges::copy(flow.operands, operand_axes);
    std::ranges::copy(flow.results, out_result_axes);
  });
}

sw_status sw_graph_split_batch(sw_graph* graph, const sw_value* const* batch, uint64_t batch_count,
                               const sw_value* const* results, uint64_t result_count, int64_t ways,
                               const sw_value** out_results) {
  return api_call([&] {
    const auto out = need_list(out_results, result_count, "out_results");
    const Values in = need(graph, "graph").own_all(need_list(batch, batch_count, "batch"), "input");
    const Values ends = graph->own_all(need_list(results, result_count, "results"), "result");
    std::ranges::copy(split_batch(*graph, in, ends, ways), out.begin());
  });
}
