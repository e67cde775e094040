// Which elements an op takes together.
#pragma once

#include "conformance/cases/case.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {

// The lines of a dense tensor along one axis, in the row-major order of the other axes.
struct Rows {
  int64_t count = 1;
  int64_t length;
  int64_t step = 1;

  Rows(const Shape& shape, int64_t axis) : length(shape.at(axis)) {
    for (int64_t other = 0; other < std::ssize(shape); ++other) {
      if (other != axis) count *= shape[other];
      if (other > axis) step *= shape[other];
    }
  }

  int64_t index(int64_t row, int64_t position) const {
    return (row / step * length + position) * step + row % step;
  }
  int64_t position(int64_t index) const { return index / step % length; }
};

// For each element of a result that has a line for each line of x: whether x has a NaN in it.
inline std::vector<bool> from_lines_with_nan(const Tensor& x, int64_t axis, const Tensor& result) {
  const Numbers numbers = numbers_of(x);
  const Rows lines(x.shape(), axis);
  Rows results = lines;
  results.length = result.count() / std::max<int64_t>(lines.count, 1);
  std::vector<bool> mask(result.count());
  for (int64_t line = 0; line < lines.count; ++line) {
    bool has_nan = false;
    for (int64_t j = 0; j < lines.length; ++j) has_nan |= is_nan(numbers[lines.index(line, j)]);
    for (int64_t j = 0; j < results.length; ++j) mask[results.index(line, j)] = has_nan;
  }
  return mask;
}

// The place, in a layout such as "NHWC", of its spatial axis i.
inline size_t spatial_axis(const std::string& layout, size_t i) {
  return layout.find("DHW"[5 - layout.size() + i]);
}

// For each element of a norm's x: whose statistics it shares, and which scale and bias it takes.
struct NormGroups {
  int64_t count = 0;
  int64_t size = 0;
  Ints group;
  Ints parameter;

  NormGroups(const Node& node, const Shape& shape) {
    const int64_t elements = element_count(shape);
    const bool has_layout = node.has("layout");
    const int64_t axis =
        has_layout ? static_cast<int64_t>(node.text("layout").find('C')) : node.integer("axis");
    const Rows channels(shape, axis);
    const Rows samples(shape, has_layout ? static_cast<int64_t>(node.text("layout").find('N')) : 0);
    const int64_t runs = node.has("groups") ? node.integer("groups") : 0;
    const int64_t row = channels.length * channels.step;
    for (int64_t i = 0; i < elements; ++i) {
      const int64_t channel = channels.position(i);
      const int64_t sample = samples.position(i);
      parameter.push_back(has_layout ? channel : i % row);
      group.push_back(!has_layout ? i / row
                      : runs == 0 ? channel
                                  : sample * runs + channel / (channels.length / runs));
      count = std::max(count, group.back() + 1);
    }
    size = count == 0 ? 0 : elements / count;
  }

  // The mean, in each group, of term(i).
  template <class Term>
  std::vector<double> means(Term term) const {
    std::vector<double> sums(count);
    for (size_t i = 0; i < group.size(); ++i) sums[group[i]] += term(i);
    for (double& sum : sums) sum /= static_cast<double>(size);
    return sums;
  }
};

}  // namespace samewise::conformance
