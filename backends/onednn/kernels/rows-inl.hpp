// Kernels that combine the elements of rows. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

template <int64_t Reduction, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (Reduction == SW_REDUCE_SUM) return hn::Add(a, b);
  if constexpr (Reduction == SW_REDUCE_PRODUCT) return hn::Mul(a, b);
  if constexpr (Reduction == SW_REDUCE_MAX) return larger(a, b);
  return smaller(a, b);
}

// The sum or the product of term(place) over the places in [begin, end).
template <int64_t Reduction, class T = float, class Term>
HWY_INLINE T fold(int64_t begin, int64_t end, const Term& term) {
  const Tag<T> d;
  const hn::RebindToUnsigned<Tag<T>> places;
  const Vector<T> neutral = all<T>(Reduction == SW_REDUCE_SUM ? 0 : 1);
  // Two accumulators alternate, to hide the latency of each operation.
  Vector<T> total = neutral;
  Vector<T> other = neutral;
  for_each_place<T>(begin, end, [&](auto at) HWY_ATTR {
    const Vector<T> next = combine<Reduction>(total, at.padded(term(at), neutral));
    total = other;
    other = next;
  });
  total = combine<Reduction>(total, other);
  HWY_UNROLL(4)
  for (size_t half = hn::MaxLanes(d) / 2; half > 0; half /= 2) {
    const auto partners = hn::Xor(hn::Iota(places, 0), hn::Set(places, half));
    total = combine<Reduction>(total, hn::TableLookupLanes(total, hn::IndicesFromVec(d, partners)));
  }
  return hn::GetLane(total);
}

template <int64_t Reduction, class T>
void fold_along(const void* x, int64_t count, void* out) {
  const Tag<T> d;
  if constexpr (Reduction == SW_REDUCE_SUM || Reduction == SW_REDUCE_PRODUCT) {
    *static_cast<T*>(out) =
        fold<Reduction, T>(0, count, [=](auto at) HWY_ATTR { return at.load(d, x); });
  } else {
    // NaN is looked for apart, which keeps it out of the chain of dependent operations.
    const Vector<T> first = all(*static_cast<const T*>(x));
    Vector<T> extreme = first;
    auto has_nan = hn::MaskFalse(d);
    for_each_place<T>(0, count, [&](auto at) HWY_ATTR {
      const Vector<T> next = at.padded(at.load(d, x), first);
      extreme = Reduction == SW_REDUCE_MAX ? hn::Max(extreme, next) : hn::Min(extreme, next);
      has_nan = hn::Or(has_nan, hn::IsNaN(next));
    });
    *static_cast<T*>(out) = !hn::AllFalse(d, has_nan)    ? T{NAN}
                            : Reduction == SW_REDUCE_MAX ? hn::ReduceMax(d, extreme)
                                                         : hn::ReduceMin(d, extreme);
  }
}

template <int64_t Reduction, class T>
HWY_FLATTEN void fold_across(const void* const* rows, int64_t row_count, void* out, int64_t count) {
  const Tag<T> d;
  const auto fold_at = [=](auto... at) HWY_ATTR {
    [&](auto... total) HWY_ATTR {
      for (int64_t row = 1; row < row_count; ++row) {
        ((total = combine<Reduction>(total, at.load(d, rows[row]))), ...);
      }
      (at.store(total, out), ...);
    }(at.load(d, rows[0])...);
  };
  constexpr int64_t step = hn::MaxLanes(d);
  using Whole = Place<true>;
  int64_t i = 0;
  for (; i + 4 * step <= count; i += 4 * step) {
    fold_at(Whole{i}, Whole{i + step}, Whole{i + 2 * step}, Whole{i + 3 * step});
  }
  for_each_place<T>(i, count, fold_at);
}

