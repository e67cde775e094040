// A model with the reference's value of each tensor, so that any nodes can be cut out as a case.
#pragma once

#include <samewise/onnx/cut.hpp>

#include "conformance/cases/onnx_case.hpp"
#include "conformance/diff/tensor_store.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {

// Positions in the model's list of nodes, in rising order.
using NodeSet = std::vector<size_t>;
using TensorsByName = std::map<std::string, Tensor>;

struct Submodel {
  Case c;
  onnx::Names inputs;
  onnx::Names outputs;

  TensorsByName named(const Tensors& results) const;
};

class SplitModel {
 public:
  // Of the options, it uses `threads`, `check_indices_now` and `stand_in`. A runner is among the
  // subjects if and only if there is a stand-in.
  SplitModel(onnx::Model model, Tensors inputs, const onnx::TraceOptions& options);
  SplitModel(const SplitModel&) = delete;
  SplitModel& operator=(const SplitModel&) = delete;

  // With the branch that was taken in the place of each If.
  const onnx::Model& model() const { return flat_.model; }
  const Tensors& inputs() const { return inputs_; }
  bool has_tensor(const std::string& name) const { return flat_.trace.values.contains(name); }
  Shape shape_of(const std::string& name) const { return flat_.trace.values.at(name).shape(); }
  sw_dtype dtype_of(const std::string& name) const { return flat_.trace.values.at(name).dtype(); }
  const onnx::Cutter& cutter() const { return cutter_; }
  const Graph& graph() const { return flat_.trace.graph; }
  // The nodes that could not be imported, with the reasons.
  const std::map<size_t, std::string>& unimported() const { return flat_.trace.unimported; }
  // The first of those that an output needs.
  std::optional<size_t> needed_unimported() const { return needed_unimported_; }
  // Whether the shapes that the node gives, or its count of trips, depend on data.
  bool is_cut_at(size_t node) const { return std::ranges::binary_search(flat_.trace.cuts, node); }
  onnx::Names outputs() const;
  // The nodes that an output needs, that give a tensor, and that are not folded while tracing.
  const NodeSet& nodes() const { return nodes_; }
  // Those that are folded, such as the arithmetic of shapes.
  NodeSet folded_nodes() const;
  onnx::Names names(const NodeSet& nodes) const;
  // Those of `nodes()` that depend on one of the tensors.
  NodeSet downstream_of(const onnx::Names& tensors) const;
  // Whether the output at this place depends on the node.
  bool reaches(size_t node, size_t output) const { return ancestors_[output][node]; }
  std::optional<size_t> first_reaching(const NodeSet& nodes, size_t output) const;
  std::optional<size_t> unimported_reaching(size_t output) const;
  bool shape_may_depend_on_data(size_t output) const {
    return first_reaching(flat_.trace.cuts, output).has_value();
  }
  // A token's id or a label that is off by one is another answer, however large the largest is.
  bool holds_labels(size_t output) const;
  // Whether the output is of 64-bit integers, or is made from those alone, as a narrowed ArgMax is.
  bool holds_indices(size_t output) const;
  // Whether the model has quantised tensors or weights.
  bool is_quantised() const;

  // All of the model. For a runner, it is the user's own file or bytes.
  Case whole_case(bool is_for_runner = false) const;
  // What the nodes read must have been recorded, or be among `replaced`. With no `outputs`, those
  // are the results that the rest of the model needs.
  Submodel submodel(const NodeSet& nodes, const TensorsByName& replaced = {},
                    const onnx::Names& outputs = {}) const;
  // The same in two steps, between which the cut may be edited.
  onnx::Definition cut(const NodeSet& nodes) const { return cutter_.cut(nodes); }
  Submodel submodel_of(const NodeSet& nodes, onnx::Definition definition,
                       const TensorsByName& replaced = {}) const;

  // The reference's value of a tensor.
  void record(const std::string& name, const Tensor& value) { store_.put(name, value); }
  Tensor recorded(const std::string& name) const;
  Tensors recorded(const onnx::Names& names) const;
  // The model's outputs: those in `known`, and the reference's for the rest.
  Tensors outputs_with(const TensorsByName& known) const;
  // A measure of the work of one run.
  int64_t recorded_elements() const { return store_.elements(); }
  // In a larger model, the bounds of all nodes together are too wide or too slow to be of use.
  static constexpr size_t most_bounded_nodes = 64;
  bool is_small() const {
    return nodes_.size() <= most_bounded_nodes && recorded_elements() <= 4 << 20;
  }

 private:
  void find_nodes();
  bool is_folded(const std::string& tensor) const;
  std::vector<bool> ancestors_of(const std::string& tensor) const;

  onnx::Model original_;
  Tensors inputs_;
  uint32_t threads_;
  bool has_runner_;
  onnx::Specialised flat_;
  onnx::Cutter cutter_;
  NodeSet nodes_;
  std::vector<std::vector<bool>> ancestors_;  // By output, and then by node.
  std::optional<size_t> needed_unimported_;
  TensorStore store_;
};

// For the largest error over an output's largest value.
double default_tolerance(const SplitModel& split, sw_allow allow);

// The inputs and the constants.
Tensors source_tensors(const Case& c);

bool has_node_with(const Case& c, Property property);

// The op that a case of one ONNX node is about: the `conv`, and not the `add` of its bias.
sw_op principal_op(const Case& c);

}  // namespace samewise::conformance
