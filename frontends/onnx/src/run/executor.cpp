#include "run/executor.hpp"

#include <cstring>

namespace samewise::onnx {

void Executor::note(const std::shared_ptr<const Stage>& stage) {
  if (used_ != nullptr && noted_.insert(stage.get()).second) used_->push_back(stage);
}

// Only an InterpretedOp can stop a stage at its first instruction, where every operand's elements
// are at hand.
void Executor::interpret(const Instruction& instruction, Frame& frame) {
  within(describe(*instruction.node), [&] {
    OpContext op(instruction, frame);
    OnnxValues results = instruction.interpreted->run(*this, op);
    if (instruction.interpreted->kind == InterpretedOp::Kind::data_dependent) {
      for (OnnxValue& result : results) result.is_fresh = true;
    }
    frame.store(instruction, std::move(results));
  });
}

void Executor::run(Frame& frame, bool finishes) {
  const Block& block = frame.block();
  for (size_t at = 0; at < block.instructions.size();) {
    const auto stage = cache_.find_or_make(block, at, frame.slots());
    note(stage);
    if (!finishes && stage->end() == block.instructions.size()) return;
    stage->end() == at ? interpret(block.instructions[at], frame) : stage->run(stream_, frame);
    for (const size_t end = std::max(stage->end(), at + 1); at < end; ++at) {
      for (const size_t slot : block.instructions[at].dead_slots) frame.set(slot, {});
    }
  }
}

OnnxValues Executor::call(const Block& body, OnnxValues arguments, Frame& outer) {
  Frame frame(body, std::move(arguments), &outer);
  run(frame);
  return frame.outputs();
}

// The stream's callback is only reached by a body that runs a graph, and one iteration may take
// long.
void Executor::check_iterations(int64_t /*count*/) {
  const Progress& progress = cache_.options.progress;
  if (progress && !progress(1, 1)) throw Error(SW_CANCELLED, "cancelled");
}

Tensor Executor::elements_of(OnnxValue& item) {
  item.require_tensor();
  return item.weight != nullptr ? item.weight->constant.read() : item.data.plain();
}

OnnxValue Executor::part(OnnxValue& item, int64_t axis, int64_t start, int64_t size,
                         bool drops_axis) {
  // A scan asks for one row after the other, so the tensor is only made plain once.
  item = OnnxValue::of(elements_of(item));
  const Tensor& x = item.data;
  Shape shape = x.shape();
  Ints strides = x.strides();
  const int64_t offset = start * strides[axis] * element_size(x.dtype());
  shape[axis] = size;
  if (drops_axis) {
    shape.erase(shape.begin() + axis);
    strides.erase(strides.begin() + axis);
  }
  if (element_count(shape) == 0) return OnnxValue::of(Tensor::empty(x.dtype(), shape));
  return OnnxValue::of(Tensor::wrap(x.dtype(), shape, strides,
                                    static_cast<char*>(x.data()) + offset,
                                    std::make_shared<Tensor>(x)));
}

OnnxValue Executor::join(std::span<OnnxValue> parts, int64_t axis, bool adds_axis) {
  Shape shape = parts[0].shape();
  if (adds_axis) shape.insert(shape.begin() + axis, 0);
  shape[axis] = 0;
  for (const OnnxValue& item : parts) {
    shape[axis] = checked_add(shape[axis], adds_axis ? 1 : item.shape()[axis]);
  }
  const Tensor result = Tensor::empty(parts[0].dtype(), shape);
  if (result.count() == 0) return OnnxValue::of(result);
  const int64_t blocks = extent(shape, 0, axis);
  const int64_t stride = result.bytes() / blocks;
  char* to = static_cast<char*>(result.data());
  for (OnnxValue& item : parts) {
    const Tensor x = elements_of(item);
    const int64_t bytes = x.bytes() / blocks;
    for (int64_t block = 0; block < blocks && bytes > 0; ++block) {
      std::memcpy(to + block * stride, static_cast<const char*>(x.data()) + block * bytes, bytes);
    }
    to += bytes;
  }
  return {.kind = OnnxValue::Kind::tensor, .data = result, .is_fresh = true};
}

}  // namespace samewise::onnx