// The n-th of the result's `Count` parts combines the lanes of totals[n]. So a vector's worth of
// totals takes two shuffles for each.
template <int64_t Reduction, int Count, class V>
HWY_INLINE V fold_together(const V* totals) {
  if constexpr (Count == 1) {
    return *totals;
  } else {
    const hn::DFromV<V> d;
    const V low = fold_together<Reduction, Count / 2>(totals);
    const V high = fold_together<Reduction, Count / 2>(totals + Count / 2);
    return combine<Reduction>(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
}

// A matrix fills at least one vector.
template <int64_t Reduction, class T>
HWY_FLATTEN void fold_down(const void* x, int64_t matrices, int64_t rows, int64_t columns,
                           void* out) {
  const Tag<T> d;
  const hn::RebindToUnsigned<Tag<T>> places;
  constexpr int64_t lanes = hn::MaxLanes(d);
  const Vector<T> neutral = all<T>(Reduction == SW_REDUCE_SUM       ? 0
                                   : Reduction == SW_REDUCE_PRODUCT ? 1
                                   : Reduction == SW_REDUCE_MAX     ? -INFINITY
                                                                    : INFINITY);
  // The lanes from `step` on never reach a result.
  const int64_t step = std::bit_floor(static_cast<uint64_t>(lanes / columns)) * columns;
  const int64_t count = rows * columns;
  const auto totals = [=](int64_t matrix) HWY_ATTR {
    const T* first = static_cast<const T*>(x) + matrix * count;
    Vector<T> total = hn::LoadU(d, first);
    int64_t i = step;
    for (; i + lanes <= count; i += step)
      total = combine<Reduction>(total, hn::LoadU(d, first + i));
    for (; i < count; i += step) {
      total = combine<Reduction>(total, hn::LoadNOr(neutral, d, first + i, count - i));
    }
    return total;
  };
  if (columns == 1) {
    for (int64_t first = 0; first < matrices; first += lanes) {
      const int64_t used = std::min(lanes, matrices - first);
      Vector<T> each[lanes];
      for (int64_t i = 0; i < lanes; ++i) each[i] = i < used ? totals(first + i) : neutral;
      hn::StoreN(fold_together<Reduction, lanes>(each), d, static_cast<T*>(out) + first, used);
    }
    return;
  }
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    Vector<T> total = totals(matrix);
    for (int64_t half = step / 2; half >= columns; half /= 2) {
      const auto partners =
          hn::And(hn::Add(hn::Iota(places, 0), hn::Set(places, half)), hn::Set(places, lanes - 1));
      total =
          combine<Reduction>(total, hn::TableLookupLanes(total, hn::IndicesFromVec(d, partners)));
    }
    hn::StoreN(total, d, static_cast<T*>(out) + matrix * columns, columns);
  }
}

template <int64_t Reduction>
Reducers reducers_in(sw_dtype dtype) {
  const auto of = []<class T>(T) -> Reducers {
    return {fold_along<Reduction, T>, fold_across<Reduction, T>, fold_down<Reduction, T>,
            hn::MaxLanes(Tag<T>())};
  };
  return dtype == SW_F64 ? of(double{}) : of(float{});
}

inline Reducers reducers(int64_t reduction, sw_dtype dtype) {
  switch (reduction) {
    case SW_REDUCE_SUM: return reducers_in<SW_REDUCE_SUM>(dtype);
    case SW_REDUCE_PRODUCT: return reducers_in<SW_REDUCE_PRODUCT>(dtype);
    case SW_REDUCE_MAX: return reducers_in<SW_REDUCE_MAX>(dtype);
    default: return reducers_in<SW_REDUCE_MIN>(dtype);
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

HWY_FLATTEN inline void softmax_columns(const FloatRows& x, float* y, bool is_log) {
  for_each_batch(x.length, [=](const auto& load, const auto& store) HWY_ATTR {
    const auto for_each_row = [&](const auto& visit) HWY_ATTR {
      for (int64_t row = 0; row < x.count; ++row) {
        visit(x.first + row * x.stride, y + row * x.stride);
      }
    };
    auto top = load(x.first);
    using B = decltype(top);
    for_each_row([&](const float* from, float*) HWY_ATTR { top = top.at_least(load(from)); });
    B sum = 0.0F;
    if (!is_log) {
      for_each_row([&](const float* from, float* to) HWY_ATTR {
        const B powers = exp_nonpositive(load(from) - top);
        store(powers, to);
        sum = sum + powers;
      });
      const B factor = B(1.0F) / sum;
      return for_each_row([&](const float*, float* to) HWY_ATTR { store(load(to) * factor, to); });
    }
    // As in `log_softmax`, the powers that are 1 are counted apart.
    B other_tops = -1.0F;
    for_each_row([&](const float* from, float*) HWY_ATTR {
      const B distance = load(from) - top;
      const B is_top = distance.if_below(0.0F, 0.0F, 1.0F);
      other_tops = other_tops + is_top;
      sum = sum + (exp_nonpositive(distance) - is_top);
    });
    const B shift = (other_tops + sum).map(Sleef_log1p());
    for_each_row([&](const float* from, float* to)
                     HWY_ATTR { store(load(from) - top - shift, to); });
  });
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
