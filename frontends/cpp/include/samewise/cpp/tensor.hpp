// Tensors, constants and mapped files.
#pragma once

#include <algorithm>
#include <cstddef>
#include <samewise/cpp/context.hpp>
#include <span>
#include <type_traits>
#include <vector>

namespace samewise {

using Ints = std::vector<int64_t>;
using Shape = Ints;

inline int64_t element_size(sw_dtype dtype) { return sw_dtype_bits(dtype) / 8; }
inline int64_t element_count(const Shape& shape) {
  return sw_element_count(shape.data(), shape.size());
}
inline bool is_signed(sw_dtype dtype) { return sw_dtype_code(dtype) == sw_dtype_code(SW_I8); }
inline bool is_unsigned(sw_dtype dtype) { return sw_dtype_code(dtype) == sw_dtype_code(SW_U8); }
inline bool is_integer(sw_dtype dtype) { return is_signed(dtype) || is_unsigned(dtype); }
// The 8-bit floats included.
inline bool is_float(sw_dtype dtype) {
  return sw_dtype_code(dtype) == sw_dtype_code(SW_F32) || dtype == SW_BF16 ||
         dtype == SW_F8E4M3FN || dtype == SW_F8E5M2;
}

inline std::string dtype_name(sw_dtype dtype) {
  const char* name = sw_dtype_name(dtype);
  return name != nullptr ? name : "unknown";
}

// "1x3x224x224", or "scalar".
inline std::string shape_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return shape.empty() ? "scalar" : text;
}

template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
inline constexpr sw_dtype dtype_of =
    std::is_same_v<std::remove_cv_t<T>, bool>
        ? SW_BOOL
        : sizeof(T) * 8 * 256 + (std::is_floating_point_v<T> ? 2 : std::is_unsigned_v<T>);

class Tensor : public detail::Handle<sw_tensor, sw_tensor_release> {
 public:
  Tensor() = default;
  // Takes over the caller's reference.
  static Tensor adopt(sw_tensor* owned) {
    Tensor made;
    made.own(owned);
    return made;
  }
  // Adds a reference of its own.
  static Tensor share(sw_tensor* borrowed) {
    sw_tensor_retain(borrowed);
    return adopt(borrowed);
  }

  // Dense, and holds garbage.
  static Tensor empty(sw_dtype dtype, const Shape& shape, const Device& device = {}) {
    sw_tensor* tensor = nullptr;
    check(sw_tensor_create(device.get(), dtype, shape.data(), shape.size(), &tensor));
    return Tensor::adopt(tensor);
  }

