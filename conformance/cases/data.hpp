// The numbers that cases are filled with.
#pragma once

#include <functional>

#include "conformance/cases/random.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {

// Where an operand's elements come from. `operand` is its position among the node's.
using Generator = std::function<Tensor(sw_dtype, const Shape&, size_t operand, Random&)>;

struct Data {
  std::string name;  // The last part of a case's id.
  Generator make;
  bool is_random = false;  // As Case::has_random_data.
};

Tensor generated(sw_dtype dtype, const Shape& shape, const std::function<double(int64_t)>& at);
// Floats near 1 in size; integers of every size.
Tensor random_tensor(sw_dtype dtype, const Shape& shape, Random& random);

// One element of an operand that is being generated.
struct Element {
  sw_dtype dtype;
  const Shape& shape;
  size_t operand;
  int64_t index;  // In row-major order.
  Random& random;
};
template <class Function>
Generator by_element(Function number) {
  return [number = std::move(number)](sw_dtype dtype, const Shape& shape, size_t operand,
                                      Random& random) {
    return generated(dtype, shape,
                     [&](int64_t i) { return number({dtype, shape, operand, i, random}); });
  };
}

// Each operand from its own generator.
Generator by_operand(const std::vector<Generator>& generators);
Generator uniformly(double low, double high);
Generator whole_numbers(int64_t low, int64_t high);
// These numbers over and over.
Generator repeating(const Numbers& numbers);

// A few values of one kind, as the words of `words_of`.
using ValueList = Ints;
ValueList value_list(sw_dtype dtype, const Numbers& numbers);
ValueList operator+(ValueList values, const ValueList& more);

ValueList ordinary_values(sw_dtype dtype);
ValueList nans(sw_dtype dtype);
ValueList infinities(sw_dtype dtype);
ValueList minus_infinity(sw_dtype dtype);
ValueList zeros(sw_dtype dtype);
ValueList subnormals(sw_dtype dtype);
// The ends of the range; for integers also the places where a narrower type overflows or a float
// stops being exact.
ValueList limits(sw_dtype dtype);
// Halves, and their neighbours.
ValueList ties(sw_dtype dtype);
// All of the above that the type has.
ValueList special_values(sw_dtype dtype);

// A length that leaves the longest tail at every vector width up to 64, with room for `count`
// values at each end.
inline int64_t length_for(size_t count) { return static_cast<int64_t>(count) / 32 * 64 + 127; }
// The list in order at the start, backward at the end, and over and over between. So each value is
// in the vector body, and the first ones are in every tail.
Tensor tiled(sw_dtype dtype, const Shape& shape, const ValueList& values);
Generator tiling(const ValueList& values);
// Puts values from the list in about one of `period` places, the first and the last among them.
Tensor sprinkled(const Tensor& tensor, const ValueList& values, int64_t period, Random& random);

// Kinds of data that many ops share.
namespace data {
Data random();
Data positive();  // Random, with no cancellation, so that a bias in rounding adds up.
Data negative();
Data integers();  // Small enough that sums of their products are exact.
Data few_values();
Data special();
// Random, with values of that kind in operand `where` at about every `period`-th place.
Data with(std::string name, ValueList (*kind)(sw_dtype), int64_t period, size_t where = 0);
Data only(std::string name, ValueList (*kind)(sw_dtype));
Data scaled(std::string name, double factor, double offset = 0);  // Changes operand 0 alone.
}  // namespace data

}  // namespace samewise::conformance
