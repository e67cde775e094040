// Which sizes of a call's inputs follow an open length, and padding tensors to its capacity.
#pragma once

#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

// A size of an input, as one that a padding may cover.
struct InputSize {
  // In place of an axis: the number in an input that holds just one, and that shapes depend on.
  static constexpr int64_t number = -1;

  size_t input;
  int64_t axis;
  int64_t size;

  auto operator<=>(const InputSize&) const = default;
};
using InputSizes = std::vector<InputSize>;

// Each of them, in order. The tensors are in host memory; an empty one is passed over.
InputSizes input_sizes(const Model& model, const Tensors& inputs);

struct OpenLength {
  // Each `size` is an offset from the length, and at most 0.
  InputSizes offsets = {};
  int64_t length = 1;
  int64_t capacity = 1;

  // The largest of those sizes becomes the length.
  static OpenLength of(InputSizes sizes);
};

struct Padding {
  std::vector<OpenLength> lengths = {};
  // For each output: the input whose memory it takes if it only adds entries to that, or -1.
  Ints donors = {};
  // The donors are a Stateful's.
  bool keeps_caches = false;

  // That member of each open length.
  Ints each(int64_t OpenLength::* member) const;
  bool covers(size_t input) const;
  bool has_cache() const;
  // What an axis is padded to, as PaddedTracer::size_for has it.
  int64_t size_for(const OpenLength& open, const InputSize& entry) const {
    return open.capacity + (has_cache() ? 0 : entry.size);
  }
  // The tensors of these two may be padded or not.
  Shape padded_shape(size_t input, const Tensor& tensor) const;
  // Equal for the calls that differ only in the lengths.
  Ints key(const Tensors& inputs) const;
  // As in: axis 1 of "ids" from 11 to 16.
  std::string text(const Model& model) const;
};

// The inputs, padded with zeros. The copies are made in `buffers`, which may hold earlier ones.
Tensors padded_copies(const Padding& padding, const Tensors& inputs, Tensors& buffers);

// Copies the entries whose indices are within `corner`, between plain tensors. With `clears`, the
// rest of `to` becomes zeros.
void copy_corner(const Tensor& from, const Tensor& to, const Shape& corner, bool clears = false);
// Those entries as a plain tensor of their own.
Tensor corner_of(const Tensor& from, const Shape& corner);
// For a type and a shape alone. It takes no memory.
Tensor placeholder(sw_dtype dtype, const Shape& shape);

}  // namespace samewise::onnx
