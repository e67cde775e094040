// Kernels that combine the elements of rows. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

template <int64_t Reduction>
HWY_INLINE Floats combine(Floats a, Floats b) {
  if constexpr (Reduction == SW_REDUCE_SUM) return hn::Add(a, b);
  if constexpr (Reduction == SW_REDUCE_PRODUCT) return hn::Mul(a, b);
  if constexpr (Reduction == SW_REDUCE_MAX) return larger(a, b);
  return smaller(a, b);
}

// Combines term(place) over the places in [begin, end).
template <int64_t Reduction, class Term>
HWY_INLINE float fold(int64_t begin, int64_t end, const Term& term) {
  const Tag<float> d;
  const Floats neutral = all(Reduction == SW_REDUCE_SUM       ? 0.0F
                             : Reduction == SW_REDUCE_PRODUCT ? 1.0F
                             : Reduction == SW_REDUCE_MAX     ? -INFINITY
                                                              : INFINITY);
  // Two accumulators alternate, to hide the latency of each operation.
  Floats total = neutral;
  Floats other = neutral;
  for_each_place<float>(begin, end, [&](auto at) HWY_ATTR {
    const Floats next = combine<Reduction>(total, at.padded(term(at), neutral));
    total = other;
    other = next;
  });
  total = combine<Reduction>(total, other);
  HWY_UNROLL(4)
  for (size_t half = hn::MaxLanes(d) / 2; half > 0; half /= 2) {
    const auto partners = hn::Xor(hn::Iota(Words(), 0), all<uint32_t>(half));
    total = combine<Reduction>(total, hn::TableLookupLanes(total, hn::IndicesFromVec(d, partners)));
  }
  return hn::GetLane(total);
}

template <int64_t Reduction>
void fold_along(const void* x, int64_t count, void* out) {
  *static_cast<float*>(out) =
      fold<Reduction>(0, count, [=](auto at) HWY_ATTR { return at.load(Tag<float>(), x); });
}

template <int64_t Reduction>
HWY_FLATTEN void fold_across(const void* const* rows, int64_t row_count, void* out, int64_t count) {
  for_each_batch(count, [=](const auto& load, const auto& store) HWY_ATTR {
    auto total = load(rows[0]);
    for (int64_t row = 1; row < row_count; ++row) {
      total = total.map([](Floats a, Floats b) HWY_ATTR { return combine<Reduction>(a, b); },
                        load(rows[row]));
    }
    store(total, out);
  });
}

inline Reducers reducers(int64_t reduction) {
  switch (reduction) {
    case SW_REDUCE_SUM: return {fold_along<SW_REDUCE_SUM>, fold_across<SW_REDUCE_SUM>};
    case SW_REDUCE_PRODUCT: return {fold_along<SW_REDUCE_PRODUCT>, fold_across<SW_REDUCE_PRODUCT>};
    case SW_REDUCE_MAX: return {fold_along<SW_REDUCE_MAX>, fold_across<SW_REDUCE_MAX>};
    default: return {fold_along<SW_REDUCE_MIN>, fold_across<SW_REDUCE_MIN>};
  }
}

// Blocks are summed in f32 and their sums in f64, so the error does not grow with the row.
template <class Term>
HWY_INLINE double long_sum(int64_t count, const Term& term) {
  constexpr int64_t block = 1024;
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += block) {
    total += fold<SW_REDUCE_SUM>(begin, std::min(begin + block, count), term);
  }
  return total;
}

// It may miss a NaN, which then shows in the sum of the powers.
HWY_INLINE Floats row_maximum(const float* x, int64_t count) {
  const Tag<float> d;
  const auto step = static_cast<int64_t>(hn::Lanes(d));
  Floats top = all(-INFINITY);
  int64_t i = 0;
  for (; i + 4 * step <= count; i += 4 * step) {
    const auto load = [&](int64_t k) HWY_ATTR { return hn::LoadU(d, x + i + k * step); };
    top = hn::Max(top, hn::Max(hn::Max(load(0), load(1)), hn::Max(load(2), load(3))));
  }
  for_each_place<float>(i, count, [&](auto at) HWY_ATTR {
    top = hn::Max(top, at.padded(at.load(x), all(-INFINITY)));
  });
  return all(hn::GetLane(hn::MaxOfLanes(d, top)));
}

// y = e^(x - top), and their sum. Blocks are summed as in `long_sum`.
HWY_INLINE double exp_row(const float* x, float* y, int64_t count, Floats top) {
  constexpr int64_t block = 2048;
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += block) {
    const int64_t length = std::min(block, count - begin);
    const int64_t whole = length - length % static_cast<int64_t>(hn::Lanes(Tag<float>()));
    Floats sum = all(0.0F);
    for_each_batch(whole, [&](const auto& load, const auto& store) HWY_ATTR {
      const auto powers = exp_nonpositive(load(x + begin) - top);
      store(powers, y + begin);
      HWY_UNROLL(4)
      for (const Floats part : powers.parts) sum = hn::Add(sum, part);
    });
    for_each_place<float>(begin + whole, begin + length, [&](auto at) HWY_ATTR {
      const Floats powers = exp_nonpositive(Batch<1>(at.load(x)) - top).parts[0];
      at.store(powers, y);
      sum = hn::Add(sum, at.padded(powers, all(0.0F)));
    });
    total += hn::ReduceSum(Tag<float>(), sum);
  }
  return total;
}

