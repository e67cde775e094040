// The exact ops of f32 and f64, and the 16-bit conversions. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

// The CPU's own maximum and minimum give their second operand when either is NaN.
template <class V>
HWY_INLINE V larger(V a, V b) {
  return hn::Or(hn::Max(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b)));
}

template <class V>
HWY_INLINE V smaller(V a, V b) {
  return hn::Or(hn::Min(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(a, b)));
}

// Judges the fraction itself, which is exact. Adding a half would take 0.49999997 to 1.
template <class T, int64_t Mode>
HWY_INLINE Vector<T> round_half(Vector<T> x) {
  const auto whole = hn::Floor(hn::Abs(x));
  const auto fraction = hn::Sub(hn::Abs(x), whole);
  auto tie_grows = hn::Eq(fraction, all<T>(0.5));
  if (Mode == SW_ROUND_HALF_UP) tie_grows = hn::And(tie_grows, hn::Gt(x, all<T>(0)));
  if (Mode == SW_ROUND_HALF_DOWN) tie_grows = hn::And(tie_grows, hn::Lt(x, all<T>(0)));
  const auto grows = hn::Or(hn::Gt(fraction, all<T>(0.5)), tie_grows);
  return hn::CopySign(hn::Add(whole, hn::IfThenElseZero(grows, all<T>(1))), x);
}

// Before SSE4.1 Highway emulates rounding, and may lose the sign of a zero.
template <class T>
Kernel rounding_kernel(int64_t mode) {
  using V = Vector<T>;
  switch (mode) {
    case SW_ROUND_HALF_TO_EVEN:
      return kernel_of<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Round(x), x); });
    case SW_ROUND_FLOOR:
      return kernel_of<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Floor(x), x); });
    case SW_ROUND_CEIL:
      return kernel_of<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Ceil(x), x); });
    case SW_ROUND_TOWARD_ZERO:
      return kernel_of<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Trunc(x), x); });
    case SW_ROUND_HALF_UP:
      return kernel_of<T>([](V x) HWY_ATTR { return round_half<T, SW_ROUND_HALF_UP>(x); });
    case SW_ROUND_HALF_DOWN:
      return kernel_of<T>([](V x) HWY_ATTR { return round_half<T, SW_ROUND_HALF_DOWN>(x); });
    default:
      return kernel_of<T>([](V x)
                              HWY_ATTR { return round_half<T, SW_ROUND_HALF_AWAY_FROM_ZERO>(x); });
  }
}

template <class T>
HWY_INLINE auto truth(hn::Mask<Tag<T>> mask) {
  const hn::RebindToUnsigned<Tag<T>> bits;
  return hn::TruncateTo(hn::Rebind<uint8_t, Tag<T>>(),
                        hn::IfThenElseZero(hn::RebindMask(bits, mask), hn::Set(bits, 1)));
}

// Highway's Ne is false for NaN on some targets.
template <class T>
Kernel comparison_kernel(int64_t mode) {
  using V = Vector<T>;
  switch (mode) {
    case SW_COMPARE_EQ:
      return kernel_of<T>([](V a, V b) HWY_ATTR { return truth<T>(hn::Eq(a, b)); });
    case SW_COMPARE_NE:
      return kernel_of<T>([](V a, V b) HWY_ATTR { return truth<T>(hn::Not(hn::Eq(a, b))); });
    case SW_COMPARE_LT:
      return kernel_of<T>([](V a, V b) HWY_ATTR { return truth<T>(hn::Lt(a, b)); });
    default: return kernel_of<T>([](V a, V b) HWY_ATTR { return truth<T>(hn::Le(a, b)); });
  }
}

// SLEEF's fmod is undefined for a large quotient.
template <class T, bool Floor>
void remainder_loop(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T divisor = static_cast<const T*>(b)[i];
    T rest = std::fmod(static_cast<const T*>(a)[i], divisor);
    if (Floor && std::signbit(rest) != std::signbit(divisor)) {
      rest = rest == 0 ? -rest : rest + divisor;
    }
    static_cast<T*>(out)[i] = rest;
  }
}

// Null for an op that is not exact.
template <class T>
Kernel exact_kernel(sw_op op, int64_t mode) {
  using V = Vector<T>;
  switch (op) {
    case SW_OP_ADD: return kernel_of<T>([](V a, V b) HWY_ATTR { return hn::Add(a, b); });
    case SW_OP_SUB: return kernel_of<T>([](V a, V b) HWY_ATTR { return hn::Sub(a, b); });
    case SW_OP_MUL: return kernel_of<T>([](V a, V b) HWY_ATTR { return hn::Mul(a, b); });
    case SW_OP_DIV: return kernel_of<T>([](V a, V b) HWY_ATTR { return hn::Div(a, b); });
    case SW_OP_MINIMUM: return kernel_of<T>([](V a, V b) HWY_ATTR { return smaller(a, b); });
    case SW_OP_MAXIMUM: return kernel_of<T>([](V a, V b) HWY_ATTR { return larger(a, b); });
    case SW_OP_NEG: return kernel_of<T>([](V x) HWY_ATTR { return hn::Neg(x); });
    case SW_OP_ABS: return kernel_of<T>([](V x) HWY_ATTR { return hn::Abs(x); });
    case SW_OP_SQRT: return kernel_of<T>([](V x) HWY_ATTR { return hn::Sqrt(x); });
    case SW_OP_RELU:
      return kernel_of<T>([](V x) HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(x, all<T>(0)), x); });
    case SW_OP_SIGN:
      return kernel_of<T>([](V x) HWY_ATTR {
        return hn::IfThenElse(hn::Gt(hn::Abs(x), all<T>(0)), hn::CopySign(all<T>(1), x), x);
      });
    case SW_OP_REM:
      return mode == SW_DIVISION_FLOOR ? remainder_loop<T, true> : remainder_loop<T, false>;
    case SW_OP_ROUND: return rounding_kernel<T>(mode);
    case SW_OP_COMPARE: return comparison_kernel<T>(mode);
    default: return nullptr;
  }
}

template <bool IsBrain>
void widen_loop(const void* x, const void* /*b*/, const void* /*c*/, void* out, int64_t count) {
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const auto bits = at.load(HalfWords(), x);
    if constexpr (IsBrain) {
      at.store(hn::ShiftLeft<16>(hn::PromoteTo(Words(), bits)), out);
    } else {
      const hn::Rebind<hwy::float16_t, Words> halves;
      at.store(hn::PromoteTo(Tag<float>(), hn::BitCast(halves, bits)), out);
    }
  });
}

inline Kernel conversion(sw_dtype from, sw_dtype to) {
  if (from == SW_I32) {
    return kernel_of<int32_t>([](Vector<int32_t> x)
                                  HWY_ATTR { return hn::ConvertTo(Tag<float>(), x); });
  }
  if (from == SW_BF16) return widen_loop<true>;
  if (to == SW_BF16) return kernel_of([](Floats x) HWY_ATTR { return narrow_to_bf16(x); });
#if HWY_TARGET <= HWY_AVX2
  if (from == SW_F16) return widen_loop<false>;
  if (to == SW_F16) {
    return kernel_of([](Floats x) HWY_ATTR {
      return hn::BitCast(HalfWords(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Words>(), x));
    });
  }
#endif
  return nullptr;
}

}  // namespace samewise::onednn::HWY_NAMESPACE
