// Cases with made-up numbers in the place of a user's inputs and weights.
#pragma once

#include "conformance/cases/case.hpp"
#include "conformance/cases/random.hpp"

namespace samewise::conformance {

// What the inputs become. Weights always become noise.
enum class Synthetic {
  halves,   // Small multiples of 0.5.
  noise,    // With the real numbers' mean and spread, each to a power of two.
  extremes  // Noise, with zeros and the type's smallest and largest numbers in it.
};

// Of the real numbers, only these are left: NaNs and infinities, what decides a shape, and the
// first digit of a constant that is one number, such as an epsilon. Nothing if that cannot be done.
std::optional<Case> with_synthetic_data(const Case& c, Synthetic kind, Random& random);

}  // namespace samewise::conformance
