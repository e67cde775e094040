#include "api/entry.hpp"
#include "graph/graph.hpp"

using namespace samewise::core;

namespace {

const Node& add_given_node(Graph& graph, const sw_node_args& args) {
  const std::string_view name = text_or_empty(args.name);
  const bool is_custom = args.op == SW_OP_CUSTOM;
  Values operands;
  Attributes attributes;
  try {
    for (const sw_value* input : need_list(args.inputs, args.input_count, "inputs")) {
      operands.push_back(&graph.own(input, join("operand ", operands.size())));
    }
    for (const sw_attribute* a : need_list(args.attributes, args.attribute_count, "attributes")) {
      attributes.list.push_back(Attribute::from(read_struct(a, "an attribute")));
    }
    if (is_custom) {
      need(args.custom_name, "custom_name");
      if (args.body_count != 1) invalid("it needs one body, but has ", args.body_count);
      need(need_list(args.bodies, args.body_count, "bodies")[0], "the body");
    }
  } catch (const Error& error) {
    const OpDef* def = find_op(args.op);
    invalid(node_label(def != nullptr ? def->name : "node", name), ": ", error.what());
  }
  if (!is_custom) return graph.add_node(args.op, name, operands, std::move(attributes));
  return graph.add_custom(args.custom_name, args.custom_version, *args.bodies[0], name, operands,
                          std::move(attributes));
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

const sw_graph_info* sw_graph_describe(const sw_graph* graph) {
  return graph != nullptr ? &graph->info() : nullptr;
}
