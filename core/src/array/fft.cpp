// The discrete Fourier transform, built from matrix products on the real and imaginary parts.
#include <bit>
#include <cmath>
#include <numbers>
#include <optional>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

// A transform up to this length is one matrix product. A longer one is made of those.
constexpr int64_t longest_direct = 64;

// cos(2 pi turns / period), exact at the quarters and with the cosine's symmetries.
double cos_of_turns(int64_t turns, int64_t period) {
  turns = (turns % period + period) % period;
  const int64_t from_quarter = period - 4 * std::min(turns, period - turns);
  return std::sin(std::numbers::pi / 2 * static_cast<double>(from_quarter) /
                  static_cast<double>(period));
}

struct Complex {
  Term re;
  std::optional<Term> im = {};  // Empty for zero.

  template <class Change>
  Complex map(const Change& change) const {
    return {change(re), im ? std::optional(change(*im)) : std::nullopt};
  }
  Complex reshaped(const Ints& shape) const {
    return map([&](const Term& x) { return reshape(x, shape); });
  }
  Complex transposed() const { return map(matrix_transpose); }
  // With the last axis cut off, or extended with zeros.
  Complex fitted(int64_t length) const {
    const int64_t missing = length - re.shape().back();
    if (missing == 0) return *this;
    return map([&](const Term& x) {
      if (missing < 0) return slice(x, -1, 0, length);
      const Ints none(x.rank(), 0);
      return x.expansion().add(
          SW_OP_PAD, {x, x.expansion().filled({x.dtype(), {}}, 0)},
          {{"low", none}, {"high", joined(Ints(x.rank() - 1, 0), {missing})}, {"interior", none}});
    });
  }
};

// `product` is elementwise, or of matrices. b has both parts.
template <class Product>
Complex complex_product(const Complex& a, const Complex& b, const Product& product) {
  if (!a.im) return {product(a.re, b.re), product(a.re, *b.im)};
  return {product(a.re, b.re) - product(*a.im, *b.im), product(a.re, *b.im) + product(*a.im, b.re)};
}

Complex times(const Complex& a, const Complex& b) {
  return complex_product(a, b, [](const Term& x, const Term& y) { return x * y; });
}

// e^(2 pi i turns(row, column) / period), in the type of `like`.
template <class Turns>
Complex unit_roots(const Term& like, int64_t rows, int64_t columns, int64_t period,
                   const Turns& turns) {
  Floats re;
  Floats im;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t angle = turns(row, column) % period;
      re.push_back(cos_of_turns(angle, period));
      im.push_back(cos_of_turns(4 * angle - period, 4 * period));
    }
  }
  const Type type{like.dtype(), {rows, columns}};
  return {like.expansion().literal(type, re), like.expansion().literal(type, im)};
}

Complex fourier(const Complex& rows, int64_t sign);

// Bluestein's algorithm: a length with no small factor, as a convolution whose length is a power of
// 2.
Complex by_chirp(const Complex& rows, int64_t sign) {
  const int64_t n = rows.re.shape()[1];
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Complex chirp =
      unit_roots(rows.re, 1, n, 2 * n, [&](int64_t, int64_t j) { return sign * j * j; });
  const Complex kernel = unit_roots(rows.re, 1, padded, 2 * n, [&](int64_t, int64_t j) {
    const int64_t distance = std::min(j, padded - j);
    return -sign * distance * distance;
  });
  const Complex spectrum =
      times(fourier(times(rows, chirp).fitted(padded), -1), fourier(kernel, -1));
  return times(fourier(spectrum, 1).fitted(n), chirp).map([&](const Term& x) {
    return x / static_cast<double>(padded);
  });
}

// Transforms each row of a matrix, without scaling. `sign` is that of the exponent.
Complex fourier(const Complex& rows, int64_t sign) {
  const int64_t count = rows.re.shape()[0];
  const int64_t n = rows.re.shape()[1];
  const auto turns = [&](int64_t j, int64_t k) { return sign * j * k; };
  if (n <= longest_direct) {
    return complex_product(rows, unit_roots(rows.re, n, n, n, turns),
                           [](const Term& x, const Term& y) { return matmul(x, y); });
  }
  int64_t radix = longest_direct;
  while (n % radix != 0) --radix;
  if (radix == 1) return by_chirp(rows, sign);
  // Cooley-Tukey: transform the columns of a radix by rest matrix, apply the twiddle factors, and
  // transform its rows.
  const int64_t rest = n / radix;
  const Complex columns = rows.reshaped({count, radix, rest}).transposed();
  const Complex first = fourier(columns.reshaped({count * rest, radix}), sign);
  const Complex turned =
      times(first.reshaped({count, rest, radix}), unit_roots(rows.re, rest, radix, n, turns));
  const Complex second = fourier(turned.transposed().reshaped({count * radix, rest}), sign);
  return second.reshaped({count, radix, rest}).transposed().reshaped({count, n});
}

Terms fft(FunctionCall& call) {
  const sw_dtype dtype = call.operand(0).dtype();
  if (!is_float(dtype)) refuse("it is for floats, not ", dtype_text(dtype));
  const Terms parts = broadcast_all(call.operands());
  const int64_t axis = resolve_axis(call.integer("axis"), parts[0].rank());
  const int64_t n = call.integer_or("n", parts[0].shape()[axis]);
  if (n < 1) refuse("the length is ", n, ", but must be at least 1");
  check_table(n);
  const Complex given{parts[0], parts.size() == 2 ? std::optional(parts[1]) : std::nullopt};
  const Complex x =
      given.map([&](const Term& part) { return move_axis(part.widened(), axis, -1); }).fitted(n);
  const bool is_inverse = call.flag("inverse");
  const Complex y = fourier(x.reshaped({-1, n}), is_inverse ? 1 : -1).map([&](const Term& part) {
    const Term scaled = is_inverse ? part / static_cast<double>(n) : part;
    return cast(move_axis(reshape(scaled, x.re.shape()), -1, axis), dtype);
  });
  return {y.re, *y.im};
}

}  // namespace

FunctionDefs fft_functions() {
  return {
      {"fft(real, imaginary = None, n: int = None, axis: int = -1, *, inverse: bool = False) -> 2",
       "The two parts of the discrete Fourier transform of the first n elements along an axis, "
       "which zeros may extend. The inverse divides by n.",
       fft}};
}

}  // namespace samewise::core::array
