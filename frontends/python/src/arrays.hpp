// Tensors from and to NumPy and DLPack, without copies.
#pragma once

#include <samewise/cpp/tensor.hpp>

#include "interpreter.hpp"

namespace samewise::python {

// From a NumPy array, a samewise.Tensor or anything with __dlpack__, which it keeps alive.
// Bools whose bytes are not all 0 or 1 are copied, and a masked array is refused.
Tensor tensor_from(nb::handle object);
// None gives an empty Tensor.
Tensors tensors_from(const nb::list& objects);

bool is_numpy_array(nb::handle object);
// A NumPy array over the tensor's memory, or over a copy if that is a device's.
nb::object array_from(const Tensor& tensor);

// Throws for an unknown name.
sw_dtype dtype_named(const std::string& name);

void bind_arrays(nb::module_& module);

}  // namespace samewise::python
