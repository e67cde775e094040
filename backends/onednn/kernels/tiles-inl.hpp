// See tiles.hpp. Part of tiles.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

struct FloatTerms {
  using Lane = float;
  static HWY_INLINE Floats add(Floats x, Floats w, Floats sum) { return hn::MulAdd(x, w, sum); }
};

// For a last vector that is half empty. A CPU that splits 512 bits in two does it in half the time.
struct HalfFloatTerms {
  static HWY_INLINE Floats add(Floats x, Floats w, Floats sum) {
    asm("vfmadd231ps %t2, %t1, %t0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }
};

struct ChannelTerms : FloatTerms {};
struct BlockTerms : ChannelTerms {};

// One of the two bf16 in each word.
template <bool IsUpper>
struct HalfTerms {
  static HWY_INLINE Floats widened(Floats pair) {
    const auto bits = hn::BitCast(Tag<uint32_t>(), pair);
    return hn::BitCast(
        Tag<float>(), IsUpper ? hn::And(bits, all<uint32_t>(0xFFFF0000)) : hn::ShiftLeft<16>(bits));
  }
  static HWY_INLINE Floats add(Floats x, Floats w, Floats sum) {
    return hn::MulAdd(widened(x), widened(w), sum);
  }
};

// The upper halves and then the lower, which is the order of vdpbf16ps.
struct WidenedTerms {
  using Lane = float;
  static HWY_INLINE auto rounded(Floats sum) { return bf16_operand(sum); }
};

#if HWY_TARGET == HWY_AVX3
struct DotTerms {
  using Lane = float;
  static HWY_INLINE Floats add(Floats x, Floats w, Floats sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
    return sum;
  }
  // As bf16_operand, but subnormals become the zeros that vdpbf16ps takes them for.
  static HWY_INLINE auto rounded(Floats sum) {
    constexpr int smaller_size_with_first_sign = 2;
    const auto held = _mm512_mask_range_ps(sum.raw, hn::IsFinite(sum).raw, sum.raw,
                                           all(largest_bf16).raw, smaller_size_with_first_sign);
    hn::Vec<HalfWords> halves;
    asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(held));
    return halves;
  }
};
#endif

// Whether a part of a panel is one block too. More kernels take longer to compile.
template <class Terms>
constexpr bool has_all_widths = std::is_same_v<Terms, FloatTerms> && panel_vectors == 4;

// The sums of `Rows` rows and `Width` vectors of a tile.
template <class Terms, int Rows, int Width>
class Sums {
 public:
  // Does as many such blocks as fit, from `column` on, and gives the column after them. Of a
  // block's columns, those after `least` may lie past the last.
  static HWY_NOINLINE HWY_FLATTEN size_t run(const Tile& tile, size_t column) {
    const auto columns = static_cast<size_t>(tile.columns);
    for (; column + least <= columns; column += step) block(tile, column);
    return column;
  }

  static constexpr size_t step = size_t{Width} * lanes;
  static constexpr size_t least = Width == 1 || has_all_widths<Terms> ? step - lanes + 1 : step;

 private:
  using Lane = Terms::Lane;
  using V = Vector<Lane>;
  static constexpr int64_t last = step - lanes;  // The column of the last vector.

  static HWY_INLINE void block(const Tile& tile, size_t column) {
    const size_t place = column / panel_width * tile.panel_stride + column % panel_width;
    if (tile.prefetch_rows[0] != 0) claim_lines(tile, column);
    Sums sums;
    const size_t used = tile.columns - column;
    const bool is_partial = least < step && used < step;
    const auto load_whole = [](const float* words, int64_t c) HWY_ATTR { return load(words + c); };
    const auto load_part = [used](const float* words, int64_t c) HWY_ATTR {
      return c == last ? load_first(words + c, used - last) : load(words + c);
    };
    sums.each([](V& sum, int, int64_t) HWY_ATTR { sum = hn::Zero(Tag<Lane>()); });
    if constexpr (std::is_base_of_v<ChannelTerms, Terms>) {
      is_partial ? sums.add_taps(tile, tile.weights + place, column, load_part)
                 : sums.add_taps(tile, tile.weights + place, column, load_whole);
    } else {
      const uintptr_t ahead =
          tile.ahead + column / panel_width * tile.ahead_panel_stride * sizeof(float);
      if constexpr (Width == 1 && has_all_widths<Terms>) {
        used <= lanes / 2 ? sums.add_pairs(tile, tile.weights + place, ahead)
                          : sums.add_segments(tile, tile.weights + place, ahead);
      } else if constexpr (Rows >= 4 && has_all_widths<Terms>) {
        used <= last + lanes / 2
            ? sums.template add_segments<HalfFloatTerms>(tile, tile.weights + place, ahead)
            : sums.add_segments(tile, tile.weights + place, ahead);
      } else {
        sums.add_segments(tile, tile.weights + place, ahead);
      }
    }
    is_partial ? sums.finish(tile, column, load_part) : sums.finish(tile, column, load_whole);
    if constexpr (std::is_same_v<Lane, float>) sums.activate(tile, column);
    sums.store(tile, column, is_partial ? used - last : 0);
  }

