#include <algorithm>
#include <map>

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

  std::map<int64_t, int64_t> in_use;  // From the first byte to past the last.
  std::vector<bool> is_placed(plan.buffers.size());
  const auto place_in_first_gap = [&](int index) {
    if (is_placed[index]) return;
    is_placed[index] = true;
    Buffer& buffer = plan.buffers[index];
    for (const auto& [begin, end] : in_use) {
      if (buffer.position + buffer.bytes <= begin) break;
      buffer.position = end;
    }
    in_use[buffer.position] = buffer.position + aligned_size(buffer.bytes);
    plan.workspace_size = std::max(plan.workspace_size, buffer.position + buffer.bytes);
  };
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for_temporaries(step, place_in_first_gap);
    for_temporaries(step, [&](int buffer) {
      if (last_step[buffer] == step) in_use.erase(plan.buffers[buffer].position);
    });
  }
}

}  // namespace samewise::cuda
