#include "simulator/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace samewise::cuda::simulator {
namespace {

using Sizes = std::vector<int64_t>;

float without_low_bits(float x, uint32_t increment, uint32_t mask) {
  return std::isnan(x) ? x : std::bit_cast<float>((std::bit_cast<uint32_t>(x) + increment) & mask);
}

double rounded_to(Precision precision, double x) {
  const auto single = static_cast<float>(x);
  switch (precision) {
    case Precision::f16: return static_cast<_Float16>(single);
    case Precision::bf16:
      return without_low_bits(single, 0x7FFFU + (std::bit_cast<uint32_t>(single) >> 16U & 1U),
                              0xFFFF0000U);
    case Precision::tf32: return without_low_bits(single, 0, 0xFFFFE000U);
    case Precision::f32: return single;
    default: return x;
  }
}

int size_of(Precision precision) {
  switch (precision) {
    case Precision::i8: return 1;
    case Precision::f16:
    case Precision::bf16: return 2;
    case Precision::f64: return 8;
    default: return 4;
  }
}

// An array in the host's view of device memory, visited with its axes in a given order.
class Elements {
 public:
  Elements(const Queue& queue, const Array& array, const Sizes& order) : type_(array.type) {
    int64_t reach = 1;
    for (const int64_t axis : order) {
      reach += (array.sizes[axis] - 1) * array.strides[axis];
      Sizes longer;
      longer.reserve(offsets_.size() * array.sizes[axis]);
      for (const int64_t offset : offsets_) {
        for (int64_t i = 0; i < array.sizes[axis]; ++i) {
          longer.push_back(offset + i * array.strides[axis]);
        }
      }
      offsets_ = std::move(longer);
    }
    base_ = queue.resolve(array.address, reach * size_of(type_));
  }

  size_t count() const { return offsets_.size(); }

  double get(size_t i) const {
    switch (type_) {
      case Precision::i8: return at<int8_t>(i);
      case Precision::f16: return at<_Float16>(i);
      case Precision::bf16: return std::bit_cast<float>(uint32_t{at<uint16_t>(i)} << 16U);
      case Precision::f32: return at<float>(i);
      default: return at<double>(i);
    }
  }

  void set(size_t i, double x) const {
    const auto single = static_cast<float>(rounded_to(type_, x));
    switch (type_) {
      // The manual does not say that a sum wraps.
      case Precision::i32:
        at<int32_t>(i) = static_cast<int32_t>(std::clamp<double>(x, INT32_MIN, INT32_MAX));
        break;
      case Precision::f16: at<_Float16>(i) = static_cast<_Float16>(single); break;
      case Precision::bf16: at<uint16_t>(i) = std::bit_cast<uint32_t>(single) >> 16U; break;
      case Precision::f32: at<float>(i) = single; break;
      default: at<double>(i) = x;
    }
  }

  template <class T>
  std::vector<T> factors(const Numerics& numerics) const {
    std::vector<T> all(count());
    for (size_t i = 0; i < all.size(); ++i) all[i] = rounded_to(numerics.inputs, get(i));
    return all;
  }

  // With a beta of 0 the old contents are not read.
  double scaled(size_t i, double sum, double alpha, double beta) const {
    return alpha * sum + (beta != 0 ? beta * get(i) : 0);
  }

 private:
  template <class T>
  T& at(size_t i) const {
    return reinterpret_cast<T*>(base_)[offsets_[i]];
  }

