// How far apart two results are, where no bound is tight enough to say.
#pragma once

#include <samewise/cpp/graph.hpp>

namespace samewise::conformance {

struct Distance {
  // The largest difference in one output, over that output's largest finite magnitude. Infinite
  // if a NaN or an infinity meets something else, or if types or shapes differ.
  double relative = 0;
  size_t output = 0;
  // Whether the largest element of some row moved, or an integer changed.
  bool changes_answer = false;
  bool is_misshapen = false;
  int64_t changed_integers = 0;  // In that output.

  static Distance between(const Tensors& expected, const Tensors& actual);
};

// Whether outputs differ by far more than rounding does in a graph that amplifies nothing.
bool visibly_differs(const Graph& graph, sw_allow allow, const Tensors& expected,
                     const Tensors& actual);

bool is_all_finite(const Tensors& tensors);

}  // namespace samewise::conformance
