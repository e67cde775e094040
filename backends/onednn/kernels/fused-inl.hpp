// See FusedOp. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

template <class Out>
void quantize_loop(const void* x, const void* scale, const void* zero, void* out, int64_t count) {
  const Tag<int32_t> wide;
  const hn::Rebind<Out, Tag<float>> narrow;
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const Floats ratio = hn::Div(at.load(Tag<float>(), x), at.load(Tag<float>(), scale));
    const Floats bounded =
        hn::IfThenZeroElse(hn::IsNaN(ratio), hn::Clamp(ratio, all(-512.0F), all(512.0F)));
    const auto steps =
        hn::Add(hn::NearestIntInRange(wide, bounded), hn::PromoteTo(wide, at.load(narrow, zero)));
    at.store(hn::DemoteTo(narrow, steps), out);
  });
}

template <class In>
void dequantize_loop(const void* q, const void* scale, const void* zero, void* out, int64_t count) {
  const Tag<int32_t> wide;
  const hn::Rebind<In, Tag<float>> narrow;
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const auto steps = hn::Sub(hn::PromoteTo(wide, at.load(narrow, q)),
                               hn::PromoteTo(wide, at.load(narrow, zero)));
    at.store(hn::Mul(hn::ConvertTo(Tag<float>(), steps), at.load(Tag<float>(), scale)), out);
  });
}

inline void hard_gate_loop(const void* x, const void* slope, const void* offset, void* out,
                           int64_t count) {
  const Floats a = all(*static_cast<const float*>(slope));
  const Floats b = all(*static_cast<const float*>(offset));
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const Floats value = at.load(Tag<float>(), x);
    const Floats gate = hn::Add(hn::Mul(value, a), b);
    at.store(hn::Mul(value, hn::Min(all(1.0F), hn::Max(all(0.0F), gate))), out);
  });
}

template <class B>
HWY_INLINE B erf_gated(B x, B root) {
  return x * (error_function(x / root) + 1.0F);
}

template <bool Rectifies>
void mul_add_loop(const void* x, const void* b, const void* c, void* out, int64_t count) {
  const Tag<float> d;
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const Floats sum = hn::Add(hn::Mul(at.load(d, x), at.load(d, b)), at.load(d, c));
    at.store(Rectifies ? hn::IfThenZeroElse(hn::Lt(sum, all(0.0F)), sum) : sum, out);
  });
}

// Its roundings add up to 3.5 ULP at most.
HWY_INLINE Floats power_3_4(Floats x) {
  const Floats root = hn::Sqrt(hn::IfThenElse(hn::IsInf(x), hn::Abs(x), x));
  return hn::Mul(root, hn::Sqrt(root));
}

inline Kernel fused(FusedOp op) {
  using V = Floats;
  switch (op) {
    case FusedOp::quantize_u8: return quantize_loop<uint8_t>;
    case FusedOp::quantize_i8: return quantize_loop<int8_t>;
    case FusedOp::dequantize_u8: return dequantize_loop<uint8_t>;
    case FusedOp::dequantize_i8: return dequantize_loop<int8_t>;
    case FusedOp::leaky_relu:
      return kernel_of([](V x, V slope) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(x, all(0.0F)), hn::Mul(x, slope), x);
      });
    case FusedOp::sigmoid_gate:
      return batched_kernel([](auto x) HWY_ATTR { return x * logistic(x); });
    case FusedOp::hard_gate: return hard_gate_loop;
    case FusedOp::erf_gate:
      return batched_kernel([](auto x, auto root) HWY_ATTR { return erf_gated(x, root); });
    case FusedOp::halved_erf_gate:
      return batched_kernel([](auto x, auto root) HWY_ATTR { return erf_gated(x, root) * 0.5F; });
    case FusedOp::mul_add: return mul_add_loop<false>;
    case FusedOp::mul_add_relu: return mul_add_loop<true>;
    case FusedOp::power_3_4: return kernel_of([](V x) HWY_ATTR { return power_3_4(x); });
    case FusedOp::bf16_operand: return kernel_of([](V x) HWY_ATTR { return bf16_operand(x); });
  }
  no_kernel();
}

}  // namespace samewise::onednn::HWY_NAMESPACE
