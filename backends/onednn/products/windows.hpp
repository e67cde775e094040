// A convolution, or its transpose, as a product: a row for each position, and a segment for each
// run of taps.
#pragma once

#include "ops/conv_geometry.hpp"
#include "products/product.hpp"

namespace samewise::onednn {

// For a float kernel as ConvGeometry gives it.
Arithmetic arithmetic_for(const View& kernel, bool transposed);

// Such a kernel as [groups, taps..., terms, columns], to be packed.
View window_weights(const View& kernel, Arithmetic arithmetic, bool transposed);

// `x`, `y` and the addend have the geometry's axes. The caller sets `panels`.
Product window_product(Plan& plan, const ConvGeometry& conv, Arithmetic arithmetic, bool transposed,
                       View x, const View& y, const Epilogue& epilogue);

}  // namespace samewise::onednn
