#include "run/held_cache.hpp"

#include <cstdlib>

#include "errors.hpp"
#include "run/padding.hpp"

namespace samewise::onnx {
namespace {

// Its pages take no memory until they are written, so a cache's spare capacity is free.
Tensor untouched_zeros(sw_dtype dtype, const Shape& shape) {
  const auto bytes = static_cast<size_t>(checked_bytes(dtype, shape));
  size_t room = bytes + SW_ALIGNMENT;
  const std::shared_ptr<void> block(std::calloc(room, 1), std::free);
  if (!block)
    throw Error(SW_OUT_OF_MEMORY, fmt::format("no memory for a cache of {} bytes", bytes));
  void* start = block.get();
  return Tensor::wrap(dtype, shape, {}, std::align(SW_ALIGNMENT, bytes, start, room), block);
}

}  // namespace

int64_t HeldCache::length_of(const Tensor& unpadded) const {
  return grows() ? unpadded.shape()[start.growing_axis] : 0;
}

Shape HeldCache::shape_with(int64_t size) const {
  Shape shape = tensor.shape();
  if (length > 0) shape[start.growing_axis] = size;
  return shape;
}

Tensor HeldCache::unpadded() const {
  return is_padded() || was_moved ? corner_of(tensor, shape_with(length)) : tensor;
}

void HeldCache::hold(const Tensor& result) {
  tensor = result;
  length = length_of(result);
  tail = Tail::none;
  was_moved = false;
}

void HeldCache::reserve(int64_t capacity) {
  if (tail == Tail::zeros && tensor.view().shape[start.growing_axis] == capacity) return;
  const Tensor larger = untouched_zeros(tensor.dtype(), shape_with(capacity));
  copy_corner(tensor.plain(), larger, shape_with(length));
  tensor = larger;
  tail = Tail::zeros;
  was_moved = false;
}

void HeldCache::move_to(const Device& device) {
  if (tensor.view().device != device.get()) tensor = tensor.copy(device);
  was_moved = static_cast<bool>(device);
}

void HeldCache::unshare() {
  if (is_padded()) {
    tail = Tail::unknown;
    reserve(tensor.view().shape[start.growing_axis]);
  } else if (tensor && (was_moved || tensor.view().device == nullptr)) {
    tensor = corner_of(tensor, tensor.shape());
    was_moved = false;
  }
}

}  // namespace samewise::onnx
