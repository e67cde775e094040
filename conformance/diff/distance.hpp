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
  int64_t changed_integers = 0;  // In that output.
  // If types or shapes differ, how: "f32 1x9, not f32 1x8".
  std::string misshapen = {};

  // At the output that changes the answer, if one does.
  static Distance between(const Tensors& expected, const Tensors& actual);
  // At the output where it is largest.
  static Distance largest(const Tensors& expected, const Tensors& actual);
};

// The largest magnitude below a wide gap, such as that between logits and a mask of -1e9, or else
// infinity. Numbers below 1 count as 1: beside a probability of 1, those of 1e-9 are not exact.
double size_below_masks(const std::vector<double>& numbers, double wide_gap);

// The largest relative distance, but a few huge elements, such as a mask's, do not set the scale
// for the others.
double unmasked_distance(const Tensors& expected, const Tensors& actual);

// Whether outputs differ by far more than rounding does in a graph that amplifies nothing.
bool visibly_differs(const Graph& graph, sw_allow allow, const Tensors& expected,
                     const Tensors& actual);

// Of two tensors, or of a graph's value and a tensor.
inline constexpr auto have_same_type_and_shape = [](const auto& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
};

bool have_the_same_bits(const Tensors& a, const Tensors& b);
bool is_all_finite(const Tensors& tensors);
bool holds_a_nan(const Tensors& tensors);
bool holds_an_infinity(const Tensors& tensors);

}  // namespace samewise::conformance
