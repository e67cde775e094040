// The loops of attention that are not tiles of a product. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

HWY_FLATTEN inline void softmax_scores(float* x, int64_t count, float factor, const float* bias) {
  const Tag<float> d;
  Floats top = all(-INFINITY);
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
  const double total = exp_row(x, x, padded, all(hn::GetLane(hn::MaxOfLanes(d, top))));
  scale(x, padded, 1 / static_cast<float>(total));
}

inline void apply_mask(float* x, int64_t count, const uint8_t* mask, bool hides_if, float filler) {
  for_each_place<float>(0, count, [=](auto at) HWY_ATTR {
    const auto truths = hn::PromoteTo(Words(), at.load(hn::Rebind<uint8_t, Words>(), mask));
    const auto hidden =
        hn::RebindMask(Tag<float>(), hn::Eq(truths, all<uint32_t>(hides_if ? 1 : 0)));
    at.store(hn::IfThenElse(hidden, all(filler), at.load(x)), x);
  });
}

inline void dot_rows(const float* x, const FloatRows& rows, float factor, float* out) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* other = rows.first + row * rows.stride;
    out[row] = fold<SW_REDUCE_SUM>(0, rows.length, [=](auto at) HWY_ATTR {
      return hn::Mul(at.load(x), hn::Mul(at.load(other), all(factor)));
    });
  }
}

inline void weighted_row_sum(const float* weights, const FloatRows& rows, float* out) {
  std::fill_n(out, rows.length, 0.0F);
  const auto add = [&]<int Count>(int64_t row) HWY_ATTR {
    const float* first = rows.first + row * rows.stride;
    for_each_place<float>(0, rows.length, [&](auto at) HWY_ATTR {
      Floats sum = at.load(out);
      HWY_UNROLL(4)
      for (int i = 0; i < Count; ++i) {
        sum = hn::MulAdd(all(weights[row + i]), at.load(first + i * rows.stride), sum);
      }
      at.store(sum, out);
    });
  };
  int64_t row = 0;
  for (; row + 4 <= rows.count; row += 4) add.template operator()<4>(row);
  for (; row < rows.count; ++row) add.template operator()<1>(row);
}

}  // namespace samewise::onednn::HWY_NAMESPACE
