// The files and folders of --input, as one sample or several.
#pragma once

#include "commands.hpp"
#include "conformance/diff/diff.hpp"

namespace samewise::cli {

struct GivenSamples {
  // A weight that the file also lists as an input has become one if --input gives it.
  onnx::Model model;
  // At least one. An input that is not given is empty.
  std::vector<conformance::Sample> samples;
};

// Unless the command takes several samples, an input that is given twice is an error.
GivenSamples read_inputs(const onnx::Model& model, const Options& options, bool takes_several);

bool is_named_as_tensor_file(const std::string& path);

}  // namespace samewise::cli
