#include "conformance/conversion/causes/storage.hpp"

#include "conformance/causes/nearby/program.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

Tensor decoded(const Tensor& given) {
  const Tensor tensor = given.plain();
  const Tensor result = Tensor::empty(SW_F32, tensor.shape());
  float* out = result.elements<float>().data();
  const int64_t count = tensor.count();
  if (tensor.dtype() == SW_I8) {
    std::copy_n(static_cast<const int8_t*>(tensor.data()), count, out);
  } else if (tensor.dtype() == SW_U8) {
    std::copy_n(static_cast<const uint8_t*>(tensor.data()), count, out);
  } else {
    const auto* bytes = static_cast<const std::byte*>(tensor.data());
    Numbers chunk(4096);
    for (int64_t first = 0; first < count; first += std::ssize(chunk)) {
      const int64_t size = std::min(std::ssize(chunk), count - first);
      check(sw_dtype_decode(tensor.dtype(), bytes + first * element_size(tensor.dtype()), size,
                            chunk.data()));
      std::copy_n(chunk.begin(), size, out + first);
    }
  }
  return result;
}

// Tools clamp what f16 cannot hold to its limit, or to 10000.
bool is_clamped(double stored, double right, double limit) {
  return stored * right > 0 && ((std::abs(stored) == 1e4 && std::abs(right) > 1e4) ||
                                (std::abs(stored) >= limit && std::abs(right) > limit));
}

}  // namespace

Tensor floats_of(const Tensor& tensor) {
  return tensor.dtype() == SW_F32 ? tensor.plain() : decoded(tensor);
}

Tensor codes_of(const onnx::Weight& weight) {
  if (weight.dtype != 0) return decoded(weight.constant.read());
  const std::string& type = weight.foreign_type;
  if (!type.ends_with("INT4") && !type.ends_with("INT2")) nearby::does_not_apply();
  const int bits = type.back() - '0';
  const int sign = type.starts_with('U') ? 0 : 1 << (bits - 1);
  const Tensor packed = weight.constant.read();
  const auto* bytes = static_cast<const uint8_t*>(packed.data());
  const Tensor result = Tensor::empty(SW_F32, weight.shape);
  int64_t bit = 0;
  for (float& x : result.elements<float>()) {
    x = static_cast<float>((((bytes[bit / 8] >> (bit % 8)) & ((1 << bits) - 1)) ^ sign) - sign);
    bit += bits;
  }
  return result;
}

Ints sample_of(int64_t count) {
  constexpr int64_t most = 16384;
  constexpr int64_t large_prime = 2654435761;
  Ints indices(std::min(count, most));
  for (int64_t i = 0; i < std::ssize(indices); ++i)
    indices[i] = count > most ? i * large_prime % count : i;
  return indices;
}

double mean_magnitude(const Tensor& floats) {
  const std::span<const float> x = span_of(floats);
  const Ints sample = sample_of(std::ssize(x));
  double sum = 0;
  for (const int64_t i : sample) sum += std::isfinite(x[i]) ? std::abs(x[i]) : 0;
  return sum / static_cast<double>(std::max<size_t>(sample.size(), 1));
}

void Storage::lay_along(const Shape& shape, int64_t axis) {
  if (zero_points.size() <= 1)
    zero_points.resize(scales.size(), zero_points.empty() ? 0 : zero_points[0]);
  if (scales.size() == 1) scales.resize(zero_points.size(), scales[0]);
  if (scales.size() != zero_points.size() || scales.empty()) nearby::does_not_apply();
  if (scales.size() == 1) return;
  if (axis < 0) axis += std::ssize(shape);
  if (axis < 0 || axis >= std::ssize(shape) || element_count(shape) == 0) nearby::does_not_apply();
  size = shape[axis];
  inner = dense_strides(shape)[axis];
  if (scale_index(element_count(shape) - 1) + 1 != scales.size()) nearby::does_not_apply();
}

size_t Storage::scale_index(int64_t element) const {
  if (scales.size() <= 1) return 0;
  const int64_t index = element / inner % size;
  if (block <= 0) return index;
  const int64_t blocks = (size + block - 1) / block;
  return (element / inner / size * blocks + index / block) * inner + element % inner;
}

void Storage::dequantise(const Tensor& codes) const {
  float* x = codes.elements<float>().data();
  const double* scale = scales.data();
  const double* zero = zero_points.data();
  all_of(codes.count(), [&](int64_t i, size_t k) {
    x[i] = static_cast<float>((x[i] - zero[k]) * scale[k]);
    return true;
  });
}

double Storage::typical_step() const {
  double sum = 0;
  for (const double scale : scales) sum += scale * scale;
  return bits > 0 ? std::sqrt(sum / static_cast<double>(scales.size())) : 0;
}

double Storage::noise(double magnitude) const {
  return typical_step() / std::sqrt(12.0) +
         (is_narrow(dtype) ? Format::of(dtype).roundoff() * magnitude : 0);
}

bool Storage::for_strays(const Tensor& stored, const Tensor& right, double slack,
                         const std::function<bool(int64_t, size_t)>& visit) const {
  const float* x = span_of(stored).data();
  const float* y = span_of(right).data();
  const Format format = Format::of(is_narrow(dtype) ? dtype : sw_dtype{SW_F32});
  const double relative = std::max(2 * format.roundoff(), 2e-6);
  // Tools raise what is smaller to 1e-7, which is two of f16's smallest steps.
  const double least = 4.2 * format.roundoff() * format.tiny();
  // A whole step, since a symmetric quantiser clips one end by that much.
  Numbers limits = mapped(
      scales, [&](double scale) { return slack + std::abs(scale) * (bits > 0 ? 1.01 : least); });
  if (limits.empty()) limits = {slack + least};
  const double* limit = limits.data();
  const bool may_be_clamped = is_narrow(dtype);
  return all_of(stored.count(), [&](int64_t i, size_t k) {
    const double error = std::abs(double{x[i]} - y[i]);
    return x[i] == y[i] || (error <= limit[k] + relative * std::abs(y[i]) && error < infinity) ||
           (may_be_clamped && is_clamped(x[i], y[i], format.max)) || visit(i, k);
  });
}

}  // namespace samewise::conformance::conversion::causes
