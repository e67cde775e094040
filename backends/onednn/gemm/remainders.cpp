#include "gemm/remainders.hpp"

#include <cstring>

#include "kernels/bytes.hpp"

namespace samewise::onednn {
namespace {

constexpr int largest_total = 128;  // 255 times this fits in i16.
constexpr int64_t most_lanes = 16;

using Quads = std::array<int8_t, 4 * most_lanes>;  // One vector.

// What the positive and the negative weights of each sum of 16 bits may still add up to.
struct Budget {
  std::array<int, 2 * most_lanes> positive, negative;

  Budget() {
    positive.fill(largest_total);
    negative.fill(largest_total);
  }

  // Moves as much as fits from `rest` to the result.
  Quads take_from(Quads& rest, int64_t lanes) {
    Quads part{};
    for (int64_t i = 0; i < 4 * lanes; ++i) {
      part[i] = static_cast<int8_t>(std::clamp<int>(rest[i], -negative[i / 2], positive[i / 2]));
      positive[i / 2] -= std::max<int>(part[i], 0);
      negative[i / 2] += std::min<int>(part[i], 0);
      rest[i] = static_cast<int8_t>(rest[i] - part[i]);
    }
    return part;
  }
};

// The lines of one vector of columns.
struct QuadColumns {
  const PanelLayout& layout;
  int64_t index;
  int64_t lanes = byte_kernels().lanes;
  int64_t start = index * lanes / layout.width * layout.panel_stride + index * lanes % layout.width;

  static int64_t count(const PanelLayout& layout) {
    return layout.groups * layout.panels * layout.width / byte_kernels().lanes;
  }

  int64_t place_of(int64_t line) const { return start + line * layout.width; }

  bool saturate(const uint32_t* panels, int64_t line, int64_t span) const {
    static constexpr uint32_t zeros[most_lanes] = {};
    const bool has_next = span == 2 && line + 1 < layout.lines;
    const auto* a = reinterpret_cast<const int16_t*>(panels + place_of(line));
    const auto* b =
        reinterpret_cast<const int16_t*>(has_next ? panels + place_of(line + 1) : zeros);
    int16_t worst = 0;
#pragma omp simd reduction(max : worst)
    for (int64_t i = 0; i < 2 * lanes; ++i) {
      const int p = int{static_cast<int8_t>(a[i])}, q = a[i] >> 8;
      const int r = int{static_cast<int8_t>(b[i])}, s = b[i] >> 8;
      // Twice the larger of the two totals.
      const auto twice = static_cast<int16_t>(std::abs(p) + std::abs(q) + std::abs(r) +
                                              std::abs(s) + std::abs(p + q + r + s));
      worst = twice > worst ? twice : worst;
    }
    return worst > 2 * largest_total;
  }

  void trim(uint32_t* panels, int64_t line, Budget& budget, std::vector<int32_t>& table) const {
    Quads rest{};
    std::memcpy(rest.data(), panels + place_of(line), 4 * lanes);
    std::memcpy(panels + place_of(line), budget.take_from(rest, lanes).data(), 4 * lanes);
    while (rest != Quads{}) {
      table.push_back(static_cast<int32_t>(line));
      table.resize(table.size() + lanes);
      std::memcpy(&table.end()[-lanes], Budget().take_from(rest, lanes).data(), 4 * lanes);
    }
  }
};

}  // namespace

double share_of_remainders(const PanelLayout& layout, const uint32_t* panels, int64_t span) {
  const int64_t lanes = byte_kernels().lanes;
  const int64_t step = span * (layout.lines >= 64 ? 7 : 1);
  double count = 0, seen = 0;
  for (int64_t index = 0; index < QuadColumns::count(layout); ++index) {
    if (index * lanes % (layout.panels * layout.width) >= layout.columns) continue;
    const QuadColumns columns{layout, index};
    for (int64_t line = 0; line < layout.lines; line += step, seen += static_cast<double>(span)) {
      count += columns.saturate(panels, line, span) ? 1 : 0;
    }
  }
  return count / seen;
}

std::vector<int32_t> take_remainders(const PanelLayout& layout, uint32_t* panels, int64_t span) {
  const int64_t vectors = QuadColumns::count(layout);
  std::vector<int32_t> table(vectors + 1);
  for (int64_t index = 0; index < vectors; ++index) {
    table[index] = static_cast<int32_t>(std::ssize(table) - index);
    const QuadColumns columns{layout, index};
    for (int64_t first = 0; first < layout.lines; first += span) {
      if (!columns.saturate(panels, first, span)) continue;
      Budget budget;
      for (int64_t line = first; line < std::min(first + span, layout.lines); ++line) {
        columns.trim(panels, line, budget, table);
      }
    }
  }
  table[vectors] = static_cast<int32_t>(std::ssize(table) - vectors);
  return table;
}

}  // namespace samewise::onednn
