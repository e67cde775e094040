#include "conformance/cases/onnx/elements.hpp"

#include <numeric>

#include "conformance/cases/data.hpp"

namespace samewise::conformance::onnx_text {
namespace {

constexpr int64_t period_of_extras = 7;

Tensor whole_range(const TensorLine& line, Random& random) {
  const int bits = line.type.packed_bits != 0 ? line.type.packed_bits : bit_width(line.type.dtype);
  if (bits > 8) return random_tensor(line.type.dtype, line.shape, random);
  const int64_t low = is_signed(line.type.dtype) ? -(1 << (bits - 1)) : 0;
  return whole_numbers(low, low + (1 << bits) - 1)(line.type.dtype, line.shape, 0, random);
}

Tensor mask(const TensorLine& line, Random& random) {
  Numbers numbers(element_count(line.shape));
  for (double& x : numbers) x = random.one_in(2) ? 1 : 0;
  const int64_t row = line.shape.empty() ? 1 : line.shape.back();
  for (int64_t start = 0; row > 1 && start < std::ssize(numbers); start += row) {
    const int64_t place = random.between(0, row - 1);
    numbers[start + place] = 1;
    numbers[start + (place + random.between(1, row - 1)) % row] = 0;
  }
  return tensor_of(line.type.dtype, line.shape, numbers);
}

Tensor distinct(const TensorLine& line, int64_t low, int64_t high, Random& random) {
  Ints pool(high - low + 1);
  std::iota(pool.begin(), pool.end(), low);
  return generated(line.type.dtype, line.shape, [&](int64_t i) {
    if (i % std::ssize(pool) == 0) random.shuffle(pool);
    return static_cast<double>(pool[i % std::ssize(pool)]);
  });
}

Tensor usual_elements(const TensorLine& line, Random& random) {
  const sw_dtype dtype = line.type.dtype;
  if (line.type.packed_bits != 0) return whole_range(line, random);
  if (dtype == SW_BOOL) return mask(line, random);
  if (is_float(dtype)) return random_tensor(dtype, line.shape, random);
  return whole_numbers(is_signed(dtype) ? -9 : 0, 9)(dtype, line.shape, 0, random);
}

Tensor without_extras(const TensorLine& line, Random& random) {
  const std::string& kind = line.data;
  const Numbers& given = line.arguments;
  const auto is = [&](const char* name, size_t count) {
    return kind == name && given.size() == count;
  };
  const auto from = [&](const Generator& generator) {
    return generator(line.type.dtype, line.shape, 0, random);
  };
  if (kind.empty()) return usual_elements(line, random);
  if (is("all", 0)) return whole_range(line, random);
  if (is("mask", 0)) return mask(line, random);
  if (is("special", 0)) return from(data::special().make);
  if (is("uniform", 2)) return from(uniformly(given[0], given[1]));
  if (kind == "=" && (!given.empty() || element_count(line.shape) == 0)) {
    return from(repeating(given));
  }
  if (kind == "normal" && given.size() <= 2) {
    return from(
        data::scaled("", given.empty() ? 1 : given[0], given.size() < 2 ? 0 : given[1]).make);
  }
  if (is("steps", 2)) {
    return generated(line.type.dtype, line.shape,
                     [&](int64_t i) { return given[0] + static_cast<double>(i) * given[1]; });
  }
  if (is("integers", 2) || is("distinct", 2) || is("indices", 1)) {
    const auto low = static_cast<int64_t>(kind == "indices" ? -given[0] : given[0]);
    const auto high = static_cast<int64_t>(kind == "indices" ? given[0] - 1 : given[1]);
    if (high < low) refuse("{} has no number from {} to {}", line.name, low, high);
    return kind == "distinct" ? distinct(line, low, high, random) : from(whole_numbers(low, high));
  }
  refuse("{} has the data \"{}\" with {} numbers, which is unknown", line.name, kind, given.size());
}

}  // namespace

Tensor elements_of(const TensorLine& line, Random& random) {
  return sprinkled(without_extras(line, random), value_list(line.type.dtype, line.extras),
                   period_of_extras, random);
}

onnx::Weight weight_of(const TensorLine& line, Random& random) {
  const Tensor elements = elements_of(line, random);
  const int bits = line.type.packed_bits;
  if (bits == 0) return onnx::Weight::of(elements);
  const Ints words = words_of(elements);
  Ints bytes((words.size() * bits + 7) / 8);
  for (size_t i = 0; i < words.size(); ++i) {
    bytes[i * bits / 8] |= (words[i] & ((1 << bits) - 1)) << (i * bits % 8);
  }
  return onnx::packed_weight(line.type.number, line.shape,
                             tensor_of_words(SW_U8, {std::ssize(bytes)}, bytes));
}

}  // namespace samewise::conformance::onnx_text
