#include <samewise/sdk/workspace.hpp>

#include "plan/plan.hpp"

namespace samewise::cuda {

void lay_out_workspace(Plan& plan) {
  const auto for_temporaries = [&](size_t step, const auto& visit) {
    for (const Place& place : plan.steps[step].operands) {
      if (place.buffer == View::no_buffer) continue;
      if (plan.buffers[place.buffer].kind == Buffer::temporary) visit(place.buffer);
    }
  };
  std::vector<size_t> last_step(plan.buffers.size());
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for_temporaries(step, [&](int buffer) { last_step[buffer] = step; });
  }

  sdk::WorkspacePlan workspace(aligned_size(1));
  std::vector<bool> is_live(plan.buffers.size());
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for_temporaries(step, [&](int index) {
      if (!is_live[index]) plan.buffers[index].position = workspace.take(plan.buffers[index].bytes);
      is_live[index] = true;
    });
    for_temporaries(step, [&](int index) {
      if (last_step[index] != step || !is_live[index]) return;
      is_live[index] = false;
      workspace.give_back(plan.buffers[index].position, plan.buffers[index].bytes);
    });
  }
  plan.workspace_size = workspace.size();
}

}  // namespace samewise::cuda
