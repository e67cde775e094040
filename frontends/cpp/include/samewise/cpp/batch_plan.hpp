// Which nodes of a graph can work on parts of a batch, and along which axes. See batch_split.hpp.
//
// A value is split along an axis whose size is a multiple of the batch, with the batch outermost. A
// node without a rule here runs whole, which is always right.
#pragma once

#include <optional>
#include <samewise/cpp/graph.hpp>

namespace samewise::detail::batch {

inline constexpr int64_t whole = -1;

struct Plan;

struct Rule {
  Ints operands;  // The axis along which the node reads each, or `whole`.
  Ints results;
  bool combines = false;  // A sum or batch norm across the parts.
  std::shared_ptr<const Plan> body = nullptr;
};

struct Plan {
  Ints axes;                               // For each value.
  std::vector<bool> is_live;               // For each node.
  std::vector<std::optional<Rule>> rules;  // For each node.
  bool is_local = true;                    // No part needs anything of another.
};

inline int64_t integer(const sw_node& node, const char* name) {
  return sw_node_attribute(&node, name)->int_value;
}

inline Ints integers(const sw_node& node, const char* name) {
  const sw_attribute& list = *sw_node_attribute(&node, name);
  return {list.ints, list.ints + list.count};
}

inline bool is_elementwise(const sw_node& node) {
  if (node.op == SW_OP_CUSTOM || node.op == SW_OP_DROPOUT) return false;
  return node.op == SW_OP_STOP_GRADIENT ||
         (sw_op_by_id(node.op)->traits & SW_TRAIT_ELEMENTWISE) != 0;
}

inline Rule on_all(const sw_node& node, int64_t axis) {
  return {Ints(node.input_count, axis), Ints(node.output_count, axis)};
}

inline Rule on_first(const sw_node& node, int64_t axis, int64_t result_axis) {
  Rule rule{Ints(node.input_count, whole), Ints(node.output_count, result_axis)};
  rule.operands[0] = axis;
  return rule;
}

inline std::optional<Rule> only_if(bool condition, Rule rule) {
  return condition ? std::optional(std::move(rule)) : std::nullopt;
}

inline std::optional<Rule> reshape_rule(const sw_node& node, int64_t axis, int64_t batch) {
  const sw_value& y = *node.outputs[0];
  const int64_t outer = sw_element_count(node.inputs[0]->shape, axis);
  for (uint32_t at = 0; at < y.rank; ++at) {
    if (sw_element_count(y.shape, at) == outer && y.shape[at] % batch == 0) {
      return on_first(node, axis, at);
    }
  }
  return std::nullopt;
}

inline std::optional<Rule> reduction_rule(const sw_node& node, int64_t axis) {
  const Ints axes =
      node.op == SW_OP_ARG_REDUCE ? Ints{integer(node, "axis")} : integers(node, "axes");
  if (std::ranges::find(axes, axis) == axes.end()) {
    return on_first(node, axis,
                    axis - std::ranges::count_if(axes, [&](int64_t a) { return a < axis; }));
  }
  // A maximum of maxima would share its gradient among ties in another way, and 16-bit partial
  // sums would round.
  const bool adds = node.op == SW_OP_MEAN ||
                    (node.op == SW_OP_REDUCE && integer(node, "reduction") == SW_REDUCE_SUM);
  return only_if(adds && element_size(node.outputs[0]->dtype) >= 4, {{axis}, {whole}, true});
}

inline std::optional<Rule> image_rule(const sw_node& node, int64_t axis) {
  const sw_attribute* layout = sw_node_attribute(&node, "data_layout");
  if (layout == nullptr) layout = sw_node_attribute(&node, "layout");
  if (layout->string[axis] != 'N') return std::nullopt;
  if (node.op != SW_OP_BATCH_NORM || integer(node, "training") == 0) {
    return on_first(node, axis, axis);
  }
  return Rule{{axis, whole, whole}, {axis, whole, whole}, true};
}

// For ops whose other operands, if any, are read whole.
inline std::optional<Rule> first_operand_rule(const sw_node& node, int64_t axis, int64_t batch) {
  const int64_t size = node.inputs[0]->shape[axis];
  const auto at = [&](const char* name) { return integers(node, name)[axis]; };
  const Rule same = on_first(node, axis, axis);
  switch (node.op) {
    case SW_OP_RESHAPE: return reshape_rule(node, axis, batch);
    case SW_OP_TRANSPOSE: {
      const Ints order = integers(node, "permutation");
      return on_first(node, axis, std::ranges::find(order, axis) - order.begin());
    }
    case SW_OP_BROADCAST:
      return on_first(node, axis, axis + node.outputs[0]->rank - node.inputs[0]->rank);
    case SW_OP_SLICE: return only_if(at("sizes") == size && at("steps") == 1, same);
    case SW_OP_PAD: return only_if(at("low") == 0 && at("high") == 0 && at("interior") == 0, same);
    case SW_OP_RESIZE:
      return only_if(at("sizes") == size && sw_node_attribute(&node, "scales")->floats[axis] == 1,
                     same);
    case SW_OP_REDUCE:
    case SW_OP_MEAN:
    case SW_OP_ARG_REDUCE: return reduction_rule(node, axis);
    case SW_OP_CONV:
    case SW_OP_CONV_TRANSPOSE:
    case SW_OP_MAX_POOL:
    case SW_OP_AVG_POOL:
    case SW_OP_GROUP_NORM:
    case SW_OP_BATCH_NORM: return image_rule(node, axis);
    case SW_OP_LAYER_NORM:
    case SW_OP_RMS_NORM: return only_if(axis < integer(node, "axis"), same);
    // An offset reaches only a run of the draws.
    case SW_OP_DROPOUT: return only_if(axis == 0, same);
    case SW_OP_LSTM: return only_if(axis == 1, {{1, 0, 0, whole, whole, whole}, {1, 0, 0}});
    case SW_OP_GRU: return only_if(axis == 1, {{1, 0, whole, whole, whole, whole}, {1, 0}});
    default: return std::nullopt;
  }
}

// The rule that follows from one operand being split.
inline std::optional<Rule> rule_for(const sw_node& node, size_t operand, int64_t axis,
                                    int64_t batch) {
  if (is_elementwise(node)) return on_all(node, axis);
  const int64_t rows = int64_t{node.inputs[operand]->rank} - 2;
  switch (node.op) {
    case SW_OP_CONCAT:
    case SW_OP_SOFTMAX:
    case SW_OP_LOG_SOFTMAX:
    case SW_OP_CUMULATIVE:
    case SW_OP_SORT:
    case SW_OP_TOP_K: return only_if(axis != integer(node, "axis"), on_all(node, axis));
    case SW_OP_ATTENTION: return only_if(axis < rows, on_all(node, axis));
    case SW_OP_MATMUL:
      if (node.input_count != 2) return std::nullopt;
      if (axis < rows) return on_all(node, axis);
      if (operand == 0) return only_if(axis == rows, {{axis, whole}, {axis}});
      return only_if(axis > rows, {{whole, axis}, {axis}});
    case SW_OP_GATHER: {
      const int64_t shared = integer(node, "batch_dims");
      if (axis < shared) return on_all(node, axis);
      if (operand == 1) return Rule{{whole, axis}, {integer(node, "axis") + axis - shared}};
      return only_if(axis < integer(node, "axis"), on_first(node, axis, axis));
    }
    default: return operand == 0 ? first_operand_rule(node, axis, batch) : std::nullopt;
  }
}

// For a node that reads nothing of the batch, but whose readers all take it in parts: each device
// then makes its own part of a broadcast, or draws its own random numbers.
inline std::optional<Rule> source_rule(const sw_node& node, int64_t axis) {
  if (is_elementwise(node)) return on_all(node, axis);
  if (node.op == SW_OP_BROADCAST) {
    const int64_t at = axis - (node.outputs[0]->rank - node.inputs[0]->rank);
    return on_first(node, at >= 0 && node.inputs[0]->shape[at] != 1 ? at : whole, axis);
  }
  const bool draws =
      node.op == SW_OP_UNIFORM || node.op == SW_OP_NORMAL || node.op == SW_OP_RANDOM_BITS;
  return only_if(draws && axis == 0, {{whole, whole}, {0}});
}

inline Plan plan_for(const sw_graph_info& graph, std::span<const sw_value* const> results,
                     const Ints& input_axes, int64_t batch);

// Each device runs a loop of its own, if the body never mixes samples.
inline std::optional<Rule> scan_rule(const sw_node& node, Ints axes, int64_t batch) {
  const sw_graph_info& body = *sw_graph_describe(sw_node_body(&node, 0));
  const int64_t carried = integer(node, "carried");
  Rule rule{axes, {}};
  for (int64_t i = carried; i < carried + integer(node, "sequences"); ++i) {
    if (axes[i] == 0) return std::nullopt;
    if (axes[i] != whole) --axes[i];
  }
  // A state that starts as zeros is only found to be split by going round the loop.
  for (bool changed = true; changed;) {
    changed = false;
    rule.body =
        std::make_shared<Plan>(plan_for(body, {body.outputs, body.output_count}, axes, batch));
    for (int64_t i = 0; i < carried; ++i) {
      const int64_t after = rule.body->axes[body.outputs[i]->id];
      if (after == whole || after == axes[i]) continue;
      if (axes[i] != whole) return std::nullopt;
      rule.operands[i] = axes[i] = after;
      changed = true;
    }
  }
  for (int64_t i = 0; i < static_cast<int64_t>(body.output_count); ++i) {
    const int64_t axis = rule.body->axes[body.outputs[i]->id];
    rule.results.push_back(i < carried ? axes[i] : axis == whole ? whole : axis + 1);
  }
  return only_if(rule.body->is_local, rule);
}

inline std::vector<bool> live_nodes(const sw_graph_info& graph,
                                    std::span<const sw_value* const> results) {
  std::vector<bool> is_needed(graph.value_count);
  std::vector<bool> is_live(graph.node_count);
  for (const sw_value* result : results) is_needed[result->id] = true;
  for (size_t n = graph.node_count; n-- > 0;) {
    const sw_node& node = *graph.nodes[n];
    is_live[n] = std::any_of(node.outputs, node.outputs + node.output_count,
                             [&](const sw_value* y) { return bool(is_needed[y->id]); });
    for (size_t i = 0; is_live[n] && i < node.input_count; ++i)
      is_needed[node.inputs[i]->id] = true;
  }
  return is_live;
}

inline void follow_the_batch(const sw_graph_info& graph, int64_t batch, Plan& plan) {
  for (size_t n = 0; n < graph.node_count; ++n) {
    if (!plan.is_live[n]) continue;
    const sw_node& node = *graph.nodes[n];
    Ints axes;
    for (size_t i = 0; i < node.input_count; ++i) axes.push_back(plan.axes[node.inputs[i]->id]);
    const auto split = std::ranges::find_if(axes, [](int64_t axis) { return axis != whole; });
    if (split == axes.end()) continue;
    const std::optional<Rule>& rule = plan.rules[n] =
        node.op == SW_OP_SCAN ? scan_rule(node, axes, batch)
                              : rule_for(node, split - axes.begin(), *split, batch);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (!rule || rule->combines || (axes[i] != whole && axes[i] != rule->operands[i])) {
        plan.is_local = false;
      }
    }
    for (size_t i = 0; rule && i < node.output_count; ++i) {
      plan.axes[node.outputs[i]->id] = rule->results[i];
    }
  }
}

