// What the flags of a command that takes a model come to.
#pragma once

#include <samewise/onnx/session.hpp>

#include "commands.hpp"

namespace samewise::cli {

// One entry for each of the model's inputs: from --input, and else empty.
Tensors given_inputs(const onnx::Model& model, const Options& options);
// The same, with the empty entries made up from --dim and --seed.
Tensors given_or_made_inputs(const onnx::Model& model, const Options& options);

// Opens --backends. Throws if one is unavailable.
CompileOptions compile_options(const Context& context, const Options& options);

// With a progress bar. Without --backends, it tells the user which were chosen.
onnx::CompiledModel compile_model(const onnx::Model& model, const Tensors& inputs,
                                  const Options& options);

}  // namespace samewise::cli
