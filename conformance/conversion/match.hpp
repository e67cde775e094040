// How a tensor of the converted model stands for one of the original.
#pragma once

#include <optional>
#include <samewise/cpp/tensor.hpp>

namespace samewise::conformance::conversion {

// The integers q of a tensor stand for scale * (q - zero_point).
struct Quantisation {
  double scale = 1;
  double zero_point = 0;
  // The converted model's constants. The second may be empty.
  std::string scale_name = {};
  std::string zero_point_name = {};
};

struct TensorForm {
  sw_dtype dtype = 0;
  Shape shape = {};
};

// The converted tensor is the original one transposed by `order`, reshaped, and then cast or
// quantised.
struct Match {
  std::string original;
  TensorForm original_form = {};
  TensorForm converted_form = {};
  Ints order = {};  // As Transpose's `perm`. Empty if the elements stay in order.
  std::optional<Quantisation> quantisation = {};

  Tensor as_converted(const Tensor& original_value) const;
  Tensor as_original(const Tensor& converted_value) const;
  // For each axis of the original, the step in the converted tensor's elements.
  Ints converted_strides() const;
};

// Each `Match::order` that gives the converted shape. Equal shapes are taken to mean equal layouts,
// or a lost Transpose would pass for a layout.
std::vector<Ints> orders_between(const Shape& original, const Shape& converted);

}  // namespace samewise::conformance::conversion
