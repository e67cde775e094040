// Outputs in which a mask, such as -1e9 among logits, would set the scale for all other elements.
#pragma once

#include "conformance/diff/distance.hpp"

namespace samewise::conformance {

// The magnitude that the elements outside the mask reach. Infinite if there is no mask.
double unmasked_size(const std::vector<double>& numbers);

// As `Distance::largest`, but the elements outside a mask are held to their own size.
Distance output_distance(const Tensors& expected, const Tensors& actual);

}  // namespace samewise::conformance
