// Weights in the layout of kernels/tiles.hpp: [group, panel, line, column], in words.
#pragma once

#include "kernels/tiles.hpp"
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

// An 8-bit constant like `w` above, less its constant zero point for each column or each channel.
// The count of terms is even. It makes quads if they are wanted and exact, and else pairs.
IntegerPanels integer_panels(Plan& plan, const View& w, const View& zero, bool wants_quads);

}  // namespace samewise::onednn
