#include "conformance/conversion/framework/exports.hpp"

#include <fmt/format.h>

#include "conformance/conversion/layouts.hpp"
#include "conformance/driver/interruption.hpp"

namespace samewise::conformance::conversion {

Exports::Exports(const Engine& engine, const SourceProgram& program,
                 const std::optional<onnx::Model>& converted, std::optional<double> tolerance)
    : engine_(engine),
      program_(program),
      is_converted_given_(converted.has_value()),
      converted_(converted),
      written_{{0, std::get<onnx::Model>(program.export_for(0))}},
      written_places_{0} {
  names_ = converted ? PortNames::of(engine, program, written_[0].model, *converted)
                     : PortNames::of(program);
  const onnx::Model first = with_port_names(written_[0].model, program, names_);
  if (!converted) converted_ = optimised().value_or(first);
  samples_.push_back({program.inputs[0], "inputs[0]", compared(program.outputs[0]), first});
  first.require_supported();
  const SplitModel split(first, program.inputs[0], {.threads = engine.threads()});
  tolerance_ = Tolerance::of(split, split, tolerance);
  for (size_t sample = 1; sample < program.inputs.size(); ++sample) {
    stop_if_interrupted();
    written_places_.push_back(export_place(sample));
    const Written& own = written(sample);
    samples_.push_back({program.inputs[sample], fmt::format("inputs[{}]", sample),
                        compared(program.outputs[sample]),
                        own.sample == sample ? with_port_names(own.model, program, names_)
                                             : samples_[own.sample].own_export});
  }
}

// A run costs far less than an export, so earlier ones are tried first.
size_t Exports::export_place(size_t sample) {
  constexpr size_t most_tried = 4;
  for (size_t place = 0; place < std::min(written_.size(), most_tried); ++place) {
    const Tensors outputs = run(*samples_[written_[place].sample].own_export, sample);
    if (!outputs.empty() &&
        tolerance_.compare(compared(program_.outputs[sample]), outputs).agrees) {
      return place;
    }
  }
  const auto exported = program_.export_for(sample);
  if (const size_t* earlier = std::get_if<size_t>(&exported)) return written_places_.at(*earlier);
  written_.push_back({sample, std::get<onnx::Model>(exported)});
  return written_.size() - 1;
}

std::optional<onnx::Model> Exports::optimised() const {
  const std::optional<onnx::Model> model = program_.optimised_export();
  return model ? with_port_names(*model, program_, names_) : model;
}

Tensors Exports::compared(const Tensors& outputs) const {
  Tensors kept;
  for (size_t k = 0; outputs.size() == names_.outputs.size() && k < outputs.size(); ++k) {
    if (!names_.outputs[k].empty()) kept.push_back(outputs[k]);
  }
  return kept;
}

Tensors Exports::run_converted(size_t sample) const {
  if (!layouts_) layouts_ = find_layouts(engine_, original(), converted(), samples_);
  return run(converted(), sample, *layouts_);
}

Tensors Exports::run(const onnx::Model& model, size_t sample, const Layouts& layouts) const {
  const PortPairs ports(original(), model, layouts);
  try {
    const Tensors outputs = engine_.run(model, ports.converted_inputs(program_.inputs[sample]));
    return ports.original_outputs(compared(program_.outputs[sample]), outputs);
  } catch (const Error& error) {
    if (error.status() == SW_OUT_OF_MEMORY) throw;
    return {};
  }
}

}  // namespace samewise::conformance::conversion