inline void split_sources(const sw_graph_info& graph, std::span<const sw_value* const> results,
                          Plan& plan) {
  std::vector<std::optional<int64_t>> wanted(graph.value_count);
  for (const sw_value* result : results) wanted[result->id] = whole;
  for (size_t n = graph.node_count; n-- > 0;) {
    if (!plan.is_live[n]) continue;
    const sw_node& node = *graph.nodes[n];
    const uint64_t id = node.outputs[0]->id;
    std::optional<Rule>& rule = plan.rules[n];
    if (!rule && wanted[id].value_or(whole) != whole) {
      rule = source_rule(node, *wanted[id]);
      if (rule) plan.axes[id] = *wanted[id];
    }
    for (size_t i = 0; i < node.input_count; ++i) {
      std::optional<int64_t>& axis = wanted[node.inputs[i]->id];
      const int64_t here = rule ? rule->operands[i] : whole;
      axis = axis.value_or(here) == here ? here : whole;
    }
  }
}

inline Plan plan_for(const sw_graph_info& graph, std::span<const sw_value* const> results,
                     const Ints& input_axes, int64_t batch) {
  Plan plan{Ints(graph.value_count, whole), live_nodes(graph, results),
            std::vector<std::optional<Rule>>(graph.node_count)};
  for (size_t i = 0; i < input_axes.size(); ++i) plan.axes[graph.inputs[i]->id] = input_axes[i];
  follow_the_batch(graph, batch, plan);
  split_sources(graph, results, plan);
  return plan;
}

}  // namespace samewise::detail::batch
