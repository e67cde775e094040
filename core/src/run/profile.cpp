#include "run/profile.hpp"

#include <algorithm>
#include <chrono>

namespace samewise::core {
namespace {

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

const Node& node_of(const sw_node* node) { return static_cast<const Node&>(*node); }

double flops_of(const Node& node) {
  const bool multiplies = !node.custom && node.def->cost.multiply_adds != nullptr;
  return multiplies ? 2 * node.def->cost.multiply_adds(node) : 0;
}

// The least that a kernel must read and write; see sw_timing. `nodes` are of one graph. `marks` has
// a 0 for each of its values, and is left so.
double bytes_of(std::span<const sw_node* const> nodes, std::vector<uint8_t>& marks) {
  enum : uint8_t { made = 1, read = 2 };
  // A view is no traffic of its own, whichever kernel it is listed with.
  const auto behind_views = [](const Value* value, int64_t& bytes) {
    for (; value->producer != nullptr && value->producer->is_view();
         value = value->producer->operands[0]) {
      bytes = std::min(bytes, value->producer->operands[0]->type.bytes());
    }
    return value;
  };
  const bool only_views = std::ranges::all_of(nodes, &Node::is_view, node_of);
  for (const sw_node* node : nodes) {
    if (node_of(node).is_view()) continue;
    for (const Value* result : node_of(node).results) marks[result->id] = made;
  }
  double total = 0;
  for (const sw_node* listed : nodes) {
    const Node& node = node_of(listed);
    if (node.is_view() && !only_views) continue;
    for (const Value* operand : node.operands) {
      int64_t bytes = operand->type.bytes();
      if (!node.custom && node.def->cost.reads_only_its_result) {
        bytes = std::min(bytes, node.results[0]->type.bytes());
      }
      const Value* source = behind_views(operand, bytes);
      if ((marks[source->id] & made) == 0 && (marks[operand->id] & read) == 0)
        total += static_cast<double>(bytes);
      marks[operand->id] |= read;
      marks[source->id] |= read;
    }
  }
  for (const sw_node* node : nodes) {
    if (node_of(node).is_view() && !only_views) continue;
    for (const Value* result : node_of(node).results) {
      if ((marks[result->id] & read) == 0) total += static_cast<double>(result->type.bytes());
    }
  }
  for (const sw_node* node : nodes) {
    int64_t unused = 0;
    for (const Value* operand : node_of(node).operands)
      marks[operand->id] = marks[behind_views(operand, unused)->id] = 0;
    for (const Value* result : node_of(node).results) marks[result->id] = 0;
  }
  return total;
}

}  // namespace

void Profile::begin(const ScheduleStep& step) {
  origins_.reserve(step.origins.size());
  nodes_.reserve(step.origins.size());
  is_claimed_.assign(step.origins.size(), false);
  if (step.part) marks_.assign(step.part->graph().values().size(), 0);
  step_ = &step;
  has_kernels_ = false;
  begin_ns_ = now_ns();
}

void Profile::end() {
  const uint64_t end_ns = now_ns();
  if (!step_->part) return report("copy", end_ns);
  const auto& all = step_->part->graph().nodes();
  for (const Node& node : all) claim(node);
  if (!has_kernels_) {
    report(all.size() == 1 ? all.front().op_name : "subgraph", end_ns);
  } else if (!nodes_.empty()) {
    report("unclaimed", begin_ns_);
  }
}

void Profile::claim(const Node& node) {
  if (node.index >= is_claimed_.size() || is_claimed_[node.index]) return;
  is_claimed_[node.index] = true;
  nodes_.push_back(&node);
  origins_.push_back(step_->origins[node.index]);
}

void Profile::note_kernel(const char* kernel, const sw_node* const* nodes,
                          uint64_t node_count) noexcept {
  const uint64_t end_ns = now_ns();
  for (uint64_t i = 0; nodes != nullptr && i < node_count; ++i) {
    if (nodes[i] != nullptr) claim(node_of(nodes[i]));
  }
  has_kernels_ = true;
  report(kernel != nullptr ? kernel : "", end_ns);
}

void Profile::report(const char* kernel, uint64_t end_ns) {
  std::ranges::sort(origins_);
  origins_.erase(std::ranges::unique(origins_).begin(), origins_.end());
  sw_timing timing{.struct_size = sizeof timing,
                   .device = step_->part ? step_->part->device().name().c_str() : "",
                   .kernel = kernel,
                   .begin_ns = begin_ns_,
                   .end_ns = end_ns,
                   .nodes = nodes_.data(),
                   .node_count = nodes_.size(),
                   .origins = origins_.data(),
                   .origin_count = origins_.size(),
                   .bytes = step_->part ? bytes_of(nodes_, marks_)
                                        : 2 * static_cast<double>(step_->inputs[0].type.bytes())};
  for (const sw_node* node : nodes_) timing.flops += flops_of(node_of(node));
  profiler_(user_, &timing);
  origins_.clear();
  nodes_.clear();
  begin_ns_ = now_ns();
}

}  // namespace samewise::core
