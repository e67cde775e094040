// Tensors as text, and single nodes on the reference, so that a test is one line for each case.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/catch_tostring.hpp>
#include <samewise/cpp/executable.hpp>

namespace samewise::reference_tests {

struct Array {
  Tensor tensor;

  // "f32: 1 nan -0" is a vector; "i64 2x2: 1 2 3 4" and "u8 scalar: 7" give their shapes. One
  // number fills any shape.
  Array(const char* literal);
  Array(Tensor held) : tensor(std::move(held)) {}

  // In the form that the constructor reads. Unequal elements differ in it, NaNs aside.
  std::string text() const;
  bool operator==(const Array& other) const { return text() == other.text(); }
};

using Arrays = std::vector<Array>;

Arrays run_graph(const Graph& graph, const Arrays& inputs, uint32_t flags = 0, int threads = 0);
Arrays run_all(sw_op op, const Arrays& inputs, const Attributes& attributes = {},
               uint32_t flags = 0, int threads = 0);
// The node's first result.
Array run(sw_op op, const Arrays& inputs, const Attributes& attributes = {});

// The largest difference of two arrays of one type and shape. Infinite if only one has a NaN.
double distance(const Array& a, const Array& b);

// Seeded whole numbers from -4 to 4, times `scale`.
Array small_numbers(sw_dtype dtype, const Shape& shape, uint32_t seed, double scale = 1);

// `base`, with `changes` replacing or joining its attributes.
Attributes with(Attributes base, const Attributes& changes);

}  // namespace samewise::reference_tests

template <>
struct Catch::StringMaker<samewise::reference_tests::Array> {
  static std::string convert(const samewise::reference_tests::Array& array) { return array.text(); }
};
