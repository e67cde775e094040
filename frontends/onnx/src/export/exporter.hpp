// What the export of one node is given.
#pragma once

#include <samewise/onnx/export.hpp>
#include <set>
#include <unordered_map>

#include "import/axes.hpp"

namespace samewise::onnx {

class Exporter {
 public:
  Exporter(const Graph& graph, const Tensors& inputs, Composites composites);
  Definition finish();

  // The node that is being exported.
  const sw_node& node() const { return *node_; }
  const sw_value& operand(size_t index) const { return *node_->inputs[index]; }
  const sw_value& result() const { return *node_->outputs[0]; }
  int64_t integer(const char* name) const { return sw_node_attribute(node_, name)->int_value; }
  std::string text(const char* name) const { return sw_node_attribute(node_, name)->string; }
  Ints ints(const char* name) const;
  // Refuses a number that needs more precision than ONNX's f32 attributes have.
  double real(const char* name) const;
  // What goes with the attribute's value; refuses a value that is not listed.
  std::string spelled(const char* name,
                      std::initializer_list<std::pair<int64_t, const char*>> spellings) const;

  // The node that makes a value, if its op is that one.
  const sw_node* made_by(const sw_value& value, sw_op op) const;
  // What a value is a broadcast of; or itself.
  const sw_value& unbroadcast(const sw_value& value) const;
  // The elements of a constant or of a given input; refuses any other value.
  Tensor elements(const sw_value& value) const;
  bool has_elements(const sw_value& value) const;
  // Whether a node may become several that compute.
  bool may_decompose() const { return composites_ == Composites::decompose; }
  bool has_one_use(const sw_value& value) const { return uses_.at(&value) == 1; }

  const std::string& name_of(const sw_value& value);
  Names operand_names();
  // Names for the operands without their broadcasts, where ONNX's own give the same shape.
  Names broadcast_names();
  // These add a weight, or an ONNX node with one result, and give its name.
  std::string weight(const Tensor& tensor);
  std::string list(const Ints& numbers) { return weight(vector_of(numbers)); }
  std::string step(Node node, sw_dtype result);
  std::string reshaped(const sw_value& value, const Shape& shape);

  // Adds the ONNX node that gives this node's results, and takes its name.
  void emit(Node node);
  // The same, for an ONNX op on this node's operands.
  void emit_as(const std::string& op_type, AttributeMap attributes = {}) {
    emit({op_type, operand_names(), {}, std::move(attributes)});
  }
  void emit_reshape(const std::string& input);
  // The ONNX node that was emitted for a value.
  const Node& emitted(const sw_value& value) const;
  void need_opset(int64_t opset) { definition_.opset = std::max(definition_.opset, opset); }

 private:
  std::string fresh(const std::string& wish, sw_dtype dtype);
  Node reshape_node(const std::string& input, const Shape& shape);
  void note_uses(const sw_graph_info& graph);
  void export_nodes(const sw_graph_info& graph);
  void export_node();
  void export_decomposition(const sw_node& composite);
  void drop_unused();
  void choose_opset();

  const Graph& graph_;
  Composites composites_;
  std::vector<std::shared_ptr<sw_graph>> decompositions_;  // The maps below point into them.
  const sw_node* node_ = nullptr;
  Definition definition_;
  std::unordered_map<const sw_value*, std::string> names_;
  std::unordered_map<const sw_value*, const sw_node*> producers_;
  std::unordered_map<const sw_value*, size_t> uses_;
  std::unordered_map<const sw_value*, Tensor> given_;
  std::unordered_map<const sw_value*, const sw_value*> operands_;  // By a decomposition's input.
  std::unordered_map<std::string, sw_dtype> types_;  // Of every tensor that has a name.
};

// Each exports the node and gives true, if its op is of the family.
bool export_elementwise(Exporter& e);
bool export_movement(Exporter& e);
bool export_layer(Exporter& e);

// If one operand of the add is a convolution, and the other its bias, exports both as one node.
bool export_biased_convolution(Exporter& e);

// The one axis of the result along which a broadcast varies; -1 for none, and nothing for several.
std::optional<int64_t> varying_axis(const sw_value& source, int64_t rank);

}  // namespace samewise::onnx
