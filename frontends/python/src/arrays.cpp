#include "arrays.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <cstring>

#include "dlpack.hpp"

namespace samewise::python {
namespace {

struct NumpyType {
  sw_dtype dtype;
  int number;             // NumPy's, for a type of its own.
  const char* extension;  // Else the name in ml_dtypes.
};

constexpr std::array<NumpyType, 15> numpy_types = {{{SW_F32, NPY_FLOAT32},
                                                    {SW_I64, NPY_INT64},
                                                    {SW_F64, NPY_FLOAT64},
                                                    {SW_F16, NPY_FLOAT16},
                                                    {SW_BOOL, NPY_BOOL},
                                                    {SW_I8, NPY_INT8},
                                                    {SW_I16, NPY_INT16},
                                                    {SW_I32, NPY_INT32},
                                                    {SW_U8, NPY_UINT8},
                                                    {SW_U16, NPY_UINT16},
                                                    {SW_U32, NPY_UINT32},
                                                    {SW_U64, NPY_UINT64},
                                                    {SW_BF16, 0, "bfloat16"},
                                                    {SW_F8E4M3FN, 0, "float8_e4m3fn"},
                                                    {SW_F8E5M2, 0, "float8_e5m2"}}};

nb::object checked(void* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(made));
}

sw_dtype dtype_from(const PyArray_Descr* type) {
  // `long long` is as wide as `long`, but has a number of its own.
  if (type->type_num == NPY_LONGLONG) return SW_I64;
  if (type->type_num == NPY_ULONGLONG) return SW_U64;
  const std::string_view name = type->typeobj->tp_name;
  for (const NumpyType& known : numpy_types) {
    if (known.extension == nullptr ? known.number == type->type_num
                                   : name == std::string("ml_dtypes.") + known.extension) {
      return known.dtype;
    }
  }
  throw Error(SW_INVALID_ARGUMENT, "Samewise has no element type for " + std::string(name));
}

nb::object numpy_type_of(sw_dtype dtype) {
  const auto* known = std::ranges::find(numpy_types, dtype, &NumpyType::dtype);
  if (known == numpy_types.end()) throw Error(SW_DECLINED, "NumPy has no such element type");
  if (known->extension == nullptr) return checked(PyArray_DescrFromType(known->number));
  try {
    const nb::object scalar = nb::module_::import_("ml_dtypes").attr(known->extension);
    return nb::module_::import_("numpy").attr("dtype")(scalar);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    nb::raise_from(error, PyExc_ImportError, "NumPy needs a package for %s: pip install ml_dtypes",
                   sw_dtype_name(dtype));
  }
}

void refuse_masked(nb::handle object) {
  if (PyArray_CheckExact(object.ptr()) || !PyArray_Check(object.ptr())) return;
  if (nb::isinstance(object, nb::module_::import_("numpy.ma").attr("MaskedArray"))) {
    throw Error(SW_INVALID_ARGUMENT,
                "a masked array would lose its mask; pass array.filled(value), or its data and "
                "its mask as two arrays");
  }
}

Tensor tensor_from_numpy(nb::object object) {
  refuse_masked(object);
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const sw_dtype dtype = dtype_from(PyArray_DESCR(array));
  const int64_t size = element_size(dtype);
  const int rank = PyArray_NDIM(array);
  // No tensor can express swapped bytes, or the strides of a field in packed records.
  if (PyArray_ISBYTESWAPPED(array) ||
      std::any_of(PyArray_STRIDES(array), PyArray_STRIDES(array) + rank,
                  [&](int64_t stride) { return stride % size != 0; })) {
    object = object.attr("astype")(numpy_type_of(dtype), "C");
    array = reinterpret_cast<PyArrayObject*>(object.ptr());
  }
  std::array<int64_t, NPY_MAXDIMS> strides{};
  for (int axis = 0; axis < rank; ++axis) strides.at(axis) = PyArray_STRIDE(array, axis) / size;
  return wrapped({.dtype = dtype,
                  .rank = static_cast<uint32_t>(rank),
                  .shape = PyArray_DIMS(array),
                  .strides = strides.data(),
                  .data = PyArray_DATA(array),
                  .flags = PyArray_ISWRITEABLE(array) ? 0 : uint64_t{SW_VIEW_READ_ONLY}},
                 object);
}

// The bits that are set in any byte, from that axis on.
uint8_t bits_in(const uint8_t* bytes, const sw_view& view, uint32_t axis) {
  if (axis == view.rank) return *bytes;
  const int64_t stride = view.strides[axis];
  const int64_t count = stride == 0 ? 1 : view.shape[axis];
  uint8_t bits = 0;
  for (int64_t i = 0; i < count; ++i) bits |= bits_in(bytes + i * stride, view, axis + 1);
  return bits;
}

uint8_t bits_in(const Tensor& bools) {
  const auto* bytes = static_cast<const uint8_t*>(bools.data());
  if (!bools.is_plain()) return bits_in(bytes, bools.view(), 0);
  const int64_t count = bools.count();
  const auto word_at = [=](int64_t start) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + start, sizeof word);
    return word;
  };
  uint64_t bits = 0;
  int64_t done = 0;
  for (; done + 32 <= count; done += 32) {
    bits |= (word_at(done) | word_at(done + 8)) | (word_at(done + 16) | word_at(done + 24));
  }
  for (; done < count; ++done) bits |= bytes[done];
  for (const unsigned shift : {32, 16, 8}) bits |= bits >> shift;
  return static_cast<uint8_t>(bits);
}

