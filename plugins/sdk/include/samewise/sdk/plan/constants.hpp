// The ops that only make views, and the values of a subgraph that are constants or views of them.
#pragma once

#include <samewise/sdk/node.hpp>
#include <samewise/sdk/plan/view.hpp>

namespace samewise::sdk {

inline bool is_view(const Node& node) {
  return node.is_any_of(
      {SW_OP_RESHAPE, SW_OP_TRANSPOSE, SW_OP_BROADCAST, SW_OP_SLICE, SW_OP_STOP_GRADIENT});
}

// The node's result, if its operand is `x`. Nothing for a reshape that needs a copy, or another op.
inline std::optional<View> viewed(const Node& node, const View& x) {
  switch (node.op()) {
    case SW_OP_RESHAPE: return x.reshaped(shape(node.output()));
    case SW_OP_TRANSPOSE: return x.permuted(node.ints("permutation"));
    case SW_OP_BROADCAST: return x.broadcast(shape(node.output()));
    case SW_OP_SLICE: return x.sliced(node.ints("starts"), node.ints("sizes"), node.ints("steps"));
    case SW_OP_STOP_GRADIENT: return x;
    default: return std::nullopt;
  }
}

// Nothing broadcasts by itself, so a node mostly reads a constant through views. Their `buffer` is
// an index into `sources()`: a plan that makes those its first buffers can use them as they are.
class Constants {
 public:
  explicit Constants(const sw_subgraph& subgraph) : slots_(subgraph.value_count, -1) {
    for (const Node node : nodes(subgraph)) {
      for (const sw_value* input : node.inputs()) {
        if (input->constant == nullptr || view(*input) != nullptr) continue;
        add(*input, {static_cast<int>(sources_.size()), input->dtype, shape(*input),
                     strides_in_order(shape(*input), row_major(input->rank))});
        sources_.push_back(input);
      }
      const View* x = is_view(node) ? view(node.input(0)) : nullptr;
      if (x == nullptr || element_count(node.output()) == 0) continue;
      if (const std::optional<View> result = viewed(node, *x)) add(node.output(), *result);
    }
    held_.resize(sources_.size());
  }

  Values sources() const { return sources_; }
  // These two give null for anything but a constant, or a view of one.
  const View* view(const sw_value& value) const {
    return slots_[value.id] >= 0 ? &views_[slots_[value.id]] : nullptr;
  }
  const sw_value* source(const View& view) const {
    return view.buffer >= 0 && view.buffer < std::ssize(sources_) ? sources_[view.buffer] : nullptr;
  }

  // The elements of the view's source, which this object holds in memory from now on.
  template <class T = void>
  const T* hold(const View& view) {
    if (held_[view.buffer].get() == nullptr) held_[view.buffer] = ConstantData(*source(view));
    return held_[view.buffer].template get<T>();
  }
  // Hands over what is held, such as to the program that reads it.
  std::vector<ConstantData> release() && { return std::move(held_); }

  // The one number that a view of an f32 constant repeats, if it is such a view.
  std::optional<float> scalar(const View& view) {
    const bool repeats_one = view.count() != 0 && view.distinct_count() == 1;
    if (source(view) == nullptr || view.dtype != SW_F32 || !repeats_one) return std::nullopt;
    return hold<float>(view)[view.offset];
  }

 private:
  void add(const sw_value& value, const View& view) {
    slots_[value.id] = std::ssize(views_);
    views_.push_back(view);
  }

  std::vector<const sw_value*> sources_;
  Views views_;
  std::vector<int64_t> slots_;      // By value: its place in `views_`, or -1.
  std::vector<ConstantData> held_;  // By source.
};

}  // namespace samewise::sdk
