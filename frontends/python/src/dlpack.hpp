// Python's DLPack protocol, as a consumer and as a producer.
#pragma once

#include <optional>

#include "shared_stream.hpp"

namespace samewise::python {

using DLPackDevice = std::pair<int, int>;  // The type and the index.

// A null device stands for the host.
DLPackDevice dlpack_device_of(const sw_device* device);
// Managed and pinned memory count as that of the device and of the host.
DLPackDevice plain_dlpack_device(DLPackDevice device);

// A tensor over memory that a Python object owns.
Tensor wrapped(sw_view view, nb::handle owner);

// Shares the memory, which must be that device's, or the host's for null. The producer puts the
// device's stream after its own work.
Tensor import_dlpack(nb::handle producer, SharedStream* memory);

// `__dlpack__`.
nb::object export_dlpack(const Tensor& tensor, std::optional<intptr_t> stream,
                         std::optional<std::pair<int, int>> max_version,
                         std::optional<DLPackDevice> device, std::optional<bool> copy);

}  // namespace samewise::python
