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

OpenLength OpenLength::of(InputSizes sizes) {
  const int64_t length = sizes.empty() ? 1 : std::ranges::max(sizes, {}, &InputSize::size).size;
  for (InputSize& entry : sizes) entry.size -= length;
  return {std::move(sizes), length};
}

Ints Padding::each(int64_t OpenLength::* member) const {
  Ints numbers;
  for (const OpenLength& open : lengths) numbers.push_back(open.*member);
  return numbers;
}

bool Padding::covers(size_t input) const {
  return std::ranges::any_of(lengths, [&](const OpenLength& open) {
    return std::ranges::count(open.offsets, input, &InputSize::input) > 0;
  });
}

bool Padding::has_cache() const {
  return std::ranges::any_of(donors, [](int64_t donor) { return donor >= 0; });
}

Shape Padding::padded_shape(size_t input, const Tensor& tensor) const {
  Shape shape = tensor.shape();
  for (const OpenLength& open : lengths) {
    for (const InputSize& entry : open.offsets) {
      if (entry.input != input || entry.axis == InputSize::number) continue;
      shape[entry.axis] = size_for(open, entry);
    }
  }
  return shape;
}

Ints Padding::key(const Tensors& inputs) const {
  Ints key = donors;
  key.push_back(keeps_caches ? 1 : 0);
  std::vector<size_t> starts;
  starts.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    const sw_view& view = input.view();
    key.insert(key.end(), {view.dtype, view.rank});
    starts.push_back(key.size());
    key.insert(key.end(), view.shape, view.shape + view.rank);
  }
  for (const OpenLength& open : lengths) {
    key.insert(key.end(), {open.capacity, std::ssize(open.offsets)});
    for (const InputSize& entry : open.offsets) {
      if (entry.axis != InputSize::number) key[starts[entry.input] + entry.axis] = open.capacity;
      key.insert(key.end(), {static_cast<int64_t>(entry.input), entry.axis, entry.size});
    }
  }
  return key;
}

std::string Padding::text(const Model& model) const {
  std::string all;
  for (const OpenLength& open : lengths) {
    if (open.offsets.empty()) continue;
    const InputSize& first = open.offsets[0];
    const std::string& name = model.inputs()[first.input].name;
    all += all.empty() ? "" : "; ";
    all += first.axis == InputSize::number ? "the number" : fmt::format("axis {}", first.axis);
    all += fmt::format(" of \"{}\" from {} to {}", name, open.length + first.size,
                       size_for(open, first));
    if (open.offsets.size() > 1)
      all += fmt::format(", and {} more with it", open.offsets.size() - 1);
  }
  return all.empty() ? "nothing" : all;
}

Tensors padded_copies(const Padding& padding, const Tensors& inputs, Tensors& buffers) {
  Tensors padded = inputs;
  buffers.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_donor = std::ranges::count(padding.donors, static_cast<int64_t>(i)) > 0;
    // A Stateful pads its own. The user's is copied even if it fills its capacity.
    if (is_donor && padding.keeps_caches) continue;
    const Shape shape = padding.padded_shape(i, inputs[i]);
    if (shape == inputs[i].shape() && !is_donor) continue;
    if (!buffers[i] || buffers[i].shape() != shape)
      buffers[i] = Tensor::empty(inputs[i].dtype(), shape);
    copy_corner(inputs[i].plain(), padded[i] = buffers[i], inputs[i].shape(), true);
  }
  return padded;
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
