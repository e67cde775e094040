// Running a product's items.
#pragma once

#include "plan/tape.hpp"
#include "products/schedule.hpp"

namespace samewise::onednn {

// A product as it runs, with the chain that each finished tile goes through, if any.
struct ProductJob {
  Product product;
  Schedule schedule;
  // Its loads have the result's axes, and `product.y` takes its result.
  std::optional<Tape> tape = {};
  int sum_term = 0;  // The load that the sums stand for is gone from the tape.
  // Without a tape, the result may be written in bf16, with the strides of `product.y`.
  std::optional<View> rounded = {};
  bool writes_y = true;

  int64_t scratch_size() const;
  int64_t first_item(const Frame& frame, int64_t worker) const;
  void run(const Frame& frame) const;
};

}  // namespace samewise::onednn
