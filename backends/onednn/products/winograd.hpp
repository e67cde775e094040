// Winograd's F(4x4, 3x3), which is only for SW_ALLOW_TRANSFORMS. A patch of 6x6 positions gives 4x4
// results, by 36 products over the channels in place of 144.
#pragma once

#include "ops/conv_geometry.hpp"
#include "products/product.hpp"

namespace samewise::onednn {

// Whether it is allowed, possible and faster, for a kernel as ConvGeometry gives it.
bool suits_winograd(const Plan& plan, const ConvGeometry& conv, const View& kernel);

// Adds a step with the result of `direct`, whose panels are those of `weights` times `scale`.
// The transforms would spread a NaN or an infinity over a patch, and can overflow where the sum
// does not. So if any of their results is not finite, the step runs `direct` after all.
void add_winograd(Plan& plan, const ConvGeometry& conv, const View& weights,
                  const std::vector<double>& scale, Product direct);

}  // namespace samewise::onednn
