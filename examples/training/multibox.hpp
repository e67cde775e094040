// SSD's anchors and its multi-box loss. A box is its centre and its size: x, y, width and height,
// as shares of the picture.
#pragma once

#include <samewise/nn.hpp>

namespace example::multibox {

using namespace samewise;

// For each cell of a square grid: two squares, and a wide and a tall box for each aspect ratio.
inline void add_anchors(int64_t cells, double scale, double next_scale,
                        const std::vector<double>& ratios, std::vector<double>& anchors) {
  for (int64_t row = 0; row < cells; ++row) {
    for (int64_t column = 0; column < cells; ++column) {
      const auto add = [&](double width, double height) {
        anchors.insert(anchors.end(), {(column + 0.5) / cells, (row + 0.5) / cells, width, height});
      };
      add(scale, scale);
      add(std::sqrt(scale * next_scale), std::sqrt(scale * next_scale));
      for (const double ratio : ratios) {
        add(scale * std::sqrt(ratio), scale / std::sqrt(ratio));
        add(scale / std::sqrt(ratio), scale * std::sqrt(ratio));
      }
    }
  }
}

inline Value centre_of(const Value& boxes) { return slice(boxes, -1, 0, 2); }
inline Value size_of(const Value& boxes) { return slice(boxes, -1, 2, 2); }

// Intersection over union. The boxes broadcast, and the result keeps a last axis of size 1.
inline Value overlap(const Value& a, const Value& b) {
  const auto area = [](const Value& sides) {
    return slice(sides, -1, 0, 1) * slice(sides, -1, 1, 1);
  };
  const auto edge = [](const Value& box, double side) {
    return centre_of(box) + size_of(box) * side;
  };
  const Value shared =
      area(relu(minimum(edge(a, 0.5), edge(b, 0.5)) - maximum(edge(a, -0.5), edge(b, -0.5))));
  return shared / (area(size_of(a)) + area(size_of(b)) - shared);
}

struct Targets {
  Value labels;   // [batch, anchors], with 0 for the background.
  Value offsets;  // [batch, anchors, 4], from each anchor to its object.
};

// An anchor finds the object that it overlaps most, if that is by half or more. An object also gets
// its best anchor. `boxes` is [batch, objects, 4], and `labels` is [batch, objects].
inline Targets match(const Value& anchors, const Value& boxes, const Value& labels) {
  const int64_t batch = boxes.shape()[0];
  const int64_t objects = boxes.shape()[1];
  const int64_t count = anchors.shape()[0];
  Value overlaps =
      reshape(overlap(reshape(boxes, {batch, objects, 1, 4}), anchors), {batch, objects, count});
  const Value best_anchor = reshape(arg_reduce(overlaps, SW_REDUCE_MAX, 2), {batch, objects, 1});
  overlaps = select(equal(best_anchor, iota(anchors.graph(), SW_I64, {count}, 0)), 1, overlaps);
  const Value object = arg_reduce(overlaps, SW_REDUCE_MAX, 1);
  const auto of_object = [&](const Value& list) {
    return apply(SW_OP_GATHER, {list, object},
                 {{"axis", 1}, {"batch_dims", 1}, {"out_of_range", SW_INDEX_CLAMP}});
  };
  const Value box = of_object(boxes);
  return {select(reduce(overlaps, SW_REDUCE_MAX, {1}) >= 0.5, of_object(labels), 0),
          concat({(centre_of(box) - centre_of(anchors)) / size_of(anchors) * 10,
                  log(size_of(box) / size_of(anchors)) * 5},
                 2)};
}

// The errors of the anchors that found an object, and of three times as many of the worst that did
// not; over the number of the former in the whole batch.
inline Value loss(const Value& offsets, const Value& logits, const Targets& targets) {
  const auto each = nn::Reduction::none;
  const Value is_found = targets.labels > 0;
  const Value found = sum(cast(is_found, logits.dtype()), {1}, true);
  const Value misplaced = sum(nn::huber_loss(offsets, targets.offsets, each), {2});
  const Value misnamed = nn::cross_entropy(logits, targets.labels, each);
  const Value worst =
      apply(SW_OP_SORT, {select(is_found, 0, misnamed)}, {{"axis", 1}, {"descending", true}});
  const Value is_hard = iota(logits.graph(), logits.dtype(), {worst.shape()[1]}, 0) < 3 * found;
  const Value errors = select(is_found, misplaced + misnamed, 0) + select(is_hard, worst, 0);
  return sum(errors, {0, 1}) / sum(found, {0, 1});
}

}  // namespace example::multibox
