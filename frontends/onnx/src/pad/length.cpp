#include "pad/length.hpp"

#include "trace/tracer.hpp"

namespace samewise::onnx {
namespace {

// How far a comparison is followed one length at a time.
constexpr int64_t most_scanned_lengths = 4096;

int64_t rounded_down(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

}  // namespace

void assume(bool condition) {
  if (!condition) throw NeedsData();
}

Affine Affine::operator+(const Affine& other) const {
  assume(combines_with(other));
  Affine total{checked_add(offset, other.offset), checked_add(slope, other.slope)};
  if (total.varies()) total.term = varies() ? term : other.term;
  return total;
}

Affine Affine::operator*(int64_t factor) const {
  return {checked_mul(offset, factor), checked_mul(slope, factor), factor != 0 ? term : Quotient()};
}

std::optional<Affine> Affine::divided_by(int64_t divisor) const {
  if (slope % divisor == 0) return Affine{rounded_down(offset, divisor), slope / divisor, term};
  if (slope < 0 || divisor % slope != 0) return {};
  Quotient nested{term.length, checked_mul(term.divisor, divisor / slope)};
  const int64_t shift =
      checked_add(term.shift, checked_mul(rounded_down(offset, slope), term.divisor));
  const int64_t whole = rounded_down(shift, nested.divisor);
  nested.shift = shift - checked_mul(whole, nested.divisor);
  return Affine{whole, 1, nested};
}

bool LengthRange::contains(const Ints& lengths) const {
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < least_[i] || lengths[i] > most_[i]) return false;
  }
  return true;
}

bool LengthRange::at_least(const Affine& a, const Affine& b) {
  const size_t which = (a.varies() ? a : b).term.length;
  assume(!b.varies() || b.term.length == which);
  Ints tried = lengths_;
  const auto test = [&](int64_t length) {
    tried[which] = length;
    return a.at(tried) >= b.at(tried);
  };
  const bool answer = test(lengths_[which]);
  for (int64_t* end : {&least_[which], &most_[which]}) {
    int64_t same = lengths_[which];
    if (!a.combines_with(b)) {
      // Two quotients step at different lengths, so the answer may change back and forth.
      const int64_t last =
          std::clamp(*end, same - most_scanned_lengths, same + most_scanned_lengths);
      const int64_t step = last < same ? -1 : 1;
      while (same != last && test(same + step) == answer) same += step;
    } else if (test(*end) == answer) {
      continue;
    } else {
      for (int64_t other = *end; std::abs(other - same) > 1;) {
        const int64_t middle = same + (other - same) / 2;
        (test(middle) == answer ? same : other) = middle;
      }
    }
    *end = same;
  }
  return answer;
}

}  // namespace samewise::onnx
