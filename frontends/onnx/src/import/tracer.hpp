// Turning the nodes of a model into a graph, one after the other.
#pragma once

#include <samewise/onnx/model.hpp>
#include <unordered_set>

#include "import/families.hpp"
#include "import/folder.hpp"

namespace samewise::onnx {

class Tracer {
 public:
  Tracer(const Definition& definition, const Calculator& calculator, const TraceOptions& options)
      : definition_(definition), options_(options), folder_(trace_.graph, calculator) {}

  // The elements of a structural input become a constant. The graph still takes the input.
  void add_input(const std::string& name, const Tensor& given, bool is_structural);
  void add_node(const Node& node, const Schema& schema);
  Trace finish();

  const Graph& graph() const { return trace_.graph; }
  Folder& folder() { return folder_; }
  Value value_of(const std::string& name);
  void guard(const Node& node, const Value& indices, int64_t size);

 private:
  const Definition& definition_;
  TraceOptions options_;
  Trace trace_;
  Folder folder_;
  Values extremes_;  // Two for each guard.
};

// The tensors whose elements reach an operand that must be known while tracing.
std::unordered_set<std::string> find_structural(const std::vector<Node>& nodes);

// Throws unless ONNX allows the index on an axis of that size.
void check_index(int64_t index, int64_t size);

}  // namespace samewise::onnx
