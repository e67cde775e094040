// Rows of bytes times panels of weights. Part of bytes.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

// Two lines at a time, which saves a quarter of the multiplications.
struct OctetTerms : SmallQuadTerms {};

// `Width` vectors of columns, of which the last may be partly past the end.
template <class Terms, int Width>
class ByteColumns {
 public:
  static HWY_NOINLINE HWY_FLATTEN void run(ByteRows& rows, int64_t column) {
    ByteColumns columns(rows, column);
    for (int64_t row = 0, height = 0; row < rows.rows; row += height) {
      switch (height = tile_rows(rows.rows - row, max_rows)) {
        case 1: columns.tile<1>(row); break;
        case 2: columns.tile<2>(row); break;
        case 3: columns.tile<3>(row); break;
        case 4: columns.tile<4>(row); break;
        default:
          if constexpr (max_rows > 4) height == 5 ? columns.tile<5>(row) : columns.tile<6>(row);
      }
    }
    rows.ahead = columns.ahead_;
  }

 private:
  static constexpr bool takes_octets = std::is_same_v<Terms, OctetTerms>;
  // A second line of weights takes the registers of two rows.
  static constexpr int64_t max_rows = takes_octets ? 4 : Tile::max_rows;

  HWY_INLINE ByteColumns(const ByteRows& rows, int64_t column)
      : rows_(rows),
        column_(column),
        panel_(rows.weights + column / panel_width * rows.weight_stride + column % panel_width) {}

