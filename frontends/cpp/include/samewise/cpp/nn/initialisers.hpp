// The first values of weights.
#pragma once

#include <cmath>
#include <samewise/cpp/tensor.hpp>

namespace samewise::nn {

// Fans are read from the shape as PyTorch does: [out, in, taps...].
struct Initialiser {
  enum class Fan { none, in, in_and_out };

  double mean = 0;
  double spread = 0;  // A uniform's half-width, or a normal's deviation; over the root of the fan.
  Fan fan = Fan::none;
  bool is_normal = false;
};

namespace init {

inline Initialiser constant(double value) { return {value}; }
inline Initialiser uniform(double low, double high) { return {(low + high) / 2, (high - low) / 2}; }
inline Initialiser normal(double mean, double deviation) {
  return {mean, deviation, Initialiser::Fan::none, true};
}
// PyTorch's default: uniform within 1 / sqrt(fan in).
inline Initialiser fan_in_uniform() { return {0, 1, Initialiser::Fan::in}; }
// Keeps the variance through relu.
inline Initialiser he_uniform() { return {0, std::sqrt(6.0), Initialiser::Fan::in}; }
// Keras's default.
inline Initialiser glorot_uniform() { return {0, std::sqrt(6.0), Initialiser::Fan::in_and_out}; }

}  // namespace init

namespace detail {

// Gives each name its own sequence, so that a weight does not depend on which others exist.
inline uint64_t seed_for(uint64_t seed, std::string_view name) {
  uint64_t hash = 0;
  for (const unsigned char c : name) hash = (hash + c) * 0x100000001B3U;
  return seed + hash;
}

// SplitMix64, in [0, 1).
inline double next_uniform(uint64_t& state) {
  uint64_t z = state += 0x9E3779B97F4A7C15U;
  z = (z ^ z >> 30U) * 0xBF58476D1CE4E5B9U;
  z = (z ^ z >> 27U) * 0x94D049BB133111EBU;
  return static_cast<double>((z ^ z >> 31U) >> 11U) * 0x1p-53;
}

inline double fan_of(Initialiser::Fan fan, const Shape& shape) {
  if (fan == Initialiser::Fan::none || shape.empty()) return 1;
  const auto count = static_cast<double>(element_count(shape));
  const double in = count / static_cast<double>(shape[0]);
  if (fan == Initialiser::Fan::in) return in;
  return in + count / static_cast<double>(shape.size() > 1 ? shape[1] : 1);
}

// On the host, so that every backend starts from the same bits.
inline Tensor initial_tensor(const Initialiser& how, sw_dtype dtype, const Shape& shape,
                             uint64_t state) {
  Tensor tensor = Tensor::empty(dtype, shape);
  const int64_t total = tensor.count();
  if (total == 0) return tensor;
  const double spread = how.spread / std::sqrt(fan_of(how.fan, shape));
  constexpr int64_t block = 1024;
  double numbers[block];
  std::fill_n(numbers, block, how.mean);
  for (int64_t done = 0; done < total; done += block) {
    const int64_t count = std::min(block, total - done);
    for (int64_t i = 0; i < count && how.spread != 0; ++i) {
      const double u = next_uniform(state);
      const double unit = how.is_normal ? std::sqrt(-2 * std::log1p(-u)) *
                                              std::cos(6.283185307179586 * next_uniform(state))
                                        : 2 * u - 1;
      numbers[i] = how.mean + spread * unit;
    }
    check(sw_dtype_encode(dtype, numbers, count,
                          static_cast<std::byte*>(tensor.data()) + done * element_size(dtype)));
  }
  return tensor;
}

}  // namespace detail
}  // namespace samewise::nn
