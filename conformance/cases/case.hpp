// A graph with its inputs, as plain data that rivals and the shrinker can copy and edit.
#pragma once

#include <samewise/cpp/graph.hpp>

namespace samewise::conformance {

// Names a value: one result of a node, or one of the case's sources.
struct Ref {
  static constexpr int no_node = -1;
  int node = no_node;
  int index = 0;

  bool is_source() const { return node == no_node; }
  bool operator==(const Ref&) const = default;
};
using Refs = std::vector<Ref>;

// A graph input with its elements, or a constant. Copies share the elements, so nobody writes to
// them: an edit puts another tensor here.
struct Source {
  Tensor tensor;  // In host memory. An input may have any strides and alignment.
  bool is_constant = false;
  std::string name = {};  // May be empty.
};

// "round", or "" for 0.
std::string op_name(sw_op op);

struct Case;

struct Node {
  sw_op op = 0;
  Refs inputs;
  Attributes attributes = {};
  std::string name = {};
  // Of a control op. Only the types and shapes of their inputs count.
  std::vector<std::shared_ptr<const Case>> bodies = {};

  bool has(std::string_view attribute) const;
  bool is(std::string_view attribute, int64_t choice) const {
    return has(attribute) && integer(attribute) == choice;
  }
  // Each of these throws if the node has no such attribute.
  int64_t integer(std::string_view attribute) const { return get<int64_t>(attribute); }
  double real(std::string_view attribute) const { return get<double>(attribute); }
  const std::string& text(std::string_view attribute) const { return get<std::string>(attribute); }
  const Ints& ints(std::string_view attribute) const { return get<Ints>(attribute); }
  const std::vector<double>& reals(std::string_view attribute) const {
    return get<std::vector<double>>(attribute);
  }

  // A copy in which this attribute is replaced, or added.
  Node with(Attribute attribute) const;
  // A copy with this "result_type", if it has one.
  Node returning(sw_dtype type) const {
    return has("result_type") ? with({"result_type", type}) : *this;
  }
  const sw_op_info& info() const { return *sw_op_by_id(op); }

  template <class T>
  const T& get(std::string_view attribute) const {
    const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
    const T* value = found != attributes.end() ? std::get_if<T>(&found->value) : nullptr;
    if (value != nullptr) return *value;
    throw Error(SW_INVALID_ARGUMENT,
                op_name(op) + " has no attribute \"" + std::string(attribute) + "\" of that kind");
  }
};

// A case's graph as core has checked it, which gives each value's type and shape.
struct BuiltGraph {
  Graph graph;
  Values sources;
  std::vector<Values> results;  // For each node.

  const Value& operator[](Ref ref) const {
    return ref.is_source() ? sources.at(ref.index) : results.at(ref.node).at(ref.index);
  }
};

struct Case {
  std::string id;      // Such as "round/f32/half_to_even/ties".
  sw_op op = 0;        // The op under test, or 0 for several. Other nodes only feed it.
  sw_dtype dtype = 0;  // The type under test.

  std::vector<Source> sources;
  std::vector<Node> nodes;  // Each comes after those that it reads.
  Refs outputs;

  // A serialised ONNX model with the graph's meaning, inputs and outputs. A runner gets it in
  // place of an export. Whoever changes the graph or a constant clears it.
  std::string onnx_model;
  // Likewise, but a file, which may have external data. It comes before `onnx_model`.
  std::string onnx_path;

  // The inputs of calls that a subject makes first, on the same prepared model. Only the last call,
  // on `sources`, is judged. Their shapes may differ from its own where `onnx_model` allows that.
  std::vector<Tensors> earlier_calls;

  // Rounding errors are independent on this data, so their variance and bias are judged too.
  bool has_random_data = false;
  // One of many large parts of a sweep. A subject should run it once, without contract checks.
  bool is_bulk = false;
  // A plugin gets it as from a user, so that it fuses as it would then: with constants folded, and
  // with the reference behind it for the nodes that it declines.
  bool as_deployed = false;

  Ref input(Tensor tensor, std::string name = {});
  Ref constant(Tensor tensor, std::string name = {});
  // Gives the node's first result. Nothing is checked until `build`.
  Ref add(sw_op node_op, Refs operands, Attributes attributes = {});
  // Makes each result of the last node an output, and gives their values. Throws as `build` does.
  Values output_last_node();
  // Takes the other's sources, nodes and outputs.
  void take_graph(Case other);

  // The sources that are not constants, in order: the graph's inputs.
  Tensors inputs() const;
  // Throws core's error if a node is invalid. Unnamed inputs are x0, x1, ...; outputs y0, y1, ...
  BuiltGraph build() const;
  Graph graph() const { return build().graph; }

  // Without the nodes and sources that no output needs.
  Case pruned() const;

  // Sets `op` if there is one node apart from broadcasts, and `dtype`. Custom nodes are an error.
  static Case from(const sw_graph_info& info, const Tensors& inputs);
  static Case from(const Graph& graph, const Tensors& inputs) { return from(graph.info(), inputs); }
  // One node on these operands, with all its results as outputs.
  static Case of(Node node, const Tensors& operands);
};

// The type that a case of this node tests. `first_operand` is 0 if the node has none.
sw_dtype tested_dtype(const Node& node, sw_dtype first_operand, sw_dtype first_result);
// The name of an enumerated attribute's value, such as "half_to_even".
std::string choice_name(const Node& node, std::string_view attribute);

}  // namespace samewise::conformance
