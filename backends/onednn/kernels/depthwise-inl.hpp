// Depthwise filters on bytes. The taps of a channel are interleaved into words, so that one
// instruction multiplies two or four. Part of bytes.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

// A vector of `Bytes` channels, or fewer if it is not whole, at `Rows` positions.
template <size_t Bytes, bool IsWhole, int Rows>
class ChannelSums {
 public:
  static HWY_INLINE void run(const ByteRows& rows, int64_t row, int64_t column) {
    V sums[Rows][4];
    start_sums(sums, rows.start + column);
    const int64_t count = IsWhole ? Bytes : std::min<int64_t>(rows.end_column - column, Bytes);
    const Segment* tap = rows.segments.data();
    const int32_t* line = rows.weights + column;
    const auto load = [&](int i, int r) HWY_ATTR {
      const uint8_t* first = (tap[i].length != 0 ? rows.x + tap[i].x : rows.padding) + column;
      return lanes_of<int32_t>(
          Place<IsWhole>{rows.x_rows[row + r] & -tap[i].length, static_cast<size_t>(count)}.load(
              hn::FixedTag<uint8_t, Bytes>(), first));
    };
#if HWY_TARGET <= HWY_AVX2
    for (int64_t quad = 0; quad < rows.quads; ++quad, tap += 4, line += rows.weight_stride) {
      add_line<QuadTerms>(sums, line, [&](int r) HWY_ATTR {
        return byte_words(load(0, r), load(1, r), load(2, r), load(3, r));
      });
    }
#endif
    for (; tap != std::to_address(rows.segments.end()); tap += 2, line += rows.weight_stride) {
      add_line<PairTerms>(sums, line, [&](int r) HWY_ATTR {
        const auto pairs = interleaved<uint8_t>(load(0, r), load(1, r));
        const auto first = interleaved<uint8_t>(pairs[0], hn::Zero(D()));
        const auto second = interleaved<uint8_t>(pairs[1], hn::Zero(D()));
        return Four<V>{first[0], first[1], second[0], second[1]};
      });
    }
    finish(sums, rows, rows.y_rows + row, column, count);
  }

 private:
  using D = hn::FixedTag<int32_t, Bytes / 4>;
  using V = hn::Vec<D>;

  template <class Terms, class Words>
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

template <int Rows>
HWY_NOINLINE HWY_FLATTEN int64_t filter_rows(const ByteRows& rows, int64_t row) {
  constexpr int64_t whole = int64_t{4} * lanes;
  constexpr int64_t half = std::max<int64_t>(whole / 2, 16);
  const int64_t end = rows.end_column;
  for (; row + Rows <= rows.rows; row += Rows) {
    int64_t column = rows.first_column;
    for (; column + whole <= end; column += whole) {
      ChannelSums<whole, true, Rows>::run(rows, row, column);
    }
    if (end - column > half) {
      ChannelSums<whole, false, Rows>::run(rows, row, column);
    } else if (end > column) {
      ChannelSums<half, false, Rows>::run(rows, row, column);
    }
  }
  return row;
}

// Several positions share each load of the weights, as far as there are registers.
inline void filter_channels(ByteRows& rows) {
  filter_rows<1>(rows, filter_rows<panel_vectors>(rows, 0));
}

}  // namespace samewise::onednn::HWY_NAMESPACE
