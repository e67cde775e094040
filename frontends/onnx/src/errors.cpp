#include "errors.hpp"

#include <fmt/ranges.h>

namespace samewise::onnx {

void raise(sw_status status, fmt::string_view format, fmt::format_args arguments) {
  throw Error(status, fmt::vformat(format, arguments));
}

std::string list_text(const Ints& numbers) {
  constexpr size_t most = 2 * SW_MAX_RANK;
  const auto shown = std::span(numbers).first(std::min(numbers.size(), most));
  const auto more =
      numbers.size() > most ? fmt::format(", and {} more", numbers.size() - most) : "";
  return fmt::format("[{}{}]", fmt::join(shown, ", "), more);
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) invalid("the size {} + {} is too large", a, b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) invalid("the size {} * {} is too large", a, b);
  return product;
}

int64_t checked_bytes(sw_dtype dtype, const Shape& shape) {
  if (shape.size() > SW_MAX_RANK) {
    unsupported("the rank is {}, and the limit is {}", shape.size(), SW_MAX_RANK);
  }
  int64_t bytes = element_size(dtype);
  for (const int64_t size : shape) {
    if (size < 0) invalid("the shape {} has a negative size", list_text(shape));
    bytes = checked_mul(bytes, size);
  }
  return bytes;
}

}  // namespace samewise::onnx
