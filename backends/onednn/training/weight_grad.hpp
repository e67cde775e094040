// The backend's own kernel for conv_weight_grad.
#pragma once

#include "ops/conv_geometry.hpp"

namespace samewise::onednn {

// It is for AVX2, without groups, on whole vectors of channels and whole strips of filters.
bool suits_own_weight_grad(const ConvGeometry& conv);

// `x` and `dy` are dense f32, with the geometry's axes and the channels last. The result has the
// axes of ConvGeometry::kernel.
View own_weight_grad(Plan& plan, const ConvGeometry& conv, const View& x, const View& dy);

}  // namespace samewise::onednn