HWY_FLATTEN inline void scale(float* x, int64_t count, float factor) {
  for_each_batch(count,
                 [=](const auto& load, const auto& store) HWY_ATTR { store(load(x) * factor, x); });
}

HWY_FLATTEN inline void softmax(const float* x, float* y, int64_t count) {
  scale(y, count, 1 / static_cast<float>(exp_row(x, y, count, row_maximum(x, count))));
}

inline void log_softmax(const float* x, float* y, int64_t count) {
  const Floats top = row_maximum(x, count);
  // The powers of the largest elements are 1, beside which the small ones would be lost.
  const auto is_top = [=](auto at) HWY_ATTR { return hn::Eq(hn::Sub(at.load(x), top), all(0.0F)); };
  const double tops =
      long_sum(count, [=](auto at) HWY_ATTR { return hn::IfThenElseZero(is_top(at), all(1.0F)); });
  const double rest = long_sum(count, [=](auto at) HWY_ATTR {
    return hn::IfThenZeroElse(is_top(at), exp_nonpositive(Batch<1>(at.load(x)) - top).parts[0]);
  });
  const Floats shift = all(static_cast<float>(std::log1p(tops - 1 + rest)));
  for_each_place<float>(
      0, count, [=](auto at) HWY_ATTR { at.store(hn::Sub(hn::Sub(at.load(x), top), shift), y); });
}

// Each pass goes over all the rows, so that the CPU overlaps their chains of dependent sums.
inline void normalise(const RowNorm& norm, const float* x, float* y, int64_t count, int64_t rows) {
  // The mean is held in two parts. One f32 is too coarse when it is far larger than the spread.
  std::array<float, RowNorm::max_rows> coarse{}, fine{}, factors{};
  const auto centred = [&](int64_t r) HWY_ATTR {
    return [row = x + r * count, a = all(coarse[r]), b = all(fine[r])](auto at)
               HWY_ATTR { return hn::Sub(hn::Sub(at.load(row), a), b); };
  };
  const auto size = static_cast<double>(count);
  for (auto* part : {&coarse, &fine}) {
    for (int64_t r = 0; norm.centred && r < rows; ++r) {
      (*part)[r] = static_cast<float>(long_sum(count, centred(r)) / size);
    }
  }
  for (int64_t r = 0; r < rows; ++r) {
    const double squares = long_sum(
        count, [term = centred(r)](auto at) HWY_ATTR { return hn::Mul(term(at), term(at)); });
    factors[r] = static_cast<float>(1 / std::sqrt(squares / size + norm.epsilon));
  }
  for (int64_t r = 0; r < rows; ++r) {
    const Floats factor = all(factors[r]);
    for_each_place<float>(0, count, [=, term = centred(r)](auto at) HWY_ATTR {
      Floats value = hn::Mul(term(at), factor);
      if (norm.scale != nullptr) value = hn::Mul(value, at.load(norm.scale));
      if (norm.bias != nullptr) value = hn::Add(value, at.load(norm.bias));
      at.store(value, y + r * count);
    });
  }
}

// Two rows of `a` by four of `b`. Past the last row, that row is computed again.
HWY_INLINE void multiply_block(const IntegerDots& p, int64_t m, int64_t n) {
  const Tag<int32_t> wide;
  std::array<int64_t, 2> ms{};
  std::array<int64_t, 4> ns{};
  for (int i = 0; i < 2; ++i) ms[i] = std::min(m + i, p.a_rows - 1);
  for (int j = 0; j < 4; ++j) ns[j] = std::min(n + j, p.b_rows - 1);
  Vector<int32_t> totals[8];
  for (auto& total : totals) total = hn::Zero(wide);
  for_each_place<int16_t>(0, p.depth, [&](auto at) HWY_ATTR {
    HWY_UNROLL(8)
    for (int i = 0; i < 8; ++i) {
      const auto a = at.load(Tag<int16_t>(), p.a + ms[i % 2] * p.depth);
      const auto b = at.load(Tag<int16_t>(), p.b + ns[i / 2] * p.depth);
      totals[i] = hn::Add(totals[i], hn::WidenMulPairwiseAdd(wide, a, b));
    }
  });
  HWY_UNROLL(8)
  for (int i = 0; i < 8; ++i) {
    p.out[ms[i % 2] * p.out_stride + ns[i / 2]] = hn::ReduceSum(wide, totals[i]);
  }
}

inline void multiply_rows(const IntegerDots& products) {
  for (int64_t n = 0; n < products.b_rows; n += 4) {
    for (int64_t m = 0; m < products.a_rows; m += 2) multiply_block(products, m, n);
  }
}

}  // namespace samewise::onednn::HWY_NAMESPACE
