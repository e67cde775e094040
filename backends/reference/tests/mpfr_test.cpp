// Functions, arithmetic and casts against MPFR.
#include <mpfr.h>

#include <cmath>
#include <cstring>
#include <random>

#include "array.hpp"

namespace samewise::reference_tests {
namespace {

class Big {
 public:
  explicit Big(long double x = 0, int digits = 128) {
    mpfr_init2(value_, digits);
    mpfr_set_ld(value_, x, MPFR_RNDN);
  }
  Big(const Big&) = delete;
  Big& operator=(const Big&) = delete;
  ~Big() { mpfr_clear(value_); }

  mpfr_ptr get() { return value_; }

 private:
  mpfr_t value_;
};

struct Format {
  sw_dtype dtype;
  int digits;
  int least_exponent;  // Of the smallest subnormal number.
  double largest;

  // The exponent of the spacing at x, which is finite.
  long spacing_at(mpfr_ptr x) const {
    return mpfr_zero_p(x) ? least_exponent
                          : std::max<long>(mpfr_get_exp(x) - digits, least_exponent);
  }

  // Rounds half to even, and overflows to infinity.
  double nearest(mpfr_ptr x) const {
    if (mpfr_regular_p(x)) {
      const long spacing = spacing_at(x);
      mpfr_mul_2si(x, x, -spacing, MPFR_RNDN);
      mpfr_roundeven(x, x);
      mpfr_mul_2si(x, x, spacing, MPFR_RNDN);
    }
    const double rounded = mpfr_get_d(x, MPFR_RNDN);
    return std::abs(rounded) > largest ? std::copysign(INFINITY, rounded) : rounded;
  }
};

constexpr Format f8e4m3fn{SW_F8E4M3FN, 4, -9, 448};
constexpr Format f8e5m2{SW_F8E5M2, 3, -16, 57344};
constexpr Format f16{SW_F16, 11, -24, 65504};
constexpr Format bf16{SW_BF16, 8, -133, 0x1.fep127};
constexpr Format f32{SW_F32, 24, -149, 0x1.fffffep127};
constexpr Format f64{SW_F64, 53, -1074, 0x1.fffffffffffffp1023};

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// Every `step`-th pattern of an 8-bit or 16-bit type.
Array patterns(sw_dtype dtype, int64_t step = 1) {
  const int64_t size = element_size(dtype);
  const Tensor x = Tensor::empty(dtype, {(int64_t{1} << (8 * size)) / step});
  for (int64_t i = 0, count = x.count(); i < count; ++i) {
    const int64_t pattern = i * step;
    std::memcpy(static_cast<char*>(x.data()) + i * size, &pattern, size);
  }
  return x;
}

// Hard cases, and seeded numbers of ordinary and of every magnitude.
Array samples(const Format& format, uint32_t seed, int count = 400) {
  std::vector<double> numbers = {NAN};
  for (const double x :
       {0.0, 1.0, 2.0, 0.5, HUGE_VAL, format.largest, std::ldexp(1.0, format.least_exponent),
        1 - std::ldexp(1.0, -format.digits), 1 + std::ldexp(2.0, -format.digits), M_PI, M_PI / 2,
        88.72, 89.4, 103.9, 709.7, 710.4, 745.1, 0x1.6ac5b262ca1ffp849, 0x1.f37c8ap95}) {
    numbers.insert(numbers.end(), {x, -x});
  }
  std::mt19937_64 random(seed);
  const int exponents = std::ilogb(format.largest) + 1 - format.least_exponent;
  for (int i = 0; i < count; ++i) {
    const double fraction = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
    const auto any = static_cast<int>(random() % exponents);
    numbers.push_back(std::ldexp(fraction, i % 2 == 0 ? any % 6 : any + format.least_exponent));
  }
  std::shuffle(numbers.begin(), numbers.end(), random);
  return Tensor::from_doubles(format.dtype, {std::ssize(numbers)}, numbers);
}

using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
using Binary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

// Checks that each result is the nearest number to truth(i, out), or within `ulps` of it.
template <class Truth>
void check_results(const Array& y, const Format& format, double ulps, const Truth& truth) {
  const std::vector<double> results = y.tensor.to_doubles();
  Big exact(0, format.digits * 2 + 24);
  Big error;
  for (size_t i = 0; i < results.size(); ++i) {
    truth(i, exact.get());
    mpfr_sub_d(error.get(), exact.get(), results[i], MPFR_RNDN);
    double off = INFINITY;
    if (mpfr_regular_p(exact.get())) {
      mpfr_mul_2si(error.get(), error.get(), -format.spacing_at(exact.get()), MPFR_RNDN);
      off = std::abs(mpfr_get_d(error.get(), MPFR_RNDN));
    }
    const double nearest = format.nearest(exact.get());
    if (same(results[i], nearest) || (results[i] != nearest && off <= ulps)) continue;
    FAIL("element " << i << " of " << dtype_name(format.dtype) << " is " << results[i] << ", "
                    << off << " ULP from " << nearest);
  }
  SUCCEED();
}

void check_unary(sw_op op, Unary truth, const Array& x, const Format& format, double ulps,
                 const Attributes& attributes = {}) {
  INFO(sw_op_by_id(op)->name);
  const std::vector<double> inputs = x.tensor.to_doubles();
  Big input(0, 64);
  check_results(run(op, {x}, attributes), format, ulps, [&](size_t i, mpfr_ptr out) {
    mpfr_set_d(input.get(), inputs[i], MPFR_RNDN);
    truth(out, input.get(), MPFR_RNDN);
  });
}

void check_binary(sw_op op, Binary truth, const Format& format, double ulps,
                  const Attributes& attributes = {}) {
  INFO(sw_op_by_id(op)->name);
  const Arrays operands = {samples(format, 1, 1500), samples(format, 2, 1500)};
  const std::vector<double> a = operands[0].tensor.to_doubles();
  const std::vector<double> b = operands[1].tensor.to_doubles();
  check_results(run(op, operands, attributes), format, ulps, [&](size_t i, mpfr_ptr out) {
    truth(out, Big(a[i]).get(), Big(b[i]).get(), MPFR_RNDN);
  });
}

// A function's error in the wider type, a few of its ULP, may tip a near tie.
double function_ulps(const Format& format) { return format.dtype == SW_F64 ? 0.505 : 0.500001; }

int true_sigmoid(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_neg(y, x, mode);
  mpfr_exp(y, y, mode);
  mpfr_add_ui(y, y, 1, mode);
  return mpfr_ui_div(y, 1, y, mode);
}

// y holds a gate.
int times_gate(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  return mpfr_zero_p(y) ? mpfr_neg(y, y, mode) : mpfr_mul(y, y, x, mode);
}

int true_silu(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  true_sigmoid(y, x, mode);
  return times_gate(y, x, mode);
}

int true_softplus(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  if (mpfr_cmp_ui(x, 1000) > 0) return mpfr_set(y, x, mode);
  mpfr_exp(y, x, mode);
  return mpfr_log1p(y, y, mode);
}

int true_rsqrt(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_sqrt(y, x, mode);
  return mpfr_ui_div(y, 1, y, mode);
}

int true_gelu_by_erf(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_sqrt_ui(y, 2, mode);
  mpfr_div(y, x, y, mode);
  mpfr_neg(y, y, mode);
  mpfr_erfc(y, y, mode);
  mpfr_div_ui(y, y, 2, mode);
  return times_gate(y, x, mode);
}

int true_gelu_by_tanh(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  Big factor;
  mpfr_const_pi(factor.get(), mode);
  mpfr_ui_div(factor.get(), 8, factor.get(), mode);
  mpfr_sqrt(factor.get(), factor.get(), mode);
  mpfr_pow_ui(y, x, 3, mode);
  mpfr_mul_ui(y, y, 44715, mode);
  mpfr_div_ui(y, y, 1000000, mode);
  mpfr_add(y, y, x, mode);
  mpfr_mul(y, y, factor.get(), mode);
  true_sigmoid(y, y, mode);
  return times_gate(y, x, mode);
}

TEST_CASE("functions round the true value once") {
  const std::pair<sw_op, Unary> functions[] = {
      {SW_OP_EXP, mpfr_exp},     {SW_OP_EXPM1, mpfr_expm1},       {SW_OP_LOG, mpfr_log},
      {SW_OP_LOG1P, mpfr_log1p}, {SW_OP_ERF, mpfr_erf},           {SW_OP_SIN, mpfr_sin},
      {SW_OP_COS, mpfr_cos},     {SW_OP_TAN, mpfr_tan},           {SW_OP_ASIN, mpfr_asin},
      {SW_OP_ACOS, mpfr_acos},   {SW_OP_ATAN, mpfr_atan},         {SW_OP_SINH, mpfr_sinh},
      {SW_OP_COSH, mpfr_cosh},   {SW_OP_TANH, mpfr_tanh},         {SW_OP_ASINH, mpfr_asinh},
      {SW_OP_ACOSH, mpfr_acosh}, {SW_OP_ATANH, mpfr_atanh},       {SW_OP_SIGMOID, true_sigmoid},
      {SW_OP_SILU, true_silu},   {SW_OP_SOFTPLUS, true_softplus}, {SW_OP_RSQRT, true_rsqrt}};
  for (const Format& format : {f16, bf16, f32, f64}) {
    const double ulps = function_ulps(format);
    Arrays inputs = {samples(format, 0)};
    if (element_size(format.dtype) == 2) inputs.push_back(patterns(format.dtype, 31));
    for (const Array& x : inputs) {
      for (const auto& [op, truth] : functions) check_unary(op, truth, x, format, ulps);
    }
    check_binary(SW_OP_POW, mpfr_pow, format, ulps);
    check_binary(SW_OP_ATAN2, mpfr_atan2, format, ulps);
  }
}

TEST_CASE("exp and sqrt are right on every 16-bit value") {
  for (const Format& format : {f16, bf16}) {
    check_unary(SW_OP_EXP, mpfr_exp, patterns(format.dtype), format, function_ulps(format));
    check_unary(SW_OP_SQRT, mpfr_sqrt, patterns(format.dtype), format, 0);
  }
}

TEST_CASE("gelu does not cancel in its tail") {
  for (const Format& format : {f16, bf16, f32, f64}) {
    // Far in the tail the exponent, up to 745, scales the rounding errors of long double.
    const double ulps = format.dtype == SW_F64 ? 2 : function_ulps(format);
    const Array x = samples(format, 0);
    check_unary(SW_OP_GELU, true_gelu_by_erf, x, format, ulps, {{"form", SW_GELU_ERF}});
    check_unary(SW_OP_GELU, true_gelu_by_tanh, x, format, ulps, {{"form", SW_GELU_TANH}});
  }
}

TEST_CASE("arithmetic is correctly rounded in its own type") {
  for (const Format& format : {f16, bf16, f32, f64}) {
    check_binary(SW_OP_ADD, mpfr_add, format, 0);
    check_binary(SW_OP_SUB, mpfr_sub, format, 0);
    check_binary(SW_OP_MUL, mpfr_mul, format, 0);
    check_binary(SW_OP_DIV, mpfr_div, format, 0, {{"division", SW_DIVISION_TRUE}});
    check_binary(SW_OP_REM, mpfr_fmod, format, 0, {{"division", SW_DIVISION_TRUNCATE}});
    check_unary(SW_OP_SQRT, mpfr_sqrt, samples(format, 0), format, 0);
  }
  // Through long double, this sum would round to a tie, and then down.
  CHECK(run(SW_OP_ADD, {"f64: 1", "f64: 0x1.00001p-53"}) == "f64: 0x1.0000000000001p0");
}

void check_cast(const Array& x, const std::vector<long double>& values, const Format& to) {
  for (const int64_t overflow : {SW_OVERFLOW_INFINITY, SW_OVERFLOW_SATURATE}) {
    const Attributes attributes = {
        {"to", to.dtype}, {"rounding", SW_ROUND_HALF_TO_EVEN}, {"overflow", overflow}};
    const std::vector<double> results = run(SW_OP_CAST, {x}, attributes).tensor.to_doubles();
    Big exact(0, 64);
    for (size_t i = 0; i < results.size(); ++i) {
      mpfr_set_ld(exact.get(), values[i], MPFR_RNDN);
      double expected = to.nearest(exact.get());
      if (overflow == SW_OVERFLOW_SATURATE)
        expected = std::clamp(expected, -to.largest, to.largest);
      if (std::isinf(expected) && to.dtype == SW_F8E4M3FN) expected = NAN;
      if (same(results[i], expected)) continue;
      FAIL(values[i] << " to " << dtype_name(to.dtype) << " gave " << results[i]);
    }
  }
  SUCCEED();
}

void check_cast(const Array& x, const Format& to) {
  const std::vector<double> values = x.tensor.to_doubles();
  check_cast(x, {values.begin(), values.end()}, to);
}

TEST_CASE("every 8-bit and 16-bit float casts to every float") {
  for (const Format& to : {f8e4m3fn, f8e5m2, f16, bf16, f32, f64}) {
    for (const Format& from : {f8e4m3fn, f8e5m2, f16, bf16}) check_cast(patterns(from.dtype), to);
    check_cast(samples(f32, 3), to);
    check_cast(samples(f64, 3), to);
  }
}

TEST_CASE("f64 on and beside every tie of a narrow float rounds once") {
  for (const Format& to : {f8e4m3fn, f8e5m2, f16, bf16}) {
    std::vector<double> values;
    for (const double x : patterns(to.dtype).tensor.to_doubles()) {
      if (!(x >= 0 && x <= to.largest)) continue;
      const double tie = x + std::ldexp(0.5, static_cast<int>(to.spacing_at(Big(x).get())));
      values.insert(values.end(), {std::nextafter(tie, 0), -tie, std::nextafter(tie, HUGE_VAL)});
    }
    check_cast(Tensor::of({std::ssize(values)}, values), to);
  }
}

TEST_CASE("a 64-bit integer on and beside a tie rounds once") {
  for (const Format& to : {f8e5m2, f16, bf16, f32, f64}) {
    std::vector<uint64_t> large;
    std::vector<int64_t> negative;
    for (int top = to.digits + 1; top < 64; ++top) {
      for (const uint64_t halves : {1, 3}) {
        const uint64_t tie = (uint64_t{1} << top) + (halves << (top - to.digits));
        large.insert(large.end(), {tie - 1, tie, tie + 1});
      }
    }
    for (const uint64_t x : large) negative.push_back(static_cast<int64_t>(0 - x));
    check_cast(Tensor::of({std::ssize(large)}, large), {large.begin(), large.end()}, to);
    check_cast(Tensor::of({std::ssize(large)}, negative), {negative.begin(), negative.end()}, to);
  }
}

}  // namespace
}  // namespace samewise::reference_tests
