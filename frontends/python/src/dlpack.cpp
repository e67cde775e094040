#include "dlpack.hpp"

#include <dlpack/dlpack.h>
#include <samewise/devices.h>

namespace samewise::python {
namespace {

constexpr intptr_t no_ordering = -1;
constexpr intptr_t legacy_default_stream = 1;
constexpr intptr_t per_thread_default_stream = 2;

template <class Managed>
constexpr const char* capsule_name =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

// The protocol has streams for these alone.
bool has_streams(DLPackDevice device) { return device.first == kDLCUDA || device.first == kDLROCM; }

std::string dlpack_text(DLPackDevice device) {
  return "(" + std::to_string(device.first) + ", " + std::to_string(device.second) + ")";
}

nb::object capsule_of(nb::handle producer, SharedStream* memory) {
  const nb::object export_it = producer.attr("__dlpack__");
  nb::dict options;
  if (memory != nullptr && has_streams(dlpack_device_of(memory->device().get()))) {
    void* native = nullptr;
    without_gil([&] {
      memory->use([&](const Stream& stream) {
        check(sw_stream_native(stream.get(), memory->device().get(), &native));
      });
    });
    options["stream"] = reinterpret_cast<uintptr_t>(native);
  }
  try {
    return export_it(
        nb::arg("max_version") = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION),
        **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return export_it(**options);  // Before DLPack 1.0 there was no such argument.
}

// Takes over the duty to call the deleter. That may need the GIL, so a Python object has it.
template <class Managed>
nb::capsule consume(const nb::object& capsule, Managed* managed, const char* used_name) {
  nb::capsule owner(managed, [](void* held) noexcept {
    auto* own = static_cast<Managed*>(held);
    if (own->deleter != nullptr) own->deleter(own);
  });
  PyCapsule_SetName(capsule.ptr(), used_name);
  return owner;
}

template <class Managed>
Managed* content_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, capsule_name<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>));
}

// A consumer renames the capsule when it takes over the duty to call the deleter.
template <class Managed>
nb::object capsule_around(Managed* managed) {
  PyObject* made = PyCapsule_New(managed, capsule_name<Managed>, [](PyObject* capsule) {
    if (auto* unused = content_of<Managed>(capsule)) unused->deleter(unused);
  });
  if (made != nullptr) return nb::steal(made);
  managed->deleter(managed);
  throw nb::python_error();
}

// The native stream that the consumer's number stands for; nothing if it orders the work itself.
std::optional<intptr_t> consumer_stream(DLPackDevice device, std::optional<intptr_t> stream) {
  if (stream == no_ordering) return std::nullopt;
  if (!has_streams(device)) {
    if (stream) throw nb::buffer_error("a tensor in this memory takes no stream");
    return std::nullopt;
  }
  const bool is_cuda = device.first == kDLCUDA;
  if (!stream) return is_cuda ? legacy_default_stream : 0;
  if (*stream < 0 || (is_cuda ? *stream == 0 : *stream == 1 || *stream == 2)) {
    throw nb::buffer_error(("DLPack has no stream " + std::to_string(*stream) + " here").c_str());
  }
  return stream;
}

// CuPy destroys a stream with its object, and the loan needs it to the end.
std::shared_ptr<const void> owner_of_stream(intptr_t stream) {
  const nb::object cupy = nb::module_::import_("sys").attr("modules").attr("get")("cupy.cuda");
  if (stream <= per_thread_default_stream || cupy.is_none()) return nullptr;
  return kept_alive(cupy.attr("get_current_stream")());
}

// A consumer drops its tensor while its work on it is still in flight.
void reclaim_on_deletion(DLManagedTensorVersioned& managed, SharedStream& memory,
                         SharedStream::Loan loan) {
  struct Lent {
    DLManagedTensorVersioned original;
    SharedStream* memory;
    SharedStream::Loan loan;
  };
  managed.manager_ctx = new Lent{managed, &memory, std::move(loan)};
  managed.deleter = [](DLManagedTensorVersioned* self) {
    const std::unique_ptr<Lent> lent(static_cast<Lent*>(self->manager_ctx));
    lent->memory->reclaim(std::move(lent->loan));
    *self = lent->original;
    self->deleter(self);
  };
}

}  // namespace

DLPackDevice dlpack_device_of(const sw_device* device) {
  DLPackDevice found;
  check(sw_device_dlpack(const_cast<sw_device*>(device), &found.first, &found.second));
  return found;
}

DLPackDevice plain_dlpack_device(DLPackDevice device) {
  if (device.first == kDLCUDAManaged) return {kDLCUDA, device.second};
  const bool is_host =
      device.first == kDLCPU || device.first == kDLCUDAHost || device.first == kDLROCMHost;
  return is_host ? DLPackDevice(kDLCPU, 0) : device;
}

