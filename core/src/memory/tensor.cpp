#include "memory/tensor.hpp"

#include "base/parallel.hpp"

using namespace samewise::core;

sw_tensor::sw_tensor(Type type, Device* device)
    : type_(std::move(type)),
      strides_(dense_strides(type_.shape)),
      device_(device),
      buffer_(type_.bytes(), device) {
  finish(buffer_.data(), 0);
}

sw_tensor::sw_tensor(const sw_view& view)
    : type_(Type::from(view.dtype, view.shape, view.rank)),
      strides_(view.strides != nullptr ? Ints(view.strides, view.strides + view.rank)
                                       : dense_strides(type_.shape)),
      device_(memory_of(view.device)) {
  if (type_.count() > 0) {
    if (view.data == nullptr) invalid("the data of a tensor of ", type_.text(), " is null");
    finish(view.data, view.byte_offset);
  } else {
    // Backends may pass the address of an empty tensor to memcpy, which takes no null.
    alignas(SW_ALIGNMENT) static std::byte nothing;
    finish(&nothing, 0);
  }
  if ((view.flags & ~uint64_t{SW_VIEW_READ_ONLY}) != 0)
    invalid("the view has unknown flags: ", view.flags);
  view_.flags = view.flags;
}

void sw_tensor::finish(void* data, int64_t byte_offset) {
  is_dense_ = samewise::core::is_dense(type_.shape, strides_);
  if (type_.count() > 0) {
    highest_ = element_size(type_.dtype);
    for (int64_t axis = 0; axis < type_.rank(); ++axis) {
      const int64_t reach =
          checked_mul(strides_[axis], (type_.shape[axis] - 1) * element_size(type_.dtype));
      int64_t& end = reach < 0 ? lowest_ : highest_;
      end = checked_add(end, reach);
    }
    // Steps of twice the extent occur while a copy merges axes.
    checked_mul(checked_add(highest_, checked_mul(lowest_, -1)), 2);
  }
  view_ = view_of(type_, data);
  view_.strides = strides_.data();
  view_.byte_offset = byte_offset;
  view_.device = device_.get();
}

sw_tensor::~sw_tensor() {
  if (deleter_ != nullptr) deleter_(user_);
}

bool sw_tensor::is_aligned() const {
  return (reinterpret_cast<uintptr_t>(origin()) & (element_size(type_.dtype) - 1)) == 0;
}

bool sw_tensor::may_overlap(const Tensor& other) const {
  return device() == other.device() && highest_ > 0 && other.highest_ > 0 &&
         first_byte() < other.end_byte() && other.first_byte() < end_byte();
}

namespace samewise::core {

Ref<Tensor> copy_in(Device* memory, const Tensor& tensor) {
  auto copy = Ref<Tensor>::make(tensor.type(), memory);
  copy_tensor(tensor, *copy);
  return copy;
}

void copy_tensor(const Tensor& from, Tensor& to) {
  const Type& type = from.type();
  if (type != to.type()) invalid("cannot copy ", type.text(), " into ", to.type().text());
  if (to.is_read_only()) invalid("the target of a copy is read-only");
  if (!to.is_dense()) invalid("the target of a copy must be dense");
  if (from.may_overlap(to)) invalid("the source and the target of a copy overlap");
  if (type.count() == 0) return;
  if (from.device() == nullptr && to.device() == nullptr) {
    return copy_to_dense(type, from.origin(), from.strides().data(), to.origin(), thread_count(0));
  }
  if (from.device() != nullptr && !from.is_dense()) {
    invalid("a tensor on ", from.device()->name(), " must be dense to be copied");
  }
  const bool between_devices =
      from.device() != nullptr && to.device() != nullptr && from.device() != to.device();
  if (between_devices || !from.is_dense()) return copy_tensor(*copy_in(nullptr, from), to);
  Device& device = to.device() != nullptr ? *to.device() : *from.device();
  DeviceStream stream(device);
  stream.copy(to.origin(), to.device(), from.origin(), from.device(), type.bytes());
  stream.wait();
}

}  // namespace samewise::core
