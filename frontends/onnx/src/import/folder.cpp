#include "import/folder.hpp"

#include <set>

#include "errors.hpp"

namespace samewise::onnx {

Tensor Calculator::run(const Graph& graph) const {
  const std::lock_guard lock(mutex_);
  if (!backend_) backend_ = std::make_unique<Backend>();
  return Executable(backend_->context, graph, backend_->options).run(backend_->stream, {})[0];
}

bool Folder::knows(const sw_value& value) const {
  return value.constant != nullptr || producers_.contains(&value);
}

bool Folder::is_known(const Value& value) {
  if (knows(value.info())) return true;
  for (const auto nodes = graph_.nodes(); nodes_seen_ < nodes.size(); ++nodes_seen_) {
    const sw_node& node = *nodes[nodes_seen_];
    if (std::all_of(node.inputs, node.inputs + node.input_count,
                    [&](const sw_value* input) { return knows(*input); })) {
      for (uint64_t i = 0; i < node.output_count; ++i) producers_[node.outputs[i]] = nodes_seen_;
    }
  }
  return knows(value.info());
}

std::vector<const sw_node*> Folder::nodes_needed_for(const sw_value& value) const {
  const auto nodes = graph_.nodes();
  std::set<size_t> indices;
  for (std::vector<const sw_value*> open = {&value}; !open.empty();) {
    const sw_value* next = open.back();
    open.pop_back();
    if (next->constant != nullptr || evaluated_.contains(next)) continue;
    const size_t index = producers_.at(next);
    if (!indices.insert(index).second) continue;
    open.insert(open.end(), nodes[index]->inputs, nodes[index]->inputs + nodes[index]->input_count);
  }
  std::vector<const sw_node*> needed;
  for (const size_t index : indices) needed.push_back(nodes[index]);
  return needed;
}

Tensor Folder::evaluate(const Value& value) {
  if (!is_known(value)) unsupported("a shape depends on data that is only known during the run");
  if (value.info().constant != nullptr) return Constant(value.info()).read();
  if (const auto found = evaluated_.find(value.get()); found != evaluated_.end()) {
    return found->second;
  }
  const Graph part;
  std::unordered_map<const sw_value*, Value> copies;
  const auto copy_of = [&](const sw_value* original) {
    if (const auto found = copies.find(original); found != copies.end()) return found->second;
    return original->constant != nullptr ? part.constant(Constant(*original))
                                         : part.constant(evaluated_.at(original));
  };
  for (const sw_node* node : nodes_needed_for(value.info())) {
    Values operands;
    for (uint64_t i = 0; i < node->input_count; ++i) operands.push_back(copy_of(node->inputs[i]));
    const Values results = part.add(node->op, operands, attributes_of(*node));
    for (size_t i = 0; i < results.size(); ++i) copies[node->outputs[i]] = results[i];
  }
  part.output("", copies.at(value.get()));
  return evaluated_[value.get()] = calculator_.run(part);
}

}  // namespace samewise::onnx
