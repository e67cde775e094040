// A plan's buffers: the steps between which each is live, and its offset in the workspace.
#pragma once

#include <queue>
#include <samewise/sdk/plan/view.hpp>
#include <samewise/sdk/workspace.hpp>

namespace samewise::sdk {

// A backend may derive from it, to keep a constant's data.
struct Buffer {
  enum Kind { temporary, input, output, constant };
  Kind kind = temporary;
  int64_t position = 0;  // A temporary's offset in the workspace, or an input's or output's index.
  int64_t bytes = 0;
};

// Appends `buffer` with room for a tensor that is dense in that order, and gives that tensor.
template <std::derived_from<Buffer> MyBuffer>
View add_buffer(std::vector<MyBuffer>& buffers, sw_dtype dtype, const Ints& shape,
                const Ints& order, MyBuffer buffer = {}) {
  buffer.bytes = shape.contains(0) ? 0 : sw_dtype_bits(dtype) / 8;
  for (const int64_t size : shape) {
    if (size != 0 && buffer.bytes > (int64_t{1} << 56) / size) {
      throw Error(SW_BACKEND_ERROR, "a tensor would take more than 2^56 bytes");
    }
    buffer.bytes *= size;
  }
  buffers.push_back(std::move(buffer));
  return {static_cast<int>(buffers.size() - 1), dtype, shape, strides_in_order(shape, order)};
}

// Turns the view's buffer into the output of that index, so that steps write straight to the
// caller's tensor. Fails unless the view is all of a temporary, in row-major order.
inline bool make_output(Buffer& buffer, const View& view, int64_t index) {
  const bool is_whole = view.is_dense() && view.count() * view.element_size() == buffer.bytes;
  if (buffer.kind != Buffer::temporary || !is_whole) return false;
  buffer = {Buffer::output, index, buffer.bytes};
  return true;
}

class Liveness {
 public:
  explicit Liveness(size_t buffer_count) : lifetimes_(buffer_count) {}

  // The step reads or writes the buffer. Report the steps in order. View::no_buffer is ignored.
  void use(int buffer, int64_t step) {
    if (buffer == View::no_buffer) return;
    if (std::exchange(lifetimes_[buffer].last, step) >= 0) return;
    lifetimes_[buffer].first = step;
    by_first_use_.push_back(buffer);
  }
  // For a buffer that no step uses, these are INT64_MAX and -1.
  int64_t first_use(int buffer) const { return lifetimes_[buffer].first; }
  int64_t last_use(int buffer) const { return lifetimes_[buffer].last; }

  // For a step that works in place: the temporary that it is the first to use gets the memory of
  // `dying`, a temporary of the same size that it is the last to use.
  void overwrite(int dying, int buffer) {
    lifetimes_[dying].is_overwritten = true;
    lifetimes_[buffer].overwrites = dying;
  }

  // Sets each temporary's position, and gives the size of the workspace. Temporaries that are
  // never live in the same step share memory.
  template <std::derived_from<Buffer> MyBuffer>
  int64_t place(std::vector<MyBuffer>& buffers, int64_t alignment = SW_ALIGNMENT) const {
    WorkspacePlan workspace(alignment);
    std::priority_queue<std::pair<int64_t, int>> live;  // The top one is the first to die.
    for (const int index : by_first_use_) {
      if (buffers[index].kind != Buffer::temporary) continue;
      const Lifetime& life = lifetimes_[index];
      for (; !live.empty() && last_use(live.top().second) < life.first; live.pop()) {
        const Buffer& dead = buffers[live.top().second];
        workspace.give_back(dead.position, dead.bytes);
      }
      buffers[index].position = life.overwrites ? buffers[*life.overwrites].position
                                                : workspace.take(buffers[index].bytes);
      if (!life.is_overwritten) live.emplace(-life.last, index);
    }
    return workspace.size();
  }

 private:
  struct Lifetime {
    int64_t first = INT64_MAX, last = -1;
    std::optional<int> overwrites;
    bool is_overwritten = false;
  };

  std::vector<Lifetime> lifetimes_;
  std::vector<int> by_first_use_;
};

}  // namespace samewise::sdk