  Precision type_;
  Sizes offsets_ = {0};
  char* base_;
};

template <class T>
void add_multiple(T* __restrict sums, T factor, const T* __restrict row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * row[i];
}

template <class T>
void narrow_all(T* sums, int64_t count, Precision precision) {
  if (precision == Precision::f64) return;
  for (int64_t i = 0; i < count; ++i) sums[i] = rounded_to(precision, sums[i]);
}

template <class T>
void multiply_in(const Queue& queue, const Product& product, const Numerics& numerics) {
  const std::vector<T> a = Elements(queue, product.a, {0, 1, 2}).factors<T>(numerics);
  const std::vector<T> b = Elements(queue, product.b, {0, 1, 2}).factors<T>(numerics);
  const Elements c(queue, product.c, {0, 1, 2});
  std::vector<Elements> addends;
  for (const Array& addend : product.addends) addends.emplace_back(queue, addend, Sizes{0, 1, 2});
  const int64_t m = product.c.sizes[1];
  const int64_t n = product.c.sizes[2];
  const int64_t k = product.a.sizes[2];
  for (int64_t row = 0; row < product.c.sizes[0] * m; ++row) {
    std::vector<T> sums(n);
    for (int64_t i = 0; i < k; ++i) {
      add_multiple(sums.data(), a[row * k + i], &b[(row / m * k + i) * n], n);
      if (i == k / 2) narrow_all(sums.data(), n, numerics.partial_sums);
    }
    for (int64_t j = 0; j < n; ++j) {
      for (const Elements& addend : addends) {
        sums[j] += static_cast<T>(addend.get(row * n + j));
        if (numerics.rounds_twice) narrow_all(&sums[j], 1, product.c.type);
      }
      c.set(row * n + j, c.scaled(row * n + j, sums[j], product.alpha, product.beta));
    }
  }
}

// Calls visit(x, tap, y) with the numbers of the pixels and the tap of each pair that meets.
template <class Visit>
void for_each_tap(const Convolution& conv, const Visit& visit) {
  const auto& [x, w, y] = conv.arrays;
  const auto volume = [](const Array& a) { return a.sizes[2] * a.sizes[3] * a.sizes[4]; };
  for (int64_t out = 0; out < y.sizes[0] * volume(y); ++out) {
    for (int64_t tap = 0; tap < volume(w); ++tap) {
      int64_t in = out / volume(y) * volume(x);
      bool is_inside = true;
      for (int64_t i = 2, o = out, t = tap, step = 1; i >= 0; --i) {
        const int64_t at = o % y.sizes[2 + i] * conv.strides[i] - conv.pads[i] +
                           t % w.sizes[2 + i] * conv.dilations[i];
        is_inside = is_inside && at >= 0 && at < x.sizes[2 + i];
        in += at * step;
        step *= x.sizes[2 + i];
        o /= y.sizes[2 + i];
        t /= w.sizes[2 + i];
      }
      if (is_inside) visit(in, conv.flips ? volume(w) - 1 - tap : tap, out);
    }
  }
}

const Sizes channels_last = {0, 2, 3, 4, 1};

template <class T>
void finish(const Queue& queue, const Convolution& conv, const Numerics& numerics,
            std::vector<T>& sums, const Elements& result) {
  static int runs = 0;
  runs += numerics.varies ? 1 : 0;
  const double wobble =
      numerics.perturbs ? 1 + std::numeric_limits<T>::epsilon() * (1 + runs % 2) : 1;
  narrow_all(sums.data(), sums.size(), numerics.partial_sums);
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = result.scaled(i, sums[i] * wobble, conv.alpha, conv.beta);
  }
  for (Array addend : conv.addends) {
    for (size_t axis = 0; axis < 5; ++axis) addend.strides[axis] *= addend.sizes[axis] > 1 ? 1 : 0;
    addend.sizes = conv.arrays[Convolution::y].sizes;
    const Elements terms(queue, addend, channels_last);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<T>(terms.get(i));
    if (numerics.rounds_twice) narrow_all(sums.data(), sums.size(), addend.type);
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    if (numerics.loses_minus_infinity && sums[i] == -INFINITY) sums[i] = 0;
    const bool is_spared = std::isnan(sums[i]) && conv.relu_keeps_nan && !numerics.relu_drops_nan;
    result.set(i,
               !conv.relu || is_spared ? sums[i] : std::fmin(std::fmax(sums[i], 0), conv.ceiling));
  }
}

template <class T>
void convolve_in(const Queue& queue, const Convolution& conv, const Numerics& numerics) {
  const std::array<Elements, 3> elements = {Elements(queue, conv.arrays[0], channels_last),
                                            Elements(queue, conv.arrays[1], {2, 3, 4, 1, 0}),
                                            Elements(queue, conv.arrays[2], channels_last)};
  std::array<std::vector<T>, 3> numbers;
  for (int role = 0; role < 3; ++role) {
    numbers[role] = role == conv.result ? std::vector<T>(elements[role].count())
                                        : elements[role].factors<T>(numerics);
  }
  const int64_t all_channels = conv.arrays[Convolution::x].sizes[1];
  const int64_t all_filters = conv.arrays[Convolution::w].sizes[0];
  const int64_t channels = conv.arrays[Convolution::w].sizes[1];
  const int64_t groups = all_channels / channels;
  const int64_t filters = all_filters / groups;
  for_each_tap(conv, [&](int64_t in, int64_t tap, int64_t out) {
    for (int64_t group = 0; group < groups; ++group) {
      T* y = &numbers[Convolution::y][out * all_filters + group * filters];
      for (int64_t c = 0; c < channels; ++c) {
        T& x = numbers[Convolution::x][in * all_channels + group * channels + c];
        T* w = &numbers[Convolution::w][(tap * channels + c) * all_filters + group * filters];
        if (conv.result == Convolution::y) {
          add_multiple(y, x, w, filters);
          if (numerics.mixes_groups && group + 1 < groups) y[filters] += 0 * x;
        } else if (conv.result == Convolution::w) {
          add_multiple(w, x, y, filters);
        } else {
          for (int64_t f = 0; f < filters; ++f) x += y[f] * w[f];
        }
      }
    }
  });
  finish(queue, conv, numerics, numbers[conv.result], elements[conv.result]);
}

}  // namespace

float truncated(double x) {
  const auto nearest = static_cast<float>(x);
  return std::isfinite(nearest) && std::abs(nearest) > std::abs(x) ? std::nextafter(nearest, 0.0F)
                                                                   : nearest;
}

void compute(const Queue& queue, const Product& product, const Numerics& numerics) {
  if (numerics.sums == Precision::f64) return multiply_in<double>(queue, product, numerics);
  multiply_in<float>(queue, product, numerics);
}

void compute(const Queue& queue, const Convolution& convolution, const Numerics& numerics) {
  if (numerics.sums == Precision::f64) return convolve_in<double>(queue, convolution, numerics);
  convolve_in<float>(queue, convolution, numerics);
}

}  // namespace samewise::cuda::simulator
