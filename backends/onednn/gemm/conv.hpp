// The backend's own convolutions. One, or its transpose, is a GEMM with a row for each position,
// and a segment for each run of taps.
#pragma once

#include "gemm/gemm.hpp"
#include "lower/conv_geometry.hpp"

namespace samewise::onednn {

// For a float kernel as ConvGeometry gives it.
Arithmetic arithmetic_for(const View& kernel, bool transposed);

// Such a kernel as [groups, taps..., terms, columns], to be packed.
View conv_weights(const View& kernel, Arithmetic arithmetic, bool transposed);

// `x`, `y` and the addend have the geometry's axes.
Gemm conv_gemm(Plan& plan, const ConvGeometry& conv, Arithmetic arithmetic, bool transposed, View x,
               const View& panels, const View& y, const Epilogue& epilogue);

// Of a depthwise convolution, if it has a kernel.
std::optional<SlidingWindow> sliding_window(const ConvGeometry& conv);

// Whether Winograd's form is allowed, possible and faster, for a kernel as ConvGeometry gives it.
bool suits_winograd(const Plan& plan, const ConvGeometry& conv, const View& kernel);

// Adds a step with the result of `direct`, whose panels are those of `weights` times `scale`.
// The transforms would spread a NaN or an infinity over a patch, and can overflow where the sum
// does not. So if any of their results is not finite, the step runs `direct` after all.
void add_winograd(Plan& plan, const ConvGeometry& conv, const View& weights,
                  const std::vector<double>& scale, Gemm direct);

// Whether conv_weight_grad has a kernel here: for AVX2, without groups, on whole vectors of
// channels and whole strips of filters.
bool suits_own_weight_grad(const ConvGeometry& conv);
// `x` and `dy` are dense f32, with the geometry's axes and the channels last. The result has the
// axes of ConvGeometry::kernel.
View own_weight_grad(Plan& plan, const ConvGeometry& conv, const View& x, const View& dy);

}  // namespace samewise::onednn
