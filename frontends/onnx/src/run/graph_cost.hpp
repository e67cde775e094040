// Estimates of what a graph costs. No clock is read, so a session decides alike on every machine.
#pragma once

#include "trace/tracer.hpp"

namespace samewise::onnx {

// In the time of one multiply-add of a large f32 product.
struct GraphCost {
  double compile = 0;
  double run = 0;

  static GraphCost of(Tracer& tracer);
};

}  // namespace samewise::onnx
