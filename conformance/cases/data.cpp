#include "conformance/cases/data.hpp"

namespace samewise::conformance {

Tensor generated(sw_dtype dtype, const Shape& shape, const std::function<double(int64_t)>& at) {
  Numbers numbers(element_count(shape));
  for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = at(i);
  return tensor_of(dtype, shape, numbers);
}

Tensor random_tensor(sw_dtype dtype, const Shape& shape, Random& random) {
  if (is_float(dtype)) return generated(dtype, shape, [&](int64_t) { return random.bell(); });
  Ints words(element_count(shape));
  for (int64_t& word : words) {
    const int64_t width = random.one_in(2) ? bit_width(dtype) : random.between(3, bit_width(dtype));
    const uint64_t bits = random.bits();
    word = is_signed(dtype) ? static_cast<int64_t>(bits) >> (64 - width)
                            : static_cast<int64_t>(bits >> (dtype == SW_BOOL ? 63 : 64 - width));
  }
  return tensor_of_words(dtype, shape, words);
}

Maker uniformly(double low, double high) {
  return [=](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
    return generated(dtype, shape, [&](int64_t) { return random.uniform(low, high); });
  };
}

Maker whole_numbers(int64_t low, int64_t high) {
  return [=](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
    return generated(dtype, shape, [&](int64_t) { return random.between(low, high); });
  };
}

Maker repeating(Numbers numbers) {
  return [numbers = std::move(numbers)](sw_dtype dtype, const Shape& shape, size_t, Random&) {
    return generated(dtype, shape, [&](int64_t i) { return numbers[i % numbers.size()]; });
  };
}

Pool pool_of(sw_dtype dtype, const Numbers& numbers) {
  return words_of(tensor_of(dtype, {std::ssize(numbers)}, numbers));
}

Pool operator+(Pool pool, const Pool& more) {
  for (const int64_t word : more) pool.push_back(word);
  return pool;
}

Pool ordinary_values(sw_dtype dtype) {
  if (dtype == SW_BOOL) return {0, 1};
  if (is_float(dtype)) return pool_of(dtype, {1, 4, -2.5, -1, 0.75});
  return is_signed(dtype) ? Pool{1, 4, -9, -7, 7, -4} : Pool{1, 4, 9, 7};
}

Pool nans(sw_dtype dtype) {
  if (!is_float(dtype)) return {};
  const int64_t usual = pool_of(dtype, {not_a_number})[0];
  // With the sign bit, as x86 makes them, and with every bit, which a rounding carry overflows.
  const auto sign = static_cast<int64_t>(uint64_t{1} << (bit_width(dtype) - 1));
  return {usual, usual | sign, ~sign};
}

Pool infinities(sw_dtype dtype) {
  return is_float(dtype) && dtype != SW_F8E4M3FN ? pool_of(dtype, {infinity, -infinity}) : Pool{};
}

Pool zeros(sw_dtype dtype) { return pool_of(dtype, {-0.0, 0}); }

Pool subnormals(sw_dtype dtype) {
  if (!is_float(dtype)) return {};
  const Format f = Format::of(dtype);
  const double least = f.spacing(0);
  return pool_of(dtype, {f.tiny() / 4, -f.tiny() / 2, least, -3 * least, f.tiny() - least, f.tiny(),
                         -1.5 * f.tiny(), 0.25 / f.tiny()});
}

Pool limits(sw_dtype dtype) {
  if (dtype == SW_BOOL) return {0, 1};
  if (is_float(dtype)) {
    const Format f = Format::of(dtype);
    const double whole = std::ldexp(1.0, f.precision - 1);
    return pool_of(dtype, {f.max, -f.max, f.max / 2, 2 * std::sqrt(f.max), whole + 1, -2 * whole,
                           1 + f.spacing(1), 1 - f.roundoff(), f.roundoff()});
  }
  const Pool ends = pool_of(dtype, {highest(dtype), lowest(dtype)});
  const auto below_top = static_cast<int64_t>(static_cast<uint64_t>(ends[0]) - 1);
  Pool pool;
  for (const int bits : {31, 53, 24, 32, 15, 7}) {
    if (std::ldexp(1.0, bits) >= highest(dtype)) continue;
    const int64_t power = int64_t{1} << bits;
    pool = pool + Pool{power, power + 1};
    if (is_signed(dtype) && bits > 15) pool.push_back(-power - 1);
  }
  return pool + ends + Pool{below_top, ends[1] + 1, 0, is_signed(dtype) ? -1 : 2};
}

Pool ties(sw_dtype dtype) {
  if (!is_float(dtype)) return {};
  const Format f = Format::of(dtype);
  const double last_tie = std::ldexp(1.0, f.precision - 1) - 0.5;
  return pool_of(dtype, {2.5,  -1.5,  -2.5, 0.5,   1.5,  -0.5,  3.5,          -3.5,      6.5, -4.5,
                         0.25, -0.25, 0.75, -0.75, 2.25, -2.75, last_tie - 1, -last_tie, 3,   -2});
}

Pool special_values(sw_dtype dtype) {
  return nans(dtype) + infinities(dtype) + zeros(dtype) + subnormals(dtype) + limits(dtype);
}

Tensor laid_out(sw_dtype dtype, const Shape& shape, const Pool& pool) {
  Ints words(element_count(shape));
  const size_t count = words.size();
  for (size_t i = 0; i < count; ++i) {
    // The shift moves each value through the lanes.
    words[i] = pool[(i + (pool.size() % 2 == 0 ? i / pool.size() : 0)) % pool.size()];
  }
  for (size_t i = 0; i < pool.size() && count - i > pool.size(); ++i)
    words[count - 1 - i] = pool[i];
  return tensor_of_words(dtype, shape, words);
}

Tensor sprinkled(const Tensor& tensor, const Pool& pool, int64_t period, Random& random) {
  Ints words = words_of(tensor);
  if (pool.empty() || words.empty()) return tensor;
  for (int64_t i = 0; i < std::ssize(words); i += random.between(1, 2 * period - 1)) {
    words[i] = random.pick(pool);
  }
  words.back() = pool[0];
  return tensor_of_words(tensor.dtype(), tensor.shape(), words);
}

namespace data {

Data random() {
  return {"random",
          [](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            return random_tensor(dtype, shape, random);
          },
          true};
}

Data positive() { return {"positive", uniformly(0.25, 2), true}; }
Data negative() { return {"negative", uniformly(-100, -1)}; }
Data integers() { return {"integers", whole_numbers(-4, 5)}; }
Data few_values() { return {"ties", whole_numbers(-1, 2)}; }
Data special() { return with("special", special_values, 3); }

Data with(std::string name, Pool (*kind)(sw_dtype), int64_t period, size_t where) {
  return {std::move(name), [=](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
            const Tensor plain = random_tensor(dtype, shape, random);
            return operand == where ? sprinkled(plain, kind(dtype), period, random) : plain;
          }};
}

Data only(std::string name, Pool (*kind)(sw_dtype)) {
  return {std::move(name), [=](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            const Pool pool = kind(dtype);
            Ints words(element_count(shape));
            for (int64_t& word : words) word = random.pick(pool);
            return tensor_of_words(dtype, shape, words);
          }};
}

Data scaled(std::string name, double factor, double offset) {
  return {std::move(name), [=](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
            return generated(dtype, shape, [&](int64_t) {
              return operand == 0 ? random.bell() * factor + offset : random.bell();
            });
          }};
}

}  // namespace data
}  // namespace samewise::conformance