  template <int Rows>
  HWY_INLINE void tile(int64_t row) {
    Ints32 sums[Rows][Width];
    start_sums(sums, rows_.start + column_);
    const int64_t* const places = rows_.y_rows + row;
    claim_later_rows<Rows>(rows_, row, column_);
    add_terms(sums, row);
    if (rows_.factors == nullptr) return store_sums(sums, places);
    scale_sums(sums, rows_.factors + column_, rows_.offsets + column_);
    uint8_t* const y = static_cast<uint8_t*>(rows_.y) + column_;
    const ByteRange range = rows_.range;
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) store_first(bytes_of(sums[r], range), y + places[r], count_);
  }

  template <int Rows>
  HWY_INLINE void add_terms(Ints32 (&sums)[Rows][Width], int64_t row) {
    const uint8_t* x[Rows];
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) x[r] = rows_.x + 4 * rows_.x_rows[row + r];
    const int64_t pace = rows_.ahead_step;
    const auto prefetch = [&] {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the weights' end.
      __builtin_prefetch(reinterpret_cast<const void*>(ahead_), 0, 2);
      ahead_ += pace;
      asm("" : "+r"(ahead_));  // Or the compiler recomputes its last value.
    };
    for (const Segment& segment : rows_.segments) {
      const int32_t* line = panel_ + segment.line * panel_width;
      const int64_t end = segment.x + segment.length;
      for (int64_t i = segment.x; i != end; ++i, line += panel_width) {
        if (takes_octets && (i - segment.x + segment.line) % 2 == 0) {
          for (; i + 1 < end; i += 2, line += 2 * panel_width) {
            prefetch();
            add_two_lines(sums, x, i, line);
          }
          if (i == end) break;
        }
        prefetch();
        add_line(sums, x, i, line);
      }
    }
    if constexpr (std::is_base_of_v<SmallQuadTerms, Terms>) add_remainders(sums, x);
  }

  static HWY_INLINE Ints32 word_of(const uint8_t* row, int64_t i) {
    int32_t word = 0;
    std::memcpy(&word, row + 4 * i, sizeof word);
    return all(word);
  }

  static HWY_INLINE std::array<Ints32, Width> load_line(const int32_t* line) {
    std::array<Ints32, Width> weights;
    HWY_UNROLL(4)
    for (int64_t v = 0; v < Width; ++v) weights[v] = hn::LoadU(Tag<int32_t>(), line + v * lanes);
    return weights;
  }

  template <int Rows>
  static HWY_INLINE void add_line(Ints32 (&sums)[Rows][Width], const uint8_t* const* x, int64_t i,
                                  const int32_t* line) {
    const auto weights = load_line(line);
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      const Ints32 word = word_of(x[r], i);
      HWY_UNROLL(4)
      for (int v = 0; v < Width; ++v) sums[r][v] = Terms::add(word, weights[v], sums[r][v]);
    }
  }

  template <int Rows>
  static HWY_INLINE void add_two_lines(Ints32 (&sums)[Rows][Width], const uint8_t* const* x,
                                       int64_t i, const int32_t* line) {
    using T = SmallQuadTerms;
    const auto even = load_line(line), odd = load_line(line + panel_width);
    HWY_UNROLL(4)
    for (int r = 0; r < Rows; ++r) {
      const Ints32 first = word_of(x[r], i), second = word_of(x[r], i + 1);
      HWY_UNROLL(4)
      for (int v = 0; v < Width; ++v) {
        sums[r][v] =
            T::add_pairs(hn::Add(T::pairs(first, even[v]), T::pairs(second, odd[v])), sums[r][v]);
      }
    }
  }

  template <int Rows>
  HWY_INLINE void add_remainders(Ints32 (&sums)[Rows][Width], const uint8_t* const* x) const {
    HWY_UNROLL(4)
    for (int v = 0; v < Width; ++v) {
      const int32_t* const entry = rows_.remainders + column_ / lanes + v;
      const int32_t *at = entry + entry[0], *const end = entry + 1 + entry[1];
      for (const Segment& segment : rows_.segments) {
        if (at == end) break;
        const int64_t first = segment.line, last = first + segment.length;
        const int64_t shift = segment.x - first;
        for (; at != end && *at < last; at += 1 + lanes) {
          if (*at < first) continue;
          const Ints32 weights = hn::LoadU(Tag<int32_t>(), at + 1);
          const int64_t i = *at + shift;
          HWY_UNROLL(6)
          for (int r = 0; r < Rows; ++r)
            sums[r][v] = Terms::add(word_of(x[r], i), weights, sums[r][v]);
        }
      }
    }
  }

  template <int Rows>
  HWY_INLINE void store_sums(Ints32 (&sums)[Rows][Width], const int64_t* places) const {
    int32_t* const y = static_cast<int32_t*>(rows_.y) + column_;
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      HWY_UNROLL(4)
      for (int64_t v = 0; v < Width; ++v) {
        store_first(sums[r][v], y + places[r] + v * lanes,
                    v + 1 < Width ? lanes : count_ - v * lanes);
      }
    }
  }

  static HWY_INLINE auto bytes_of(const Ints32 (&row)[Width], ByteRange range) {
    auto words = lanes_of<int32_t>(
        narrowed<Ints32>({row[0], row[1 % Width], row[2 % Width], row[3 % Width]}, range));
    if constexpr (lanes > 4) {
      static constexpr auto order = [] {
        std::array<int32_t, lanes> sources{};
        for (int i = 0; i < lanes; ++i) sources[i] = i % (lanes / 4) * 4 + i / (lanes / 4);
        return sources;
      }();
      words = hn::TableLookupLanes(words, hn::SetTableIndices(Tag<int32_t>(), order.data()));
    }
    return hn::ResizeBitCast(hn::FixedTag<uint8_t, size_t{Width} * lanes>(), words);
  }

  const ByteRows& rows_;
  int64_t column_;
  const int32_t* panel_;
  int64_t count_ = rows_.end_column - column_;
  uintptr_t ahead_ = rows_.ahead;
};

template <class Terms>
void multiply_bytes(ByteRows& rows) {
  int64_t column = rows.first_column;
  const auto take = [&]<int Width>() {
    for (; rows.end_column - column > int64_t{Width - 1} * lanes;
         column += int64_t{Width} * lanes) {
      ByteColumns<Terms, Width>::run(rows, column);
    }
  };
  if constexpr (panel_vectors == 4) take.template operator()<4>();
  take.template operator()<2>();
  take.template operator()<1>();
}

}  // namespace samewise::onednn::HWY_NAMESPACE
