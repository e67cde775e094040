#include "run/driver.hpp"

#include <cstring>

namespace samewise::onnx {

void Driver::note(const Executable& executable) {
  if (used_ != nullptr && executable && noted_.insert(executable.get()).second) {
    used_->push_back(executable);
  }
}

// Only a routine can stop a stage at its first step, where every operand's elements are at hand.
void Driver::do_step(const Step& step, Frame& frame) {
  within(describe(*step.node), [&] {
    Site site(step, frame);
    frame.store(step, step.routine->run(*this, site));
  });
}

void Driver::run(Frame& frame, bool finishes) {
  const Plan& plan = frame.plan();
  for (size_t at = 0; at < plan.steps.size();) {
    const auto stage = cache_.find_or_make(plan, at, frame.slots());
    note(stage->executable());
    if (!finishes && stage->end() == plan.steps.size()) return;
    stage->end() == at ? do_step(plan.steps[at], frame) : stage->run(stream_, frame);
    for (const size_t end = std::max(stage->end(), at + 1); at < end; ++at) {
      for (const size_t slot : plan.steps[at].expired) frame.set(slot, {});
    }
  }
}

Items Driver::call(const Plan& body, Items arguments, Frame& outer) {
  Frame frame(body, std::move(arguments), &outer);
  run(frame);
  return frame.outputs();
}

// The stream's callback is only reached by a body that runs a graph, and one trip may take long.
void Driver::expect_trips(int64_t /*count*/) {
  const Progress& progress = cache_.options().progress;
  if (progress && !progress(1, 1)) throw Error(SW_CANCELLED, "cancelled");
}

Tensor Driver::elements_of(Item& item) {
  item.require_tensor();
  return item.weight != nullptr ? item.weight->constant.read() : item.data.plain();
}

Item Driver::part(Item& item, int64_t axis, int64_t start, int64_t size, bool drops_axis) {
  // A scan asks for one row after the other, so the tensor is only made plain once.
  item = Item::of(elements_of(item));
  const Tensor& x = item.data;
  Shape shape = x.shape();
  Ints strides = x.strides();
  const int64_t offset = start * strides[axis] * element_size(x.dtype());
  shape[axis] = size;
  if (drops_axis) {
    shape.erase(shape.begin() + axis);
    strides.erase(strides.begin() + axis);
  }
  if (element_count(shape) == 0) return Item::of(Tensor::empty(x.dtype(), shape));
  return Item::of(Tensor::wrap(x.dtype(), shape, strides, static_cast<char*>(x.data()) + offset,
                               std::make_shared<Tensor>(x)));
}

Item Driver::join(std::span<Item> parts, int64_t axis, bool adds_axis) {
  Shape shape = parts[0].shape();
  if (adds_axis) shape.insert(shape.begin() + axis, 0);
  shape[axis] = 0;
  for (const Item& item : parts) {
    shape[axis] = checked_add(shape[axis], adds_axis ? 1 : item.shape()[axis]);
  }
  const Tensor result = Tensor::empty(parts[0].dtype(), shape);
  if (result.count() == 0) return Item::of(result);
  const int64_t blocks = extent(shape, 0, axis);
  const int64_t stride = result.bytes() / blocks;
  char* to = static_cast<char*>(result.data());
  for (Item& item : parts) {
    const Tensor x = elements_of(item);
    const int64_t bytes = x.bytes() / blocks;
    for (int64_t block = 0; block < blocks && bytes > 0; ++block) {
      std::memcpy(to + block * stride, static_cast<const char*>(x.data()) + block * bytes, bytes);
    }
    to += bytes;
  }
  return Item::of(result);
}

}  // namespace samewise::onnx
