// A compiled subgraph: buffers, and the steps that fill them in turn.
#pragma once

#include <map>
#include <memory>

#include "kernels/tiles.hpp"
#include "plan/step.hpp"

namespace samewise::onednn {

class DeviceState;

struct Buffer : sdk::Buffer {
  const void* data = nullptr;  // A constant's elements.
  std::shared_ptr<const void> owner = nullptr;
};

// What a convolution or matmul absorbs: y = clamp(sum * scale + shift + addend).
struct Epilogue {
  std::vector<double> scale;  // For each output channel, or empty. It goes into the weights.
  std::vector<double> shift;  // Likewise. It is the bias.
  std::optional<View> addend;
  std::optional<Bounds> clamp;

  bool is_empty() const { return scale.empty() && shift.empty() && !addend && !clamp; }
};

class Plan {
 public:
  // It starts with the buffers of the subgraph's constants and inputs.
  Plan(const sw_subgraph& subgraph, DeviceState& device);

  // Where a value of the subgraph lies, once it is defined.
  const View& view_of(const sw_value& value) const {
    const View* view = constants.view(value);
    return view != nullptr ? *view : values_[value.id];
  }
  Views operands_of(const Node& node) const;
  void define(const sw_value& value, const View& view) { values_[value.id] = view; }
  void define(const Node& node, const Views& results) {
    for (size_t i = 0; i < node.outputs().size(); ++i) define(node.output(i), results[i]);
  }

  // A vector that the program keeps.
  template <class T>
  View constant(sw_dtype dtype, std::vector<T> elements) {
    auto kept = std::make_shared<const std::vector<T>>(std::move(elements));
    return constant(dtype, std::ssize(*kept), kept->data(), kept);
  }
  View constant(sw_dtype dtype, int64_t count, const void* data, std::shared_ptr<const void> owner);
  View allocate(sw_dtype dtype, const Ints& shape, const Ints& order) {
    return add_buffer(buffers, dtype, shape, order);
  }
  View allocate(sw_dtype dtype, const Ints& shape) {
    return allocate(dtype, shape, row_major(std::ssize(shape)));
  }
  void add(Step step) {
    if (step.writes[0].count() != 0) steps.push_back(std::move(step));
  }

  // Whether the view is of one of the subgraph's constants.
  bool is_constant(const View& view) const { return constants.source(view) != nullptr; }
  // The elements of such a view, of a float type other than f64, densely in that order.
  void read_constant(const View& view, const Ints& order, float* out) const;
  // Likewise for a vector. A small constant is then held, so that the next compile finds it.
  std::vector<float> read_vector(const View& vector);

  // These add the steps that they need, which may be none.
  void copy(const View& from, const View& to);
  // `step` changes a few elements of its first write, which starts as a copy of `from`. If nothing
  // reads that later, the two may share their memory, and nothing is copied.
  void update(const View& from, Step step);
  View dense(const View& x, const Ints& order);
  View dense(const View& x) { return dense(x, row_major(x.rank())); }
  // `x`, dense in that type and order: an earlier such copy, or else the one that `make` gives.
  template <class Make>
  View cached_copy(const View& x, sw_dtype dtype, const Ints& order, const Make& make) {
    for (auto [entry, end] = copies_.equal_range(x.buffer); entry != end; ++entry) {
      const auto& [source, made] = entry->second;
      if (source == x && made.dtype == dtype && made.is_dense(order)) return made;
    }
    return copies_.emplace(x.buffer, std::pair(x, make()))->second.second;
  }
  View reshape(const View& x, const Ints& shape);
  void output(const View& view, int64_t index);

  void drop_unneeded_steps();

  DeviceState& device;
  const uint64_t threads;  // No run has more.
  const sw_allow allow;
  const bool uses_bf16;  // Whether oneDNN may round the operands of f32 products to bf16.
  sdk::Constants constants;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;

 private:
  Views values_;                                      // By id.
  std::multimap<int, std::pair<View, View>> copies_;  // Sources and copies, by source buffer.
};

struct BufferLayout {
  int64_t bytes;             // Of the workspace that the temporaries take.
  std::vector<bool> reuses;  // For each output: whether it takes up the subgraph's `may_reuse`.
};

// Gives each temporary its offset, and each constant that a step reads its data.
BufferLayout place_buffers(const sw_subgraph& subgraph, Plan& plan);

// Rounds up to whole cache lines.
inline int64_t aligned_size(int64_t bytes) { return divide_up(bytes, SW_ALIGNMENT) * SW_ALIGNMENT; }

}  // namespace samewise::onednn
