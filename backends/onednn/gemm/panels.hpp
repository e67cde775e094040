// Weights in the layout of kernels/tiles.hpp: [group, panel, line, column], in words.
#pragma once

#include "kernels/bytes.hpp"
#include "kernels/walk.hpp"
#include "plan/plan.hpp"

namespace samewise::onednn {

// `w` is [groups, taps..., terms, columns], with any number of axes of taps. A constant is packed
// now, times its scale for each column or each channel, and anything else by a step. Gives nothing
// if a scaled weight leaves the range of f32: that would change results.
std::optional<View> float_panels(Plan& plan, Arithmetic arithmetic, const View& w,
                                 const std::vector<double>& scale);

// Whether oneDNN holds these matrices in a layout that the own kernels cannot read.
bool needs_second_copy(const Plan& plan, const View& w, const std::vector<double>& scale);

// Copies a matrix of `lines` by `columns` words into panels that are `panel_stride` apart, and
// fills up the last with zeros.
void pack_lines(const float* from, Pitch pitch, int64_t lines, int64_t columns, float* to,
                int64_t panel_stride);

struct IntegerPanels {
  Arithmetic arithmetic;
  View panels;
  View column_sums;  // i32, for `quads`.
};

// An 8-bit constant like `w` above, minus its constant zero point for each column or each channel.
// It makes quads if they are wanted and exact, and else pairs. Zeros fill up each tap's last word.
IntegerPanels integer_panels(Plan& plan, const View& w, const View& zero, bool wants_quads);

// Quads of a variable [groups, terms, columns], which a step packs. A u8 has 128 taken from it. The
// last word's spare terms are arbitrary.
View variable_quads(Plan& plan, const View& w);

// The weights of ByteRows, with the kernel that reads them.
struct ByteWeights {
  Arithmetic arithmetic;
  View panels;  // For a depthwise filter, [line, column].
  ByteKernels::Product kernel;
  const int32_t* remainders = nullptr;  // They have the owner of `panels`.
};
// As `integer_panels`, in the fastest form that is exact.
ByteWeights byte_weights(Plan& plan, const View& w, const View& zero);
// Likewise, for a kernel as ConvGeometry gives it.
ByteWeights depthwise_weights(Plan& plan, const View& w, const View& zero);

// The one byte that a view of a constant repeats, with 128 added if it is signed.
std::optional<int> unsigned_scalar(Plan& plan, const View& x);

// A convolution's x, whose windows may overlap or leave gaps.
struct WindowedInput {
  int64_t elements = 0;
  double multiplications = 0;
  bool can_pad = false;  // Whether an odd count of terms can get one of zeros.
};

// `floats`, unless a bf16 form is allowed and faster for that many rows.
// Under SW_ALLOW_BF16 both operands may be rounded to bf16, and the sums are f32.
Arithmetic float_arithmetic(const Plan& plan, const View& w, int64_t rows,
                            const WindowedInput& x = {});

// `x` in the type that a float arithmetic reads. If that takes a step, it has that order.
View operand_for(Plan& plan, Arithmetic arithmetic, const View& x, const Ints& order);

}  // namespace samewise::onednn
