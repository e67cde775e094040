// A pool is one pool along each spatial axis in turn, and so is its gradient. Each element gathers
// from the windows that hold it, so the number of nodes does not grow with the window.
#include "ops/unpooling.hpp"

#include <algorithm>

#include "ops/layout.hpp"

namespace samewise::core {
namespace {

// The windows along one spatial axis.
class PoolAxis {
 public:
  PoolAxis(Expansion& e, size_t spatial, int64_t axis, int64_t size, int64_t windows)
      : e_(e), axis_(axis), size_(size), dilation_(e.ints("dilations")[spatial]) {
    check_table(size);
    check_table(windows, std::min(size, e.ints("window")[spatial]));
    spans_.reserve(windows);
    for (int64_t window = 0; window < windows; ++window) {
      const int64_t start = window * e.ints("strides")[spatial] - e.ints("pad_low")[spatial];
      const auto taps_below = [&](int64_t limit) {
        if (limit <= start) return int64_t{0};
        return std::min((limit - start - 1) / dilation_ + 1, e.ints("window")[spatial]);
      };
      const int64_t count = taps_below(size) - taps_below(0);
      spans_.push_back({count > 0 ? start + taps_below(0) * dilation_ : -1, count,
                        taps_below(size + e.ints("pad_high")[spatial])});
      most_taps_ = std::max(most_taps_, count);
    }
  }

  // Replaces the axis by windows and their taps. A window at the edge repeats its last element.
  Term taps_of(const Term& x) const {
    Floats indices;
    for (const Span& span : spans_) {
      for (int64_t tap = 0; tap < most_taps_; ++tap) {
        const int64_t last = std::max<int64_t>(span.count - 1, 0);
        indices.push_back(static_cast<double>(span.first + std::min(tap, last) * dilation_));
      }
    }
    return gather(x, axis_, e_.literal({SW_I64, {std::ssize(spans_), most_taps_}}, indices));
  }

  Term divided_by_taps(const Term& dy, bool count_padding) const {
    Floats counts;
    for (const Span& span : spans_) {
      // Nothing reads a window without elements.
      const int64_t count = std::max<int64_t>(count_padding ? span.padded_count : span.count, 1);
      counts.push_back(static_cast<double>(count));
    }
    return dy / along(dy.dtype(), {std::ssize(spans_)}, counts, dy.shape());
  }

  // Each element sums the dy of the windows that hold it; or only of those whose winner it is.
  Term unpooled(const Term& dy, const Term* winners) const {
    const Holders holders = list_holders();
    const Term windows = e_.literal({SW_I64, holders.shape}, holders.windows);
    Term shares = gather(dy, axis_, windows);
    if (winners != nullptr) {
      const Term taps = along(SW_I64, holders.shape, holders.taps, shares.shape());
      const Term wins = compare(gather(*winners, axis_, windows), SW_COMPARE_EQ, taps);
      shares = select(wins, shares, shares.filled(0));
    }
    return reduce(shares, SW_REDUCE_SUM, {axis_ + 1});
  }

  int64_t axis() const { return axis_; }

 private:
  // The taps of a window that lie in x, and how many lie in x or its padding.
  struct Span {
    int64_t first, count, padded_count;
  };

  // A row for each element: the windows that hold it, then -1; and which tap it is of each.
  struct Holders {
    Ints shape;
    Floats windows, taps;
  };

  template <class Visit>
  void for_each_tap(Visit visit) const {
    for (size_t window = 0; window < spans_.size(); ++window) {
      for (int64_t tap = 0; tap < spans_[window].count; ++tap) {
        visit(window, tap, spans_[window].first + tap * dilation_);
      }
    }
  }

  Holders list_holders() const {
    Ints used(size_, 0);
    for_each_tap([&](size_t, int64_t, int64_t element) { ++used[element]; });
    const int64_t width = std::ranges::max(used);
    check_table(size_, width);
    const size_t entries = size_ * width;
    Holders holders{{size_, width}, Floats(entries, -1), Floats(entries, -1)};
    used.assign(size_, 0);
    for_each_tap([&](size_t window, int64_t tap, int64_t element) {
      const int64_t entry = element * width + used[element]++;
      holders.windows[entry] = static_cast<double>(window);
      holders.taps[entry] = static_cast<double>(tap);
    });
    return holders;
  }

  // A table that starts at this axis, repeated over the other axes of `shape`.
  Term along(sw_dtype dtype, Ints sizes, const Floats& numbers, const Ints& shape) const {
    sizes.resize(shape.size() - axis_, 1);
    return broadcast(e_.literal({dtype, sizes}, numbers), shape);
  }

  Expansion& e_;
  int64_t axis_, size_, dilation_;
  int64_t most_taps_ = 1;
  std::vector<Span> spans_;
};

}  // namespace

// Pooling W first and D last makes the first maximum along each axis the first of the window.
Terms expand_max_pool_grad(Expansion& e) {
  Term x = e.operand(0).widened();
  Term dy = e.operand(1).widened();
  if (x.type().count() == 0 || dy.type().count() == 0) return {e.operand(0).filled(0)};
  const Ints spatial = Layout::parse(e.text("layout"), "NC", "layout").spatial;
  std::vector<std::pair<PoolAxis, Term>> stages;
  for (size_t i = spatial.size(); i-- > 0;) {
    const PoolAxis pool(e, i, spatial[i], x.shape()[spatial[i]], dy.shape()[spatial[i]]);
    const Term taps = pool.taps_of(x);
    const int64_t tap_axis = pool.axis() + 1;
    stages.emplace_back(
        pool, e.add(SW_OP_ARG_REDUCE, {taps},
                    {{"reduction", SW_REDUCE_MAX}, {"axis", tap_axis}, {"tie", SW_TIE_FIRST}}));
    x = reduce(taps, SW_REDUCE_MAX, {tap_axis});
  }
  for (; !stages.empty(); stages.pop_back()) {
    dy = stages.back().first.unpooled(dy, &stages.back().second);
  }
  return {cast(dy, e.operand(0).dtype())};
}

Terms expand_avg_pool_grad(Expansion& e) {
  Term dy = e.operand(0).widened();
  const Layout layout = Layout::parse(e.text("layout"), "NC", "layout");
  const Ints& sizes = e.ints("input_size");
  const Type result{e.operand(0).dtype(),
                    layout.shape(dy.shape()[layout.outer], dy.shape()[layout.channel], sizes)};
  if (result.count() == 0 || dy.type().count() == 0) return {e.filled(result, 0)};
  for (size_t i = 0; i < sizes.size(); ++i) {
    const PoolAxis pool(e, i, layout.spatial[i], sizes[i], dy.shape()[layout.spatial[i]]);
    dy = pool.unpooled(pool.divided_by_taps(dy, e.integer("count_padding") != 0), nullptr);
  }
  return {cast(dy, result.dtype)};
}

}  // namespace samewise::core
