// Transcendental functions and smooth activations in f32. Part of vector.cpp.
// Highway's exp is the fastest that meets its bound. Its others have short ranges or leave
// special values open, so SLEEF does what elementary-inl.hpp does not.

#undef SAMEWISE_SLEEF
#if HWY_TARGET == HWY_AVX3
#define SAMEWISE_SLEEF(name) Sleef_##name##f16_u10avx512f
#elif HWY_TARGET == HWY_AVX2
#define SAMEWISE_SLEEF(name) Sleef_##name##f8_u10avx2
#else
#define SAMEWISE_SLEEF(name) Sleef_##name##f4_u10sse2
#endif

namespace samewise::onednn::HWY_NAMESPACE {

// sleef.h declares only the functions of the instruction set that a whole file is compiled for.
using Raw = decltype(Floats().raw);
extern "C" {
Raw SAMEWISE_SLEEF(expm1)(Raw), SAMEWISE_SLEEF(log)(Raw), SAMEWISE_SLEEF(log1p)(Raw);
Raw SAMEWISE_SLEEF(sin)(Raw), SAMEWISE_SLEEF(cos)(Raw), SAMEWISE_SLEEF(tan)(Raw);
Raw SAMEWISE_SLEEF(asin)(Raw), SAMEWISE_SLEEF(acos)(Raw), SAMEWISE_SLEEF(atan)(Raw);
Raw SAMEWISE_SLEEF(sinh)(Raw), SAMEWISE_SLEEF(cosh)(Raw);
Raw SAMEWISE_SLEEF(asinh)(Raw), SAMEWISE_SLEEF(acosh)(Raw), SAMEWISE_SLEEF(atanh)(Raw);
Raw SAMEWISE_SLEEF(pow)(Raw, Raw), SAMEWISE_SLEEF(atan2)(Raw, Raw);
}

HWY_INLINE Floats exponential(Floats x) {
  // Lanes that underflow get a harmless argument, because subnormal results are slow.
  const auto vanishes = hn::Lt(x, all(-104.0F));
  const Floats bounded = hn::IfThenZeroElse(vanishes, hn::Min(x, all(100.0F)));
  return hn::IfThenElse(hn::IsNaN(x), x,
                        hn::IfThenZeroElse(vanishes, hn::Exp(Tag<float>(), bounded)));
}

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
  const Floats tail{SAMEWISE_SLEEF(log1p)(exponential(hn::Neg(hn::Abs(x))).raw)};
  return hn::Add(larger(x, all(0.0F)), tail);
}

template <auto Function>
Kernel sleef_kernel() {
  return kernel_of([](Floats x) HWY_ATTR { return Floats{Function(x.raw)}; });
}

// `y`, with the lanes where |x| is above `limit` computed by the C library instead.
HWY_NOINLINE inline Floats patched(Floats x, Floats y, float limit, double (*function)(double)) {
  const Tag<float> d;
  HWY_ALIGN float arguments[hn::MaxLanes(d)];
  HWY_ALIGN float results[hn::MaxLanes(d)];
  hn::Store(x, d, arguments);
  hn::Store(y, d, results);
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    if (std::abs(arguments[i]) > limit) results[i] = static_cast<float>(function(arguments[i]));
  }
  return hn::Load(d, results);
}

// For a function that SLEEF lets overflow early, from some point past 2^LimitLog2.
template <auto Function, int LimitLog2, double (*Exact)(double)>
Kernel limited_sleef_kernel() {
  return kernel_of([](Floats x) HWY_ATTR {
    constexpr auto limit = static_cast<float>(uint64_t{1} << LimitLog2);
    const Floats y{Function(x.raw)};
    if (hn::AllFalse(Tag<float>(), hn::Gt(hn::Abs(x), all(limit)))) return y;
    return patched(x, y, limit, Exact);
  });
}

inline Kernel function_kernel(sw_op op, int64_t mode) {
  switch (op) {
    case SW_OP_EXP: return kernel_of([](Floats x) HWY_ATTR { return exponential(x); });
    case SW_OP_EXPM1: return sleef_kernel<SAMEWISE_SLEEF(expm1)>();
    case SW_OP_LOG: return sleef_kernel<SAMEWISE_SLEEF(log)>();
    case SW_OP_LOG1P: return limited_sleef_kernel<SAMEWISE_SLEEF(log1p), 60, ::log1p>();
    case SW_OP_ERF: return batched_kernel([](auto x) HWY_ATTR { return error_function(x); });
    case SW_OP_SIN: return sleef_kernel<SAMEWISE_SLEEF(sin)>();
    case SW_OP_COS: return sleef_kernel<SAMEWISE_SLEEF(cos)>();
    case SW_OP_TAN: return sleef_kernel<SAMEWISE_SLEEF(tan)>();
    case SW_OP_ASIN: return sleef_kernel<SAMEWISE_SLEEF(asin)>();
    case SW_OP_ACOS: return sleef_kernel<SAMEWISE_SLEEF(acos)>();
    case SW_OP_ATAN: return sleef_kernel<SAMEWISE_SLEEF(atan)>();
    case SW_OP_SINH: return limited_sleef_kernel<SAMEWISE_SLEEF(sinh), 6, ::sinh>();
    case SW_OP_COSH: return limited_sleef_kernel<SAMEWISE_SLEEF(cosh), 6, ::cosh>();
    case SW_OP_TANH: return batched_kernel([](auto x) HWY_ATTR { return hyperbolic_tangent(x); });
    case SW_OP_ASINH: return limited_sleef_kernel<SAMEWISE_SLEEF(asinh), 60, ::asinh>();
    case SW_OP_ACOSH: return limited_sleef_kernel<SAMEWISE_SLEEF(acosh), 60, ::acosh>();
    case SW_OP_ATANH: return sleef_kernel<SAMEWISE_SLEEF(atanh)>();
    case SW_OP_POW:
      return kernel_of([](Floats a, Floats b)
                           HWY_ATTR { return Floats{SAMEWISE_SLEEF(pow)(a.raw, b.raw)}; });
    case SW_OP_ATAN2:
      return kernel_of([](Floats a, Floats b)
                           HWY_ATTR { return Floats{SAMEWISE_SLEEF(atan2)(a.raw, b.raw)}; });
    case SW_OP_SIGMOID: return batched_kernel([](auto x) HWY_ATTR { return logistic(x); });
    case SW_OP_SILU: return batched_kernel([](auto x) HWY_ATTR { return gated(x, logistic(x)); });
    case SW_OP_SOFTPLUS: return kernel_of([](Floats x) HWY_ATTR { return softplus(x); });
    case SW_OP_RSQRT:
      return kernel_of([](Floats x) HWY_ATTR { return hn::Div(all(1.0F), hn::Sqrt(x)); });
    case SW_OP_GELU:
      if (mode == SW_GELU_ERF)
        return batched_kernel([](auto x) HWY_ATTR { return gated(x, normal_cdf(x)); });
      return batched_kernel([](auto x) HWY_ATTR { return gelu_tanh(x); });
    default: no_kernel();
  }
}

}  // namespace samewise::onednn::HWY_NAMESPACE