  static HWY_INLINE void claim_lines(const Tile& tile, size_t column) {
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      HWY_UNROLL(4)
      for (size_t c = 0; c < step; c += 16) {
        asm volatile("prefetchw (%0)"
                     :
                     : "r"(tile.prefetch_rows[r] + (column + c) * sizeof(float)));
      }
    }
  }

  // One panel is a single stream, too few for the CPU's own prefetch to use all the bandwidth.
  static HWY_INLINE void fetch_two_lines_a_page_on(const float* line) {
    HWY_UNROLL(8)
    for (int64_t c = 0; c < 2 * panel_width; c += 16) {
      asm volatile("prefetcht0 4096(%0)" : : "r"(line + c));
    }
  }

  static HWY_INLINE V load(const float* words) {
    return hn::LoadU(Tag<Lane>(), reinterpret_cast<const Lane*>(words));
  }

  // Of a row that ends with the columns. Only the panels are padded.
  static HWY_INLINE V load_first(const float* words, size_t count) {
#if HWY_TARGET == HWY_AVX2
    // Highway avoids this instruction, and branches instead.
    const auto mask = hn::VecFromMask(Tag<int32_t>(), hn::FirstN(Tag<int32_t>(), count));
    return hn::BitCast(Tag<Lane>(), Floats{_mm256_maskload_ps(words, mask.raw)});
#else
    return hn::BitCast(Tag<Lane>(), hn::LoadN(Tag<float>(), words, count));
#endif
  }