// NumPy takes any byte but 0 as true, where a backend may rely on 0 and 1.
Tensor with_clean_bools(Tensor tensor) {
  const sw_view& view = tensor.view();
  if (view.dtype != SW_BOOL || view.device != nullptr || bits_in(tensor) <= 1) return tensor;
  Tensor clean = tensor.copy();
  for (uint8_t& byte : std::span(static_cast<uint8_t*>(clean.data()), clean.count())) {
    byte = byte != 0 ? 1 : 0;
  }
  return clean;
}

Tensor shared_tensor(nb::handle object) {
  if (is_numpy_array(object)) return tensor_from_numpy(nb::borrow(object));
  if (nb::isinstance<Tensor>(object)) return nb::cast<const Tensor&>(object);
  if (nb::hasattr(object, "__dlpack__")) return import_dlpack(object, nullptr);
  if (PyArray_IsScalar(object.ptr(), Generic)) {
    return tensor_from_numpy(checked(PyArray_FromScalar(object.ptr(), nullptr)));
  }
  nb::raise_type_error("expected a NumPy array or a DLPack tensor, but got %s",
                       nb::inst_name(object).c_str());
}

// It changes, but for one chance in 2^64, when the elements do.
size_t digest(nb::handle array) {
  const Tensor elements = shared_tensor(array).plain();
  return std::hash<std::string_view>()(
      {static_cast<const char*>(elements.data()), static_cast<size_t>(elements.bytes())});
}

}  // namespace

bool is_numpy_array(nb::handle object) { return PyArray_Check(object.ptr()); }

Tensor tensor_from(nb::handle object) { return with_clean_bools(shared_tensor(object)); }

Tensors tensors_from(const nb::list& objects) {
  Tensors tensors;
  tensors.reserve(objects.size());
  for (const nb::handle object : objects) {
    tensors.push_back(object.is_none() ? Tensor() : tensor_from(object));
  }
  return tensors;
}

nb::object array_from(const Tensor& tensor) {
  const sw_view& view = tensor.view();
  if (view.device != nullptr) return array_from(copy_to(nullptr, tensor));
  std::array<npy_intp, SW_MAX_RANK> strides{};
  for (uint32_t axis = 0; axis < view.rank; ++axis) {
    strides.at(axis) = view.strides[axis] * element_size(view.dtype);
  }
  sw_tensor_retain(tensor.get());
  nb::capsule owner(tensor.get(),
                    [](void* held) noexcept { sw_tensor_release(static_cast<sw_tensor*>(held)); });
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(numpy_type_of(view.dtype).release().ptr()),
      static_cast<int>(view.rank), view.shape, strides.data(), tensor.data(),
      (view.flags & SW_VIEW_READ_ONLY) != 0 ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr()) !=
      0) {
    throw nb::python_error();
  }
  return array;
}

sw_dtype dtype_named(const std::string& name) {
  const sw_dtype dtype = sw_dtype_by_name(name.c_str());
  if (dtype == 0) throw Error(SW_INVALID_ARGUMENT, "there is no element type \"" + name + '"');
  return dtype;
}

void bind_arrays(nb::module_& module) {
  using namespace nb::literals;
  if (_import_array() < 0) throw nb::python_error();

  module.def("numpy_type",
             [](const std::string& name) { return numpy_type_of(dtype_named(name)); });
  module.def("type_name", [](nb::handle type) {
    if (!PyArray_DescrCheck(type.ptr())) throw nb::type_error("expected a numpy.dtype");
    return sw_dtype_name(dtype_from(reinterpret_cast<PyArray_Descr*>(type.ptr())));
  });

  module.def("refuse_masked", refuse_masked, "data"_a.none());
  module.def("digest", digest);
  module.def("is_host_memory", [](DLPackDevice device) {
    return plain_dlpack_device(device) == dlpack_device_of(nullptr);
  });

  nb::class_<Tensor>(module, "Tensor", "Shares an array's memory, between NumPy and DLPack.")
      .def(
          "__init__", [](Tensor* self, nb::handle array) { new (self) Tensor(tensor_from(array)); },
          "array"_a)
      .def_prop_ro("shape", [](const Tensor& self) { return nb::tuple(nb::cast(self.shape())); })
      .def_prop_ro("type", [](const Tensor& self) { return sw_dtype_name(self.dtype()); })
      .def_prop_ro(
          "_device", [](const Tensor& self) { return SharedStream::of(self); },
          nb::rv_policy::reference)
      .def(
          "_copy_to", [](const Tensor& self, SharedStream* to) { return copy_to(to, self); },
          "device"_a.none())
      .def("numpy", array_from)
      .def(
          "__array__",
          [](const Tensor& self, nb::handle dtype, nb::handle copy) {
            const nb::module_ numpy = nb::module_::import_("numpy");
            if (copy.is_none()) return numpy.attr("asarray")(array_from(self), dtype);
            return numpy.attr("array")(array_from(self), dtype, "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", export_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__",
           [](const Tensor& self) { return dlpack_device_of(self.view().device); })
      .def("__repr__", [](const Tensor& self) {
        return "<samewise.Tensor " + dtype_name(self.dtype()) + " " + shape_text(self.shape()) +
               ">";
      });
}

}  // namespace samewise::python
