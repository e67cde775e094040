// See packed.hpp. Part of packed.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

constexpr int64_t code_lanes = hn::MaxLanes(Tag<float>());
constexpr int code_vectors = 2;
constexpr int64_t code_panel_width = code_vectors * code_lanes;

HWY_INLINE Floats load_scales(const CodePanel& w, int64_t at) {
  if (!w.has_bf16_scales) return hn::LoadU(Tag<float>(), static_cast<const float*>(w.scales) + at);
  const auto halves =
      hn::LoadU(hn::Rebind<uint16_t, Tag<float>>(), static_cast<const uint16_t*>(w.scales) + at);
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t>(), halves)));
}

HWY_INLINE Ints32 load_zero_points(const CodePanel& w, int64_t at) {
  return hn::PromoteTo(Tag<int32_t>(),
                       hn::LoadU(hn::Rebind<uint8_t, Tag<int32_t>>(), w.zero_points + at));
}

// A mask on a word of codes picks every second or fourth of them, so x is put in that order.
inline void order_like_codes(int8_t* terms, int64_t count, int64_t bits) {
  if (bits == 8) return;
  alignas(16) static constexpr int8_t orders[2][16] = {
      {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15},
      {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15}};
  const hn::Full128<int8_t> d;
  const auto order = hn::Load(d, orders[bits / 4]);
  for (int8_t* at = terms; at < terms + count; at += 16) {
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, at), order), d, at);
  }
}

// A block with a NaN or an infinity gets the step NaN, which reaches each of the row's results.
inline void round_row(const float* x, const CodePanel& w, int32_t* row, int64_t planes) {
  const Tag<float> d;
  const Tag<int32_t> di;
  const hn::Rebind<int8_t, Tag<int32_t>> bytes;
  const int64_t depth = w.blocks * w.block;
  const auto plane = [&](int64_t index) { return row + index * Int8Rows::words_each(w); };
  for (int64_t block = 0; block < w.blocks; ++block) {
    const int64_t begin = block * w.block;
    // As integers, magnitudes keep their order, and NaN is the largest.
    Ints32 top = hn::Zero(di);
    for (int64_t k = begin; k < begin + w.block; k += code_lanes) {
      top = hn::Max(top, hn::BitCast(di, hn::Abs(hn::LoadU(d, x + k))));
    }
    const auto largest = std::bit_cast<float>(hn::ReduceMax(di, top));
    const float step = std::isfinite(largest) ? largest / 127 : NAN;
    Ints32 sums[2] = {hn::Zero(di), hn::Zero(di)};
    for (int64_t k = begin; k < begin + w.block; k += code_lanes) {
      Floats left = hn::Div(hn::LoadU(d, x + k), all(step));
      for (int64_t p = 0; p < planes; ++p) {
        const Ints32 steps = hn::Clamp(hn::NearestInt(left), all(-127), all(127));
        hn::StoreU(hn::DemoteTo(bytes, steps), bytes, reinterpret_cast<int8_t*>(plane(p)) + k);
        sums[p] = hn::Add(sums[p], steps);
        left = hn::Mul(hn::Sub(left, hn::ConvertTo(d, steps)), all(254.0F));
      }
    }
    for (int64_t p = 0; p < planes; ++p) {
      int32_t* parameters = plane(p) + depth / 4 + 2 * block;
      parameters[0] = std::bit_cast<int32_t>(p == 0 ? step : step / 254);
      parameters[1] = -hn::ReduceSum(di, sums[p]) * (w.zero_points == nullptr ? w.zero_point : 1);
    }
  }
  for (int64_t p = 0; p < planes; ++p)
    order_like_codes(reinterpret_cast<int8_t*>(plane(p)), depth, w.bits);
}

// `Rows` planes of x times a panel. A block's sum is exact, in integers.
template <class Terms, int Bits, int Rows>
class CodeSums {
 public:
  static HWY_NOINLINE HWY_FLATTEN void run(const int32_t* x, int64_t planes, const CodePanel& w,
                                           float* out, int64_t stride, int64_t columns) {
    const int64_t row_words = Int8Rows::words_each(w);
    const int32_t* parameters = x + w.blocks * w.block / 4;
    const auto* line = reinterpret_cast<const int32_t*>(w.codes);
    Floats totals[Rows][code_vectors];
    each([&](int r, int v) HWY_ATTR { totals[r][v] = all(0.0F); });
    for (int64_t at = 0; at < w.blocks * code_panel_width;
         at += code_panel_width, parameters += 2) {
      Ints32 sums[Rows][code_vectors];
      each([&](int r, int v) HWY_ATTR { sums[r][v] = all(parameters[r * row_words + 1]); });
      if (w.zero_points != nullptr) {
        each([&](int r, int v) HWY_ATTR {
          sums[r][v] = hn::Mul(sums[r][v], load_zero_points(w, at + v * code_lanes));
        });
      }
      add_block(sums, x, w.block / 4, row_words, line);
      const Floats scales[] = {load_scales(w, at), load_scales(w, at + code_lanes)};
      each([&](int r, int v) HWY_ATTR {
        const Floats scaled = hn::Mul(hn::ConvertTo(Tag<float>(), sums[r][v]), scales[v]);
        const Floats step = hn::BitCast(Tag<float>(), all(parameters[r * row_words]));
        totals[r][v] = hn::MulAdd(scaled, step, totals[r][v]);
      });
    }
    each([&](int r, int v) HWY_ATTR {
      const int64_t left = columns - v * code_lanes;
      if (left <= 0 || (planes == 2 && r % 2 != 0)) return;
      const Floats total =
          planes == 2 ? hn::Add(totals[r][v], totals[(r + 1) % Rows][v]) : totals[r][v];
      hn::StoreN(total, Tag<float>(), out + (planes == 2 ? r / 2 : r) * stride + v * code_lanes,
                 left);
    });
  }

