// The ONNX models that stand for a framework's program in `diff`.
#pragma once

#include "conformance/conversion/framework/port_names.hpp"
#include "conformance/conversion/outputs.hpp"
#include "conformance/conversion/ports.hpp"
#include "conformance/diff/diff.hpp"

namespace samewise::conformance::conversion {

class Exports {
 public:
  // Without a converted model, it takes the export that a user gets by default.
  Exports(const Engine& engine, const SourceProgram& program,
          const std::optional<onnx::Model>& converted, std::optional<double> tolerance);

  const Engine& engine() const { return engine_; }
  const SourceProgram& program() const { return program_; }
  // Each has the outputs that are `compared`, and its own export.
  const std::vector<Sample>& samples() const { return samples_; }
  const onnx::Model& original() const { return *samples_[0].own_export; }
  const onnx::Model& converted() const { return *converted_; }
  bool is_converted_given() const { return is_converted_given_; }
  const PortNames& names() const { return names_; }
  // With the limit that the export alone would have.
  const Tolerance& tolerance() const { return tolerance_; }
  // Of all the program's outputs, those that the converted model has too. None if some are missing.
  Tensors compared(const Tensors& outputs) const;
  // With the ports of `original`.
  std::optional<onnx::Model> optimised() const;

  struct Written {
    size_t sample;      // The one that it was made for.
    onnx::Model model;  // With the exporter's names for all tensors.
  };
  const Written& written(size_t sample) const { return written_[written_places_[sample]]; }

  // A model's outputs, in the form of the program's. None if it cannot run the sample.
  Tensors run(const onnx::Model& model, size_t sample, const Layouts& layouts = {}) const;
  Tensors run_converted(size_t sample) const;

 private:
  size_t export_place(size_t sample);

  const Engine& engine_;
  const SourceProgram& program_;
  bool is_converted_given_;
  std::optional<onnx::Model> converted_;
  PortNames names_;
  Tolerance tolerance_;
  std::vector<Written> written_;
  std::vector<size_t> written_places_;
  std::vector<Sample> samples_;
  mutable std::optional<Layouts> layouts_;  // The converted model's, once they are needed.
};

}  // namespace samewise::conformance::conversion
