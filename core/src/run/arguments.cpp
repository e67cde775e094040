#include "run/stream.hpp"

namespace samewise::core {
namespace {

void check_tensor(const Ports& ports, std::string_view role, size_t index, const Tensor& tensor,
                  const Device* memory) {
  if (tensor.type() != ports[index].type) {
    invalid(ports.label(role, index), " is ", tensor.type().text(), ", but the graph has ",
            ports[index].type.text());
  }
  if (tensor.device() != memory) {
    invalid(ports.label(role, index), " is in the memory of ", memory_name(tensor.device()),
            ", but was compiled for that of ", memory_name(memory), "; copy it there, or name its ",
            "device in the compile options");
  }
}

void check_count(const Ports& ports, std::string_view role, size_t given) {
  if (given != ports.size()) {
    invalid("the graph has ", ports.size(), " ", role, ports.size() == 1 ? "" : "s",
            ", but the run got ", given);
  }
}

}  // namespace

void check_arguments(const Executable& executable, Stream::Tensors inputs,
                     Stream::Tensors outputs) {
  const Ports& in = executable.ports.inputs();
  const Ports& out = executable.ports.outputs();
  check_count(in, "input", inputs.size());
  check_count(out, "output", outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) invalid(in.label("input", i), " is null");
    check_tensor(in, "input", i, *inputs[i], executable.input_memories[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const Tensor& output = *outputs[i];
    check_tensor(out, "output", i, output, executable.output_memories[i]);
    if (output.is_read_only()) invalid(out.label("output", i), " is read-only");
    if (!output.is_dense() || !output.is_aligned()) {
      invalid(out.label("output", i), " must be dense, row-major and aligned to its element size");
    }
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (output.may_overlap(*inputs[j])) {
        invalid(out.label("output", i), " overlaps ", in.label("input", j));
      }
    }
    for (size_t j = 0; j < i; ++j) {
      if (outputs[j] != nullptr && output.may_overlap(*outputs[j])) {
        invalid(out.label("output", i), " overlaps ", out.label("output", j));
      }
    }
  }
}

}  // namespace samewise::core
