// Which buffers share memory: temporaries with each other, and outputs with donated inputs.
#include <ranges>

#include "plan/plan.hpp"

namespace samewise::onednn {
namespace {

// Whether the step's first write may lie in the memory of `x`, which is one of its reads.
bool may_overwrite(const Step& step, const View& x) {
  const View& y = step.writes[0];
  return std::cmp_less(&x - step.reads.data(), step.overwritable) &&
         x.element_size() == y.element_size() && x.offset == y.offset &&
         std::ranges::count(step.reads, x.buffer, &View::buffer) == 1;
}

void find_steps_in_place(const Plan& plan, sdk::Liveness& liveness) {
  for (int64_t index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    const View& y = step.writes[0];
    const Buffer& result = plan.buffers[y.buffer];
    if (result.kind != Buffer::temporary || liveness.first_use(y.buffer) != index) continue;
    const auto dying = std::ranges::find_if(step.reads, [&](const View& x) {
      const Buffer& operand = plan.buffers[x.buffer];
      return operand.kind == Buffer::temporary && operand.bytes == result.bytes &&
             liveness.last_use(x.buffer) == index && may_overwrite(step, x) &&
             x.is_dense(y.order());
    });
    if (dying != step.reads.end()) liveness.overwrite(dying->buffer, y.buffer);
  }
}

// For each output, whether the steps are still right if it has the memory of its `may_reuse` input.
std::vector<bool> safe_reuses(const sw_subgraph& subgraph, const Plan& plan,
                              const sdk::Liveness& liveness) {
  const auto last_restart =
      std::ranges::find(plan.steps | std::views::reverse, true, &Step::may_restart);
  std::vector<bool> safe(subgraph.output_count);
  for (int output = 0; output < std::ssize(plan.buffers); ++output) {
    const Buffer& buffer = plan.buffers[output];
    const int64_t offer = buffer.kind == Buffer::output ? subgraph.may_reuse[buffer.position] : -1;
    const int64_t written = liveness.first_use(output);
    if (offer < 0 || written < last_restart.base() - plan.steps.begin()) continue;
    const int input = plan.view_of(*subgraph.inputs[offer]).buffer;
    safe[buffer.position] = liveness.last_use(input) < written;
    if (liveness.last_use(input) != written) continue;
    const Step& step = plan.steps[written];
    const View& x = *std::ranges::find(step.reads, input, &View::buffer);
    const View& y = step.writes[0];
    safe[buffer.position] = y.buffer == output && may_overwrite(step, x) && x.shape == y.shape &&
                            x.strides == y.strides;
  }
  return safe;
}

}  // namespace

BufferLayout place_buffers(const sw_subgraph& subgraph, Plan& plan) {
  sdk::Liveness liveness(plan.buffers.size());
  for (int64_t index = 0; index < std::ssize(plan.steps); ++index) {
    for (const View& x : plan.steps[index].reads) {
      liveness.use(x.buffer, index);
      if (plan.is_constant(x)) plan.buffers[x.buffer].data = plan.constants.hold(x);
    }
    for (const View& y : plan.steps[index].writes) liveness.use(y.buffer, index);
  }
  find_steps_in_place(plan, liveness);
  return {liveness.place(plan.buffers), safe_reuses(subgraph, plan, liveness)};
}

}  // namespace samewise::onednn
