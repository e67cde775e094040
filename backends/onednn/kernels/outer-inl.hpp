// See OuterBlock. Part of training.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

constexpr int64_t outer_lanes = hn::MaxLanes(Tag<float>());
constexpr int64_t outer_width = OuterBlock::panel_vectors * outer_lanes;
constexpr int64_t strip = OuterBlock::strip;

// Four rows at a time, which fill a cache line of each strip.
void pack_strips(const OuterBlock& block, const float* first_row, int64_t row_stride) {
  const int64_t depth = block.depth;
  const auto copy_rows = [&]<int64_t Rows>(int64_t row) HWY_ATTR {
    const float* from = first_row + row * row_stride;
    float* to = block.strips + row * strip;
    for (const float* end = from + block.filters; from < end; from += strip, to += depth * strip) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < Rows; ++i) {
        std::memcpy(to + i * strip, from + i * row_stride, strip * sizeof(float));
      }
    }
  };
  int64_t row = 0;
  for (; row + 4 <= depth; row += 4) copy_rows.template operator()<4>(row);
  for (; row < depth; ++row) copy_rows.template operator()<1>(row);
}

void pack_panels(const OuterBlock& block, const float* const* rows, int64_t first, int64_t count) {
  const Tag<float> d;
  const int64_t depth = block.depth;
  float* const corner = block.panels + first / outer_width * depth * outer_width;
  for (int64_t row = 0; row < depth; ++row) {
    const float* from = rows[row];
    // The rows are short and far apart, which the CPU's own prefetcher does not follow.
    if (const float* later = rows[std::min(row + 4, depth - 1)]) {
      for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(later + i);
    }
    float* line = corner + row * outer_width;
    int64_t column = first % outer_width;
    for (int64_t i = 0; i < count; i += outer_lanes) {
      hn::StoreU(from != nullptr ? hn::LoadU(d, from + i) : hn::Zero(d), d, line + column);
      column += outer_lanes;
      if (column < outer_width) continue;
      column = 0;
      line += depth * outer_width;
    }
  }
}

// Twelve sums, a line of the panel and one number of the strip fill AVX2's sixteen registers.
template <int Vectors>
HWY_NOINLINE void multiply_panel(const OuterBlock& block, int64_t column) {
  const Tag<float> d;
  const int64_t depth = block.depth;
  const int64_t stride = block.out_stride;
  const float* const panel = block.panels + column * depth;
  const float* factors = block.strips;
  for (int64_t filter = 0; filter < block.filters; filter += strip) {
    float* const out = block.out + filter * stride + column;
    Floats sums[strip][Vectors];
    const auto each = [&](const auto& visit) HWY_ATTR {
      HWY_UNROLL(4)
      for (int r = 0; r < strip; ++r) {
        HWY_UNROLL(3)
        for (int v = 0; v < Vectors; ++v) visit(r, v);
      }
    };
    each([&](int r, int v) HWY_ATTR {
      sums[r][v] = hn::Zero(d);
      __builtin_prefetch(out + r * stride + v * outer_lanes, 1);
    });
    const float* line = panel;
    HWY_UNROLL(4)
    for (int64_t i = 0; i < depth; ++i, line += outer_width, factors += strip) {
      each([&](int r, int v) HWY_ATTR {
        sums[r][v] = hn::MulAdd(all(factors[r]), hn::LoadU(d, line + v * outer_lanes), sums[r][v]);
      });
    }
    if (block.adds) {
      each([&](int r, int v) HWY_ATTR {
        sums[r][v] = hn::Add(sums[r][v], hn::LoadU(d, out + r * stride + v * outer_lanes));
      });
    }
    each([&](int r, int v)
             HWY_ATTR { hn::StoreU(sums[r][v], d, out + r * stride + v * outer_lanes); });
  }
}

void multiply_block(const OuterBlock& block) {
  int64_t column = 0;
  for (; column + outer_width <= block.columns; column += outer_width) {
    multiply_panel<OuterBlock::panel_vectors>(block, column);
  }
  if (block.columns - column == 2 * outer_lanes) multiply_panel<2>(block, column);
  if (block.columns - column == outer_lanes) multiply_panel<1>(block, column);
}

}  // namespace samewise::onednn::HWY_NAMESPACE
