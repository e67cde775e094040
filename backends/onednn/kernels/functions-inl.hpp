// Transcendental functions, and in f32 the smooth activations. Part of vector.cpp.
// Highway's have short ranges or leave special values open, so SLEEF does what elementary-inl.hpp
// does not.

#undef SAMEWISE_SLEEF_F32
#undef SAMEWISE_SLEEF_F64
#if HWY_TARGET == HWY_AVX3
#define SAMEWISE_SLEEF_F32(name) Sleef_##name##f16_u10avx512f
#define SAMEWISE_SLEEF_F64(name) Sleef_##name##d8_u10avx512f
#elif HWY_TARGET == HWY_AVX2
#define SAMEWISE_SLEEF_F32(name) Sleef_##name##f8_u10avx2
#define SAMEWISE_SLEEF_F64(name) Sleef_##name##d4_u10avx2
#else
#define SAMEWISE_SLEEF_F32(name) Sleef_##name##f4_u10sse2
#define SAMEWISE_SLEEF_F64(name) Sleef_##name##d2_u10sse2
#endif

// sleef.h declares only the functions of the instruction set that a whole file is compiled for.
// This defines Sleef_NAME, a function object for vectors of either type.
#define SAMEWISE_SLEEF(name, Parameters)                               \
  extern "C" Raw<float> SAMEWISE_SLEEF_F32(name)(Parameters(float));   \
  extern "C" Raw<double> SAMEWISE_SLEEF_F64(name)(Parameters(double)); \
  struct Sleef_##name {                                                \
    template <std::same_as<Floats>... V>                               \
      requires(sizeof...(V) == Parameters##_COUNT)                     \
    HWY_INLINE Floats operator()(V... x) const {                       \
      return {SAMEWISE_SLEEF_F32(name)(x.raw...)};                     \
    }                                                                  \
    template <std::same_as<Vector<double>>... V>                       \
      requires(sizeof...(V) == Parameters##_COUNT)                     \
    HWY_INLINE Vector<double> operator()(V... x) const {               \
      return {SAMEWISE_SLEEF_F64(name)(x.raw...)};                     \
    }                                                                  \
  }
#define SAMEWISE_UNARY(T) Raw<T>
#define SAMEWISE_UNARY_COUNT 1
#define SAMEWISE_BINARY(T) Raw<T>, Raw<T>
#define SAMEWISE_BINARY_COUNT 2

namespace samewise::onednn::HWY_NAMESPACE {

template <class T>
using Raw = decltype(Vector<T>().raw);

SAMEWISE_SLEEF(exp, SAMEWISE_UNARY);
SAMEWISE_SLEEF(expm1, SAMEWISE_UNARY);
SAMEWISE_SLEEF(log, SAMEWISE_UNARY);
SAMEWISE_SLEEF(log1p, SAMEWISE_UNARY);
SAMEWISE_SLEEF(erf, SAMEWISE_UNARY);
SAMEWISE_SLEEF(sin, SAMEWISE_UNARY);
SAMEWISE_SLEEF(cos, SAMEWISE_UNARY);
SAMEWISE_SLEEF(tan, SAMEWISE_UNARY);
SAMEWISE_SLEEF(asin, SAMEWISE_UNARY);
SAMEWISE_SLEEF(acos, SAMEWISE_UNARY);
SAMEWISE_SLEEF(atan, SAMEWISE_UNARY);
SAMEWISE_SLEEF(sinh, SAMEWISE_UNARY);
SAMEWISE_SLEEF(cosh, SAMEWISE_UNARY);
SAMEWISE_SLEEF(tanh, SAMEWISE_UNARY);
SAMEWISE_SLEEF(asinh, SAMEWISE_UNARY);
SAMEWISE_SLEEF(acosh, SAMEWISE_UNARY);
SAMEWISE_SLEEF(atanh, SAMEWISE_UNARY);
SAMEWISE_SLEEF(pow, SAMEWISE_BINARY);
SAMEWISE_SLEEF(atan2, SAMEWISE_BINARY);

// x * gate, where the gate is 0 at -inf and the product's limit is -0.
template <class B>
HWY_INLINE B gated(B x, B gate) {
  return x.at_least(std::numeric_limits<float>::lowest()) * gate;
}

// (1 + tanh u) / 2 is the logistic function of 2 u.
template <class B>
HWY_INLINE B gelu_tanh(B x) {
  constexpr double slope = 1.5957691216057308;  // 2 sqrt(2 / pi)
  const B factor = (x * x).mul_add(static_cast<float>(slope * 0.044715), static_cast<float>(slope));
  return gated(x, logistic(x * factor));
}

HWY_INLINE Floats softplus(Floats x) {
  const Floats tail = Sleef_log1p()(exponential(Batch<1>(hn::Neg(hn::Abs(x)))).parts[0]);
  return hn::Add(larger(x, all(0.0F)), tail);
}

// `y`, with the lanes where |x| is above `limit` computed by the C library instead.
template <class T>
HWY_NOINLINE Vector<T> patched(Vector<T> x, Vector<T> y, T limit, double (*function)(double)) {
  const Tag<T> d;
  HWY_ALIGN T arguments[hn::MaxLanes(d)];
  HWY_ALIGN T results[hn::MaxLanes(d)];
  hn::Store(x, d, arguments);
  hn::Store(y, d, results);
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    if (std::abs(arguments[i]) > limit) results[i] = static_cast<T>(function(arguments[i]));
  }
  return hn::Load(d, results);
}

// For a function that SLEEF lets overflow early, from some point past 2^LimitLog2.
template <class T, class Function, int LimitLog2, double (*Exact)(double)>
Kernel limited_kernel() {
  return kernel_of<T>([](Vector<T> x) HWY_ATTR {
    constexpr auto limit = static_cast<T>(uint64_t{1} << LimitLog2);
    const Vector<T> y = Function{}(x);
    if (hn::AllFalse(Tag<T>(), hn::Gt(hn::Abs(x), all(limit)))) return y;
    return patched<T>(x, y, limit, Exact);
  });
}

template <class T>
Kernel library_function(sw_op op) {
  switch (op) {
    case SW_OP_EXP: return kernel_of<T>(Sleef_exp());
    case SW_OP_EXPM1: return kernel_of<T>(Sleef_expm1());
    case SW_OP_LOG: return kernel_of<T>(Sleef_log());
    case SW_OP_LOG1P: return limited_kernel<T, Sleef_log1p, 60, ::log1p>();
    case SW_OP_ERF: return kernel_of<T>(Sleef_erf());
    case SW_OP_SIN: return kernel_of<T>(Sleef_sin());
    case SW_OP_COS: return kernel_of<T>(Sleef_cos());
    case SW_OP_TAN: return kernel_of<T>(Sleef_tan());
    case SW_OP_ASIN: return kernel_of<T>(Sleef_asin());
    case SW_OP_ACOS: return kernel_of<T>(Sleef_acos());
    case SW_OP_ATAN: return kernel_of<T>(Sleef_atan());
    case SW_OP_SINH: return limited_kernel<T, Sleef_sinh, 6, ::sinh>();
    case SW_OP_COSH: return limited_kernel<T, Sleef_cosh, 6, ::cosh>();
    case SW_OP_TANH: return kernel_of<T>(Sleef_tanh());
    case SW_OP_ASINH: return limited_kernel<T, Sleef_asinh, 60, ::asinh>();
    case SW_OP_ACOSH: return limited_kernel<T, Sleef_acosh, 60, ::acosh>();
    case SW_OP_ATANH: return kernel_of<T>(Sleef_atanh());
    case SW_OP_POW: return kernel_of<T>(Sleef_pow());
    case SW_OP_ATAN2: return kernel_of<T>(Sleef_atan2());
    default: no_kernel();
  }
}

inline Kernel function_kernel(sw_op op, int64_t mode) {
  switch (op) {
    case SW_OP_EXP: return batched_kernel([](auto x) HWY_ATTR { return exponential(x); });
    case SW_OP_ERF: return batched_kernel([](auto x) HWY_ATTR { return error_function(x); });
    case SW_OP_TANH: return batched_kernel([](auto x) HWY_ATTR { return hyperbolic_tangent(x); });
    case SW_OP_SIGMOID: return batched_kernel([](auto x) HWY_ATTR { return logistic(x); });
    case SW_OP_SILU: return batched_kernel([](auto x) HWY_ATTR { return gated(x, logistic(x)); });
    case SW_OP_SOFTPLUS: return kernel_of([](Floats x) HWY_ATTR { return softplus(x); });
    case SW_OP_RSQRT:
      return kernel_of([](Floats x) HWY_ATTR { return hn::Div(all(1.0F), hn::Sqrt(x)); });
    case SW_OP_GELU:
      if (mode == SW_GELU_ERF)
        return batched_kernel([](auto x) HWY_ATTR { return gated(x, normal_cdf(x)); });
      return batched_kernel([](auto x) HWY_ATTR { return gelu_tanh(x); });
    default: return library_function<float>(op);
  }
}

}  // namespace samewise::onednn::HWY_NAMESPACE
