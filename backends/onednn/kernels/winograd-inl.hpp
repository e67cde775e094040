// The transforms of Winograd's F(2, 3) and F(4, 3), along one axis. Part of tiles.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

template <int Side>
void transform_input(const std::array<const float*, 6>& from, float* to, int64_t step,
                     int64_t count) {
  const auto [d0, d1, d2, d3, d4, d5] = from;
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const Floats x0 = at.load(d0), x1 = at.load(d1), x2 = at.load(d2), x3 = at.load(d3);
    if constexpr (Side == 2) {
      at.store(hn::Sub(x0, x2), to);
      at.store(hn::Add(x2, x1), to + step);
      at.store(hn::Sub(x2, x1), to + 2 * step);
      at.store(hn::Sub(x3, x1), to + 3 * step);
    } else {
      const Floats a = all(near_point), a2 = all(near_point * near_point);
      const Floats b = all(far_point), b2 = all(far_point * far_point);
      const Floats x4 = at.load(d4), x5 = at.load(d5);
      const Floats near_even = hn::NegMulAdd(b2, x2, x4), near_odd = hn::NegMulAdd(b2, x1, x3);
      const Floats far_even = hn::NegMulAdd(a2, x2, x4), far_odd = hn::NegMulAdd(a2, x1, x3);
      at.store(hn::NegMulAdd(a2, hn::NegMulAdd(b2, x0, x2), near_even), to);
      at.store(hn::MulAdd(a, near_odd, near_even), to + step);
      at.store(hn::NegMulAdd(a, near_odd, near_even), to + 2 * step);
      at.store(hn::MulAdd(b, far_odd, far_even), to + 3 * step);
      at.store(hn::NegMulAdd(b, far_odd, far_even), to + 4 * step);
      at.store(hn::NegMulAdd(a2, near_odd, hn::NegMulAdd(b2, x3, x5)), to + 5 * step);
    }
  });
}

template <class At>
HWY_INLINE void output_of_points(At at, const float* from, int64_t step, Floats (&y)[2]) {
  const auto m = [&](int64_t i) HWY_ATTR { return at.load(from + i * step); };
  y[0] = hn::Add(hn::Add(m(1), m(2)), m(0));
  y[1] = hn::Add(hn::Sub(m(1), m(2)), m(3));
}

template <class At>
HWY_INLINE void output_of_points(At at, const float* from, int64_t step, Floats (&y)[4]) {
  constexpr float a = near_point, b = far_point;
  const auto m = [&](int64_t i) HWY_ATTR { return at.load(from + i * step); };
  const Floats near_even = hn::Add(m(1), m(2)), near_odd = hn::Sub(m(1), m(2));
  const Floats far_even = hn::Add(m(3), m(4)), far_odd = hn::Sub(m(3), m(4));
  y[0] = hn::Add(hn::Add(m(0), near_even), far_even);
  y[1] = hn::MulAdd(all(b), far_odd, hn::Mul(all(a), near_odd));
  y[2] = hn::MulAdd(all(b * b), far_even, hn::Mul(all(a * a), near_even));
  y[3] = hn::MulAdd(all(b * b * b), far_odd, hn::MulAdd(all(a * a * a), near_odd, m(5)));
}

template <int Side>
void transform_output(const float* from, int64_t from_step, float* to, int64_t to_step,
                      int64_t count) {
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    Floats y[Side];
    output_of_points(at, from, from_step, y);
    HWY_UNROLL(4)
    for (int i = 0; i < Side; ++i) at.store(y[i], to + i * to_step);
  });
}

template <int Side>
bool finish_output(const float* from, int64_t step, const WinogradOutput& given, int64_t count) {
  const WinogradOutput results = given;
  const Floats low = all(results.clamp.low);
  const Floats high = all(results.clamp.high);
  Floats check = all(0.0F);
  for_each_place<float>(0, count, [&](auto at) HWY_ATTR {
    Floats y[Side];
    output_of_points(at, from, step, y);
    Floats total = hn::Add(y[0], y[1]);
    if constexpr (Side == 4) total = hn::Add(total, hn::Add(y[2], y[3]));
    check = hn::MulAdd(total, all(0.0F), check);
    const Floats bias = at.load(results.bias);
    HWY_UNROLL(4)
    for (int i = 0; i < Side; ++i) {
      const Floats sum = hn::Add(hn::Add(y[i], bias), at.load(results.addends[i]));
      at.store(hn::Min(high, hn::Max(low, sum)), results.out[i]);
    }
  });
  return hn::AllFalse(Tag<float>(), hn::IsNaN(check));
}

template <int Side>
constexpr WinogradKernels winograd_kernels = {transform_input<Side>, transform_output<Side>,
                                              finish_output<Side>};

}  // namespace samewise::onednn::HWY_NAMESPACE
