// The files that a command writes at its end.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <samewise/onnx/model.hpp>

#include "commands.hpp"

namespace samewise::cli {

// Throws now if a file could not be written later, or would replace an input or another output.
void check_output_paths(const Options& options);

// Throws if the command would write over this file. `role` says what it is: "the model".
void protect_input(const Options& options, const std::string& file, const std::string& role);
// The same for a model's external data.
void protect_weights(const Options& options, const onnx::Model& model);

using Json = nlohmann::ordered_json;
void write_json(const std::string& path, const Json& document);

}  // namespace samewise::cli
