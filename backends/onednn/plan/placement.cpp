// Where each buffer lies in the workspace.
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
      buffer.place = dying != nullptr ? buffers_[dying->buffer].place : first_gap(buffer.bytes);
      live_[buffer.place] = y.buffer;
      placed_[y.buffer] = true;
      size_ = std::max(size_, buffer.place + aligned_size(buffer.bytes));
    }
    std::erase_if(live_, [&](const auto& entry) { return last_use_[entry.second] == &step; });
  }

  int64_t size() const { return size_; }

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

  int64_t first_gap(int64_t bytes) const {
    int64_t start = 0;
    for (const auto& [place, buffer] : live_) {
      if (place - start >= bytes) break;
      start = place + aligned_size(buffers_[buffer].bytes);
    }
    if (start > int64_t{1} << 60) {
      throw sdk::Error(SW_BACKEND_ERROR, "the workspace would take more than 2^60 bytes");
    }
    return start;
  }

  std::vector<Buffer>& buffers_;
  std::vector<const Step*> last_use_;
  std::vector<bool> placed_;
  std::map<int64_t, int> live_;  // By place.
  int64_t size_ = 0;
};

}  // namespace

int64_t place_buffers(std::vector<Buffer>& buffers, const std::vector<Step>& steps) {
  Placer placer(buffers, steps);
  for (const Step& step : steps) placer.visit(step);
  return placer.size();
}

}  // namespace samewise::onednn
