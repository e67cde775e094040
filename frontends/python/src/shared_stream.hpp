// The one stream on which Python works with tensors in a device's own memory. So whatever an array
// is used for comes after the work that makes it, on any thread.
#pragma once

#include <atomic>
#include <samewise/cpp/executable.hpp>
#include <samewise/cpp/shape_cache.hpp>
#include <thread>

#include "interpreter.hpp"

namespace samewise::python {

// It lives as long as the process.
class SharedStream {
 public:
  // These need the GIL. A tensor in host memory has no stream.
  static SharedStream& of(const Context& context, const Device& device);
  static SharedStream* of(const Tensor& tensor);

  const Device& device() const { return device_; }

  // The rest is called without the GIL. Threads take turns.
  void use(const std::function<void(const Stream&)>& work);
  // For work inside `use`: a dense copy on the device.
  Tensor copy(const Tensor& tensor);
  // Likewise, but only if the tensor has gaps or another order.
  Tensor dense(const Tensor& tensor);

  // A tensor that another library may still be using on a stream of its own.
  struct Loan {
    Tensor tensor;
    void* native;
    std::shared_ptr<const void> stream_owner;
  };
  // Puts later work, and the freeing of the tensor, after that library's. It never blocks, so it
  // may be called with the GIL too.
  void reclaim(Loan loan);

 private:
  SharedStream(Context context, Device device);
  void reclaim_returned();

  Context context_;
  Device device_;
  Stream stream_{0, keep_going};
  samewise::detail::ShapeCache<Executable> copiers_{64};
  std::mutex turn_;
  std::atomic<std::thread::id> user_;  // The thread whose turn it is.
  std::mutex returned_mutex_;
  std::vector<Loan> returned_;
};

// A dense copy in that memory, or in the host's for null. It needs the GIL, and releases it.
Tensor copy_to(SharedStream* memory, const Tensor& tensor);

void bind_shared_streams(nb::module_& module);

}  // namespace samewise::python
