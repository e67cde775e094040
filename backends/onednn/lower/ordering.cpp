// arg_reduce and sort.
#include <bit>
#include <cmath>

#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// Rises with the value. NaN is the largest, and the two zeros are equal.
template <class T>
uint64_t rank_of(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(x) + (std::is_signed_v<T> ? uint64_t{1} << 63 : 0);
  } else {
    if (std::isnan(x)) return ~uint64_t{0};
    const uint64_t magnitude = std::bit_cast<uint32_t>(std::abs(x));
    return x < 0 ? (uint64_t{1} << 32) - magnitude : (uint64_t{1} << 32) + magnitude;
  }
}

template <class T>
int64_t extreme_index(const T* x, const Lines& lines, bool largest, bool last_wins) {
  int64_t index = 0;
  T best = x[0];
  for (int64_t i = 0; i < lines.length; ++i) {
    const T value = x[i * lines.inner];
    if (largest ? value < best : value > best) continue;
    if (std::isnan(value)) return i;
    if (value == best && !last_wins) continue;
    best = value;
    index = i;
  }
  return index;
}

// With the index as the second key, any sort is stable, and none needs to allocate.
using Entry = std::pair<uint64_t, int64_t>;

template <class T>
void sort_line(const T* x, T* values, int64_t* indices, const Lines& lines, bool descending,
               Entry* entries) {
  for (int64_t i = 0; i < lines.length; ++i) {
    const uint64_t rank = rank_of(x[i * lines.inner]);
    entries[i] = {descending ? ~rank : rank, i};
  }
  std::sort(entries, entries + lines.length);
  for (int64_t i = 0; i < lines.length; ++i) {
    values[i * lines.inner] = x[entries[i].second * lines.inner];
    indices[i * lines.inner] = entries[i].second;
  }
}

}  // namespace

View lower_arg_reduce(Plan& plan, const Node& node, const Views& in) {
  const Ints axes = {node.integer("axis")};
  const Ints order = in[0].order();
  const View x = working_copy(plan, in[0], order);
  View y = plan.allocate(SW_I64, result_shape(node), order_without(order, axes));
  const Lines lines(x.shape, order, axes);
  const bool largest = node.integer("reduction") == SW_REDUCE_MAX;
  const bool last_wins = node.integer("tie") == SW_TIE_LAST;
  const auto run = [=](const RunContext& ctx) {
    ctx.for_each(lines.count(), lines.length, [&](int64_t line, uint32_t) {
      ctx.at<int64_t>(y)[line] = with_number(x.dtype, [&]<class T>(T) {
        return extreme_index(ctx.at<T>(x) + lines.start(line), lines, largest, last_wins);
      });
    });
  };
  plan.add({.name = "arg_reduce", .reads = {x}, .writes = {y}, .run = run});
  return y;
}

Views lower_sort(Plan& plan, const Node& node, const Views& in) {
  const Ints order = in[0].order();
  const View x = working_copy(plan, in[0], order);
  const View values = plan.allocate(x.dtype, x.shape, order);
  const View indices = plan.allocate(SW_I64, x.shape, order);
  const Lines lines(x.shape, order, Ints{node.integer("axis")});
  const auto run = [=, descending = node.flag("descending")](const RunContext& ctx) {
    ctx.for_each(lines.count(), lines.length * 16, [&](int64_t line, uint32_t worker) {
      const int64_t first = lines.start(line);
      with_number(x.dtype, [&]<class T>(T) {
        sort_line(ctx.at<T>(x) + first, ctx.at<T>(values) + first, ctx.at<int64_t>(indices) + first,
                  lines, descending, ctx.scratch_of<Entry>(lines.count() == 1 ? 0 : worker));
      });
    });
  };
  // A single line needs one worker's scratch memory, however many threads share the total.
  const int64_t sharers = lines.count() == 1 ? static_cast<int64_t>(plan.threads) : 1;
  plan.add({.name = "sort",
            .reads = {x},
            .writes = {values, indices},
            .run = run,
            .scratch_size = divide_up(lines.length * int64_t{sizeof(Entry)}, sharers)});
  return {converted(plan, values, in[0].dtype), indices};
}

}  // namespace samewise::onednn
