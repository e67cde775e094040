// Where each buffer lies in the workspace.
#include <samewise/sdk/workspace.hpp>

#include "plan/plan.hpp"

namespace samewise::onednn {
namespace {

class Placer {
 public:
  Placer(std::vector<Buffer>& buffers, const std::vector<Step>& steps)
      : buffers_(buffers), last_use_(buffers.size(), nullptr), placed_(buffers.size(), false) {
    for (const Step& step : steps) {
      for (const View& x : step.reads) last_use_[x.buffer] = &step;
      for (const View& y : step.writes) last_use_[y.buffer] = &step;
    }
  }

  void visit(const Step& step) {
    for (const View& y : step.writes) {
      if (!is_movable(y) || placed_[y.buffer]) continue;
      const View* dying = &y == step.writes.data() ? overwritten_by(step) : nullptr;
      Buffer& buffer = buffers_[y.buffer];
      buffer.place =
          dying != nullptr ? buffers_[dying->buffer].place : workspace_.take(buffer.bytes);
      if (dying != nullptr) holds_memory_[dying->buffer] = false;
      holds_memory_[y.buffer] = true;
      placed_[y.buffer] = true;
    }
    for (const Views* views : {&step.reads, &step.writes}) {
      for (const View& view : *views) {
        if (last_use_[view.buffer] != &step || !holds_memory_[view.buffer]) continue;
        holds_memory_[view.buffer] = false;
        workspace_.give_back(buffers_[view.buffer].place, buffers_[view.buffer].bytes);
      }
    }
  }

  int64_t size() const { return workspace_.size(); }

 private:
  bool is_movable(const View& view) const {
    return buffers_[view.buffer].home == Buffer::Home::workspace;
  }

  const View* overwritten_by(const Step& step) const {
    const View& y = step.writes[0];
    for (const View& x : std::span(step.reads).first(step.overwritable)) {
      if (is_movable(x) && last_use_[x.buffer] == &step &&
          buffers_[x.buffer].bytes == buffers_[y.buffer].bytes &&
          x.element_size() == y.element_size() && x.is_dense(y.order()) && x.offset == y.offset &&
          std::ranges::count(step.reads, x.buffer, &View::buffer) == 1) {
        return &x;
      }
    }
    return nullptr;
  }

  std::vector<Buffer>& buffers_;
  std::vector<const Step*> last_use_;
  std::vector<bool> placed_;
  std::vector<bool> holds_memory_ = placed_;
  sdk::WorkspacePlan workspace_;
};

}  // namespace

int64_t place_buffers(std::vector<Buffer>& buffers, const std::vector<Step>& steps) {
  Placer placer(buffers, steps);
  for (const Step& step : steps) placer.visit(step);
  return placer.size();
}

}  // namespace samewise::onednn
