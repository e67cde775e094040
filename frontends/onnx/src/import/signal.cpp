// Fourier transforms, their windows, and the mel scale.
#include <bit>
#include <cmath>
#include <numbers>

#include "import/axes.hpp"
#include "import/families.hpp"

namespace samewise::onnx {
namespace {

// A transform up to this length is one matrix product. A longer one is made of those.
constexpr int64_t longest_direct = 64;
// Tables are computed while tracing, so a wrong length must not exhaust the memory.
constexpr int64_t longest_table = int64_t{1} << 26;

int64_t table_length(int64_t length, int64_t least, std::string_view role) {
  if (length < least) invalid("{} is {}, but must be at least {}", role, length, least);
  if (length > longest_table) unsupported("{} is {}; the limit is {}", role, length, longest_table);
  return length;
}

// cos(2 pi turns / period), exact at the quarters and with the cosine's symmetries.
double cos_of_turns(int64_t turns, int64_t period) {
  turns = (turns % period + period) % period;
  const int64_t from_quarter = period - 4 * std::min(turns, period - turns);
  return std::sin(std::numbers::pi / 2 * static_cast<double>(from_quarter) /
                  static_cast<double>(period));
}

struct Complex {
  Value re;
  Value im = {};  // Empty for zero.

  template <class Change>
  Complex map(const Change& change) const {
    return {change(re), im ? change(im) : Value()};
  }
  Complex reshaped(const Shape& shape) const {
    return map([&](const Value& x) { return reshape(x, shape); });
  }
  Complex transposed() const {
    return map([](const Value& x) { return move_axis(x, -1, -2); });
  }
  Complex fitted(int64_t length) const {
    return map([&](const Value& x) { return fit_axis(x, -1, length); });
  }
};

// `product` is elementwise, or of matrices. b has both parts.
template <class Product>
Complex complex_product(const Complex& a, const Complex& b, const Product& product) {
  if (!a.im) return {product(a.re, b.re), product(a.re, b.im)};
  return {product(a.re, b.re) - product(a.im, b.im), product(a.re, b.im) + product(a.im, b.re)};
}

Complex times(const Complex& a, const Complex& b) {
  return complex_product(a, b, [](const Value& x, const Value& y) { return x * y; });
}

// e^(2 pi i turns(row, column) / period), in the type of `like`.
template <class Turns>
Complex unit_roots(const Value& like, int64_t rows, int64_t columns, int64_t period,
                   const Turns& turns) {
  std::vector<double> re;
  std::vector<double> im;
  re.reserve(rows * columns);
  im.reserve(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t angle = turns(row, column) % period;
      re.push_back(cos_of_turns(angle, period));
      im.push_back(cos_of_turns(4 * angle - period, 4 * period));
    }
  }
  const auto table = [&](const std::vector<double>& numbers) {
    return like.graph().constant(Tensor::from_doubles(like.dtype(), {rows, columns}, numbers));
  };
  return {table(re), table(im)};
}

Complex fourier(const Complex& rows, int64_t sign);

// Bluestein's: a length with no small factor, as a convolution whose length is a power of 2.
Complex by_chirp(const Complex& rows, int64_t sign) {
  const int64_t n = size_of(rows.re, 1);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Complex chirp =
      unit_roots(rows.re, 1, n, 2 * n, [&](int64_t, int64_t j) { return sign * j * j; });
  const Complex kernel = unit_roots(rows.re, 1, padded, 2 * n, [&](int64_t, int64_t j) {
    const int64_t distance = std::min(j, padded - j);
    return -sign * distance * distance;
  });
  const Complex spectrum =
      times(fourier(times(rows, chirp).fitted(padded), -1), fourier(kernel, -1));
  return times(fourier(spectrum, 1).fitted(n), chirp).map([&](const Value& x) {
    return x / padded;
  });
}

// Transforms each row of a matrix, without scaling. `sign` is that of the exponent.
Complex fourier(const Complex& rows, int64_t sign) {
  const int64_t count = size_of(rows.re, 0);
  const int64_t n = size_of(rows.re, 1);
  const auto turns = [&](int64_t j, int64_t k) { return sign * j * k; };
  if (n <= longest_direct) {
    return complex_product(rows, unit_roots(rows.re, n, n, n, turns),
                           [](const Value& x, const Value& y) { return matmul(x, y); });
  }
  int64_t radix = longest_direct;
  while (n % radix != 0) --radix;
  if (radix == 1) return by_chirp(rows, sign);
  // Cooley and Tukey's: transform the columns of a radix by rest matrix, turn, and then its rows.
  const int64_t rest = n / radix;
  const Complex columns = rows.reshaped({count, radix, rest}).transposed();
  const Complex first = fourier(columns.reshaped({count * rest, radix}), sign);
  const Complex turned =
      times(first.reshaped({count, rest, radix}), unit_roots(rows.re, rest, radix, n, turns));
  const Complex second = fourier(turned.transposed().reshaped({count * radix, rest}), sign);
  return second.reshaped({count, radix, rest}).transposed().reshaped({count, n});
}

Complex along_last_axis(const Complex& x, int64_t sign) {
  const Complex rows = x.map([](const Value& part) { return as_matrix(part, part.rank() - 1); });
  return fourier(rows, sign).reshaped(x.re.shape());
}

// From a last axis that holds the real part, or both parts.
Complex complex_operand(const Call& call) {
  const Value x = widened(call.operand(0));
  require_rank(x, 2, "the signal");
  const int64_t parts = size_of(x, -1);
  if (parts != 1 && parts != 2) invalid("the signal's last axis has size {}, not 1 or 2", parts);
  return {pick(x, -1, 0), parts == 2 ? pick(x, -1, 1) : Value()};
}

// Each frequency stands for its mirror image too, but for those that are their own.
Value real_inverse(const Complex& half, int64_t n) {
  const Value index = positions(half.re.graph(), n);
  const Value is_single = equal(index, 0) | equal(index * 2, n);
  const Complex spectrum = half.fitted(n / 2 + 1).fitted(n).map(
      [&](const Value& x) { return select(is_single, x, x * 2); });
  return along_last_axis(spectrum, 1).re / n;
}

Values lower_dft(Call& call) {
  const Value given = call.operand(0);
  const Complex signal = complex_operand(call);
  const int64_t axis =
      resolve_axis(call.has(2) ? call.known_integer(2) : call.integer("axis", -2), given.rank());
  if (axis == given.rank() - 1) invalid("the last axis holds the parts of a number");
  const Complex x = signal.map([&](const Value& part) { return move_axis(part, axis, -1); });
  const bool is_inverse = call.flag("inverse");
  const bool is_onesided = call.flag("onesided");
  const int64_t size = size_of(given, axis);
  const int64_t usual = is_inverse && is_onesided ? checked_mul(size - 1, 2) : size;
  const int64_t n = table_length(call.has(1) ? call.known_integer(1) : usual, 1, "the length");
  Value y;
  if (is_inverse && is_onesided) {
    y = insert_axis(real_inverse(x, n), -1);
  } else {
    const Complex spectrum =
        along_last_axis(x.fitted(n), is_inverse ? 1 : -1).fitted(is_onesided ? n / 2 + 1 : n);
    y = stack_last({spectrum.re, spectrum.im});
    if (is_inverse) y = y / n;
  }
  return {cast(move_axis(y, -2, axis), given.dtype())};
}

Values lower_stft(Call& call) {
  // Exporters also give a real signal without its last axis.
  const Value given = call.operand(0);
  const Complex signal = given.rank() == 2 ? Complex{widened(given)} : complex_operand(call);
  const int64_t total = size_of(with_rank(signal.re, 2, "each part of the signal"), 1);
  const int64_t usual = call.has(2) ? size_of(call.operand(2), 0) : total;
  const int64_t n =
      table_length(call.has(3) ? call.known_integer(3) : usual, 1, "a frame's length");
  const int64_t step = call.known_integer(1);
  if (step < 1) invalid("frame_step is {}, but must be at least 1", step);
  if (n > total) invalid("a frame of {} is longer than the signal of {}", n, total);
  const Value places =
      positions(call.graph(), (total - n) / step + 1, 1) * step + positions(call.graph(), n);
  const Complex frames = signal.map([&](const Value& part) {
    const Value read = gather(part, places, 1);
    return call.has(2) ? read * widened(with_shape(call.operand(2), {n}, "the window")) : read;
  });
  const Complex y = along_last_axis(frames, -1).fitted(call.flag("onesided") ? n / 2 + 1 : n);
  return {cast(stack_last({y.re, y.im}), given.dtype())};
}

Values computed_table(Call& call, const Shape& shape, const std::vector<double>& numbers) {
  const Value exact = call.graph().constant(Tensor::from_doubles(SW_F64, shape, numbers));
  return {cast(exact, call.dtype("output_datatype"))};
}

Values cosine_window(Call& call, double a0, double a1, double a2) {
  const int64_t size = table_length(call.known_integer(0), 0, "the size");
  const int64_t period = call.flag("periodic") ? size : size - 1;
  std::vector<double> numbers(size, 1);
  for (int64_t i = 0; i < size && period > 0; ++i) {
    numbers[i] = a0 - a1 * cos_of_turns(i, period) + a2 * cos_of_turns(2 * i, period);
  }
  return computed_table(call, {size}, numbers);
}

Values lower_hann(Call& call) { return cosine_window(call, 0.5, 0.5, 0); }
Values lower_hamming(Call& call) {
  return cosine_window(call, call.real("alpha", 25.0 / 46), call.real("beta", 21.0 / 46), 0);
}
Values lower_blackman(Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }

// Triangles between the frequencies that evenly spaced mels fall into.
Values lower_mel_weight_matrix(Call& call) {
  const int64_t bands = table_length(call.known_integer(0), 0, "num_mel_bins");
  const int64_t length = table_length(call.known_integer(1), 1, "dft_length");
  const int64_t frequencies = length / 2 + 1;
  std::vector<double> weights(table_length(frequencies * bands, 0, "the matrix's size"));
  const double rate = call.known_real(2);
  const auto mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double lowest = mel(call.known_real(3));
  const double step = (mel(call.known_real(4)) - lowest) / static_cast<double>(bands + 2);
  Ints corners;
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double hertz = 700 * (std::pow(10, (lowest + static_cast<double>(i) * step) / 2595) - 1);
    const double corner = std::floor(static_cast<double>(length + 1) * hertz / rate);
    if (!(corner >= 0 && corner < static_cast<double>(frequencies) && step >= 0)) {
      invalid("the edges must rise, and lie between 0 and half the sample rate");
    }
    corners.push_back(static_cast<int64_t>(corner));
  }
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = corners[band + 1];
    for (int64_t f = corners[band]; f <= corners[band + 2]; ++f) {
      const int64_t foot = corners[f < peak ? band : band + 2];
      weights[f * bands + band] = f == peak ? 1
                                            : static_cast<double>(std::abs(f - foot)) /
                                                  static_cast<double>(std::abs(peak - foot));
    }
  }
  return computed_table(call, {frequencies, bands}, weights);
}

}  // namespace

Lowerings signal_lowerings() {
  return {
      {"DFT", lower_dft, {1, 2}},
      {"STFT", lower_stft, {1, 3}},
      {"HannWindow", lower_hann, {0}},
      {"HammingWindow", lower_hamming, {0}},
      {"BlackmanWindow", lower_blackman, {0}},
      {"MelWeightMatrix", lower_mel_weight_matrix, {0, 1, 2, 3, 4}},
  };
}

}  // namespace samewise::onnx
