#include "conformance/conversion/repair/graph_pair.hpp"

#include <samewise/onnx/rewrite.hpp>

#include "conformance/diff/distance.hpp"

namespace samewise::conformance::conversion {
namespace {

FileGraph file_graph(const SteppedModel& model, int64_t opset) {
  const auto port_of = [&](const std::string& name) -> onnx::Port {
    const SplitModel& split = model.split();
    if (!split.has_tensor(name)) return {name};
    return {name, split.dtype_of(name), std::vector<onnx::Dimension>(split.shape_of(name).size())};
  };
  FileGraph graph{onnx::with_opset(model.file().definition(), opset, port_of)};
  for (size_t index = 0; index < graph.definition.nodes.size(); ++index) {
    for (const std::string& name : graph.definition.nodes[index].outputs)
      graph.makers[name] = index;
  }
  graph.makers.erase("");
  return graph;
}

bool is_outside_branches(const FileGraph& graph, const std::string& tensor) {
  return graph.makers.contains(tensor) ||
         std::ranges::count(graph.definition.inputs, tensor, &onnx::Port::name) > 0;
}

bool is_result_of_if(const FileGraph& graph, const std::string& tensor) {
  return graph.makers.contains(tensor) && graph.maker(tensor)->op_type == "If";
}

// A branch's result reaches the graph around it through an Identity.
std::string name_outside_branch(const SteppedModel& model, const FileGraph& graph,
                                std::string tensor) {
  for (const onnx::Node& node : model.model().nodes()) {
    if (is_outside_branches(graph, tensor)) break;
    if (node.op_type == "Identity" && node.inputs[0] == tensor) tensor = node.outputs[0];
  }
  return tensor;
}

bool has_name_with_prefix(const onnx::Definition& graph, const std::string& prefix) {
  const auto has_it = [&](const std::string& name) { return name.starts_with(prefix); };
  const auto node_has_it = [&](const onnx::Node& node) {
    return has_it(node.name) || std::ranges::any_of(node.outputs, has_it) ||
           std::ranges::any_of(node.attributes, [&](const auto& entry) {
             const auto* body = std::get_if<onnx::Subgraph>(&entry.second);
             return body != nullptr && has_name_with_prefix(**body, prefix);
           });
  };
  return std::ranges::any_of(graph.inputs, has_it, &onnx::Port::name) ||
         std::ranges::any_of(graph.weights,
                             [&](const auto& entry) { return has_it(entry.first); }) ||
         std::ranges::any_of(graph.nodes, node_has_it);
}

// Small weights are not worth the search, and a caller may replace one that is also an input.
std::unordered_map<std::string, std::string> find_same_weights(const onnx::Definition& original,
                                                               const onnx::Definition& converted) {
  constexpr int64_t least_elements = 256;
  std::unordered_map<std::string, std::string> same;
  for (const auto& [name, weight] : converted.weights) {
    if (weight.dtype == 0) continue;
    const bool is_searched =
        element_count(weight.shape) >= least_elements &&
        std::ranges::count(converted.replaceable, name, &onnx::Port::name) == 0;
    const auto [first, last] = is_searched
                                   ? std::pair(original.weights.begin(), original.weights.end())
                                   : original.weights.equal_range(name);
    for (const auto& [other_name, other] : std::ranges::subrange(first, last)) {
      if (other.dtype == weight.dtype && other.shape == weight.shape &&
          !same.contains(other_name) &&
          have_the_same_bits({other.constant.read()}, {weight.constant.read()})) {
        same[other_name] = name;
      }
    }
  }
  return same;
}

// Exporters put paths there, and a model that was stripped of them must stay so.
void match_metadata(onnx::Definition& original, const onnx::Definition& converted) {
  const auto has_none = [](const onnx::Node& node) { return node.metadata.empty(); };
  if (!std::ranges::all_of(converted.nodes, has_none)) return;
  for (onnx::Node& node : original.nodes) {
    node.metadata.clear();
    for (auto& [name, attribute] : node.attributes) {
      if (!std::holds_alternative<onnx::Subgraph>(attribute)) continue;
      onnx::Definition body = *std::get<onnx::Subgraph>(attribute);
      match_metadata(body, {});
      attribute = std::make_shared<const onnx::Definition>(std::move(body));
    }
  }
}

}  // namespace

const onnx::Node* FileGraph::maker(const std::string& tensor) const {
  const auto found = makers.find(tensor);
  return found != makers.end() ? &definition.nodes[found->second] : nullptr;
}

size_t FileGraph::count_ifs() const {
  return std::ranges::count(definition.nodes, "If", &onnx::Node::op_type);
}

GraphPair::GraphPair(const Alignment& alignment, const OpenSizes& sizes) {
  int64_t opset = alignment.converted().file().definition().opset;
  try {
    original = file_graph(alignment.original(), opset);
  } catch (const Error& error) {
    const int64_t own = alignment.original().file().definition().opset;
    if (error.status() != SW_DECLINED || own < opset) throw;
    opset = own;
    original = file_graph(alignment.original(), opset);
  }
  converted = file_graph(alignment.converted(), opset);
  match_metadata(original.definition, converted.definition);
  same_weights = find_same_weights(original.definition, converted.definition);
  for (int n = 2; has_name_with_prefix(converted.definition, prefix); ++n) {
    prefix = "restored" + std::to_string(n);
  }

  const bool do_both_branch = original.count_ifs() > 0 && converted.count_ifs() > 0;
  for (const auto& [name, match] : alignment.matches()) {
    const std::string source = name_outside_branch(alignment.original(), original, match.original);
    if (!is_outside_branches(converted, name) || !is_outside_branches(original, source)) continue;
    // A branch that passes its operand on makes them equal, but only for some inputs.
    if (do_both_branch && is_result_of_if(converted, name) != is_result_of_if(original, source)) {
      continue;
    }
    joints[name] = {source, Adaptors::of(name, match, sizes, opset),
                    bit_width(match.converted_form.dtype)};
  }
}

}  // namespace samewise::conformance::conversion
