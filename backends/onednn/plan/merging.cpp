// Steps that take over the copy or the chain after them, while their results are still in cache.
#include "plan/plan.hpp"

namespace samewise::onednn {

void merge_steps(const std::vector<Buffer>& buffers, std::vector<Step>& steps) {
  std::vector<int> uses(buffers.size(), 0);
  for (const Step& step : steps) {
    for (const View& x : step.reads) ++uses[x.buffer];
    for (const View& y : step.writes) ++uses[y.buffer];
  }
  std::vector<Step*> writers(buffers.size(), nullptr);
  for (Step& step : steps) {
    // The latest writer first, since the step that is merged has to wait until now.
    std::vector<Step*> candidates;
    for (const View& x : step.reads) {
      if (writers[x.buffer] != nullptr) candidates.push_back(writers[x.buffer]);
    }
    std::ranges::sort(candidates, std::greater());
    for (Step* writer : candidates) {
      std::optional<Step> merged = step.is_copy || step.tape ? writer->merge(step) : std::nullopt;
      if (!merged) continue;
      merged->name = writer->name + ", " + step.name;
      merged->nodes = writer->nodes;
      merged->nodes.insert(merged->nodes.end(), step.nodes.begin(), step.nodes.end());
      step = std::move(*merged);
      writer->run = nullptr;
    }
    const int result = step.writes[0].buffer;
    if (step.merge && uses[result] == 2 && buffers[result].home == Buffer::Home::workspace) {
      writers[result] = &step;
    }
  }
  std::erase_if(steps, [](const Step& step) { return !step.run; });
}

}  // namespace samewise::onednn
