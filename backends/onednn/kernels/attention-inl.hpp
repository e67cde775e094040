// The loops of attention that are not tiles of a product. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

HWY_FLATTEN inline SoftmaxSum softmax_scores(float* x, int64_t count, float factor,
                                             const float* bias) {
  const Tag<float> d;
  Floats top = all(std::numeric_limits<float>::lowest());
  const auto raise = [&](const auto& score) HWY_ATTR {
    for_each_place<float>(0, count, [&](auto at) HWY_ATTR {
      const Floats value = at.padded(score(at, hn::LoadU(d, x + at.start)), all(-INFINITY));
      hn::StoreU(value, d, x + at.start);
      top = hn::Max(top, value);
    });
  };
  if (bias != nullptr) {
    raise([=](auto at, Floats sum)
              HWY_ATTR { return hn::MulAdd(sum, all(factor), at.load(bias)); });
  } else if (factor != 1) {
    raise([=](auto, Floats sum) HWY_ATTR { return hn::Mul(sum, all(factor)); });
  } else {
    raise([](auto, Floats sum) HWY_ATTR { return sum; });
  }
  const auto step = static_cast<int64_t>(hn::Lanes(d));
  const int64_t padded = (count + step - 1) / step * step;
  const float largest = hn::ReduceMax(d, top);
  const auto total = static_cast<float>(exp_row(x, x, padded, all(largest)));
  scale(x, padded, 1 / total);
  return {largest, total};
}

inline void apply_mask(float* x, int64_t count, const uint8_t* mask, bool hides_if, float filler) {
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const auto truths = hn::PromoteTo(Words(), at.load(hn::Rebind<uint8_t, Words>(), mask));
    const auto hidden =
        hn::RebindMask(Tag<float>(), hn::Eq(truths, all<uint32_t>(hides_if ? 1 : 0)));
    at.store(hn::IfThenElse(hidden, all(filler), at.load(x)), x);
  });
}

// Loads from the rows, with the prefetch that they ask for.
class RowLoader {
 public:
  HWY_INLINE explicit RowLoader(const FloatRows& rows)
      : ahead_(reinterpret_cast<uintptr_t>(rows.first) + rows.ahead),
        step_((int64_t{sizeof(Floats)} + rows.passes - 1) / rows.passes) {}

  template <class At>
  HWY_INLINE Floats operator()(At at, const float* row) {
    asm volatile("prefetcht1 (%0)" : : "r"(ahead_));
    ahead_ += step_;
    return at.load(row);
  }

 private:
  uintptr_t ahead_;
  int64_t step_;
};

// Lane i of the result's n-th part of `Count` holds a share of the dot product with row n, so a
// vector's worth of rows needs no sum across lanes of its own. Rows past the last repeat it.
template <int Count, class Load>
HWY_INLINE Floats folded_dots(const float* x, const FloatRows& rows, int64_t first,
                              const Load& load) {
  const Tag<float> d;
  const auto fold = [d](Floats low, Floats high) HWY_ATTR {
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  };
  if constexpr (Count > 4) {
    return fold(folded_dots<Count / 2>(x, rows, first, load),
                folded_dots<Count / 2>(x, rows, first + Count / 2, load));
  } else {
    Floats sums[4] = {all(0.0F), all(0.0F), all(0.0F), all(0.0F)};
    if (first >= rows.count) return sums[0];
    for_each_place<float>(0, rows.length, [&](auto at) HWY_ATTR {
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) {
        const float* row = rows.first + std::min(first + i, rows.count - 1) * rows.stride;
        sums[i] = hn::MulAdd(at.load(x), load(at, row), sums[i]);
      }
    });
    return fold(fold(sums[0], sums[1]), fold(sums[2], sums[3]));
  }
}

HWY_FLATTEN inline void dot_rows(const float* x, const FloatRows& rows, float factor, float* out) {
  RowLoader loader(rows);
  const auto run = [&](const auto& load) HWY_ATTR {
    for_each_place<float>(0, rows.count, [&](auto at) HWY_ATTR {
      at.store(folded_dots<hn::MaxLanes(Tag<float>())>(x, rows, at.start, load), out);
    });
  };
  if (factor == 1) return run([&](auto at, const float* row) HWY_ATTR { return loader(at, row); });
  run([&](auto at, const float* row) HWY_ATTR { return hn::Mul(loader(at, row), all(factor)); });
}

HWY_FLATTEN inline void weighted_row_sum(const float* weights, const FloatRows& rows, float* out) {
  constexpr int64_t step = hn::MaxLanes(Tag<float>());
  RowLoader loader(rows);
  const auto add_up = [&](auto... places) HWY_ATTR {
    Floats sums[] = {(static_cast<void>(places), all(0.0F))...};
    for (int64_t row = 0; row < rows.count; ++row) {
      Floats* sum = sums;
      ((*sum = hn::MulAdd(all(weights[row]), loader(places, rows.first + row * rows.stride), *sum),
        ++sum),
       ...);
    }
    const Floats* sum = sums;
    (places.store(*sum++, out), ...);
  };
  int64_t start = 0;
  for (; start + 4 * step <= rows.length; start += 4 * step) {
    const auto whole = [&](int64_t i) { return Place<true>{start + i * step, 0}; };
    add_up(whole(0), whole(1), whole(2), whole(3));
  }
  for_each_place<float>(start, rows.length, add_up);
}

}  // namespace samewise::onednn::HWY_NAMESPACE
