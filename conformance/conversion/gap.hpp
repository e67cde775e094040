// How far a converted model's tensor is from the original's.
#pragma once

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::conversion {

// The elements of a mask, such as -1e9 among logits, set no scale for the others.
struct Gap {
  // The root mean square of each element's error over its magnitude plus the mean one, where no
  // element counts for more than 1. So outliers hide nothing. Unrelated tensors are about 0.7
  // apart.
  double typical = 0;
  // These two are infinite if a NaN or an infinity meets something else.
  double rms = 0;      // Of the errors, over that of the elements.
  double largest = 0;  // The largest error over the largest element.

  static Gap between(const Numbers& expected, const Numbers& actual);
  // Infinite if the shapes differ. The types may.
  static Gap between(const Tensor& expected, const Tensor& actual);
  // The largest of each measure.
  static Gap between(const Tensors& expected, const Tensors& actual);
};

// The two halves of `Gap::typical`, for numbers that are held against many others.
double mean_magnitude(const Numbers& expected);
double typical_gap(const Numbers& expected, double mean, const Numbers& actual);

// The typical gap that a few roundings leave, in a type with this roundoff.
double rounding_gap(double roundoff);

// 0 if one has a NaN or an infinity that the other lacks, or another shape.
double cosine_of(const Tensor& expected, const Tensor& actual);

// What a report may show of the user's numbers: more digits could give an input away.
double to_three_digits(double x);

}  // namespace samewise::conformance::conversion
