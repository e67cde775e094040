#include "plan/reuse.hpp"

#include <algorithm>

namespace samewise::onednn {
namespace {

bool works_in_place(const Step& step, int input, int output) {
  const View& y = step.writes[0];
  const auto x = std::ranges::find(step.reads, input, &View::buffer);
  return y.buffer == output && std::cmp_less(x - step.reads.begin(), step.overwritable) &&
         std::ranges::count(step.reads, input, &View::buffer) == 1 &&
         x->element_size() == y.element_size() && x->shape == y.shape && x->strides == y.strides &&
         x->offset == y.offset;
}

}  // namespace

std::vector<bool> safe_reuses(const sw_subgraph& subgraph, const std::vector<Buffer>& buffers,
                              const std::vector<Step>& steps) {
  const int64_t count = std::ssize(steps);
  Ints last_read(buffers.size(), -1);
  Ints first_write(buffers.size(), count);
  int64_t last_restart = -1;
  for (int64_t index = 0; index < count; ++index) {
    for (const View& x : steps[index].reads) last_read[x.buffer] = index;
    for (const View& y : steps[index].writes) {
      first_write[y.buffer] = std::min(first_write[y.buffer], index);
    }
    if (steps[index].may_restart) last_restart = index;
  }
  std::vector<int> inputs(subgraph.input_count, -1);
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (buffers[i].home == Buffer::Home::input) inputs[buffers[i].place] = i;
  }
  std::vector<bool> safe(subgraph.output_count);
  for (int output = 0; output < std::ssize(buffers); ++output) {
    if (buffers[output].home != Buffer::Home::output) continue;
    const int64_t offer = subgraph.may_reuse[buffers[output].place];
    const int64_t written = first_write[output];
    if (offer < 0 || inputs[offer] < 0 || written <= last_restart) continue;
    const int64_t read = last_read[inputs[offer]];
    safe[buffers[output].place] =
        read < written || (read == written && works_in_place(steps[read], inputs[offer], output));
  }
  return safe;
}

}  // namespace samewise::onednn
