#include "conformance/judge/numbers.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstring>

namespace samewise::conformance {
namespace {

double power_of_two(int exponent) {
  if (exponent < -1022) return std::ldexp(1.0, exponent);
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52U);
}

std::string nested_text(const Tensor& tensor, size_t axis, int64_t& next) {
  if (axis == tensor.view().rank) return element_text(tensor, next++);
  std::string text = "[";
  for (int64_t i = 0; i < tensor.view().shape[axis]; ++i) {
    text += (i == 0 ? "" : ", ") + nested_text(tensor, axis + 1, next);
  }
  return text + "]";
}

}  // namespace

Format Format::of(sw_dtype dtype) {
  switch (dtype) {
    case SW_F16: return {11, -14, 65504};
    case SW_BF16: return {8, -126, 0x1.fep127};
    case SW_F32: return {24, -126, std::numeric_limits<float>::max()};
    case SW_F8E4M3FN: return {4, -6, 448};
    case SW_F8E5M2: return {3, -14, 57344};
    default: return {53, -1022, std::numeric_limits<double>::max()};
  }
}

double Format::spacing(double x) const {
  const double size = std::abs(x) < max ? std::abs(x) : max;
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(size) >> 52U) - 1023;
  return power_of_two(std::max(exponent, min_exponent) - precision + 1);
}

double Format::nearest(double x) const {
  if (precision == 53) return x;
  // Adding a number whose spacing in f64 is this format's spacing at x does the rounding.
  const double shift = spacing(x) * 0x1p52;
  const double size = (std::abs(x) + shift) - shift;
  return std::copysign(size > max ? infinity : size, x);
}

double Format::down(double x) const {
  if (x > max) return x == infinity ? x : max;
  const double near = nearest(x);
  return near > x ? nearest(near - spacing(x)) : near;
}

double lowest(sw_dtype dtype) {
  if (is_float(dtype)) return -Format::of(dtype).max;
  return is_signed(dtype) ? -power_of_two(bit_width(dtype) - 1) : 0;
}

double highest(sw_dtype dtype) {
  if (is_float(dtype)) return Format::of(dtype).max;
  return dtype == SW_BOOL ? 1 : power_of_two(bit_width(dtype) - (is_signed(dtype) ? 1 : 0)) - 1;
}

Numbers numbers_of(const Tensor& tensor) {
  const Tensor plain = tensor.plain();
  if (plain.dtype() == SW_F64) return plain.to_vector<double>();
  if (plain.dtype() != SW_F32) return plain.to_doubles();
  const std::span<const float> elements = plain.elements<const float>();
  return {elements.begin(), elements.end()};
}

Tensor tensor_of(sw_dtype dtype, const Shape& shape, const Numbers& numbers) {
  if (dtype == SW_F64) return Tensor::of(shape, numbers);
  if (dtype == SW_F32) return Tensor::of(shape, std::vector<float>(numbers.begin(), numbers.end()));
  return Tensor::from_doubles(dtype, shape, numbers);
}

Ints words_of(const Tensor& tensor) {
  const Tensor plain = tensor.plain();
  const int64_t size = element_size(plain.dtype());
  const int64_t spare = is_signed(plain.dtype()) ? 64 - 8 * size : 0;
  const auto* bytes = static_cast<const std::byte*>(plain.data());
  Ints words(plain.count());
  for (int64_t& word : words) {
    std::memcpy(&word, bytes, size);
    word = word << spare >> spare;
    bytes += size;
  }
  return words;
}

Tensor tensor_of_words(sw_dtype dtype, const Shape& shape, const Ints& words) {
  Tensor tensor = Tensor::empty(dtype, shape);
  auto* bytes = static_cast<std::byte*>(tensor.data());
  const int64_t size = element_size(dtype);
  const int64_t count = tensor.count();
  for (int64_t i = 0; i < count; ++i) std::memcpy(bytes + i * size, &words.at(i), size);
  return tensor;
}

Tensor picked(const Tensor& tensor, const Shape& shape, const Ints& indices) {
  const Ints all = words_of(tensor);
  Ints words;
  for (const int64_t index : indices) words.push_back(all.at(index));
  return tensor_of_words(tensor.dtype(), shape, words);
}

Tensor strided_copy(const Tensor& tensor, const Shape& shape, const Ints& steps, int64_t origin) {
  if (element_count(shape) == 0) return Tensor::empty(tensor.dtype(), shape);
  const Tensor plain = tensor.plain();
  auto* first = static_cast<std::byte*>(plain.data()) + origin * element_size(plain.dtype());
  return Tensor::wrap(plain.dtype(), shape, steps, first).copy();
}

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Ints coordinates(const Shape& shape, int64_t index) {
  Ints place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    place[axis] = index % shape[axis];
  }
  return place;
}

std::string number_text(sw_dtype dtype, double x) {
  if (std::isnan(x)) return "NaN";
  if (x == std::trunc(x) && std::abs(x) < 1e10) return fmt::format("{:.0f}", x);
  if (dtype == SW_F64) return fmt::format("{}", x);
  return fmt::format("{}", static_cast<float>(x));
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const Tensor element = strided_copy(tensor, {}, {}, index);
  const sw_dtype dtype = tensor.dtype();
  if (is_float(dtype)) return number_text(dtype, numbers_of(element)[0]);
  const int64_t word = words_of(element)[0];
  if (dtype == SW_BOOL && word <= 1) return word == 0 ? "false" : "true";
  return dtype == SW_U64 ? std::to_string(static_cast<uint64_t>(word)) : std::to_string(word);
}

std::string tensor_text(const Tensor& tensor, int64_t limit) {
  if (tensor.count() > limit || tensor.count() == 0) {
    return dtype_name(tensor.dtype()) + "[" + shape_text(tensor.shape()) + "]";
  }
  int64_t next = 0;
  return nested_text(tensor.plain(), 0, next);
}

}  // namespace samewise::conformance
