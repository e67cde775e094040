#include "compile/part.hpp"

#include <unordered_map>

namespace samewise::core {

Part::Part(const NodeGroup& group, const std::vector<bool>& is_needed_outside, Values& out_inputs,
           Values& out_outputs)
    : device_(group.device) {
  const bool is_single = !device_->can(SW_CAN_SUBGRAPHS);
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<const Value*, const Value*> copies(2 * group.nodes.size(), &memory);
  for (const Node* node : group.nodes) {
    Values operands;
    for (const Value* operand : node->operands) {
      const Value*& copy = copies[operand];
      const bool is_new = copy == nullptr;
      if (is_new) {
        copy = operand->elements ? &graph_.add_constant(operand->elements)
                                 : &graph_.add_value(operand->type);
      }
      if ((is_new || is_single) && !(operand->elements && device_->can(SW_CAN_CONSTANTS))) {
        out_inputs.push_back(operand);
        inputs_.push_back(copy);
      }
      operands.push_back(copy);
    }
    const Values& results = graph_.add_copy(*node, node->name, operands).results;
    for (size_t i = 0; i < results.size(); ++i) {
      copies[node->results[i]] = results[i];
      if (!is_single && !is_needed_outside[node->results[i]->id]) continue;
      out_outputs.push_back(node->results[i]);
      graph_.add_output("", *results[i]);
    }
  }
}

Part::~Part() {
  if (is_compiled_ && device_->table().destroy_program != nullptr)
    device_->table().destroy_program(program_);
}

void Part::compile(Ints& may_reuse, const CompileOptions& options) {
  may_reuse_ = may_reuse;
  std::ranges::fill(may_reuse, -1);
  const sw_graph_info& info = graph_.info();
  subgraph_ = {.struct_size = sizeof subgraph_,
               .nodes = info.nodes,
               .node_count = info.node_count,
               .inputs = inputs_.data(),
               .input_count = inputs_.size(),
               .outputs = info.outputs,
               .output_count = info.output_count,
               .value_count = info.value_count,
               .allow = options.allow,
               .max_threads = options.max_threads,
               .may_reuse = may_reuse_.data()};
  if (device_->table().compile == nullptr) return;

  std::vector<uint8_t> reuses(info.output_count);
  sw_compiled compiled{.struct_size = sizeof compiled, .reuses = reuses.data()};
  set_last_error(SW_OK, "");
  const sw_status status = device_->table().compile(device_->state(), &subgraph_, &compiled);
  if (status != SW_OK) device_->raise(status, join("could not compile ", label()));
  is_compiled_ = true;
  program_ = compiled.program;
  workspace_size_ = static_cast<int64_t>(compiled.workspace_size);
  if (workspace_size_ < 0) {
    fail(SW_BACKEND_ERROR, "backend \"", device_->name(), "\" asked for a workspace of ",
         compiled.workspace_size, " bytes for ", label());
  }
  for (const Value& value : graph_.values()) {
    if (value.elements && device_->can(SW_CAN_CONSTANTS)) graph_.forget_elements(value);
  }
  for (size_t i = 0; i < reuses.size(); ++i) may_reuse[i] = reuses[i] != 0 ? may_reuse_[i] : -1;
}

std::string Part::label() const {
  const size_t others = graph_.nodes().size() - 1;
  const std::string first = graph_.nodes().front().label();
  return others == 0 ? first : join(first, " and ", counted(others, "more node"));
}

}  // namespace samewise::core
