#include "run/arguments.hpp"

#include <algorithm>
#include <tuple>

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
    invalid("the graph has ", counted(ports.size(), role), ", but the run got ", given);
  }
}

}  // namespace

// One sweep in the order of the addresses, since a training step has hundreds of tensors.
void ArgumentCheck::find_overlaps(const Executable& executable, size_t input_count) {
  std::ranges::sort(extents_, {}, [](const Extent& e) {
    return std::tuple(reinterpret_cast<uintptr_t>(e.tensor->device()), e.tensor->first_byte(),
                      e.index);
  });
  const auto label = [&](size_t index) {
    return index < input_count ? executable.ports.inputs().label("input", index)
                               : executable.ports.outputs().label("output", index - input_count);
  };
  const Extent* furthest = nullptr;
  for (const Extent& next : extents_) {
    if (furthest != nullptr && next.tensor->may_overlap(*furthest->tensor)) {
      const auto [low, high] = std::minmax(next.index, furthest->index);
      if (high >= input_count) invalid(label(high), " overlaps ", label(low));
      overlaps_[low] = overlaps_[high] = true;
    }
    if (furthest == nullptr || next.tensor->device() != furthest->tensor->device() ||
        next.tensor->end_byte() > furthest->tensor->end_byte()) {
      furthest = &next;
    }
  }
}

void ArgumentCheck::check(const Executable& executable, std::span<Tensor* const> inputs,
                          std::span<Tensor* const> outputs) {
  const Ports& in = executable.ports.inputs();
  const Ports& out = executable.ports.outputs();
  check_count(in, "input", inputs.size());
  check_count(out, "output", outputs.size());
  extents_.clear();
  overlaps_.assign(inputs.size(), false);
  const auto add_extent = [&](const Tensor& tensor, size_t index) {
    if (tensor.first_byte() != tensor.end_byte()) extents_.push_back({&tensor, index});
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) invalid(in.label("input", i), " is null");
    check_tensor(in, "input", i, *inputs[i], executable.input_memories[i]);
    add_extent(*inputs[i], i);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const Tensor& output = *outputs[i];
    check_tensor(out, "output", i, output, executable.output_memories[i]);
    if (output.is_read_only()) invalid(out.label("output", i), " is read-only");
    if (!output.is_dense() || !output.is_aligned()) {
      invalid(out.label("output", i), " must be dense, row-major and aligned to its element size");
    }
    const int64_t donor = executable.donations[i];
    if (donor < 0 || inputs[donor] != &output) add_extent(output, inputs.size() + i);
  }
  find_overlaps(executable, inputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t donor = executable.donations[i];
    if (donor >= 0 && inputs[donor] == outputs[i] && overlaps_[donor]) {
      invalid(out.label("output", i), " overlaps an input other than the one donated to it");
    }
  }
}

}  // namespace samewise::core
