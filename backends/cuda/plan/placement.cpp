#include "plan/placement.hpp"

#include <numeric>

namespace samewise::cuda {
namespace {

sdk::Liveness liveness_of(const Plan& plan) {
  sdk::Liveness liveness(plan.buffers.size());
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step) {
    for (const BufferRef& place : plan.steps[step].operands) liveness.use(place.buffer, step);
  }
  return liveness;
}

// Each buffer's steps are to use the one that `homes` has for it.
struct Merges {
  explicit Merges(const Plan& plan) : homes(plan.buffers.size()) {
    std::iota(homes.begin(), homes.end(), 0);
  }

  void apply(Plan& plan) const {
    const auto move = [&](int& buffer) {
      if (buffer != View::no_buffer) buffer = homes[buffer];
    };
    for (Step& step : plan.steps) {
      for (BufferRef& place : step.operands) move(place.buffer);
      std::ranges::for_each(step.in_place, move);
      move(step.result);
    }
    std::erase_if(plan.steps, [](const Step& step) {
      return step.only_copies && step.in_place[0] == step.result;
    });
  }

  std::vector<int> homes;
};

void merge_dying_temporaries(Plan& plan) {
  const sdk::Liveness liveness = liveness_of(plan);
  Merges merges(plan);
  for (int64_t index = std::ssize(plan.steps); index-- > 0;) {
    const Step& step = plan.steps[index];
    if (!step.only_copies || liveness.first_use(step.result) != index) continue;
    const int source = step.in_place[0];
    if (plan.buffers[source].kind == Buffer::temporary && liveness.last_use(source) == index)
      merges.homes[source] = merges.homes[step.result];
  }
  merges.apply(plan);
}

void merge_offered_inputs(const sw_subgraph& subgraph, Plan& plan) {
  const sdk::Liveness liveness = liveness_of(plan);
  Merges merges(plan);
  plan.reuses.resize(subgraph.output_count);
  for (int output = 0; output < std::ssize(plan.buffers); ++output) {
    const Buffer& buffer = plan.buffers[output];
    const int64_t input = buffer.kind == Buffer::output ? subgraph.may_reuse[buffer.position] : -1;
    if (input < 0) continue;
    const int64_t written = liveness.first_use(output);
    const int64_t read = liveness.last_use(static_cast<int>(input));
    if (read > written ||
        (read == written && !std::ranges::count(plan.steps[read].in_place, input)))
      continue;
    merges.homes[input] = output;
    plan.buffers[input] = {};
    plan.reuses[buffer.position] = true;
  }
  merges.apply(plan);
}

}  // namespace

void place_buffers(const sw_subgraph& subgraph, Plan& plan) {
  merge_dying_temporaries(plan);
  merge_offered_inputs(subgraph, plan);
  plan.workspace_size = liveness_of(plan).place(plan.buffers, aligned_size(1));
}

}  // namespace samewise::cuda
