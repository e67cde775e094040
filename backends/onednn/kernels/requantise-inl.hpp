// From bytes to words and back, and arithmetic on quantised tensors. Part of bytes.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

template <class V>
HWY_INLINE auto nearest(V x) {
  return hn::NearestIntInRange(hn::RebindToSigned<hn::DFromV<V>>(), x);
}

template <class V>
using Four = std::array<V, 4>;

// The lower and the upper halves of each 16 bytes of a and b, with their lanes in turn.
template <class T, class V>
HWY_INLINE std::array<V, 2> interleaved(V a, V b) {
  const hn::Repartition<T, hn::DFromV<V>> d;
  return {hn::BitCast(hn::DFromV<V>(), hn::InterleaveLower(d, lanes_of<T>(a), lanes_of<T>(b))),
          hn::BitCast(hn::DFromV<V>(), hn::InterleaveUpper(d, lanes_of<T>(a), lanes_of<T>(b)))};
}

// Words that have a byte of each of the four, in the order of ByteKernels::depthwise_place.
template <class V>
HWY_INLINE Four<V> byte_words(V a, V b, V c, V d) {
  const auto low = interleaved<uint8_t>(a, b);
  const auto high = interleaved<uint8_t>(c, d);
  const auto first = interleaved<uint16_t>(low[0], high[0]);
  const auto second = interleaved<uint16_t>(low[1], high[1]);
  return {first[0], first[1], second[0], second[1]};
}

// The bytes of integers that are in that order.
template <class V>
HWY_INLINE auto narrowed(const Four<V>& words, ByteRange range) {
  const hn::Repartition<int16_t, hn::DFromV<V>> halves;
  const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
  const auto zero = hn::Set(halves, range.zero);
  const auto first = hn::SaturatedAdd(hn::ReorderDemote2To(halves, words[0], words[1]), zero);
  const auto second = hn::SaturatedAdd(hn::ReorderDemote2To(halves, words[2], words[3]), zero);
  return hn::Clamp(hn::ReorderDemote2To(bytes, first, second), hn::Set(bytes, range.low),
                   hn::Set(bytes, range.high));
}

// Takes `Rows` rows of `Width` vectors of sums to the integers that `narrowed` gets.
template <class V, int Rows, int Width>
HWY_INLINE void scale_sums(V (&sums)[Rows][Width], const float* factors, const float* offsets) {
  const hn::RebindToFloat<hn::DFromV<V>> d;
  HWY_UNROLL(4)
  for (int64_t v = 0; v < Width; ++v) {
    const auto factor = hn::LoadU(d, factors + v * lanes);
    const auto offset = hn::LoadU(d, offsets + v * lanes);
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      sums[r][v] =
          kept_in_register(nearest(hn::MulAdd(hn::ConvertTo(d, sums[r][v]), factor, offset)));
    }
  }
}

template <class V, int Rows, int Width>
HWY_INLINE void start_sums(V (&sums)[Rows][Width], const int32_t* start) {
  HWY_UNROLL(4)
  for (int64_t v = 0; v < Width; ++v) {
    const V first = hn::LoadU(hn::DFromV<V>(), start + v * lanes);
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) sums[r][v] = first;
  }
}

// The lines of a result may have been left in another core's cache, which is slow to give them up.
// Those past the last row may be in use there.
template <int Rows>
HWY_INLINE void claim_later_rows(const ByteRows& rows, int64_t row, int64_t column) {
  const int64_t later = row + 32;
  if (!rows.has_other_threads || later + Rows > rows.rows) return;
  const uint8_t* const y = static_cast<uint8_t*>(rows.y) + column;
  HWY_UNROLL(6)
  for (int r = 0; r < Rows; ++r) asm volatile("prefetchw (%0)" : : "r"(y + rows.y_rows[later + r]));
}

// Up to `count` lanes.
template <class V>
HWY_INLINE void store_first(V vector, hn::TFromV<V>* out, int64_t count) {
  const hn::DFromV<V> d;
  if (count >= static_cast<int64_t>(hn::MaxLanes(d))) return hn::StoreU(vector, d, out);
  hn::StoreN(vector, d, out, count);
}

template <bool Multiplies, bool UsesReciprocal>
HWY_FLATTEN void combine_loop(const ByteArithmetic& given, const uint8_t* a, const uint8_t* b,
                              uint8_t* y, int64_t count) {
  const ByteArithmetic f = given;
  const float reciprocal = 1 / f.scale;
  for_each_place<uint8_t>(0, count, [=](auto at) HWY_ATTR {
    // A byte under these three is the float 2^23 + byte.
    const auto floats = [&](const uint8_t* run) HWY_ATTR {
      const auto none = all<uint8_t>(0);
      return byte_words(at.load(Tag<uint8_t>(), run), none, none, all<uint8_t>(0x4B));
    };
    const auto real = [](auto word, float zero, float scale) HWY_ATTR {
      return hn::Mul(hn::Sub(lanes_of<float>(word), all(0x1p23F + zero)), all(scale));
    };
    const auto left = floats(a);
    const auto right = floats(b);
    Four<Ints32> steps;
    HWY_UNROLL(4)
    for (size_t v = 0; v < 4; ++v) {
      const Floats p = real(left[v], f.a_zero, f.a_scale);
      const Floats q = real(right[v], f.b_zero, f.b_scale);
      const Floats both = Multiplies ? hn::Mul(p, q) : hn::Add(p, q);
      steps[v] =
          nearest(UsesReciprocal ? hn::Mul(both, all(reciprocal)) : hn::Div(both, all(f.scale)));
    }
    at.store(narrowed(steps, f.range), y);
  });
}

inline void combine_bytes(const ByteArithmetic& f, const uint8_t* a, const uint8_t* b, uint8_t* y,
                          int64_t count) {
  const auto adds = f.uses_reciprocal ? combine_loop<false, true> : combine_loop<false, false>;
  const auto multiplies = f.uses_reciprocal ? combine_loop<true, true> : combine_loop<true, false>;
  (f.multiplies ? multiplies : adds)(f, a, b, y, count);
}

inline void flip_signs(const uint8_t* x, uint8_t* y, int64_t count) {
  for_each_place<uint8_t>(0, count, [=](auto at) HWY_ATTR {
    at.store(hn::Xor(at.load(Tag<uint8_t>(), x), all<uint8_t>(128)), y);
  });
}

}  // namespace samewise::onednn::HWY_NAMESPACE
