// The backend's own form of a subgraph: buffers, and the steps that fill them in turn.
#pragma once

#include <map>
#include <memory>

#include "plan/frame.hpp"

namespace samewise::onednn {

class Library;

struct Buffer {
  enum class Home { workspace, input, output, constant };
  Home home;
  int64_t bytes = 0;
  int64_t place = 0;  // The offset in the workspace, or the input's or output's index.
  const sw_value* source = nullptr;  // A constant of core's, while the subgraph is compiled.
  const void* data = nullptr;        // A constant's elements, once the plan is finished.
  std::shared_ptr<const void> owner = nullptr;
};

class Plan {
 public:
  Plan(Library& library, uint64_t threads, sw_allow allow, bool narrows)
      : library(library), threads(threads), allow(allow), narrows(narrows) {}

  View input(const sw_value& value, int64_t index);
  View constant(const sw_value& value);
  // A vector that the program keeps.
  template <class T>
  View constant(sw_dtype dtype, std::vector<T> elements) {
    auto kept = std::make_shared<const std::vector<T>>(std::move(elements));
    return constant(dtype, std::ssize(*kept), kept->data(), kept);
  }
  View constant(sw_dtype dtype, int64_t count, const void* data, std::shared_ptr<const void> owner);
  View allocate(sw_dtype dtype, const Ints& shape, const Ints& order);
  View allocate(sw_dtype dtype, const Ints& shape);
  void add(Step step);

  // Null unless the view is of a constant of core's.
  const sw_value* source_of(const View& view) const { return buffers[view.buffer].source; }
  // Writes the elements of such a view, of a float type other than f64, densely in that order.
  void read_constant(const View& view, const Ints& order, float* out) const;
  // Keeps a small constant in memory for the program's life, so that the next compile finds it.
  void hold(const View& view);
  // The one number that a view of an f32 constant repeats, if it is such a view.
  std::optional<float> scalar_of(const View& view);

  // These add the steps that they need, which may be none.
  void copy(const View& from, const View& to);
  View dense(const View& x, const Ints& order);
  View dense(const View& x) { return dense(x, row_major(x.rank())); }
  // What `make` gives, which is `x` dense in that type and order, unless that was made before.
  template <class Make>
  View once(const View& x, sw_dtype dtype, const Ints& order, const Make& make) {
    for (auto [entry, end] = copies_.equal_range(x.buffer); entry != end; ++entry) {
      const auto& [source, made] = entry->second;
      if (source == x && made.dtype == dtype && made.is_dense(order)) return made;
    }
    return copies_.emplace(x.buffer, std::pair(x, make()))->second.second;
  }
  View reshape(const View& x, const Ints& shape);
  void output(const View& view, int64_t index);

  // Drops the steps that no output needs, merges others, takes hold of the constants that they
  // read, and places the buffers. Gives the bytes of workspace that these take.
  int64_t finish();

  Library& library;
  const uint64_t threads;  // No run has more.
  const sw_allow allow;
  const bool narrows;  // Whether oneDNN may round the operands of f32 products to bf16.
  std::vector<Buffer> buffers;
  std::vector<Step> steps;

 private:
  View add_buffer(Buffer buffer, sw_dtype dtype, const Ints& shape, const Ints& order);

  std::multimap<int, std::pair<View, View>> copies_;  // What `once` has made, by source buffer.
};

// Merges each step that can with the one reader of its result, or with its rounding to bf16.
void merge_steps(const std::vector<Buffer>& buffers, std::vector<Step>& steps);

// Gives each workspace buffer its place, and returns the bytes that all need. Buffers share memory
// when their lives do not overlap, or when a step can work in place.
int64_t place_buffers(std::vector<Buffer>& buffers, const std::vector<Step>& steps);

// Rounds up to whole cache lines.
inline int64_t aligned_size(int64_t bytes) { return divide_up(bytes, SW_ALIGNMENT) * SW_ALIGNMENT; }

}  // namespace samewise::onednn
