// Depthwise filters on bytes. The taps of a channel are interleaved into words, so that one
// instruction multiplies two or four. Part of bytes.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

// A vector of `Bytes` channels, or fewer if it is not whole, at `Rows` positions.
template <class Terms, int Rows, bool HasPadding, size_t Bytes, bool IsWhole>
class ChannelSums {
 public:
  static HWY_INLINE void run(const ByteRows& rows, int64_t row, int64_t column) {
    V sums[Rows][4];
    start_sums(sums, rows.start + column);
    claim_later_rows<Rows>(rows, row, column);
    const int64_t count = IsWhole ? Bytes : std::min<int64_t>(rows.end_column - column, Bytes);
    const Segment* tap = rows.segments.data();
    const Segment* const end = tap + rows.segments.size();
    const int32_t* line = rows.weights + column;
    const auto load = [&](int i, int r) HWY_ATTR {
      const bool is_inside = !HasPadding || tap[i].length != 0;
      const Place<IsWhole> at{rows.x_rows[row + r] & (HasPadding ? -tap[i].length : -1),
                              static_cast<size_t>(count)};
      return lanes_of<int32_t>(at.load(hn::FixedTag<uint8_t, Bytes>(),
                                       (is_inside ? rows.x + tap[i].x : rows.padding) + column));
    };
    if constexpr (!std::is_same_v<Terms, PairTerms>) {
      for (; end - tap >= 4; tap += 4, line += rows.weight_stride) {
        add_line(sums, line, [&](int r) HWY_ATTR {
          return byte_words(load(0, r), load(1, r), load(2, r), load(3, r));
        });
      }
    }
    for (; tap != end; tap += 2, line += rows.weight_stride) {
      add_line(sums, line, [&](int r) HWY_ATTR {
        const auto pairs = interleaved<uint8_t>(load(0, r), load(1, r));
        // As two i16, or as the lower half of a quad.
        using Part = std::conditional_t<std::is_same_v<Terms, PairTerms>, uint8_t, uint16_t>;
        const auto first = interleaved<Part>(pairs[0], hn::Zero(D()));
        const auto second = interleaved<Part>(pairs[1], hn::Zero(D()));
        return Four<V>{first[0], first[1], second[0], second[1]};
      });
    }
    finish(sums, rows, rows.y_rows + row, column, count);
  }

 private:
  using D = hn::FixedTag<int32_t, Bytes / 4>;
  using V = hn::Vec<D>;

  template <class Words>
  static HWY_INLINE void add_line(V (&sums)[Rows][4], const int32_t* line, const Words& words_of) {
    V weights[4];
    HWY_UNROLL(4)
    for (int64_t v = 0; v < 4; ++v) weights[v] = hn::LoadU(D(), line + v * lanes);
    HWY_UNROLL(4)
    for (int r = 0; r < Rows; ++r) {
      const Four<V> words = words_of(r);
      HWY_UNROLL(4)
      for (int v = 0; v < 4; ++v) sums[r][v] = Terms::add(words[v], weights[v], sums[r][v]);
    }
  }

  static HWY_INLINE void finish(V (&sums)[Rows][4], const ByteRows& rows, const int64_t* places,
                                int64_t column, int64_t count) {
    if (rows.factors == nullptr) {
      HWY_UNROLL(4)
      for (int r = 0; r < Rows; ++r) {
        store_sums(sums[r][0], sums[r][1], sums[r][2], sums[r][3],
                   static_cast<int32_t*>(rows.y) + places[r] + column, count);
      }
      return;
    }
    scale_sums(sums, rows.factors + column, rows.offsets + column);
    uint8_t* const y = static_cast<uint8_t*>(rows.y) + column;
    const ByteRange range = rows.range;
    HWY_UNROLL(4)
    for (int r = 0; r < Rows; ++r) {
      store_first(narrowed<V>({sums[r][0], sums[r][1], sums[r][2], sums[r][3]}, range),
                  y + places[r], count);
    }
  }

  static HWY_INLINE void store_sums(V a, V b, V c, V d, int32_t* out, int64_t count) {
    const Four<V> sums = {a, b, c, d};
    const auto* words = reinterpret_cast<const int32_t*>(sums.data());
    for (int64_t i = 0; i < count; i += 4) {
      const int32_t* four = words + i / 4 % 4 * int64_t{Bytes / 4} + i / 16 * 4;
      store_first(hn::LoadU(hn::FixedTag<int32_t, 4>(), four), out + i, count - i);
    }
  }
};

template <class Terms, int Rows, bool HasPadding>
HWY_NOINLINE HWY_FLATTEN int64_t filter_rows(const ByteRows& rows, int64_t row) {
  constexpr int64_t whole = int64_t{4} * lanes;
  constexpr int64_t half = std::max<int64_t>(whole / 2, 16);
  const int64_t end = rows.end_column;
  for (; row + Rows <= rows.rows; row += Rows) {
    int64_t column = rows.first_column;
    for (; column + whole <= end; column += whole) {
      ChannelSums<Terms, Rows, HasPadding, whole, true>::run(rows, row, column);
    }
    if (end - column > half) {
      ChannelSums<Terms, Rows, HasPadding, whole, false>::run(rows, row, column);
    } else if (end > column) {
      ChannelSums<Terms, Rows, HasPadding, half, false>::run(rows, row, column);
    }
  }
  return row;
}

// Several positions share each load of the weights, as far as there are registers.
template <class Terms>
void filter_channels(ByteRows& rows) {
  const bool has_padding = std::ranges::count(rows.segments, 0, &Segment::length) != 0;
  const auto most = has_padding ? filter_rows<Terms, panel_vectors, true>
                                : filter_rows<Terms, panel_vectors, false>;
  filter_rows<Terms, 1, true>(rows, most(rows, 0));
}

}  // namespace samewise::onednn::HWY_NAMESPACE
