// One cache of a Stateful, as it is between two calls.
#pragma once

#include "run/cache_ports.hpp"

namespace samewise::onnx {

struct HeldCache {
  // What the tensor has along the growing axis, after its `length` entries.
  enum class Tail : uint8_t { none, zeros, unknown };

  CachePorts ports;
  CacheShape start;
  Tensor tensor = {};  // Empty before the first call.
  int64_t length = 0;
  Tail tail = Tail::none;
  bool was_moved = false;  // From the host, where the session wants it, by `move_to`.

  bool grows() const { return start.growing_axis >= 0; }
  bool is_padded() const { return tail != Tail::none; }
  // The length of a tensor that has no padding.
  int64_t length_of(const Tensor& unpadded) const;
  Shape shape_with(int64_t size) const;
  Tensor unpadded() const;

  void hold(const Tensor& result);
  // Pads the tensor with zeros to that capacity.
  void reserve(int64_t capacity);
  // To the host, if the device is empty.
  void move_to(const Device& device);
  // Stops sharing the memory that a call may write.
  void unshare();
};

}  // namespace samewise::onnx
