// Matching the nodes around one that reads quantised tensors or leads to one.
#pragma once

#include "fuse/fuse.hpp"
#include "lower/quantised.hpp"

namespace samewise::onednn {

// Nothing that is made of three such scales and some bytes can overflow or become subnormal.
inline bool is_moderate(float scale) { return scale >= 0x1p-40F && scale <= 0x1p40F; }

// A dequantize of bytes, and the views between it and a reader.
struct Dequantised {
  size_t index;
  Node node;
  Nodes views;
};

// One with a single, constant and moderate scale, and a constant zero point.
struct Activation {
  Dequantised source;
  float scale;
  int zero;  // Unsigned.

  // Unsigned, in the reader's shape.
  View bytes(Plan& plan) const;
};

// Such a quantize, with the clamp before it.
struct Quantiser {
  float scale;
  ByteRange range;

  bool undoes(const Activation& x) const {
    return scale == x.scale && range.zero == x.zero && range.low == 0 && range.high == 255;
  }
};

// A node and some of its result's sole readers, which may become a group.
class QuantisedMatch {
 public:
  using Lower = std::function<View(Plan&)>;

  QuantisedMatch(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index)
      : plan(plan), flow(flow), first(flow.node(index)), grouping_(grouping), members_{index} {}

  Node last() const { return flow.node(members_.back()); }
  // Of a product's result, in the shape that it has by then.
  int64_t channel_axis(const sw_value& y) const;

  std::optional<Dequantised> dequantised(const sw_value& value) const;
  std::optional<Activation> activation(const sw_value& value) const;
  // The dequantize's three operands as its reader sees them. Empty unless all are constants.
  Views constant_operands(const Dequantised& source) const;

  // A constant's elements along that axis. Empty if it varies otherwise, or for null.
  template <class T>
  std::vector<T> numbers_along(const View* view, int64_t axis) const {
    if (view == nullptr || !view->varies_only_along({axis})) return {};
    const T* start = plan.constants.hold<T>(*view) + view->offset;
    std::vector<T> numbers(view->shape[axis]);
    for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = start[i * view->strides[axis]];
    return numbers;
  }

  // Takes the next reader if it has that op, and before it a matmul's reshapes of the rows.
  bool take(sw_op op);
  // Likewise if its other operand is a constant for each channel, and gives that.
  template <class T>
  std::vector<T> take_per_channel(sw_op op) {
    if (!take(op)) return {};
    const sw_value& other = last().other_input(flow.node(members_.end()[-2]).output());
    std::vector<T> numbers = numbers_along<T>(plan.constants.view(other), channel_axis(other));
    if (numbers.empty()) members_.pop_back();
    return numbers;
  }
  // [relu or clip] quantize
  std::optional<Quantiser> take_quantiser();
  // The last node, which is a quantize, after a clamp to those bounds.
  std::optional<Quantiser> quantiser(float low = -INFINITY, float high = INFINITY) const;

  // The group reads the dequantize's operand. The node is dropped if nothing else needs it.
  void bypass(const Activation& x) { grouping_.add({x.source.index}, {}); }
  // Groups the nodes so far. `lower` gives their result, unsigned.
  void add(Lower lower);
  // Groups the first node alone, as the integers that `lower` gives times a constant. That has a
  // number for each index along `axis`, or is one number.
  void add_scaled(Lower lower, std::vector<float> factors, int64_t axis = 0);

  Plan& plan;
  const sdk::Dataflow& flow;
  const Node first;

 private:
  std::optional<float> scalar(const sw_value& value) const;
  // Of a quantize or a dequantize.
  std::optional<std::pair<float, int>> scale_and_zero(const Node& node) const;

  Grouping& grouping_;
  sdk::Indices members_;
};

}  // namespace samewise::onednn
