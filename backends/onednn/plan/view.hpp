// A tensor inside a program: strides over a buffer. Reshapes, transposes, broadcasts and slices
// only make new views, and a layout is only an order of the strides.
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <samewise/sdk/node.hpp>
#include <vector>

namespace samewise::onednn {

// A decoder compiles at each token, and with std::vector most of that goes into malloc and free.
using Ints = boost::container::small_vector<int64_t, 5>;
using Readers = boost::container::small_vector<size_t, 2>;  // The indices of a value's nodes.
using sdk::Sizes;

inline Ints to_ints(Sizes sizes) { return {sizes.begin(), sizes.end()}; }

// An order lists the axes from the outermost in memory to the innermost.
Ints row_major(int64_t rank);
Ints strides_in_order(const Ints& shape, const Ints& order);
// list[indices[0]], list[indices[1]], ...
Ints picked(Sizes list, Sizes indices);
Ints joined(Ints first, const Ints& second);
Ints inverse(const Ints& permutation);

struct View {
  int buffer = -1;
  sw_dtype dtype = 0;
  Ints shape;
  Ints strides;
  int64_t offset = 0;  // In elements.

  bool operator==(const View&) const = default;

  int64_t rank() const { return std::ssize(shape); }
  int64_t count() const { return sdk::element_count(shape); }
  int64_t element_size() const { return sdk::element_size(dtype); }

  // Axes that say nothing about the layout, being broadcast or of size 1, keep their places.
  Ints order() const;
  bool is_dense(const Ints& order) const;
  // How many elements it has, if repeats do not count.
  int64_t distinct_count() const;

  View permuted(Sizes permutation) const;
  View broadcast(const Ints& to) const;
  // A vector, repeated over all axes of `to` but `axis`.
  View along(int64_t axis, const Ints& to) const;
  View sliced(Sizes starts, Sizes sizes, Sizes steps) const;
  View narrowed(int64_t axis, int64_t start, int64_t size, int64_t step = 1) const;
  // Nothing if no strides can express it.
  std::optional<View> reshaped(const Ints& to) const;
};

using Views = std::vector<View>;

// A dense tensor as [outer, length, inner], around a run of axes that are neighbours in memory.
struct Lines {
  int64_t outer = 1, length = 1, inner = 1;

  Lines(const Ints& shape, const Ints& order, Sizes axes);

  int64_t count() const { return outer * inner; }
  // The offset of a line's first element. The others follow at steps of `inner`.
  int64_t start(int64_t line) const { return line / inner * length * inner + line % inner; }
};

}  // namespace samewise::onednn
