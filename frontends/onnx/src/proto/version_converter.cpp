// Takes a graph to another opset. libonnx's converter drops metadata, copies weights and refuses
// ops that it does not know, so it only gets the nodes that need it.
#include <onnx/version_converter/convert.h>

#include <samewise/onnx/model.hpp>
#include <samewise/onnx/rewrite.hpp>
#include <set>

#include "errors.hpp"
#include "proto/messages.hpp"

namespace samewise::onnx {
namespace {

const Weight* tensor_of_constant(const Node& node) {
  const auto value = node.attributes.find("value");
  if (node.op_type != "Constant" || value == node.attributes.end()) return nullptr;
  return std::get_if<Weight>(&value->second);
}

bool changes_form(const Node& node, int64_t from, int64_t to) {
  for (const auto& [name, attribute] : node.attributes) {
    const auto* body = std::get_if<Subgraph>(&attribute);
    if (body == nullptr) continue;
    for (const Node& inner : (*body)->nodes) {
      if (changes_form(inner, from, to)) return true;
    }
  }
  return node.domain.empty() && tensor_of_constant(node) == nullptr &&
         schema_of(node, from).version != schema_of(node, to).version;
}

// The operands that may have to become attributes, such as axes.
std::map<std::string, Weight> short_constants(const Definition& definition) {
  std::map<std::string, Weight> constants = definition.weights;
  for (const Port& port : definition.replaceable) constants.erase(port.name);
  for (const Node& node : definition.nodes) {
    if (const Weight* value = tensor_of_constant(node)) constants[node.outputs.at(0)] = *value;
  }
  std::erase_if(constants, [](const auto& entry) {
    return entry.second.dtype == 0 || element_count(entry.second.shape) > 2 * SW_MAX_RANK;
  });
  return constants;
}

Definition changing_part(const Definition& definition, int64_t opset,
                         const std::function<Port(const std::string&)>& port_of) {
  const std::map<std::string, Weight> constants = short_constants(definition);
  Definition part{.opset = definition.opset, .domains = definition.domains};
  std::set<std::string> defined = {""};
  for (const Node& node : definition.nodes) {
    if (!changes_form(node, definition.opset, opset)) continue;
    for (const std::string& name : tensors_read_by(node)) {
      if (!defined.insert(name).second) continue;
      if (constants.contains(name)) {
        part.weights[name] = constants.at(name);
      } else {
        part.inputs.push_back(port_of(name));
      }
    }
    for (const std::string& name : node.outputs) {
      if (defined.insert(name).second) part.outputs.push_back(port_of(name));
    }
    part.nodes.push_back(node);
  }
  return part;
}

Definition run_version_converter(const Definition& part, int opset) {
  try {
    pb::ModelProto model;
    parse_into(model, serialize(part));
    Storage storage;
    return read_graph(pb::version_conversion::ConvertVersion(model, opset).graph(), opset, storage);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    // An assertion of libonnx starts with its own place and condition.
    const std::string_view text = error.what();
    const size_t start = text.rfind("failed: ");
    unsupported("opset {} cannot be converted to {}: {}", part.opset, opset,
                start == text.npos ? text : text.substr(start + 8));
  }
}

std::set<std::string> top_level_names(const Definition& graph) {
  std::set<std::string> names = {""};
  for (const Port& port : graph.inputs) names.insert(port.name);
  for (const auto& [name, weight] : graph.weights) names.insert(name);
  for (const Node& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

// The converter's own names are only unique in the part that it saw.
void rename_new_tensors(Definition& after, const Definition& before, std::set<std::string> taken) {
  std::map<std::string, std::string> names;
  for (const std::string& name : top_level_names(before)) names[name] = name;
  const auto renamed = [&](const std::string& name) {
    const auto [entry, is_new] =
        names.try_emplace(name, fmt::format("opset{}/{}", after.opset, name));
    while (is_new && !taken.insert(entry->second).second) entry->second += '_';
    return entry->second;
  };
  for (auto& [name, weight] : std::exchange(after.weights, {}))
    after.weights[renamed(name)] = weight;
  for (Node& node : after.nodes) {
    for (std::string& name : node.inputs) name = renamed(name);
    for (std::string& name : node.outputs) name = renamed(name);
    if (node.name.empty()) node.name = node.outputs.at(0);
  }
}

}  // namespace

Definition with_opset(Definition definition, int64_t opset,
                      const std::function<Port(const std::string&)>& port_of) {
  const Definition before = changing_part(definition, opset, port_of);
  definition.opset = opset;
  if (before.nodes.empty()) return definition;
  Definition after = run_version_converter(before, static_cast<int>(opset));
  rename_new_tensors(after, before, top_level_names(definition));
  definition.weights.merge(after.weights);
  for (Node& node : definition.nodes) {
    // A short constant that a node makes was a weight of the part.
    if (tensor_of_constant(node) != nullptr) definition.weights.erase(node.outputs.at(0));
  }

  auto next = after.nodes.begin();
  for (Node& node : std::exchange(definition.nodes, {})) {
    if (!changes_form(node, before.opset, opset)) {
      definition.nodes.push_back(std::move(node));
      continue;
    }
    std::set<std::string> missing(node.outputs.begin(), node.outputs.end());
    missing.erase("");
    for (; !missing.empty() && next != after.nodes.end(); ++next) {
      for (const std::string& name : next->outputs) missing.erase(name);
      next->metadata = node.metadata;
      definition.nodes.push_back(std::move(*next));
    }
  }
  return definition;
}

}  // namespace samewise::onnx
