// Pools, and their gradients.
#include <algorithm>

#include "ops/family.hpp"
#include "ops/layout.hpp"

namespace samewise::core {
namespace {

Type pooled_type(const Call& call, const Ints& x) {
  const Layout layout = Layout::of(call);
  const Windows windows = Windows::of(call, call.sized("window", std::ssize(layout.spatial), 1));
  const Ints sizes = windows.output_sizes(layout.spatial_sizes(x));
  const Ints y = layout.shape(x[layout.outer], x[layout.channel], sizes);
  if (std::ranges::min(sizes) < 0) {
    throw DetailedError(join("the output would be ", shape_text(y), "\n  input   ", shape_text(x),
                             "  read as ", layout.letters, "\n  window  ", shape_text(windows.taps),
                             ", ", windows.padding_text(), other_layout_hint(layout, x, windows)));
  }
  return {call.operands[0].dtype, y};
}

Types check_pool(const Call& call) { return {pooled_type(call, call.operands[0].shape)}; }

Types check_max_pool_grad(const Call& call) {
  call.need_type(1, "dy", pooled_type(call, call.operands[0].shape));
  return {call.operands[0]};
}

Types check_avg_pool_grad(const Call& call) {
  const Type& dy = call.operands[0];
  const Layout layout = Layout::of(call);
  const Ints x = layout.shape(dy.shape[layout.outer], dy.shape[layout.channel],
                              call.sized("input_size", std::ssize(layout.spatial), 0));
  call.need_type(0, "dy", pooled_type(call, x));
  return {{dy.dtype, x}};
}

void max_pool_gradient(Backward& b) {
  b.give(0, b.add(SW_OP_MAX_POOL_GRAD, {b.operand(0), b.seed()}, b.list));
}

void avg_pool_gradient(Backward& b) {
  const Layout layout = Layout::parse(b);
  const std::vector<Attribute> size = {{"input_size", layout.spatial_sizes(b.operand(0).shape())}};
  b.give(0, b.add(SW_OP_AVG_POOL_GRAD, {b.seed()}, b.list + size));
}

// The windows along one spatial axis. A pool is one pool along each axis in turn, and so is its
// gradient. Each element gathers from the windows that hold it, so the number of nodes does not
// grow with the window.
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
    const WindowTable table = list_windows();
    const Term windows = e_.literal({SW_I64, table.shape}, table.windows);
    Term shares = gather(dy, axis_, windows);
    if (winners != nullptr) {
      const Term taps = along(SW_I64, table.shape, table.taps, shares.shape());
      shares = only_where(compare(gather(*winners, axis_, windows), SW_COMPARE_EQ, taps), shares);
    }
    return reduce(shares, SW_REDUCE_SUM, {axis_ + 1});
  }

 private:
  // The taps of a window that lie in x, and how many lie in x or its padding.
  struct Span {
    int64_t first, count, padded_count;
  };

  // A row for each element: the windows that hold it, then -1; and which tap it is of each.
  struct WindowTable {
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

  WindowTable list_windows() const {
    Ints used(size_, 0);
    for_each_tap([&](size_t, int64_t, int64_t element) { ++used[element]; });
    const int64_t width = std::ranges::max(used);
    check_table(size_, width);
    const size_t entries = size_ * width;
    WindowTable table{{size_, width}, Floats(entries, -1), Floats(entries, -1)};
    used.assign(size_, 0);
    for_each_tap([&](size_t window, int64_t tap, int64_t element) {
      const int64_t entry = element * width + used[element]++;
      table.windows[entry] = static_cast<double>(window);
      table.taps[entry] = static_cast<double>(tap);
    });
    return table;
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

// Pooling W first and D last makes the first maximum along each axis the first of the window.
Terms expand_max_pool_grad(Expansion& e) {
  Term x = e.operand(0).widened();
  Term dy = e.operand(1).widened();
  if (x.type().count() == 0 || dy.type().count() == 0) return {e.operand(0).filled(0)};
  const Ints spatial = Layout::parse(e).spatial;
  std::vector<std::pair<PoolAxis, Term>> stages;
  for (size_t i = spatial.size(); i-- > 0;) {
    const PoolAxis pool(e, i, spatial[i], x.shape()[spatial[i]], dy.shape()[spatial[i]]);
    const Term taps = pool.taps_of(x);
    const int64_t tap_axis = spatial[i] + 1;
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
  const Layout layout = Layout::parse(e);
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

std::vector<AttributeDef> pool_attributes(const std::vector<AttributeDef>& own) {
  return std::vector{data_layout_attribute("layout"),
                     ints_attribute("window", "The number of taps along each spatial axis.")} +
         window_attributes() +
         std::vector{
             ints_attribute("overhang", "Room past pad_high, for ceil mode. It never counts.")} +
         own;
}

}  // namespace

OpDefs pooling_ops() {
  const AttributeDef count_padding =
      flag_attribute("count_padding", "Taps in the padding count as zeros.");
  return {
      {.id = {SW_OP_MAX_POOL, "max_pool", Since{1}},
       .signature = unary(),
       .meaning = "The largest element of each window, which slides as in `conv`. A NaN gives "
                  "NaN. Padding never wins: a window of padding alone gives -inf, or the lowest "
                  "integer.",
       .dtypes = numbers(),
       .attributes = pool_attributes({}),
       .accuracy = exact_but_zero_sign,
       .check = check_pool,
       .kind = primitive,
       .gradient = max_pool_gradient,
       .axes = sample_axis},
      {.id = {SW_OP_AVG_POOL, "avg_pool", Since{1}},
       .signature = unary(),
       .meaning = "The mean of each window, which slides as in `conv`. A window in which no tap "
                  "counts gives NaN.",
       .dtypes = floats(),
       .attributes = pool_attributes({count_padding}),
       .accuracy = any_sum_order,
       .check = check_pool,
       .kind = primitive,
       .gradient = avg_pool_gradient,
       .axes = sample_axis},
      {.id = {SW_OP_MAX_POOL_GRAD, "max_pool_grad", Since{1}},
       .signature = {"(x, dy) -> dx", 2},
       .meaning = "The gradient of `max_pool`. Each window adds its dy to its first largest "
                  "element, in the order D, H, W, or to its first NaN. The two zeros tie. A window "
                  "of padding alone adds nothing.",
       .dtypes = floats(),
       .attributes = pool_attributes({}),
       .accuracy = any_sum_order,
       .check = check_max_pool_grad,
       .kind = composite(expand_max_pool_grad),
       .gradient = decomposition_gradient,
       .axes = decomposition_axes},
      {.id = {SW_OP_AVG_POOL_GRAD, "avg_pool_grad", Since{1}},
       .signature = {"(dy) -> dx", 1},
       .meaning = "The gradient of `avg_pool`. Each window adds its dy, over the number of taps "
                  "that count, to each of its elements.",
       .dtypes = floats(),
       .attributes = pool_attributes(
           {count_padding, ints_attribute("input_size", "The result's spatial sizes.")}),
       .accuracy = any_sum_order,
       .check = check_avg_pool_grad,
       .kind = composite(expand_avg_pool_grad),
       .gradient = decomposition_gradient,
       .axes = decomposition_axes},
  };
}

}  // namespace samewise::core
