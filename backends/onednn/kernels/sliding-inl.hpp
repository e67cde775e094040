// See SlidingRun. Part of tiles.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

// One vector of channels, at the positions from `first` on. Each x is loaded once for all the taps
// of a row that meet it.
template <int Taps, int Stride, bool IsInside, class At>
HWY_INLINE void slide_over(const SlidingRun& run, int64_t first, At at) {
  constexpr int positions = SlidingRun::positions;
  constexpr int reach = (positions - 1) * Stride + Taps;
  const int64_t start = first * Stride - run.pad;
  const float* line =
      run.weights + at.start / panel_width * run.panel_stride + at.start % panel_width;
  Floats sums[positions];
  HWY_UNROLL(7)
  for (Floats& sum : sums) sum = all(0.0F);
  for (int64_t row = 0; row < run.rows; ++row, line += Taps * panel_width) {
    Floats weights[Taps];
    HWY_UNROLL(7)
    for (int tap = 0; tap < Taps; ++tap) {
      weights[tap] = hn::LoadU(Tag<float>(), line + tap * panel_width);
    }
    int64_t offset = row * run.x_pitch.row + start * run.x_pitch.column;
    HWY_UNROLL(20)
    for (int i = 0; i < reach; ++i, offset += run.x_pitch.column) {
      asm("" : "+r"(offset));  // Or the compiler keeps each multiple of the pitch on the stack.
      if (!IsInside && static_cast<uint64_t>(start + i) >= static_cast<uint64_t>(run.width))
        continue;
      const Floats x = at.load(run.x + offset);
      HWY_UNROLL(7)
      for (int p = 0; p < positions; ++p) {
        const int tap = i - p * Stride;
        if (tap >= 0 && tap < Taps) sums[p] = hn::MulAdd(x, weights[tap], sums[p]);
      }
    }
  }
  const Floats bias = run.bias != nullptr ? at.load(run.bias) : all(-0.0F);
  const Floats low = all(run.clamp.low), high = all(run.clamp.high);
  HWY_UNROLL(7)
  for (int p = 0; p < positions; ++p) {
    if (!IsInside && first + p >= run.end) continue;
    Floats sum = hn::Add(sums[p], bias);
    if (run.addend != nullptr)
      sum = hn::Add(sum, at.load(run.addend + (first + p) * run.addend_step));
    at.store(hn::Min(high, hn::Max(low, sum)), run.out + (first + p) * run.out_step);
  }
}

// The CPU's own prefetch does not follow loads that jump from position to position.
template <int Stride>
HWY_INLINE void fetch_next_rows(const SlidingRun& run, int64_t first, int64_t channel) {
  constexpr int64_t positions = SlidingRun::positions, size = sizeof(float);
  if (channel % 16 != 0) return;
  uintptr_t out =
      reinterpret_cast<uintptr_t>(run.out) + ((first + positions) * run.out_step + channel) * size;
  HWY_UNROLL(7)
  for (int p = 0; p < positions; ++p, out += run.out_step * size) {
    asm volatile("prefetchw (%0)" : : "r"(out));
  }
  for (int64_t row = run.rows; row < run.rows + run.rows_ahead; ++row) {
    uintptr_t x = reinterpret_cast<uintptr_t>(run.x) +
                  (row * run.x_pitch.row + first * Stride * run.x_pitch.column + channel) * size;
    HWY_UNROLL(14)
    for (int p = 0; p < positions * Stride; ++p, x += run.x_pitch.column * size) {
      asm volatile("prefetcht1 (%0)" : : "r"(x));
    }
  }
}

template <int Taps, int Stride>
HWY_FLATTEN void slide(const SlidingRun& given) {
  constexpr int64_t positions = SlidingRun::positions;
  const SlidingRun run = given;
  for (int64_t first = run.begin; first < run.end; first += positions) {
    const int64_t start = first * Stride - run.pad;
    const bool is_inside = start >= 0 && first + positions <= run.end &&
                           start + (positions - 1) * Stride + Taps <= run.width;
    for_each_place<float>(0, run.channels, [&](auto at) HWY_ATTR {
      if (run.rows_ahead != 0) fetch_next_rows<Stride>(run, first, at.start);
      is_inside ? slide_over<Taps, Stride, true>(run, first, at)
                : slide_over<Taps, Stride, false>(run, first, at);
    });
  }
}

inline SlidingKernel sliding_kernel(int64_t taps, int64_t stride) {
  if (stride > 2) return nullptr;
  switch (taps) {
    case 3: return stride == 1 ? slide<3, 1> : slide<3, 2>;
    case 5: return stride == 1 ? slide<5, 1> : slide<5, 2>;
    case 7: return stride == 1 ? slide<7, 1> : nullptr;
    default: return nullptr;
  }
}

}  // namespace samewise::onednn::HWY_NAMESPACE
