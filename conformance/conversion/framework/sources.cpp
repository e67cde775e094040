#include "conformance/conversion/framework/sources.hpp"

#include <samewise/onnx/source.hpp>

namespace samewise::conformance {
namespace {

using NodesByName = std::unordered_map<std::string_view, const onnx::Node*>;

void index_nodes(const onnx::Definition& graph, NodesByName& index) {
  for (const onnx::Node& node : graph.nodes) index.emplace(node.name, &node);
  for (const onnx::Node& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<onnx::Subgraph>(&attribute)) index_nodes(**body, index);
    }
  }
}

// A finding may gather the nodes of many layers, and the first is the one at fault.
onnx::NodeSource source_of_first(const onnx::Names& nodes, const NodesByName& index) {
  const auto found = nodes.empty() ? index.end() : index.find(nodes[0]);
  return found == index.end() ? onnx::NodeSource() : onnx::source_of(*found->second);
}

}  // namespace

void add_sources(Report& report, const onnx::Model& model, const onnx::Model* original) {
  NodesByName own_nodes;
  NodesByName original_nodes;
  index_nodes(model.definition(), own_nodes);
  if (original != nullptr) index_nodes(original->definition(), original_nodes);
  for (Finding& finding : report.findings) {
    if (!finding.source_line.empty()) continue;
    const onnx::NodeSource own = source_of_first(finding.nodes, own_nodes);
    const onnx::NodeSource other = source_of_first(finding.original_nodes, original_nodes);
    const bool knows_more = own.line.empty() && (!other.line.empty() || own.module.empty());
    const onnx::NodeSource& source = knows_more ? other : own;
    finding.module = source.module;
    finding.source_line = source.line;
  }
}

}  // namespace samewise::conformance
