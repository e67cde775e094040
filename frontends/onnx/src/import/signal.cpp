// Fourier transforms, their windows, and the mel scale.
#include <cmath>
#include <numbers>

#include "import/families.hpp"

namespace samewise::onnx {
namespace {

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

// The real and the imaginary part, which may be empty.
using Parts = std::array<Value, 2>;

// From a last axis that holds the real part, or both parts.
Parts complex_operand(const Call& call) {
  const Value x = widened(call.operand(0));
  require_rank(x, 2, "the signal");
  const int64_t parts = size_of(x, -1);
  if (parts != 1 && parts != 2) invalid("the signal's last axis has size {}, not 1 or 2", parts);
  return {pick(x, -1, 0), parts == 2 ? pick(x, -1, 1) : Value()};
}

// Each frequency stands for its mirror image too, but for those that are their own.
Value real_inverse(Parts half, int64_t n, int64_t axis) {
  const Value index = positions(half[0].graph(), n / 2 + 1, half[0].rank() - axis - 1);
  const Value is_single = equal(index, 0) | equal(index * 2, n);
  for (Value& part : half) {
    if (!part) continue;
    part = fit_axis(part, axis, n / 2 + 1);
    part = select(is_single, part, part * 2);
  }
  return fft(half[0], half[1], n, axis, true)[0];
}

// With the two parts along a new last axis.
Value spectrum(Call& call, const Parts& x, int64_t n, int64_t axis, bool is_inverse) {
  const auto [re, im] = fft(x[0], x[1], n, axis, is_inverse);
  const int64_t kept = call.flag("onesided") ? n / 2 + 1 : n;
  return stack({fit_axis(re, axis, kept), fit_axis(im, axis, kept)}, -1);
}

Values lower_dft(Call& call) {
  const Value given = call.operand(0);
  const Parts signal = complex_operand(call);
  const int64_t axis =
      resolve_axis(call.has(2) ? call.known_integer(2) : call.integer("axis", -2), given.rank());
  if (axis == given.rank() - 1) invalid("the last axis holds the parts of a number");
  const bool is_inverse = call.flag("inverse");
  const bool gives_reals = call.flag("onesided") && is_inverse;
  const int64_t size = size_of(given, axis);
  const int64_t usual = gives_reals ? checked_mul(size - 1, 2) : size;
  const int64_t n = table_length(call.has(1) ? call.known_integer(1) : usual, 1, "the length");
  const Value y = gives_reals ? expand_dims(real_inverse(signal, n, axis), -1)
                              : spectrum(call, signal, n, axis, is_inverse);
  return {cast(y, given.dtype())};
}

Values lower_stft(Call& call) {
  // Exporters also give a real signal without its last axis.
  const Value given = call.operand(0);
  Parts frames = given.rank() == 2 ? Parts{widened(given)} : complex_operand(call);
  const int64_t total = size_of(with_rank(frames[0], 2, "each part of the signal"), 1);
  const int64_t usual = call.has(2) ? size_of(call.operand(2), 0) : total;
  const int64_t n =
      table_length(call.has(3) ? call.known_integer(3) : usual, 1, "a frame's length");
  const int64_t step = call.known_integer(1);
  if (step < 1) invalid("frame_step is {}, but must be at least 1", step);
  if (n > total) invalid("a frame of {} is longer than the signal of {}", n, total);
  const Value places =
      positions(call.graph(), (total - n) / step + 1, 1) * step + positions(call.graph(), n);
  for (Value& part : frames) {
    if (part) part = gather(part, places, 1);
    if (part && call.has(2)) part = part * widened(with_shape(call.operand(2), {n}, "the window"));
  }
  return {cast(spectrum(call, frames, n, 2, false), given.dtype())};
}

Values computed_table(Call& call, const Shape& shape, const Reals& numbers) {
  const Value exact = call.graph().constant(Tensor::from_doubles(SW_F64, shape, numbers));
  return {cast(exact, call.dtype("output_datatype"))};
}

Values cosine_window(Call& call, double a0, double a1, double a2) {
  const int64_t size = table_length(call.known_integer(0), 0, "the size");
  const int64_t period = call.flag("periodic") ? size : size - 1;
  Reals numbers(size, 1);
  for (int64_t i = 0; i < size && period > 0; ++i) {
    numbers[i] = a0 - a1 * cos_of_turns(i, period) + a2 * cos_of_turns(2 * i, period);
  }
  return computed_table(call, {size}, numbers);
}

Values lower_hamming(Call& call) {
  return cosine_window(call, call.real("alpha", 25.0 / 46), call.real("beta", 21.0 / 46), 0);
}

// Triangles between the frequencies that evenly spaced mels fall into.
Values lower_mel_weight_matrix(Call& call) {
  const int64_t bands = table_length(call.known_integer(0), 0, "num_mel_bins");
  const int64_t length = table_length(call.known_integer(1), 1, "dft_length");
  const int64_t frequencies = length / 2 + 1;
  Reals weights(table_length(frequencies * bands, 0, "the matrix's size"));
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
      {"HannWindow", [](Call& c) { return cosine_window(c, 0.5, 0.5, 0); }, {0}},
      {"HammingWindow", lower_hamming, {0}},
      {"BlackmanWindow", [](Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }, {0}},
      {"MelWeightMatrix", lower_mel_weight_matrix, {0, 1, 2, 3, 4}},
  };
}

}  // namespace samewise::onnx
