// The bounds that an op's record can name. docs/conformance.md states each.
#pragma once

#include "conformance/judge/bands.hpp"

namespace samewise::conformance {

// Gives the bands of a node's results. That of an exact op is only asked if an operand has a band.
using Bound = std::function<Judge::Results(const JudgedNode&)>;

// For any composite: what the nodes of core's decomposition are allowed, and a ULP for each
// rounding.
Judge::Results decomposition_bound(const JudgedNode& judged);

// One element of an operand.
struct Band {
  sw_dtype dtype;
  double low, high;
  bool is_uncertain, may_be_nan;

  bool touches_zero() const { return low <= 0 && high >= 0; }
};

// Whether an elementwise op may jump inside these bands of its first and its last operand.
using JumpTest = bool (*)(const Node&, const Band& a, const Band& b);
// No jump that the corners miss, except where an integer wraps.
inline bool no_jumps(const Node&, const Band&, const Band& b) { return is_integer(b.dtype); }
inline bool no_jumps_or_wraps(const Node&, const Band&, const Band&) { return false; }
inline bool jumps_anywhere(const Node&, const Band&, const Band&) { return true; }

// How a sum may absorb an op that follows it.
enum class Absorbed { never, as_addend, as_factor, as_divisor, as_slope };

struct CornerOptions {
  Absorbed absorbed = Absorbed::never;
  bool has_extrema = false;  // Away from zero, and with a second derivative of at most 1.
  // Its domain ends at zero, which is a corner, so the hull holds for a band that reaches outside.
  bool domain_ends_at_zero = false;
};

// For an elementwise op: the hull of its results at the corners of the operands' bands, which are
// their ends and zero. A function's is widened by the ULPs and floors of core's record.
Bound corner_bound(JumpTest may_jump, CornerOptions options = {});
Judge::Results normal_bound(const JudgedNode& judged);

// For exact ops that are non-decreasing in every element. An uncertain integer may be an
// index, or wrap in a sum, and so allows anything.
Judge::Results monotone_bound(const JudgedNode& judged);
// Likewise, but integers are only copied.
Judge::Results copy_bound(const JudgedNode& judged);
// Likewise, but an element that may be NaN allows anything, and so does the index of one whose band
// meets another's.
Judge::Results order_bound(const JudgedNode& judged);
// An uncertain index allows anything in the elements that it picks.
Judge::Results gather_bound(const JudgedNode& judged);
// For a matmul or a convolution of 8-bit integers.
Judge::Results integer_product_bound(const JudgedNode& judged);
Judge::Results arg_reduce_bound(const JudgedNode& judged);
Judge::Results dropout_bound(const JudgedNode& judged);

// An op that is linear in each operand. Its nodes that sum no floats have `monotone_bound`.
struct SumOptions {
  // Of one result. If null, they are counted by running the op's sum on ones.
  double (*most_terms)(const JudgedNode&) = nullptr;
  bool is_blocked = false;    // A long sum must be added up in blocks.
  bool multiplies = false;    // Each term is a product, which the allowed modes may narrow.
  bool convolves = false;     // It has padding, and may use transforms.
  bool always_pads = false;   // Whatever its attributes say.
  bool averages = false;      // It divides by a count.
  bool interpolates = false;  // It computes its weights from positions.
  bool is_routed = false;     // The first operand only says where the terms go.
};
Bound sum_bound(SumOptions options);
// For `most_terms`.
inline double per(int64_t a, int64_t b) {
  return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
}

Judge::Results softmax_bound(const JudgedNode& judged);
Judge::Results log_softmax_bound(const JudgedNode& judged);
Judge::Results attention_bound(const JudgedNode& judged);
Judge::Results packed_matmul_bound(const JudgedNode& judged);
Judge::Results norm_bound(const JudgedNode& judged);
Judge::Results rms_norm_bound(const JudgedNode& judged);
Judge::Results norm_gradient_bound(const JudgedNode& judged);
Judge::Results lstm_bound(const JudgedNode& judged);
Judge::Results gru_bound(const JudgedNode& judged);
Judge::Results cond_bound(const JudgedNode& judged);
Judge::Results while_bound(const JudgedNode& judged);
Judge::Results scan_bound(const JudgedNode& judged);

}  // namespace samewise::conformance
