#include "trace/constant_folder.hpp"

#include <samewise/cpp/node_copy.hpp>
#include <set>

#include "errors.hpp"

namespace samewise::onnx {
namespace {

int64_t byte_count(const sw_value& value) {
  return sw_element_count(value.shape, value.rank) * element_size(value.dtype);
}

// A few bytes of a file can ask for a tensor of any size. Casting a weight must still work.
void check_growth(std::span<const sw_node* const> nodes) {
  int64_t limit = int64_t{1} << 30;
  for (const sw_node* node : nodes) {
    for (const sw_value* input : std::span(node->inputs, node->input_count)) {
      if (input->constant != nullptr) limit = std::max(limit, 8 * byte_count(*input));
    }
    for (const sw_value* output : std::span(node->outputs, node->output_count)) {
      if (byte_count(*output) <= limit) continue;
      unsupported("node \"{}\" must be computed while tracing, and takes {} bytes; the limit is {}",
                  node->name, byte_count(*output), limit);
    }
  }
}

}  // namespace

Tensors ReferenceEvaluator::run(const Graph& graph) const {
  const std::lock_guard lock(mutex_);
  if (!backend_) backend_.reset(new Backend{.stream = Stream(threads_, progress_)});
  // Folding would compile each node alone, and hold all their results.
  const CompileOptions options{
      .devices = {backend_->reference}, .flags = SW_COMPILE_VERBATIM, .max_threads = threads_};
  return Executable(backend_->context, graph, options).run(backend_->stream, {});
}

void ConstantFolder::index_new_nodes() {
  origins_.resize(graph_.info().value_count);
  for (const auto nodes = graph_.nodes(); nodes_seen_ < nodes.size(); ++nodes_seen_) {
    const sw_node& node = *nodes[nodes_seen_];
    // The parameter of a loop's body is such a node.
    bool is_known = node.op != SW_OP_BODY_INPUT;
    for (const sw_value* input : std::span(node.inputs, node.input_count)) {
      ++origins_[input->id].readers;
      is_known = is_known && (input->constant != nullptr || origins_[input->id].is_known);
    }
    for (const sw_value* output : std::span(node.outputs, node.output_count)) {
      origins_[output->id] = {nodes_seen_, 0, is_known};
    }
  }
}

bool ConstantFolder::is_known(const Value& value) {
  if (value.info().constant != nullptr) return true;
  index_new_nodes();
  return origins_[value.info().id].is_known;
}

std::vector<const sw_node*> ConstantFolder::nodes_needed_for(const sw_value& value) const {
  const auto nodes = graph_.nodes();
  std::set<size_t> indices;
  for (std::vector<const sw_value*> open = {&value}; !open.empty();) {
    const sw_value* next = open.back();
    open.pop_back();
    if (next->constant != nullptr || evaluated_.contains(next)) continue;
    const size_t index = origins_[next->id].node;
    if (!indices.insert(index).second) continue;
    open.insert(open.end(), nodes[index]->inputs, nodes[index]->inputs + nodes[index]->input_count);
  }
  std::vector<const sw_node*> needed;
  for (const size_t index : indices) needed.push_back(nodes[index]);
  return needed;
}

Tensor ConstantFolder::evaluate(const Value& value) {
  if (value.info().constant != nullptr) return Constant(value.info()).read();
  if (const auto found = evaluated_.find(value.get()); found != evaluated_.end()) {
    return found->second;
  }
  index_new_nodes();
  struct Copy {
    const sw_value* value;
    size_t readers = 0;
  };
  const Graph part;
  std::unordered_map<const sw_value*, Copy> copies;
  const std::vector<const sw_node*> nodes = nodes_needed_for(value.info());
  for (const sw_node* node : nodes) {
    std::vector<const sw_value*> operands;
    for (const sw_value* input : std::span(node->inputs, node->input_count)) {
      if (!copies.contains(input)) {
        const Constant constant =
            input->constant != nullptr ? Constant(*input) : Constant(evaluated_.at(input));
        copies[input] = {part.constant(constant).get()};
      }
      operands.push_back(copies[input].value);
      ++copies[input].readers;
    }
    const sw_node& copy = samewise::detail::add_copy(part, *node, operands);
    for (uint64_t i = 0; i < copy.output_count; ++i) copies[node->outputs[i]] = {copy.outputs[i]};
  }
  std::vector<const sw_value*> kept;
  for (const sw_node* node : nodes) {
    for (const sw_value* output : std::span(node->outputs, node->output_count)) {
      const bool is_shared =
          node->op != SW_OP_BROADCAST && origins_[output->id].readers > copies[output].readers;
      if (output != value.get() && !is_shared) continue;
      kept.push_back(output);
      part.output("", {part, copies[output].value});
    }
  }
  if (is_known(value)) check_growth(part.nodes());
  const Tensors results = evaluator_.run(part);
  for (size_t i = 0; i < kept.size(); ++i) evaluated_[kept[i]] = results[i];
  return evaluated_.at(value.get());
}

}  // namespace samewise::onnx