  // A copy of `elements`, in their own type.
  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& elements) {
    const Tensor tensor = sized(dtype_of<T>, shape, elements.size());
    std::copy(elements.begin(), elements.end(), tensor.elements<T>().begin());
    return tensor;
  }

  // `numbers`, converted to any type as by sw_dtype_encode.
  static Tensor from_doubles(sw_dtype dtype, const Shape& shape,
                             const std::vector<double>& numbers) {
    const Tensor tensor = sized(dtype, shape, numbers.size());
    check(sw_dtype_encode(dtype, numbers.data(), numbers.size(), tensor.data()));
    return tensor;
  }

  // Host memory without a copy. `data` is the element whose indices are all 0, no strides means
  // dense, and `owner` is kept for as long as the tensor lives.
  static Tensor wrap(sw_dtype dtype, const Shape& shape, const Ints& strides, void* data,
                     std::shared_ptr<const void> owner = nullptr) {
    if (!strides.empty() && strides.size() != shape.size()) {
      throw Error(SW_INVALID_ARGUMENT, "the shape " + shape_text(shape) + " was given " +
                                           std::to_string(strides.size()) + " strides");
    }
    using Owner = std::shared_ptr<const void>;
    const sw_view view{sizeof(sw_view),
                       dtype,
                       static_cast<uint32_t>(shape.size()),
                       shape.data(),
                       strides.empty() ? nullptr : strides.data(),
                       data,
                       0,
                       nullptr,
                       0};
    auto kept = std::make_unique<Owner>(std::move(owner));
    sw_tensor* tensor = nullptr;
    check(sw_tensor_wrap(
        &view, [](void* user) { delete static_cast<Owner*>(user); }, kept.get(), &tensor));
    kept.release();  // NOLINT(bugprone-unused-return-value): the tensor owns it now.
    return Tensor::adopt(tensor);
  }

  const sw_view& view() const {
    if (!*this) throw Error(SW_INVALID_ARGUMENT, "the tensor is empty");
    return *sw_tensor_view(get());
  }
  sw_dtype dtype() const { return view().dtype; }
  int64_t rank() const { return view().rank; }
  Shape shape() const { return {view().shape, view().shape + view().rank}; }
  Ints strides() const { return {view().strides, view().strides + view().rank}; }
  int64_t count() const { return sw_element_count(view().shape, view().rank); }
  int64_t bytes() const { return count() * element_size(dtype()); }
  void* data() const { return sw_view_origin(&view()); }

  // Whether the elements are in host memory, aligned, row-major and without gaps.
  bool is_plain() const {
    const sw_view& v = view();
    if (v.device != nullptr) return false;
    int64_t expected = 1;
    for (uint32_t axis = v.rank; axis-- > 0;) {
      if (v.shape[axis] != 1 && v.strides[axis] != expected) return count() == 0;
      expected *= v.shape[axis];
    }
    return reinterpret_cast<uintptr_t>(data()) % element_size(v.dtype) == 0;
  }

  // A dense copy, on the host unless a device is given.
  Tensor copy(const Device& device = {}) const {
    const Tensor result = empty(dtype(), shape(), device);
    check(sw_tensor_copy(get(), result.get()));
    return result;
  }
  Tensor plain() const { return is_plain() ? *this : copy(); }

  // The elements of a plain tensor of that type. For a read-only tensor, T is const.
  template <class T>
  std::span<T> elements() const {
    if (dtype() != dtype_of<T>) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the tensor holds " + dtype_name(dtype()) + ", not " + dtype_name(dtype_of<T>));
    }
    if (!is_plain()) throw Error(SW_INVALID_ARGUMENT, "the tensor is not plain; use plain()");
    if (!std::is_const_v<T> && (view().flags & SW_VIEW_READ_ONLY) != 0) {
      throw Error(SW_INVALID_ARGUMENT, "the tensor is read-only; ask for const elements");
    }
    return {static_cast<T*>(data()), static_cast<size_t>(count())};
  }

  template <class T>
  std::vector<T> to_vector() const {
    const Tensor source = plain();
    const std::span<const T> all = source.elements<const T>();
    return {all.begin(), all.end()};
  }

  // Any type, converted as by sw_dtype_decode.
  std::vector<double> to_doubles() const {
    std::vector<double> numbers(count());
    check(sw_dtype_decode(dtype(), plain().data(), numbers.size(), numbers.data()));
    return numbers;
  }

 private:
  static Tensor sized(sw_dtype dtype, const Shape& shape, size_t given) {
    Tensor tensor = empty(dtype, shape);
    if (static_cast<size_t>(tensor.count()) != given) {
      throw Error(SW_INVALID_ARGUMENT, "the shape " + shape_text(shape) + " was given " +
                                           std::to_string(given) + " elements");
    }
    return tensor;
  }
};

using Tensors = std::vector<Tensor>;

// A file that is mapped read-only.
class File : public detail::Handle<sw_file, sw_file_release> {
 public:
  explicit File(const std::string& path) {
    sw_file* file = nullptr;
    check(sw_file_map(path.c_str(), &file));
    own(file);
  }

  std::span<const std::byte> bytes() const {
    const void* data = nullptr;
    uint64_t size = 0;
    check(sw_file_bytes(get(), &data, &size));
    return {static_cast<const std::byte*>(data), size};
  }
};

// Immutable elements outside any graph. Use one in many graphs, and a backend packs it once.
class Constant : public detail::Handle<sw_constant, sw_constant_release> {
 public:
  Constant() = default;

  // Shares the tensor's memory, which nobody may change afterwards.
  explicit Constant(const Tensor& tensor) {
    sw_constant* constant = nullptr;
    check(sw_constant_create(tensor.get(), &constant));
    own(constant);
  }

  Constant(const File& file, uint64_t offset, sw_dtype dtype, const Shape& shape) {
    sw_constant* constant = nullptr;
    check(sw_constant_from_file(file.get(), offset, dtype, shape.data(), shape.size(), &constant));
    own(constant);
  }

  // The value's constant, or an empty one.
  explicit Constant(const sw_value& value) {
    if (value.constant == nullptr) return;
    sw_constant_retain(value.constant);
    own(value.constant);
  }

  // A plain tensor that must not be written to.
  Tensor read() const {
    sw_tensor* tensor = nullptr;
    check(sw_constant_read(get(), &tensor));
    return Tensor::adopt(tensor);
  }
};

}  // namespace samewise
