// Giving an export's inputs and outputs the names that pair them with a converted model's.
#pragma once

#include "conformance/conversion/engine.hpp"
#include "conformance/conversion/framework/program.hpp"

namespace samewise::conformance::conversion {

// One for each of the program's inputs and outputs. All differ, but an output that the converted
// model lacks has an empty one.
struct PortNames {
  onnx::Names inputs;
  onnx::Names outputs;

  static PortNames of(const SourceProgram& program);
  // A port goes with the one of its name, and the others in order. But an exporter drops the inputs
  // that nothing reads, and a user any outputs: those that are left then go by their values.
  static PortNames of(const Engine& engine, const SourceProgram& program,
                      const onnx::Model& first_export, const onnx::Model& converted);
};

// It has every input of the program, and the outputs that have names. Throws if its ports cannot be
// the program's.
onnx::Model with_port_names(const onnx::Model& exported, const SourceProgram& program,
                            const PortNames& names);

}  // namespace samewise::conformance::conversion
