// The table of lowerings, which has one family for each file of this folder.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// By the node's domain and op type. Null if there is none.
const Lowering* find_lowering(const Node& node);
Names lowered_ops();

Lowerings activation_lowerings();
Lowerings attention_lowerings();
Lowerings classical_lowerings();
Lowerings contraction_lowerings();
Lowerings convolution_lowerings();
Lowerings elementwise_lowerings();
Lowerings encoding_lowerings();
Lowerings gguf_lowerings();
Lowerings indexing_lowerings();
Lowerings linear_attention_lowerings();
Lowerings linear_model_lowerings();
Lowerings microsoft_attention_lowerings();
Lowerings microsoft_fused_lowerings();
Lowerings microsoft_quantised_lowerings();
Lowerings movement_lowerings();
Lowerings normalisation_lowerings();
Lowerings packing_lowerings();
Lowerings pooling_lowerings();
Lowerings quantisation_lowerings();
Lowerings random_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings resize_lowerings();
Lowerings sampling_lowerings();
Lowerings shape_lowerings();
Lowerings signal_lowerings();
Lowerings training_lowerings();
Lowerings tree_lowerings();

}  // namespace samewise::onnx
