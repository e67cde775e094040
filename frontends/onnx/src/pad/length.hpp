// The lengths that a padded trace leaves open, and the sizes that follow from them.
#pragma once

#include <compare>
#include <optional>

#include "errors.hpp"

namespace samewise::onnx {

// Gives up the padded trace unless the condition holds. The model is then traced exactly.
void assume(bool condition);

// floor((T + shift) / divisor), where T is one of the open lengths and 0 <= shift < divisor. Any
// chain of strides gives this form, and no two forms are the same function.
struct Quotient {
  size_t length = 0;  // Which of them.
  int64_t divisor = 1;
  int64_t shift = 0;

  int64_t at(const Ints& lengths) const { return checked_add(lengths[length], shift) / divisor; }
  auto operator<=>(const Quotient&) const = default;
};

// slope * term + offset. The arithmetic throws where it would overflow.
struct Affine {
  int64_t offset = 0;
  int64_t slope = 0;
  Quotient term = {};  // The default, unless it varies.

  bool varies() const { return slope != 0; }
  int64_t where_term_is(int64_t number) const {
    return checked_add(checked_mul(slope, number), offset);
  }
  int64_t at(const Ints& lengths) const { return where_term_is(term.at(lengths)); }
  // Whether their sum has this form too.
  bool combines_with(const Affine& other) const {
    return !varies() || !other.varies() || term == other.term;
  }

  Affine operator+(const Affine& other) const;
  Affine operator*(int64_t factor) const;
  Affine operator-(const Affine& other) const { return *this + other * -1; }
  // Rounds down. The divisor is positive. Nothing if the result has another form.
  std::optional<Affine> divided_by(int64_t divisor) const;
  // An order for containers. LengthRange compares the numbers.
  auto operator<=>(const Affine&) const = default;
};
using Affines = std::vector<Affine>;

inline bool any_varies(const Affines& numbers) {
  return std::ranges::any_of(numbers, &Affine::varies);
}

// For each open length, the values for which a trace is right.
class LengthRange {
 public:
  LengthRange(Ints lengths, Ints capacities)
      : lengths_(std::move(lengths)), least_(lengths_.size(), 1), most_(std::move(capacities)) {}

  const Ints& least() const { return least_; }
  const Ints& most() const { return most_; }
  bool contains(const Ints& lengths) const;

  // Whether a >= b at the lengths that are being traced. The range shrinks to where that is the
  // same.
  bool at_least(const Affine& a, const Affine& b);

 private:
  Ints lengths_;
  Ints least_;
  Ints most_;
};

// What is known of the padding of one axis, where the indices of the other axes are not padding.
enum class Fill : uint8_t {
  any,
  zero,
  zero_unless_nan  // As after a softmax: it is NaN only in a row whose true entries hold a NaN.
};

// If its length varies, the axis has the size that PaddedTracer::size_for gives, and the true
// entries come first.
struct PaddedAxis {
  Affine length;
  Fill fill = Fill::any;

  bool varies() const { return length.varies(); }
};
using PaddedAxes = std::vector<PaddedAxis>;

// How a value depends on the lengths: by its shape, or as a Literal by its numbers. The other is
// empty.
struct LengthDependence {
  PaddedAxes axes = {};
  Affines numbers = {};
};

}  // namespace samewise::onnx
