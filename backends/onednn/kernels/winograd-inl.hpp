// The transforms of Winograd's F(4, 3), along one axis. Part of tiles.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

inline void transform_input(const std::array<const float*, 6>& from, float* to, int64_t step,
                            int64_t count) {
  const auto [d0, d1, d2, d3, d4, d5] = from;
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const Floats four = all(4.0F);
    const Floats x1 = at.load(d1), x2 = at.load(d2), x3 = at.load(d3), x4 = at.load(d4);
    const Floats even = hn::NegMulAdd(four, x2, x4);
    const Floats odd = hn::NegMulAdd(four, x1, x3);
    const Floats near_even = hn::Sub(x4, x2);
    const Floats near_odd = hn::Sub(x3, x1);
    const Floats first = hn::MulAdd(four, hn::Sub(at.load(d0), x2), near_even);
    const Floats last = hn::NegMulAdd(four, near_odd, hn::Sub(at.load(d5), x3));
    at.store(first, to);
    at.store(hn::Add(even, odd), to + step);
    at.store(hn::Sub(even, odd), to + 2 * step);
    at.store(hn::MulAdd(all(2.0F), near_odd, near_even), to + 3 * step);
    at.store(hn::NegMulAdd(all(2.0F), near_odd, near_even), to + 4 * step);
    at.store(last, to + 5 * step);
  });
}

template <class At>
HWY_INLINE void output_of_points(At at, const float* from, int64_t step, Floats (&y)[4]) {
  const auto m = [&](int64_t i) HWY_ATTR { return at.load(from + i * step); };
  const Floats near_even = hn::Add(m(1), m(2)), near_odd = hn::Sub(m(1), m(2));
  const Floats far_even = hn::Add(m(3), m(4)), far_odd = hn::Sub(m(3), m(4));
  y[0] = hn::Add(hn::Add(m(0), near_even), far_even);
  y[1] = hn::MulAdd(all(2.0F), far_odd, near_odd);
  y[2] = hn::MulAdd(all(4.0F), far_even, near_even);
  y[3] = hn::MulAdd(all(8.0F), far_odd, hn::Add(near_odd, m(5)));
}

inline void transform_output(const float* from, int64_t from_step, float* to, int64_t to_step,
                             int64_t count) {
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    Floats y[4];
    output_of_points(at, from, from_step, y);
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) at.store(y[i], to + i * to_step);
  });
}

inline bool finish_output(const float* from, int64_t step, const WinogradOutput& given,
                          int64_t count) {
  const WinogradOutput results = given;
  const Floats low = all(results.clamp.low);
  const Floats high = all(results.clamp.high);
  Floats check = all(0.0F);
  for_each_place<float>(0, count, [&](auto at) HWY_ATTR {
    Floats y[4];
    output_of_points(at, from, step, y);
    check = hn::MulAdd(hn::Add(hn::Add(y[0], y[1]), hn::Add(y[2], y[3])), all(0.0F), check);
    const Floats bias = at.load(results.bias);
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      const Floats sum = hn::Add(hn::Add(y[i], bias), at.load(results.addends[i]));
      at.store(hn::Min(high, hn::Max(low, sum)), results.out[i]);
    }
  });
  return hn::AllFalse(Tag<float>(), hn::IsNaN(check));
}

}  // namespace samewise::onednn::HWY_NAMESPACE
