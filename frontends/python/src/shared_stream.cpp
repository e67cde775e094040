#include "shared_stream.hpp"

#include <nanobind/stl/string.h>

#include <map>
#include <samewise/cpp/default_devices.hpp>

namespace samewise::python {
namespace {

// Never destroyed: at exit, a device's library may already be gone.
std::map<const sw_device*, SharedStream*>& shared_streams() {
  static auto* const all = new std::map<const sw_device*, SharedStream*>;
  return *all;
}

// An array's `device` names it, even if its plugin was opened by a path.
SharedStream& device_named(const Context& context, const std::string& name) {
  for (const auto& [device, shared] : shared_streams()) {
    if (shared->device().name() == name) return *shared;
  }
  Device device;
  without_gil([&] { device = context.open(name); });
  if (device.info().has_own_memory == 0) {
    throw Error(SW_INVALID_ARGUMENT,
                "backend \"" + name +
                    "\" computes in host memory, whose device is \"cpu\"; SAMEWISE_BACKENDS "
                    "chooses among such backends");
  }
  return SharedStream::of(context, device);
}

SharedStream* first_default_device(const Context& context) {
  Device device;
  without_gil([&] { device = default_devices(context).at(0); });
  return device.info().has_own_memory != 0 ? &SharedStream::of(context, device) : nullptr;
}

}  // namespace

SharedStream::SharedStream(Context context, Device device)
    : context_(std::move(context)), device_(std::move(device)) {}

SharedStream& SharedStream::of(const Context& context, const Device& device) {
  if (const auto found = shared_streams().find(device.get()); found != shared_streams().end()) {
    return *found->second;
  }
  return *shared_streams().emplace(device.get(), new SharedStream(context, device)).first->second;
}

SharedStream* SharedStream::of(const Tensor& tensor) {
  const sw_device* device = tensor.view().device;
  return device != nullptr ? shared_streams().at(device) : nullptr;
}

void SharedStream::use(const std::function<void(const Stream&)>& work) {
  if (user_ == std::this_thread::get_id()) {
    throw Error(SW_INVALID_ARGUMENT,
                "a signal's handler cannot use " + device_.name() + " during a call on it");
  }
  const std::lock_guard lock(turn_);
  user_ = std::this_thread::get_id();
  const auto leave = [](SharedStream* self) {
    self->reclaim_returned();
    self->user_ = std::thread::id();
  };
  const std::unique_ptr<SharedStream, decltype(leave)> entered(this);
  reclaim_returned();
  work(stream_);
}

void SharedStream::reclaim(Loan loan) {
  {
    const std::lock_guard lock(returned_mutex_);
    returned_.push_back(std::move(loan));
  }
  // Whoever has the turn does it when that ends.
  if (user_ == std::this_thread::get_id() || !turn_.try_lock()) return;
  const std::lock_guard lock(turn_, std::adopt_lock);
  user_ = std::this_thread::get_id();
  reclaim_returned();
  user_ = std::thread::id();
}

// A deleter has nobody to tell of a failure. The stream holds the tensor all the same.
void SharedStream::reclaim_returned() {
  std::unique_lock lock(returned_mutex_);
  const std::vector<Loan> loans = std::exchange(returned_, {});
  lock.unlock();
  for (const Loan& loan : loans) sw_stream_reclaim(stream_.get(), loan.tensor.get(), loan.native);
}

Tensor SharedStream::copy(const Tensor& tensor) {
  const auto copier = copiers_.find_or_make(samewise::detail::shape_key({tensor}), [&] {
    const Graph graph;
    const Value x = graph.input("", tensor.dtype(), tensor.shape());
    graph.output("", apply(SW_OP_RESHAPE, {x}, {{"shape", tensor.shape()}}));
    return Executable(
        context_, graph,
        {.devices = {device_}, .input_devices = {device_}, .output_devices = {device_}});
  });
  return copier->run(stream_, {tensor})[0];
}

Tensor SharedStream::dense(const Tensor& tensor) {
  const sw_view& view = tensor.view();
  int64_t step = 1;
  for (uint32_t axis = view.rank; axis-- > 0; step *= view.shape[axis]) {
    if (view.shape[axis] > 1 && view.strides[axis] != step) return copy(tensor);
  }
  return tensor;
}

Tensor copy_to(SharedStream* memory, const Tensor& tensor) {
  SharedStream* const home = SharedStream::of(tensor);
  const Device target = memory != nullptr ? memory->device() : Device();
  Tensor result;
  without_gil([&] {
    if (home == nullptr) {
      result = tensor.copy(target);
      return;
    }
    home->use([&](const Stream& stream) {
      result = home == memory ? home->copy(tensor) : home->dense(tensor);
      if (home == memory) return;
      stream.wait();
      result = result.copy(target);
    });
  });
  return result;
}

void bind_shared_streams(nb::module_& module) {
  nb::class_<SharedStream>(module, "Device")
      .def_prop_ro("name", [](const SharedStream& self) { return self.device().name(); })
      .def("wait", [](SharedStream& self) { without_gil([&] { self.use(&Stream::wait); }); });
  module.def("device_named", device_named, nb::rv_policy::reference);
  module.def("default_device", first_default_device, nb::rv_policy::reference);
}

}  // namespace samewise::python
