// From the flags of a command that takes a model to its inputs and compile options.
#pragma once

#include <samewise/onnx/session.hpp>

#include "commands.hpp"

namespace samewise::cli {

struct LoadedModel {
  onnx::Model model;
  Tensors inputs;  // One entry for each of the model's: from --input, and else empty.
};

// Throws if some op cannot be imported, and tells the user of an opset that is too new.
onnx::Model load_supported(const std::string& path);

// A weight that the file also lists as an input becomes one if --input gives it.
LoadedModel with_given_inputs(const onnx::Model& model, const Options& options);
// The same, with the empty entries made up from --dim and --seed.
LoadedModel with_all_inputs(const onnx::Model& model, const Options& options);

// Opens --backends. Throws if one is unavailable.
CompileOptions compile_options(const Context& context, const Options& options);

// Without --backends: a line for each installed backend that is unavailable, with the reason.
std::vector<std::string> left_out_backends(const Context& context, const Options& options);

// Without --backends, tells the user which were chosen, and which were left out.
void note_backends(const Context& context, const std::vector<Executable>& executables,
                   const Options& options);

}  // namespace samewise::cli
