#include "run/profile.hpp"

#include <algorithm>
#include <chrono>

#include "base/foreign.hpp"

namespace samewise::core {
namespace {

// Not found through sw_run_args, since a backend may hand a copy of those to one that it wraps.
thread_local Profile* active_profile = nullptr;

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void Profile::begin(const Step& step) {
  nodes_.reserve(step.origins.size());
  outer_ = std::exchange(active_profile, this);
  step_ = &step;
  has_kernels_ = false;
  begin_ns_ = now_ns();
}

void Profile::end() {
  const uint64_t end_ns = now_ns();
  if (!has_kernels_) {
    nodes_.assign(step_->origins.begin(), step_->origins.end());
    const Part* part = step_->part.get();
    report(part == nullptr             ? "copy"
           : part->nodes().size() == 1 ? part->nodes().front().op_name
                                       : "subgraph",
           end_ns);
  }
  abandon();
}

void Profile::abandon() noexcept {
  if (std::exchange(step_, nullptr) != nullptr) active_profile = outer_;
}

void Profile::note_kernel(const sw_run_args* /*args*/, const char* kernel,
                          const sw_node* const* nodes, uint64_t node_count) noexcept {
  const uint64_t end_ns = now_ns();
  Profile* self = active_profile;
  if (self == nullptr || !self->step_->part) return;
  const std::deque<Node>& own = self->step_->part->nodes();
  self->nodes_.clear();
  // `begin` made room for each of the part's nodes once.
  for (uint64_t i = 0; nodes != nullptr && i < node_count && self->nodes_.size() < own.size();
       ++i) {
    if (nodes[i] == nullptr) continue;
    const size_t index = static_cast<const Node*>(nodes[i])->index;
    if (index < own.size()) self->nodes_.push_back(self->step_->origins[index]);
  }
  self->has_kernels_ = true;
  self->report(kernel != nullptr ? kernel : "", end_ns);
}

void Profile::report(const char* kernel, uint64_t end_ns) {
  std::ranges::sort(nodes_);
  nodes_.erase(std::ranges::unique(nodes_).begin(), nodes_.end());
  const sw_timing timing{.struct_size = sizeof timing,
                         .device = step_->part ? step_->part->device().name().c_str() : "",
                         .kernel = kernel,
                         .nodes = nodes_.data(),
                         .node_count = nodes_.size(),
                         .begin_ns = begin_ns_,
                         .end_ns = end_ns};
  profiler_(user_, &timing);
  begin_ns_ = now_ns();
}

}  // namespace samewise::core