  static HWY_INLINE V repeat(const void* word) {
    Lane value;
    std::memcpy(&value, word, sizeof value);
    return all(value);
  }

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < Width; ++v) visit(sums_[r][v], r, int64_t{v} * lanes);
    }
  }

  template <class Load>
  HWY_INLINE void finish(const Tile& tile, size_t column, const Load& load_used) {
    const auto add = [&](const auto& row) HWY_ATTR {
      if (row(0) == nullptr) return;
      each([&](V& sum, int r, int64_t c)
               HWY_ATTR { sum = hn::Add(sum, load_used(row(r) + column, c)); });
    };
    add([&](int r) { return tile.start[r]; });
    add([&](int) { return tile.bias; });
    add([&](int r) { return tile.addend[r]; });
  }

  // term(r, c) is what row r has for the vector at column c.
  template <class Part = Terms, class LastPart = Part, class Term>
  HWY_INLINE void add_line(const float* line, int64_t panel_stride, const Term& term) {
    const auto vector_at = [&](int64_t c) HWY_ATTR {
      return load(line + c / panel_width * panel_stride + c % panel_width);
    };
    if constexpr (Rows == 1) {
      // Loaded together, eight of them would push a sum out of the registers.
      each([&](V& sum, int, int64_t c)
               HWY_ATTR { sum = Part::add(term(0, c), vector_at(c), sum); });
    } else {
      V weights[Width];
      HWY_UNROLL(8)
      for (int v = 0; v < Width; ++v) weights[v] = vector_at(int64_t{v} * lanes);
      each([&](V& sum, int r, int64_t c) HWY_ATTR {
        sum = c == last ? LastPart::add(term(r, c), weights[c / lanes], sum)
                        : Part::add(term(r, c), weights[c / lanes], sum);
      });
    }
  }

  template <class LastTerms = Terms>
  HWY_INLINE void add_segments(const Tile& tile, const float* panel, uintptr_t ahead) {
    const int64_t stride = tile.panel_stride;
    const int64_t pace = tile.ahead_step;
    const float* x[Rows];
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) x[r] = tile.x[r];
    for (const Segment& segment : tile.segments) {
      const float* line = panel + segment.line * panel_width;
      const auto add_term = [&](int64_t i, const float* weights) HWY_ATTR {
        const auto word = [&](int r, int64_t) HWY_ATTR { return repeat(x[r] + i); };
        if constexpr (std::is_same_v<Terms, WidenedTerms>) {
          add_line<HalfTerms<true>>(weights, stride, word);
          asm volatile("" : : : "memory");  // Or the compiler keeps the words, and spills the sums.
          add_line<HalfTerms<false>>(weights, stride, word);
        } else {
          add_line<Terms, LastTerms>(weights, stride, word);
        }
      };
      const int64_t end = segment.x + segment.length;
      int64_t i = segment.x;
      if ((segment.length & 1) != 0) {
        add_term(i++, line);
        line += panel_width;
      }
      for (; i != end; i += 2, line += 2 * panel_width) {
        if constexpr (Rows > 2) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the weights' end.
          __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
          ahead += pace;
          asm("" : "+r"(ahead));  // Or the compiler recomputes its last value.
        } else if constexpr (Width == 4 && panel_vectors == 4) {
          fetch_two_lines_a_page_on(line);
        }
        add_term(i, line);
        add_term(i + 1, line + panel_width);
      }
    }
  }

  // For columns that fill only half a vector. Each takes two lanes: its even terms and its odd
  // ones.
  HWY_INLINE void add_pairs(const Tile& tile, const float* panel, uintptr_t ahead) {
    const Tag<float> d;
    const auto load_half = [d](const float* words) HWY_ATTR {
      return hn::ResizeBitCast(d, hn::LoadU(hn::Half<Tag<float>>(), words));
    };
    const auto add = [&](Floats even, Floats odd, int64_t i, auto word) HWY_ATTR {
      const Floats weights = hn::InterleaveWholeLower(d, even, odd);
      each([&](V& sum, int r, int64_t) HWY_ATTR {
        std::memcpy(&word, tile.x[r] + i, sizeof word);
        sum = hn::MulAdd(hn::BitCast(d, all<uint64_t>(word)), weights, sum);
      });
    };
    for (const Segment& segment : tile.segments) {
      const float* line = panel + segment.line * panel_width;
      const int64_t end = segment.x + segment.length;
      int64_t i = segment.x;
      for (; i + 1 < end; i += 2, line += 2 * panel_width, ahead += tile.ahead_step) {
        asm volatile("prefetcht1 (%0)" : : "r"(ahead));
        add(load_half(line), load_half(line + panel_width), i, uint64_t{});
      }
      if (i < end) add(load_half(line), hn::Zero(d), i, uint32_t{});
    }
    each([&](V& sum, int, int64_t)
             HWY_ATTR { sum = hn::Add(hn::ConcatEven(d, sum, sum), hn::ConcatOdd(d, sum, sum)); });
  }

  // Each segment is one tap.
  template <class Load>
  HWY_INLINE void add_taps(const Tile& tile, const float* panel, size_t column,
                           const Load& load_used) {
    const float* x[Rows];
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) x[r] = tile.x[r] + column;
    for (const Segment& tap : tile.segments) {
      const float* line = panel + tap.line * panel_width;
      const auto channels = [&](int r, int64_t c) HWY_ATTR { return load_used(x[r] + tap.x, c); };
      if constexpr (std::is_same_v<Terms, BlockTerms>) {
        const auto add = [&]<int Term>() HWY_ATTR {
          add_line(line + Term * panel_width, tile.panel_stride,
                   [&](int r, int64_t c) HWY_ATTR { return hn::Broadcast<Term>(channels(r, c)); });
          asm volatile("" : : : "memory");  // Or the compiler keeps each x, and spills the sums.
        };
        add.template operator()<0>();
        add.template operator()<1>();
        add.template operator()<2>();
        add.template operator()<3>();
      } else {
        add_line(line, tile.panel_stride, channels);
      }
    }
  }

  HWY_INLINE void activate(const Tile& tile, size_t column) {
    if (tile.clamp != nullptr) {
      const V low = all(tile.clamp->low);
      const V high = all(tile.clamp->high);
      // The CPU's maximum and minimum give their second operand if it is NaN.
      each([&](V& sum, int, int64_t) HWY_ATTR { sum = hn::Max(low, sum); });
      if (tile.clamp->high != INFINITY) {
        each([&](V& sum, int, int64_t) HWY_ATTR { sum = hn::Min(high, sum); });
      }
    }
    if (tile.slopes == nullptr) return;
    each([&](V& sum, int, int64_t c) HWY_ATTR {
      sum = hn::MaskedMulOr(sum, hn::Lt(sum, all(0.0F)), sum, load(tile.slopes + column + c));
    });
  }

  // `part` is the count of columns in a partial last vector, or 0.
  HWY_INLINE void store(const Tile& tile, size_t column, size_t part) {
    if constexpr (requires(V sum) { Terms::rounded(sum); }) {
      if (tile.rounded[0] != nullptr) store_rounded(tile, column, part);
      if (tile.out[0] == nullptr) return;
    }
    float* out[Rows];
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) out[r] = tile.out[r] + column;
    if (part != 0) {
      each([&](V& sum, int r, int64_t c) HWY_ATTR {
        const Floats words = hn::BitCast(Tag<float>(), sum);
        c == last ? hn::StoreN(words, Tag<float>(), out[r] + c, part)
                  : hn::StoreU(words, Tag<float>(), out[r] + c);
      });
      return;
    }
    each([&](V& sum, int r, int64_t c)
             HWY_ATTR { hn::StoreU(sum, Tag<Lane>(), reinterpret_cast<Lane*>(out[r] + c)); });
  }

  HWY_INLINE void store_rounded(const Tile& tile, size_t column, size_t part) {
    uint16_t* out[Rows];
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) out[r] = tile.rounded[r] + column;
    each([&](V& sum, int r, int64_t c) HWY_ATTR {
      const auto halves = Terms::rounded(sum);
      part != 0 ? hn::StoreN(halves, HalfWords(), out[r], part)
                : hn::StoreU(halves, HalfWords(), out[r] + c);
    });
  }

  V sums_[Rows][Width];
};