Tensor wrapped(sw_view view, nb::handle owner) {
  using Owner = std::shared_ptr<const void>;
  view.struct_size = sizeof view;
  auto kept = std::make_unique<Owner>(kept_alive(owner));
  sw_tensor* tensor = nullptr;
  check(sw_tensor_wrap(
      &view, [](void* user) { delete static_cast<Owner*>(user); }, kept.get(), &tensor));
  kept.release();  // NOLINT(bugprone-unused-return-value): the tensor owns it now.
  return Tensor::adopt(tensor);
}

Tensor import_dlpack(nb::handle producer, SharedStream* memory) {
  const nb::object capsule = capsule_of(producer, memory);
  auto* versioned = content_of<DLManagedTensorVersioned>(capsule.ptr());
  auto* old = content_of<DLManagedTensor>(capsule.ptr());
  if (versioned != nullptr ? versioned->version.major != DLPACK_MAJOR_VERSION : old == nullptr) {
    throw nb::type_error("__dlpack__ gave no tensor that Samewise can read");
  }
  const nb::capsule owner = versioned != nullptr
                                ? consume(capsule, versioned, "used_dltensor_versioned")
                                : consume(capsule, old, "used_dltensor");
  const DLTensor& given = versioned != nullptr ? versioned->dl_tensor : old->dl_tensor;
  sw_device* const device = memory != nullptr ? memory->device().get() : nullptr;
  const DLPackDevice found(given.device.device_type, given.device.device_id);
  if (plain_dlpack_device(found) != dlpack_device_of(device)) {
    throw Error(SW_INVALID_ARGUMENT,
                device == nullptr ? "the tensor is not in host memory; copy it to the CPU first"
                                  : "the tensor is on DLPack's device " + dlpack_text(found) +
                                        ", and not on " + memory->device().name());
  }
  if (given.dtype.lanes != 1) throw Error(SW_INVALID_ARGUMENT, "the tensor's type is a vector");
  const bool is_read_only =
      versioned != nullptr && (versioned->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return wrapped({.dtype = given.dtype.code | static_cast<sw_dtype>(given.dtype.bits) << 8U,
                  .rank = static_cast<uint32_t>(given.ndim),
                  .shape = given.shape,
                  .strides = given.strides,
                  .data = given.data,
                  .byte_offset = static_cast<int64_t>(given.byte_offset),
                  .device = device,
                  .flags = is_read_only ? uint64_t{SW_VIEW_READ_ONLY} : 0},
                 owner);
}

nb::object export_dlpack(const Tensor& tensor, std::optional<intptr_t> stream,
                         std::optional<std::pair<int, int>> max_version,
                         std::optional<DLPackDevice> device, std::optional<bool> copy) {
  const DLPackDevice home = dlpack_device_of(tensor.view().device);
  const DLPackDevice target = device ? *device : home;
  if (target != home && (target.first != kDLCPU || copy == false)) {
    throw nb::buffer_error(("the tensor is on DLPack's device " + dlpack_text(home) +
                            ", and can only be copied to the host")
                               .c_str());
  }
  const std::optional<intptr_t> consumer = consumer_stream(target, stream);
  SharedStream* const memory = target == home ? SharedStream::of(tensor) : nullptr;
  const bool copies = copy.value_or(target != home);
  const Tensor source = copies ? copy_to(memory, tensor) : tensor;
  const bool is_versioned = max_version && max_version->first >= DLPACK_MAJOR_VERSION;
  if (!is_versioned && (source.view().flags & SW_VIEW_READ_ONLY) != 0) {
    throw nb::buffer_error("the tensor is read-only, which DLPack before 1.0 cannot say");
  }
  if (memory != nullptr && stream != no_ordering) {
    without_gil([&] {
      memory->use([&](const Stream& own) {
        if (!consumer) return own.wait();
        check(sw_stream_lend(own.get(), source.get(), reinterpret_cast<void*>(*consumer)));
      });
    });
  }
  const auto stream_owner = consumer ? owner_of_stream(*consumer) : nullptr;
  DLManagedTensorVersioned* managed = nullptr;
  check(sw_tensor_to_dlpack(source.get(), &managed));
  if (copies) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  if (consumer) {
    // The deleter may run on any thread, and the legacy stream follows each thread's own.
    const intptr_t later =
        consumer == per_thread_default_stream ? legacy_default_stream : *consumer;
    reclaim_on_deletion(*managed, *memory, {source, reinterpret_cast<void*>(later), stream_owner});
  }
  if (is_versioned) return capsule_around(managed);
  return capsule_around(new DLManagedTensor{managed->dl_tensor, managed, [](DLManagedTensor* self) {
                                              auto* inner = static_cast<DLManagedTensorVersioned*>(
                                                  self->manager_ctx);
                                              inner->deleter(inner);
                                              delete self;
                                            }});
}

}  // namespace samewise::python
