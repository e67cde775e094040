// Sums of products of narrow integers, by words. Part of tiles.cpp, bytes.cpp and packed.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

using Ints16 = Vector<int16_t>;
using Ints32 = Vector<int32_t>;

// The same bits, in lanes of another type.
template <class T, class V>
HWY_INLINE auto lanes_of(V vector) {
  return hn::BitCast(hn::Repartition<T, hn::DFromV<V>>(), vector);
}

// Without this the compiler gathers a loop's additions at its end, and runs out of registers.
template <class V>
HWY_INLINE V kept_in_register(V sum) {
  asm volatile("" : "+v"(sum.raw));
  return sum;
}

struct PairTerms {
  using Lane = int32_t;
  template <class V>
  static HWY_INLINE V add(V x, V w, V sum) {
    return kept_in_register(hn::Add(
        sum, hn::WidenMulPairwiseAdd(hn::DFromV<V>(), lanes_of<int16_t>(x), lanes_of<int16_t>(w))));
  }
};

// 2 * 255 * 64 fits in i16.
struct SmallQuadTerms {
  using Lane = int32_t;
  static HWY_INLINE Ints16 pairs(Ints32 x, Ints32 w) {
    return hn::SatWidenMulPairwiseAdd(Tag<int16_t>(), lanes_of<uint8_t>(x), lanes_of<int8_t>(w));
  }
  static HWY_INLINE Ints32 add_pairs(Ints16 pairs, Ints32 sum) {
    return kept_in_register(
        hn::Add(sum, hn::WidenMulPairwiseAdd(Tag<Lane>(), pairs, all<int16_t>(1))));
  }
  static HWY_INLINE Ints32 add(Ints32 x, Ints32 w, Ints32 sum) {
    return add_pairs(pairs(x, w), sum);
  }
};

#if HWY_TARGET <= HWY_AVX2
// VNNI's one instruction is inline assembly, which saves compiling two more targets.
struct QuadTerms {
  using Lane = int32_t;
  template <class V>
  static HWY_INLINE V add(V x, V w, V sum) {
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
