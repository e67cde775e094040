// Sums of products of narrow integers, by words. Part of tiles.cpp and packed.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

using Ints32 = Vector<int32_t>;

// Without this the compiler gathers a loop's additions at its end, and runs out of registers.
HWY_INLINE Ints32 kept_in_register(Ints32 sum) {
  asm volatile("" : "+v"(sum.raw));
  return sum;
}

struct PairTerms {
  using Lane = int32_t;
  static HWY_INLINE Ints32 add(Ints32 x, Ints32 w, Ints32 sum) {
    const Tag<int16_t> d;
    return kept_in_register(
        hn::Add(sum, hn::WidenMulPairwiseAdd(Tag<Lane>(), hn::BitCast(d, x), hn::BitCast(d, w))));
  }
};

// 2 * 255 * 64 fits in i16.
struct SmallQuadTerms {
  using Lane = int32_t;
  static HWY_INLINE Ints32 add(Ints32 x, Ints32 w, Ints32 sum) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(Tag<int16_t>(), hn::BitCast(Tag<uint8_t>(), x),
                                                  hn::BitCast(Tag<int8_t>(), w));
    return kept_in_register(
        hn::Add(sum, hn::WidenMulPairwiseAdd(Tag<Lane>(), pairs, all<int16_t>(1))));
  }
};

#if HWY_TARGET <= HWY_AVX2
// VNNI's one instruction is inline assembly, which saves compiling two more targets.
struct QuadTerms {
  using Lane = int32_t;
  static HWY_INLINE Ints32 add(Ints32 x, Ints32 w, Ints32 sum) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(w.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#endif
    return sum;
  }
};

inline bool has_vnni() {
  return dnnl_uses(HWY_TARGET == HWY_AVX3 ? dnnl_cpu_isa_avx512_core_vnni : dnnl_cpu_isa_avx2_vnni);
}
#endif

}  // namespace samewise::onednn::HWY_NAMESPACE
