#include "api/entry.hpp"
#include "graph/tracing.hpp"

using namespace samewise::core;

namespace {

// A node's arguments, except its bodies.
struct GivenNode {
  std::string_view name;
  Values operands;
  Attributes attributes;
};

// `read_bodies` checks the rest, so that its errors too begin with the node's label.
template <class ReadBodies>
GivenNode read_node(const Graph& graph, const sw_node_args& args, ReadBodies read_bodies) {
  GivenNode node{text_or_empty(args.name)};
  try {
    node.operands = graph.own_all(need_list(args.inputs, args.input_count, "inputs"), "operand");
    node.attributes.list.reserve(std::min<uint64_t>(args.attribute_count, 16));
    for (const sw_attribute* a : need_list(args.attributes, args.attribute_count, "attributes")) {
      node.attributes.list.push_back(Attribute::from(read_struct(a, "an attribute")));
    }
    read_bodies();
  } catch (const Error& error) {
    const OpDef* def = find_op(args.op);
    invalid(node_label(def != nullptr ? def->id.name : "node", node.name), ": ", error.what());
  }
  return node;
}

const Node& add_given_node(Graph& graph, const sw_node_args& args) {
  const bool is_custom = args.op == SW_OP_CUSTOM;
  auto [name, operands, attributes] = read_node(graph, args, [&] {
    if (is_custom) need(args.custom_name, "custom_name");
    if (is_custom && args.body_count != 1) invalid("it needs one body, but has ", args.body_count);
    for (const Graph* body : need_list(args.bodies, args.body_count, "bodies")) {
      need(body, "a body");
    }
  });
  if (is_custom) {
    return graph.add_custom(args.custom_name, args.custom_version, *args.bodies[0], name, operands,
                            std::move(attributes));
  }
  if (args.body_count == 0) return graph.add_node(args.op, name, operands, std::move(attributes));
  Bodies bodies;
  for (const Graph* body : std::span(args.bodies, args.body_count)) bodies.push_back(body->clone());
  return graph.add_control(args.op, name, operands, std::move(attributes), std::move(bodies));
}

Trace read_trace(const Graph& graph, const sw_trace& trace) {
  return {
      trace.first_node,
      graph.own_all(need_list(trace.inputs, trace.input_count, "inputs"), "a body's input"),
      graph.own_all(need_list(trace.outputs, trace.output_count, "outputs"), "a body's output")};
}

}  // namespace

sw_status sw_graph_create(sw_graph** out_graph) {
  return api_make(out_graph, "out_graph", [] { return std::make_unique<Graph>(); });
}

void sw_graph_release(sw_graph* graph) { delete graph; }

sw_status sw_graph_add_input(sw_graph* graph, const char* name, sw_dtype dtype,
                             const int64_t* shape, uint32_t rank, const sw_value** out_value) {
  return api_call([&] {
    need(graph, "graph");
    need(out_value, "out_value");
    try {
      *out_value = &graph->add_input(text_or_empty(name), Type::from(dtype, shape, rank));
    } catch (const Error& error) {
      invalid(node_label("input", text_or_empty(name)), ": ", error.what());
    }
  });
}

sw_status sw_graph_add_output(sw_graph* graph, const char* name, const sw_value* value) {
  return api_call([&] {
    const std::string what = join("the value of ", node_label("output", text_or_empty(name)));
    const Value& own = need(graph, "graph").own(value, what);
    graph->add_output(text_or_empty(name), own);
  });
}

sw_status sw_graph_add_constant(sw_graph* graph, sw_constant* constant,
                                const sw_value** out_value) {
  return api_call([&] {
    need(out_value, "out_value");
    *out_value = &need(graph, "graph").add_constant(Ref(&need(constant, "constant")));
  });
}

sw_status sw_graph_add_node(sw_graph* graph, const sw_node_args* args, const sw_node** out_node) {
  return api_call([&] {
    need(out_node, "out_node");
    *out_node = &add_given_node(need(graph, "graph"), read_struct(args, "args"));
  });
}

sw_status sw_graph_prefer_device(sw_graph* graph, uint64_t index) {
  return api_call([&] { need(graph, "graph").prefer_device(index); });
}

sw_status sw_graph_add_body_input(sw_graph* graph, sw_dtype dtype, const int64_t* shape,
                                  uint32_t rank, const sw_value** out_value) {
  return api_call([&] {
    need(out_value, "out_value");
    *out_value = &need(graph, "graph").add_parameter(Type::from(dtype, shape, rank));
  });
}

sw_status sw_graph_add_traced(sw_graph* graph, const sw_node_args* args,
                              const sw_trace* const* traces, uint64_t trace_count,
                              const sw_node** out_node) {
  return api_call([&] {
    need(out_node, "out_node");
    const sw_node_args given = read_struct(args, "args");
    std::vector<Trace> checked;
    GivenNode node = read_node(need(graph, "graph"), given, [&] {
      if (given.body_count != 0) invalid("it has both bodies and traces");
      for (const sw_trace* trace : need_list(traces, trace_count, "traces")) {
        checked.push_back(read_trace(*graph, read_struct(trace, "a trace")));
      }
    });
    *out_node = &add_traced(*graph, given.op, node.name, std::move(node.operands),
                            std::move(node.attributes), checked);
  });
}

const sw_graph* sw_node_body(const sw_node* node, uint64_t index) {
  if (node == nullptr) return nullptr;
  const NodeBodies* inside = static_cast<const Node*>(node)->inner.get();
  return inside != nullptr && index < inside->bodies.size() ? inside->bodies[index].get() : nullptr;
}

const sw_graph_info* sw_graph_describe(const sw_graph* graph) {
  return graph != nullptr ? &graph->info() : nullptr;
}
