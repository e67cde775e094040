#include "run/profile.hpp"

#include <algorithm>
#include <chrono>

#include "run/work.hpp"

namespace samewise::core {
namespace {

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void Profile::begin(const Step& step) {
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
    if (nodes[i] != nullptr) claim(static_cast<const Node&>(*nodes[i]));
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
  for (const sw_node* node : nodes_) timing.flops += flops_of(static_cast<const Node&>(*node));
  profiler_(user_, &timing);
  origins_.clear();
  nodes_.clear();
  begin_ns_ = now_ns();
}

}  // namespace samewise::core
