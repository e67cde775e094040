// Steps that take over the copy or the chain after them, while their results are still in cache.
#include "plan/plan.hpp"

namespace samewise::onednn {
namespace {

// For each buffer, whether one step writes it and one reads it, and nobody else sees it.
std::vector<bool> private_buffers(const std::vector<Buffer>& buffers,
                                  const std::vector<Step>& steps) {
  std::vector<int> uses(buffers.size(), 0);
  for (const Step& step : steps) {
    for (const View& x : step.reads) ++uses[x.buffer];
    for (const View& y : step.writes) ++uses[y.buffer];
  }
  std::vector<bool> is_private(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    is_private[i] = uses[i] == 2 && buffers[i].home == Buffer::Home::workspace;
  }
  return is_private;
}

Step named_for(Step both, const Step& first, const Step& second) {
  both.name = first.name + ", " + second.name;
  both.nodes = first.nodes;
  both.nodes.insert(both.nodes.end(), second.nodes.begin(), second.nodes.end());
  return both;
}

// A rounding reads nothing else, so it can move up to its writer, whose result may have more
// readers.
void absorb_roundings(const std::vector<bool>& is_private, std::vector<Step>& steps) {
  std::vector<Step*> writers(is_private.size(), nullptr);
  for (Step& step : steps) {
    Step* writer = step.is_rounding ? writers[step.reads[0].buffer] : nullptr;
    const std::optional<Step> both = writer != nullptr && writer->absorb
                                         ? writer->absorb(step, is_private[step.reads[0].buffer])
                                         : std::nullopt;
    if (both) {
      *writer = named_for(*both, *writer, step);
      step.run = nullptr;
    } else {
      for (const View& y : step.writes) writers[y.buffer] = &step;
    }
  }
  std::erase_if(steps, [](const Step& step) { return !step.run; });
}

}  // namespace

void merge_steps(const std::vector<Buffer>& buffers, std::vector<Step>& steps) {
  const std::vector<bool> is_private = private_buffers(buffers, steps);
  if (std::ranges::any_of(steps, &Step::is_rounding)) absorb_roundings(is_private, steps);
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
      step = named_for(std::move(*merged), *writer, step);
      writer->run = nullptr;
    }
    const int result = step.writes[0].buffer;
    if (step.merge && is_private[result]) writers[result] = &step;
  }
  std::erase_if(steps, [](const Step& step) { return !step.run; });
}

}  // namespace samewise::onednn
