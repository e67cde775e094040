// Products and convolutions on kernels/row_product.hpp: those of f64, and those of f32 that have
// too few rows to pay for packing, or too few columns or filters to fill a panel.
#pragma once

#include "lower/conv_geometry.hpp"

namespace samewise::onednn {

// [batch, M, K] times [batch, K, N], in the working type.
View unpacked_matmul(Plan& plan, const View& a, const View& b);

// With a plane for each channel, so that vectors run along the last axis. The operands and the
// result have the geometry's axes.
View planar_conv(Plan& plan, ConvGeometry conv, const View& x, const View& kernel);
View unpacked_weight_grad(Plan& plan, ConvGeometry conv, const View& x, const View& dy);

}  // namespace samewise::onednn
