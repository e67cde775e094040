// An ONNX model: loaded once, and traced into a graph for each set of input shapes.
#pragma once

#include <samewise/cpp/graph.hpp>
#include <samewise/onnx/definition.hpp>
#include <unordered_map>

namespace samewise::onnx {

// Indices that are only known during a run. The graph gives their extremes as two extra outputs,
// so that one out of range is an error on every backend.
struct IndexGuard {
  std::string node;  // As `describe` gives it.
  int64_t size;      // Indices from -size to size - 1 are valid.
};

struct Trace {
  // Its inputs and first outputs are the model's. Each guard's least and greatest index follow.
  Graph graph;
  // Node i of the model became the graph's nodes from first_nodes[i] to before first_nodes[i + 1],
  // which carry its name. There may be none, and no output needs those of shape arithmetic.
  std::vector<size_t> first_nodes;
  // By tensor name: the inputs, the weights that are used, and the result of every node.
  std::unordered_map<std::string, Value> values;
  std::vector<IndexGuard> guards;

  // The index of the model's node that a node of the graph came from.
  size_t origin_of(size_t graph_node) const;
};

struct TraceOptions {
  // Without guards the graph has the model's outputs alone, and clamps an index at run time.
  bool guard_indices = true;
};

// Immutable and cheap to copy. Each error starts with the label.
class Model {
 public:
  // Maps the file and its external data. Large weights stay there, and are not read.
  static Model load(const std::string& path);
  // From the bytes of a file that has no external data.
  static Model parse(std::string_view bytes, const std::string& label);

  // The path, or the label that `parse` got.
  const std::string& label() const;
  // The nodes are in an order in which they can run, and their names are unique and not empty.
  const Definition& definition() const;
  const std::vector<Port>& inputs() const { return definition().inputs; }
  const std::vector<Port>& outputs() const { return definition().outputs; }
  const std::vector<Node>& nodes() const { return definition().nodes; }

  // Throws one SW_DECLINED error that lists every op and type that cannot be imported.
  void require_supported() const;
  // Throws unless the tensors have the types and shapes of the model's inputs.
  void check_inputs(const Tensors& inputs) const;
  // Whether the input's elements, and not only its shape, are fixed in a trace.
  bool decides_shapes(size_t input) const;

  // Checks the model and the inputs, folds the shape arithmetic and lowers each node.
  Trace trace(const Tensors& inputs, const TraceOptions& options = {}) const;

 private:
  struct State;
  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

// As in messages: node "stem" (Conv).
std::string describe(const Node& node);

// The ONNX ops that can be imported, in alphabetical order.
Names imported_ops();

}  // namespace samewise::onnx
