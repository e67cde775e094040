// An ONNX model: loaded once, and traced into a graph for each set of input shapes.
#pragma once

#include <functional>
#include <samewise/cpp/graph.hpp>
#include <samewise/onnx/definition.hpp>
#include <unordered_map>

namespace samewise::onnx {

struct Block;

// Indices that are only known during a run. The graph gives their extremes as two extra outputs,
// so that one out of range is an error on every backend.
struct IndexGuard {
  std::string node;  // As `describe` gives it.
  int64_t size;      // Indices from `least()` to size - 1 are valid.
  bool counts_from_end = true;

  int64_t least() const { return counts_from_end ? -size : 0; }
};

// All of a model as one graph. If it has `cuts`, it is only right for the inputs that it was traced
// for. Nodes are named by their places in the model's list.
struct Trace {
  // Its first inputs and outputs are the model's. Each guard's least and greatest index follow.
  Graph graph;
  // Node i of the model became the graph's nodes from first_nodes[i] to before first_nodes[i + 1],
  // which carry its name or that of a node of its bodies. There may be none.
  std::vector<size_t> first_nodes;
  // By name: the inputs, the weights that are used, and each result that is a tensor.
  std::unordered_map<std::string, Value> values;
  std::vector<IndexGuard> guards;

  // The nodes that needed data, which the reference computed. A session cuts the graph there.
  std::vector<size_t> cuts;
  // The graph's further inputs: results that no graph computes, such as those of NonZero.
  Tensors measured;
  // Which way each If went whose condition was read.
  std::map<size_t, bool> branches;
  // The nodes that were left to `stand_in`, and why.
  std::map<size_t, std::string> unimported;

  // The index of the model's node that a node of the graph came from.
  size_t origin_of(size_t graph_node) const;
};

struct TraceOptions {
  // Without guards the graph has the model's outputs alone, and clamps an index at run time.
  bool guard_indices = true;
  // Computes the indices for these inputs, and throws if one is out of range.
  bool check_indices_now = false;
  // Takes one branch of each If and unrolls each loop, in place of core's control ops.
  bool unroll = false;
  uint32_t threads = 1;  // For the reference. 0: every core.
  // Runs nodes that cannot be imported, as a model of their own, or throws an Error.
  std::function<Tensors(const Definition& part, const Tensors& inputs)> stand_in = {};
};

// Immutable and cheap to copy. Each error starts with the label.
class Model {
 public:
  // Afterwards the file and its external data may change or go, as sw_file_map says.
  static Model load(const std::string& path);
  // From the bytes of a file that has no external data.
  static Model parse(std::string_view bytes, const std::string& label);
  // From another model's `files`.
  static Model from_files(ModelFiles files, const std::string& label);

  // Under the same label. The nodes are not checked again, so they must be taken from this model.
  Model with_definition(Definition definition) const;
  // These of the definition's `replaceable` weights become inputs, after the others.
  Model with_inputs(const Names& weights) const;

  // The path, or the label that `parse` got.
  const std::string& label() const;
  // Whether the label is the path of a file that holds exactly this model, and still does.
  bool is_file() const;
  // What it was read from. Empty after `with_definition` or `with_inputs`.
  const ModelFiles& files() const;
  // The nodes are in an order in which they can run, and their names are unique and not empty. The
  // nodes of local functions stand in the place of each call.
  const Definition& definition() const;
  const std::vector<Port>& inputs() const { return definition().inputs; }
  const std::vector<Port>& outputs() const { return definition().outputs; }
  const std::vector<Node>& nodes() const { return definition().nodes; }
  const Block& block() const;

  // Throws one SW_DECLINED error that lists every op and type that cannot be imported.
  void require_supported() const;
  // The same error, but only if an input has such a type.
  void require_supported_inputs() const;
  // Throws unless the tensors have the types and shapes of the model's inputs.
  void check_inputs(const Tensors& inputs) const;
  // Whether shape arithmetic reads the input's elements, and not only its shape.
  bool decides_shapes(size_t input) const;

  // Checks the model and the inputs, folds the shape arithmetic and lowers each node.
  Trace trace(const Tensors& inputs, const TraceOptions& options = {}) const;

 private:
  struct State;
  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

// A model in which the nodes of the branch stand in the place of each If whose condition is read,
// and its trace. So a decoder that is all inside one If can be shown node by node. An output that
// is a sequence becomes one for each of its tensors: "name[0]", "name[1]" and so on.
struct Specialised {
  Model model;
  Trace trace;
};
Specialised specialise(Model model, const Tensors& inputs, const TraceOptions& options = {});

// As in messages: node "stem" (Conv).
std::string describe(const Node& node);

// The node's operands, and the tensors that its bodies take from around it. None is empty.
Names tensors_read_by(const Node& node);

// The ONNX ops that are imported without their function bodies, in alphabetical order.
Names imported_ops();

}  // namespace samewise::onnx
