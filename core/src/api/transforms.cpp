// Gradients, decompositions and batch splits: the calls that make nodes from others.
#include "api/entry.hpp"
#include "gradients/backward.hpp"
#include "graph/axes.hpp"

using namespace samewise::core;

namespace {

Values own_floats(const Graph& graph, const sw_value* const* list, uint64_t count,
                  std::string_view role) {
  Values values = graph.own_all(need_list(list, count, join(role, "s")), role);
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_float(values[i]->dtype)) continue;
    invalid(role, " ", i, " is ", values[i]->type.text(), ", but must be f16, bf16, f32 or f64");
  }
  return values;
}

Values own_seeds(const Graph& graph, const sw_value* const* list, const Values& outputs) {
  Values seeds(outputs.size());
  for (size_t i = 0; i < seeds.size() && list != nullptr; ++i) {
    if (list[i] == nullptr) continue;
    seeds[i] = &graph.own(list[i], join("seed ", i));
    if (seeds[i]->type != outputs[i]->type) {
      invalid("seed ", i, " is ", seeds[i]->type.text(), ", but its output is ",
              outputs[i]->type.text());
    }
  }
  return seeds;
}

}  // namespace

sw_status sw_graph_add_gradients(sw_graph* graph, const sw_gradient_args* args,
                                 const sw_value** out_gradients) {
  return api_call([&] {
    try {
      need(graph, "graph");
      const sw_gradient_args given = read_struct(args, "args");
      const auto results = need_list(out_gradients, given.input_count, "out_gradients");
      const Values outputs = own_floats(*graph, given.outputs, given.output_count, "output");
      const Values seeds = own_seeds(*graph, given.seeds, outputs);
      const Values inputs = own_floats(*graph, given.inputs, given.input_count, "input");
      std::ranges::copy(add_gradients(*graph, outputs, seeds, inputs), results.begin());
    } catch (const Error& error) {
      fail(error.status(), "gradients: ", error.what());
    }
  });
}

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
