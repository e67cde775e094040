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

Generator by_operand(const std::vector<Generator>& generators) {
  return [=](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
    return generators.at(operand)(dtype, shape, operand, random);
  };
}

Generator uniformly(double low, double high) {
  return by_element([=](const Element& e) { return e.random.uniform(low, high); });
}

Generator whole_numbers(int64_t low, int64_t high) {
  return by_element([=](const Element& e) { return e.random.between(low, high); });
}

Generator repeating(const Numbers& numbers) {
  return by_element([=](const Element& e) { return numbers[e.index % numbers.size()]; });
}

ValueList value_list(sw_dtype dtype, const Numbers& numbers) {
  return words_of(tensor_of(dtype, {std::ssize(numbers)}, numbers));
}

ValueList operator+(ValueList values, const ValueList& more) {
  for (const int64_t word : more) values.push_back(word);
  return values;
}

ValueList ordinary_values(sw_dtype dtype) {
  if (dtype == SW_BOOL) return {0, 1};
  if (is_float(dtype)) return value_list(dtype, {1, 4, -2.5, -1, 0.75});
  return is_signed(dtype) ? ValueList{1, 4, -9, -7, 7, -4} : ValueList{1, 4, 9, 7};
}

ValueList nans(sw_dtype dtype) {
  if (!is_float(dtype)) return {};
  const int64_t usual = value_list(dtype, {not_a_number})[0];
  // With the sign bit, as x86 makes them, and with every bit, which a rounding carry overflows.
  const auto sign = static_cast<int64_t>(uint64_t{1} << (bit_width(dtype) - 1));
  return {usual, usual | sign, ~sign};
}

ValueList infinities(sw_dtype dtype) {
  return is_float(dtype) && dtype != SW_F8E4M3FN ? value_list(dtype, {infinity, -infinity})
                                                 : ValueList{};
}

ValueList minus_infinity(sw_dtype dtype) { return value_list(dtype, {-infinity}); }
ValueList zeros(sw_dtype dtype) { return value_list(dtype, {-0.0, 0}); }

ValueList subnormals(sw_dtype dtype) {
  if (!is_float(dtype)) return {};
  const Format f = Format::of(dtype);
  const double least = f.spacing(0);
  return value_list(dtype, {f.tiny() / 4, -f.tiny() / 2, least, -3 * least, f.tiny() - least,
                            f.tiny(), -1.5 * f.tiny(), 0.25 / f.tiny()});
}

ValueList limits(sw_dtype dtype) {
  if (dtype == SW_BOOL) return {0, 1};
  if (is_float(dtype)) {
    const Format f = Format::of(dtype);
    const double whole = std::ldexp(1.0, f.precision - 1);
    return value_list(dtype, {f.max, -f.max, f.max / 2, 2 * std::sqrt(f.max), whole + 1, -2 * whole,
                              1 + f.spacing(1), 1 - f.roundoff(), f.roundoff()});
  }
  const ValueList ends = value_list(dtype, {highest(dtype), lowest(dtype)});
  const auto below_top = static_cast<int64_t>(static_cast<uint64_t>(ends[0]) - 1);
  ValueList values;
  for (const int bits : {31, 53, 24, 32, 15, 7}) {
    if (std::ldexp(1.0, bits) >= highest(dtype)) continue;
    const int64_t power = int64_t{1} << bits;
    values = values + ValueList{power, power + 1};
    if (is_signed(dtype) && bits > 15) values.push_back(-power - 1);
  }
  return values + ends + ValueList{below_top, ends[1] + 1, 0, is_signed(dtype) ? -1 : 2};
}

ValueList ties(sw_dtype dtype) {
  if (!is_float(dtype)) return {};
  const Format f = Format::of(dtype);
  const double last_tie = std::ldexp(1.0, f.precision - 1) - 0.5;
  return value_list(dtype,
                    {2.5,  -1.5,  -2.5, 0.5,   1.5,  -0.5,  3.5,          -3.5,      6.5, -4.5,
                     0.25, -0.25, 0.75, -0.75, 2.25, -2.75, last_tie - 1, -last_tie, 3,   -2});
}

ValueList special_values(sw_dtype dtype) {
  return nans(dtype) + infinities(dtype) + zeros(dtype) + subnormals(dtype) + limits(dtype);
}

Tensor tiled(sw_dtype dtype, const Shape& shape, const ValueList& values) {
  Ints words(element_count(shape));
  const size_t count = words.size();
  for (size_t i = 0; i < count; ++i) {
    // The shift moves each value through the lanes.
    words[i] = values[(i + (values.size() % 2 == 0 ? i / values.size() : 0)) % values.size()];
  }
  for (size_t i = 0; i < values.size() && count - i > values.size(); ++i)
    words[count - 1 - i] = values[i];
  return tensor_of_words(dtype, shape, words);
}

Generator tiling(const ValueList& values) {
  return [=](sw_dtype dtype, const Shape& shape, size_t, Random&) {
    return tiled(dtype, shape, values);
  };
}

Tensor sprinkled(const Tensor& tensor, const ValueList& values, int64_t period, Random& random) {
  Ints words = words_of(tensor);
  if (values.empty() || words.empty()) return tensor;
  for (int64_t i = 0; i < std::ssize(words); i += random.between(1, 2 * period - 1)) {
    words[i] = random.pick(values);
  }
  words.back() = values[0];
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

Data with(std::string name, ValueList (*kind)(sw_dtype), int64_t period, size_t where) {
  return {std::move(name), [=](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
            const Tensor plain = random_tensor(dtype, shape, random);
            return operand == where ? sprinkled(plain, kind(dtype), period, random) : plain;
          }};
}

Data only(std::string name, ValueList (*kind)(sw_dtype)) {
  return {std::move(name), [=](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            const ValueList values = kind(dtype);
            Ints words(element_count(shape));
            for (int64_t& word : words) word = random.pick(values);
            return tensor_of_words(dtype, shape, words);
          }};
}

Data scaled(std::string name, double factor, double offset) {
  return {std::move(name), by_element([=](const Element& e) {
            return e.operand == 0 ? e.random.bell() * factor + offset : e.random.bell();
          })};
}

}  // namespace data
}  // namespace samewise::conformance
