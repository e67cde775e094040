#include "order.hpp"

#include <queue>
#include <samewise/onnx/model.hpp>
#include <unordered_set>

#include "errors.hpp"

namespace samewise::onnx {
namespace {

constexpr size_t no_node = -1;

// For each tensor, the node that makes it; `no_node` for an input or a weight.
using Producers = std::unordered_map<std::string_view, size_t>;

Producers find_producers(const Definition& definition) {
  Producers producers;
  for (const auto& [name, weight] : definition.weights) producers[name] = no_node;
  for (const Port& input : definition.inputs) {
    if (!producers.emplace(input.name, no_node).second) {
      invalid("the input \"{}\" is listed twice", input.name);
    }
  }
  for (size_t index = 0; index < definition.nodes.size(); ++index) {
    for (const std::string& name : definition.nodes[index].outputs) {
      if (!name.empty() && !producers.emplace(name, index).second) {
        invalid("{} makes \"{}\", which is already defined", describe(definition.nodes[index]),
                name);
      }
    }
  }
  return producers;
}

// For each node, the nodes that it reads from.
std::vector<std::vector<size_t>> find_sources(const Definition& definition, bool is_subgraph) {
  const Producers producers = find_producers(definition);
  for (const Port& output : definition.outputs) {
    if (output.name.empty() || (!is_subgraph && !producers.contains(output.name))) {
      invalid("nothing makes the output \"{}\"", output.name);
    }
  }
  std::vector<std::vector<size_t>> sources;
  for (const Node& node : definition.nodes) {
    sources.emplace_back();
    for (const std::string& name : tensors_read_by(node)) {
      const auto found = producers.find(name);
      if (found == producers.end()) {
        if (is_subgraph) continue;  // The node that it belongs to reads it too.
        invalid("{} reads \"{}\", which is no input, weight or result", describe(node), name);
      }
      if (found->second != no_node) sources.back().push_back(found->second);
    }
  }
  return sources;
}

// Each waiting node has a waiting source, so a walk among them comes back to a node on a cycle.
size_t node_on_cycle(const std::vector<std::vector<size_t>>& sources,
                     const std::vector<size_t>& waiting) {
  size_t node = std::ranges::max_element(waiting) - waiting.begin();
  for (std::vector<bool> is_seen(waiting.size()); !is_seen[node];) {
    is_seen[node] = true;
    node = *std::ranges::find_if(sources[node], [&](size_t source) { return waiting[source] > 0; });
  }
  return node;
}

void name_uniquely(std::vector<Node>& nodes, const std::string& prefix) {
  std::unordered_set<std::string> taken;
  std::vector<size_t> nameless;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const std::string& name = nodes[index].name;
    if (name.empty() || !taken.insert(name).second) nameless.push_back(index);
  }
  for (const size_t index : nameless) {
    Node& node = nodes[index];
    node.name =
        (node.name.empty() ? prefix + node.op_type : node.name) + "_" + std::to_string(index);
    while (!taken.insert(node.name).second) node.name += '_';
  }
}

void sort_nodes(Definition& definition, bool is_subgraph) {
  std::vector<Node>& nodes = definition.nodes;
  const auto sources = find_sources(definition, is_subgraph);
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> waiting;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const size_t source : sources[index]) readers[source].push_back(index);
    waiting.push_back(sources[index].size());
    if (sources[index].empty()) ready.push(index);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[index]));
    for (const size_t reader : readers[index]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (sorted.size() < nodes.size()) {
    invalid("the graph has a cycle: {} depends on its own result",
            describe(nodes[node_on_cycle(sources, waiting)]));
  }
  nodes = std::move(sorted);
}

void put_in_order(Definition& definition, const std::string& prefix) {
  name_uniquely(definition.nodes, prefix);
  for (Node& node : definition.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (!std::holds_alternative<Subgraph>(attribute)) continue;
      Definition body = *std::get<Subgraph>(attribute);
      const std::string inner = node.name + "/" + name + "/";
      within(describe(node), [&] { put_in_order(body, inner); });
      attribute = std::make_shared<const Definition>(std::move(body));
    }
  }
  sort_nodes(definition, !prefix.empty());
}

void add_captures(const Definition& body, Names& names) {
  std::unordered_set<std::string> known;
  for (const Port& input : body.inputs) known.insert(input.name);
  for (const auto& [name, weight] : body.weights) known.insert(name);
  for (const Node& node : body.nodes) known.insert(node.outputs.begin(), node.outputs.end());
  const auto add = [&](const std::string& name) {
    if (known.insert(name).second) names.push_back(name);
  };
  for (const Node& node : body.nodes) std::ranges::for_each(tensors_read_by(node), add);
  for (const Port& output : body.outputs) add(output.name);
}

}  // namespace

Definition in_order(Definition definition) {
  put_in_order(definition, "");
  return definition;
}

Names tensors_read_by(const Node& node) {
  Names names = node.inputs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<Subgraph>(&attribute)) add_captures(**body, names);
  }
  std::erase(names, "");
  return names;
}

}  // namespace samewise::onnx
