// The arithmetic of the simulated cuDNN and cuBLAS. It shares no code with the kernels or with the
// reference, and takes every liberty that the manuals grant.
#pragma once

#include <array>

#include "simulator/machine.hpp"

namespace samewise::cuda::simulator {

enum class Precision { i8, i32, f16, bf16, tf32, f32, f64 };

// Memory as a library was told about it.
struct Array {
  void* address = nullptr;
  Precision type = Precision::f32;
  std::vector<int64_t> sizes = {};
  std::vector<int64_t> strides = {};
};

struct Numerics {
  Precision sums;
  Precision inputs = Precision::f64;        // What the factors are rounded to.
  Precision partial_sums = Precision::f64;  // What a sum is rounded to, half of the way.
  bool perturbs = false;                    // As a transform, or another order of sums, would.
  bool varies = false;                      // From run to run.
  bool rounds_twice = false;                // After each addend.
  bool relu_drops_nan = false;
  bool mixes_groups = false;  // It multiplies the other groups' channels by zero.
  bool loses_minus_infinity = false;
};

// To f32, toward zero, as tensor cores round.
float truncated(double x);

// c = alpha a b + beta c + the addends, on arrays of [batch, rows, columns].
struct Product {
  Array a, b, c;
  double alpha, beta;
  std::vector<Array> addends = {};
};
void compute(const Queue& queue, const Product& product, const Numerics& numerics);

struct Convolution {
  enum Role { x, w, y };
  Role result = y;
  Precision sums = Precision::f32;
  std::array<Array, 3> arrays = {};  // Outer, channel, and three spatial axes.
  std::array<int64_t, 3> strides = {}, dilations = {}, pads = {};
  bool flips = false;
  double alpha = 1, beta = 0;
  std::vector<Array> addends = {};  // Axes of size 1 repeat.
  bool relu = false;
  bool relu_keeps_nan = false;
  double ceiling = 0;  // Of relu.
};
void compute(const Queue& queue, const Convolution& convolution, const Numerics& numerics);

}  // namespace samewise::cuda::simulator