template <class Terms, int Rows>
void multiply_columns(const Tile& tile) {
  const auto columns = static_cast<size_t>(tile.columns);
  size_t column = 0;
  const auto take = [&]<int Width>() {
    using Blocks = Sums<Terms, Rows, Width>;
    if (column + Blocks::least <= columns) column = Blocks::run(tile, column);
  };
  // It takes eight sums to hide the latency of an addition.
  if constexpr (Rows <= 2 && panel_vectors == 2) take.template operator()<8 / Rows>();
  if constexpr (panel_vectors == 4) take.template operator()<4>();
  if constexpr (has_all_widths<Terms>) take.template operator()<3>();
  take.template operator()<2>();
  if (column < columns) Sums<Terms, Rows, 1>::run(tile, column);
}

template <class Terms>
void multiply_tile(const Tile& tile) {
  switch (tile.rows) {
    case 1: return multiply_columns<Terms, 1>(tile);
    case 2: return multiply_columns<Terms, 2>(tile);
    case 3: return multiply_columns<Terms, 3>(tile);
    case 4: return multiply_columns<Terms, 4>(tile);
    case 5: return multiply_columns<Terms, 5>(tile);
    default: return multiply_columns<Terms, 6>(tile);
  }
}

// vdpbf16ps takes subnormal operands as zero, and flushes subnormal sums.
inline void emulate_bf16_dots(const Tile& tile) {
  constexpr unsigned flushes = 0x8040;
  const unsigned state = _mm_getcsr();
  _mm_setcsr(state | flushes);
  void (*volatile multiply)(const Tile&) = multiply_tile<WidenedTerms>;  // So it stays in between.
  multiply(tile);
  _mm_setcsr(state);
}

}  // namespace samewise::onednn::HWY_NAMESPACE
