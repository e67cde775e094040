#pragma once

#include <samewise/samewise.h>

#include "memory/buffer.hpp"
#include "memory/strides.hpp"

struct sw_tensor : samewise::core::RefCounted {
  // Dense, in new memory. `device` is null, or has its own memory.
  sw_tensor(samewise::core::Type type, sw_device* device);
  // Over the caller's memory.
  explicit sw_tensor(const sw_view& view);
  ~sw_tensor();

  // Calls `deleter(user)` when the tensor is gone.
  void on_destruction(void (*deleter)(void*), void* user) {
    deleter_ = deleter;
    user_ = user;
  }

  const samewise::core::Type& type() const { return type_; }
  const samewise::core::Ints& strides() const { return strides_; }
  const sw_view& view() const { return view_; }
  sw_device* device() const { return view_.device; }
  std::byte* origin() const { return static_cast<std::byte*>(sw_view_origin(&view_)); }
  bool is_dense() const { return is_dense_; }
  bool is_read_only() const { return (view_.flags & SW_VIEW_READ_ONLY) != 0; }
  bool is_aligned() const;
  // The extent that the elements lie in.
  uintptr_t first_byte() const { return reinterpret_cast<uintptr_t>(origin()) + lowest_; }
  uintptr_t end_byte() const { return reinterpret_cast<uintptr_t>(origin()) + highest_; }
  // Whether some byte lies within the extent of both.
  bool may_overlap(const sw_tensor& other) const;
  // Empty if the memory is the caller's.
  samewise::core::Buffer& buffer() { return buffer_; }

 private:
  void finish(void* data, int64_t byte_offset);

  samewise::core::Type type_;
  samewise::core::Ints strides_;
  samewise::core::Ref<sw_device> device_;
  samewise::core::Buffer buffer_;
  sw_view view_{};
  bool is_dense_ = false;
  int64_t lowest_ = 0;  // The extent in bytes, from the origin.
  int64_t highest_ = 0;
  void (*deleter_)(void*) = nullptr;
  void* user_ = nullptr;
};

namespace samewise::core {

using Tensor = sw_tensor;

// It points into `type`. It has no strides, so it stands for dense elements in host memory.
inline sw_view view_of(const Type& type, const void* data) {
  return {sizeof(sw_view),   type.dtype, static_cast<uint32_t>(type.rank()),
          type.shape.data(), nullptr,    const_cast<void*>(data)};
}

// A dense copy in that memory.
Ref<Tensor> copy_in(Device* memory, const Tensor& tensor);

// See sw_tensor_copy.
void copy_tensor(const Tensor& from, Tensor& to);

}  // namespace samewise::core
