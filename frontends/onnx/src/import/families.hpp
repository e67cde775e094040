// The table of lowerings, which has one family for each file of this folder.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// By the node's domain and op type. Null if there is none.
const Lowering* find_lowering(const Node& node);

Lowerings activation_lowerings();
Lowerings contraction_lowerings();
Lowerings elementwise_lowerings();
Lowerings indexing_lowerings();
Lowerings movement_lowerings();
Lowerings normalisation_lowerings();
Lowerings quantisation_lowerings();
Lowerings reduction_lowerings();
Lowerings resize_lowerings();
Lowerings shape_lowerings();
Lowerings window_lowerings();

}  // namespace samewise::onnx