 private:
  static constexpr int quads = 8 / Bits;  // Of codes, in a word.

  template <class Visit>
  static HWY_INLINE void each(const Visit& visit) {
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      visit(r, 0);
      visit(r, 1);
    }
  }

  // Moves `x` and `line` past the block.
  static HWY_INLINE void add_block(Ints32 (&sums)[Rows][code_vectors], const int32_t*& x,
                                   int64_t words, int64_t row_words, const int32_t*& line) {
    if constexpr (std::is_same_v<Terms, SmallQuadTerms>) {
      // Half of 32 products of at most 15 * 127 fit in i16, so only their sum is widened.
      const auto add_run = [&](int lines) HWY_ATTR {
        Ints16 pairs[Rows][code_vectors];
        each([&](int r, int v) HWY_ATTR { pairs[r][v] = all<int16_t>(0); });
        HWY_UNROLL(4)
        for (int i = 0; i < lines; ++i, x += quads, line += code_panel_width) {
          add_line(x, row_words, line, [&](int r, int v, Ints32 codes, Ints32 word) HWY_ATTR {
            pairs[r][v] = kept_in_register(hn::Add(pairs[r][v], Terms::pairs(codes, word)));
          });
        }
        each([&](int r, int v)
                 HWY_ATTR { sums[r][v] = Terms::add_pairs(pairs[r][v], sums[r][v]); });
      };
      for (; words >= 8; words -= 8) add_run(8 / quads);
      if (words != 0) add_run(4 / quads);
    } else {
      for (const int32_t* end = x + words; x != end; x += quads, line += code_panel_width) {
        add_line(x, row_words, line, [&](int r, int v, Ints32 codes, Ints32 word) HWY_ATTR {
          sums[r][v] = Terms::add(codes, word, sums[r][v]);
        });
      }
    }
  }

  template <class Add>
  static HWY_INLINE void add_line(const int32_t* x, int64_t row_words, const int32_t* line,
                                  const Add& add) {
    // One stream is too few for the CPU's own prefetch to use all the bandwidth.
    HWY_UNROLL(2)
    for (int64_t c = 0; c < code_panel_width && Rows <= 2; c += 16) {
      asm volatile("prefetcht0 4096(%0)" : : "r"(line + c));
    }
    Ints32 words[] = {hn::LoadU(Tag<int32_t>(), line),
                      hn::LoadU(Tag<int32_t>(), line + code_lanes)};
    const Ints32 mask = hn::BitCast(Tag<int32_t>(), all<uint8_t>((1 << Bits) - 1));
    HWY_UNROLL(4)
    for (int quad = 0; quad < quads; ++quad) {
      const Ints32 codes[] = {hn::And(words[0], mask), hn::And(words[1], mask)};
      each([&](int r, int v) HWY_ATTR { add(r, v, codes[v], all(x[r * row_words + quad])); });
      words[0] = hn::ShiftRight<Bits>(words[0]);
      words[1] = hn::ShiftRight<Bits>(words[1]);
    }
  }
};

template <class Terms, int Bits>
void multiply_codes(const Int8Rows& x, const CodePanel& w, float* out, int64_t stride,
                    int64_t columns) {
  int64_t plane = 0;
  const auto take = [&]<int Rows>() {
    for (; plane + Rows <= x.count * x.planes; plane += Rows) {
      CodeSums<Terms, Bits, Rows>::run(x.first + plane * Int8Rows::words_each(w), x.planes, w,
                                       out + plane / x.planes * stride, stride, columns);
    }
  };
  take.template operator()<(HWY_TARGET <= HWY_AVX3 ? 6 : 4)>();
  take.template operator()<2>();
  take.template operator()<1>();
}

inline void widen_codes(const CodePanel& w, int64_t first, int64_t end, float* out,
                        int64_t stride) {
  const auto bits = static_cast<int>(w.bits);
  const int each_word = 32 / bits;
  const Ints32 mask = all((1 << bits) - 1);
  for (int64_t c = 0; c < code_panel_width; c += code_lanes) {
    const auto* line =
        reinterpret_cast<const int32_t*>(w.codes) + first / each_word * code_panel_width + c;
    float* to = out + c;
    for (int64_t block = first / w.block, k = first; k < end; ++block) {
      const int64_t at = block * code_panel_width + c;
      const Floats scale = load_scales(w, at);
      const Ints32 zero = w.zero_points != nullptr ? load_zero_points(w, at) : all(w.zero_point);
      for (; k < std::min(end, (block + 1) * w.block); k += each_word, line += code_panel_width) {
        asm volatile("prefetcht1 8192(%0)" : : "r"(line));
        Ints32 word = hn::LoadU(Tag<int32_t>(), line);
        HWY_UNROLL(4)
        for (int i = 0; i < each_word; ++i, to += stride) {
          const Ints32 steps = hn::Sub(hn::And(word, mask), zero);
          hn::StoreU(hn::Mul(hn::ConvertTo(Tag<float>(), steps), scale), Tag<float>(), to);
          word = hn::ShiftRightSame(word, bits);
        }
      }
    }
  }
}

}  // namespace samewise::onednn::HWY_NAMESPACE
