// The numbers that cases are filled with.
#pragma once

#include <functional>

#include "conformance/cases/random.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {

// Where an operand's elements come from. `operand` is its position among the node's.
using Maker = std::function<Tensor(sw_dtype, const Shape&, size_t operand, Random&)>;

struct Data {
  std::string name;  // The last part of a case's id.
  Maker make;
  bool is_random = false;  // As Case::has_random_data.
};

Tensor generated(sw_dtype dtype, const Shape& shape, const std::function<double(int64_t)>& at);
// Floats near 1 in size; integers of every size.
Tensor random_tensor(sw_dtype dtype, const Shape& shape, Random& random);

Maker uniformly(double low, double high);
Maker whole_numbers(int64_t low, int64_t high);
// These numbers over and over.
Maker repeating(Numbers numbers);

// A few values of one kind, as the words of `words_of`.
using Pool = Ints;
Pool pool_of(sw_dtype dtype, const Numbers& numbers);
Pool operator+(Pool pool, const Pool& more);

Pool ordinary_values(sw_dtype dtype);
Pool nans(sw_dtype dtype);
Pool infinities(sw_dtype dtype);
Pool zeros(sw_dtype dtype);
Pool subnormals(sw_dtype dtype);
// The ends of the range; for integers also the places where a narrower type or a float gives out.
Pool limits(sw_dtype dtype);
// Halves, and their neighbours.
Pool ties(sw_dtype dtype);
// All of the above that the type has.
Pool special_values(sw_dtype dtype);

// A length that leaves the longest tail at every vector width up to 64, with room for `count`
// values at each end.
inline int64_t length_for(size_t count) { return static_cast<int64_t>(count) / 32 * 64 + 127; }
// The pool in order at the start, backward at the end, and over and over between. So each value is
// in the vector body, and the first ones are in every tail.
Tensor laid_out(sw_dtype dtype, const Shape& shape, const Pool& pool);
// Puts values from the pool in about one of `period` places, the first and the last among them.
Tensor sprinkled(const Tensor& tensor, const Pool& pool, int64_t period, Random& random);

// Kinds of data that many ops share.
namespace data {
Data random();
Data positive();  // Random, with no cancellation, so that a bias in rounding adds up.
Data negative();
Data integers();  // Small enough that sums of their products are exact.
Data few_values();
Data special();
// Random, with values of that kind in operand `where` at about every `period`-th place.
Data with(std::string name, Pool (*kind)(sw_dtype), int64_t period, size_t where = 0);
Data only(std::string name, Pool (*kind)(sw_dtype));
Data scaled(std::string name, double factor, double offset = 0);  // Changes operand 0 alone.
}  // namespace data

}  // namespace samewise::conformance
