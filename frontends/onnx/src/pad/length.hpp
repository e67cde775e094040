// The one length, T, that a padded trace leaves open, and the sizes that follow from it.
#pragma once

#include <compare>

#include "errors.hpp"

namespace samewise::onnx {

// slope * T + offset. The arithmetic throws where it would overflow.
struct Affine {
  int64_t offset = 0;
  int64_t slope = 0;

  bool varies() const { return slope != 0; }
  int64_t at(int64_t length) const { return checked_add(checked_mul(slope, length), offset); }

  Affine operator+(const Affine& other) const {
    return {checked_add(offset, other.offset), checked_add(slope, other.slope)};
  }
  Affine operator*(int64_t factor) const {
    return {checked_mul(offset, factor), checked_mul(slope, factor)};
  }
  Affine operator-(const Affine& other) const { return *this + other * -1; }
  // An order for containers. LengthRange compares the numbers.
  auto operator<=>(const Affine&) const = default;
};
using Affines = std::vector<Affine>;

inline bool any_varies(const Affines& numbers) {
  return std::ranges::any_of(numbers, &Affine::varies);
}

// The values of T for which a trace is right.
class LengthRange {
 public:
  LengthRange(int64_t length, int64_t capacity) : length_(length), most_(capacity) {}

  int64_t least() const { return least_; }
  int64_t most() const { return most_; }
  bool contains(int64_t length) const { return length >= least_ && length <= most_; }

  // Whether a >= b at the length that is being traced. The range shrinks to where that is the same.
  bool at_least(const Affine& a, const Affine& b) {
    const auto test = [&](int64_t length) { return a.at(length) >= b.at(length); };
    const bool answer = test(length_);
    for (int64_t* end : {&least_, &most_}) {
      if (test(*end) == answer) continue;
      int64_t same = length_;
      for (int64_t other = *end; std::abs(other - same) > 1;) {
        const int64_t middle = same + (other - same) / 2;
        (test(middle) == answer ? same : other) = middle;
      }
      *end = same;
    }
    return answer;
  }

 private:
  int64_t length_;
  int64_t least_ = 1;
  int64_t most_;
};

// What is known of the padding of one axis, where the indices of the other axes are not padding.
enum class Fill : uint8_t {
  any,
  zero,
  zero_unless_nan  // As after a softmax: it is NaN only in a row whose true entries hold a NaN.
};

// If its length varies, the axis has the size slope * capacity, and the true entries come first.
struct PaddedAxis {
  Affine length;
  Fill fill = Fill::any;

  bool varies() const { return length.varies(); }
};
using PaddedAxes = std::vector<PaddedAxis>;

// How a value depends on T: by its shape, or as a Literal by its numbers. The other is empty.
struct LengthDependence {
  PaddedAxes axes = {};
  Affines numbers = {};
};

}  // namespace samewise::onnx
