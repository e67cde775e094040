#include "run/padding.hpp"

#include <cstring>

#include "import/axes.hpp"

namespace samewise::onnx {
namespace {

struct CornerCopy {
  const Shape& from;
  const Shape& to;
  const Shape& corner;
  int64_t element;
  bool clears;

  void run(size_t axis, const char* source, char* target) const {
    const auto bytes_after = [&](const Shape& shape) {
      return element * extent(shape, static_cast<int64_t>(axis) + 1, std::ssize(shape));
    };
    const int64_t read = bytes_after(from);
    const int64_t written = bytes_after(to);
    if (read == written && read == bytes_after(corner)) {
      std::memcpy(target, source, corner[axis] * read);
    } else {
      for (int64_t i = 0; i < corner[axis]; ++i)
        run(axis + 1, source + i * read, target + i * written);
    }
    if (clears)
      std::memset(target + corner[axis] * written, 0, (to[axis] - corner[axis]) * written);
  }
};

}  // namespace

InputSizes input_sizes(const Model& model, const Tensors& inputs) {
  InputSizes sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const sw_view& view = inputs[i].view();
    if (model.decides_shapes(i) && view.rank <= 1 && inputs[i].count() == 1 &&
        (view.dtype == SW_I64 || view.dtype == SW_I32)) {
      // A larger number is no length, and could overflow.
      const int64_t number = integers_of(inputs[i])[0];
      if (number >= 0 && number <= INT32_MAX) sizes.push_back({i, InputSize::number, number});
    }
    for (int64_t axis = 0; axis < view.rank; ++axis) sizes.push_back({i, axis, view.shape[axis]});
  }
  return sizes;
}

Padding Padding::of(InputSizes sizes) {
  const int64_t length = sizes.empty() ? 1 : std::ranges::max(sizes, {}, &InputSize::size).size;
  for (InputSize& entry : sizes) entry.size -= length;
  return {std::move(sizes), length};
}

Shape Padding::padded_shape(size_t input, const Tensor& tensor) const {
  Shape shape = tensor.shape();
  for (const InputSize& entry : offsets) {
    if (entry.input == input && entry.axis != InputSize::number) shape[entry.axis] = capacity;
  }
  return shape;
}

Ints Padding::key(const Tensors& inputs) const {
  Ints key = donors;
  key.insert(key.end(), {capacity, keeps_caches ? 1 : 0, std::ssize(offsets)});
  std::vector<size_t> starts;
  starts.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    const sw_view& view = input.view();
    key.insert(key.end(), {view.dtype, view.rank});
    starts.push_back(key.size());
    key.insert(key.end(), view.shape, view.shape + view.rank);
  }
  for (const InputSize& entry : offsets) {
    if (entry.axis != InputSize::number) key[starts[entry.input] + entry.axis] = capacity;
    key.insert(key.end(), {static_cast<int64_t>(entry.input), entry.axis, entry.size});
  }
  return key;
}

void copy_corner(const Tensor& from, const Tensor& to, const Shape& corner, bool clears) {
  if (to.count() == 0 || from.count() == 0) return;
  if (corner.empty()) return check(sw_tensor_copy(from.get(), to.get()));
  CornerCopy{from.shape(), to.shape(), corner, element_size(to.dtype()), clears}.run(
      0, static_cast<const char*>(from.data()), static_cast<char*>(to.data()));
}

Tensor corner_of(const Tensor& from, const Shape& corner) {
  Tensor part = Tensor::empty(from.dtype(), corner);
  copy_corner(from.plain(), part, corner);
  return part;
}

Tensor placeholder(sw_dtype dtype, const Shape& shape) {
  const auto element = std::make_shared<int64_t>();
  return Tensor::wrap(dtype, shape, Ints(shape.size(), 0), element.get(), element);
}

}  // namespace samewise::onnx
