// A framework's program, such as a PyTorch module, as the original of `diff`.
#pragma once

#include <samewise/onnx/model.hpp>
#include <variant>

namespace samewise::conformance::conversion {

// A place at which the program takes a tensor or a size as a plain value. A trace keeps that value.
struct HostRead {
  enum Kind { branch, size_branch, value, size, argument };

  std::string place;  // Tells it from all others. It may hold a path, so no report shows it.
  Kind kind = branch;
  std::string values = {};  // Equal in two runs if all that was read there is.
  std::string module = {};
  std::string source_line = {};  // As in Finding; or the name of an argument.
};

// Samples go by their places. What the program cannot give is empty.
class SourceProgram {
 public:
  virtual ~SourceProgram() = default;

  std::string label;      // "ResNet".
  std::string framework;  // "PyTorch".
  onnx::Names input_names;
  onnx::Names output_names;
  std::vector<Tensors> inputs;   // For each sample.
  std::vector<Tensors> outputs;  // Of the framework's own runs.

  // An export that is not optimised and holds for this sample, or else an earlier sample whose
  // export is the same. It has the outputs in order, and the inputs in order or some by name.
  virtual std::variant<onnx::Model, size_t> export_for(size_t sample) const = 0;
  // That of the first sample, after the optimiser that the exporter uses by default.
  virtual std::optional<onnx::Model> optimised_export() const = 0;
  // What a report must say of the runs, and of the export too if that is what is judged.
  virtual onnx::Names notes(bool of_export) const = 0;

  // The outputs of a run in f64.
  virtual Tensors wide_outputs(size_t sample) const = 0;
  // The framework's value of tensors of an export, by their names there.
  virtual std::map<std::string, Tensor> node_values(size_t exported_for, size_t sample) const = 0;

  // In the order in which a run first meets them.
  virtual std::vector<HostRead> reads(size_t sample) const = 0;
  // The outputs of a run that gets, at these places, what the `donor` sample read there. Without a
  // donor, it takes the other way at those branches.
  virtual Tensors replay(size_t sample, const onnx::Names& places,
                         std::optional<size_t> donor) const = 0;
};

}  // namespace samewise::conformance::conversion
