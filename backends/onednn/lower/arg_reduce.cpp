// arg_reduce: a reduction finds the extreme, which is NaN if any element is, and a search its
// place.
#include <cmath>

#include "kernels/widest.hpp"
#include "lower/strips.hpp"

namespace samewise::onednn {
namespace {

template <class T>
int64_t find_in_line(const T* x, int32_t count, T extreme, bool last_wins) {
  int32_t first = count;
  int32_t last = 0;
#pragma omp simd reduction(min : first) reduction(max : last)
  for (int32_t i = 0; i < count; ++i) {
    const int32_t matches = -int32_t{x[i] == extreme || std::isnan(x[i])};
    const int32_t place = (i & matches) | (count & ~matches);
    first = place < first ? place : first;
    last = (i & matches) > last ? i & matches : last;
  }
  return last_wins && !std::isnan(extreme) ? last : first;
}

template <class T>
void find_in_strip(Strip strip, int64_t length, const T* extremes, bool last_wins) {
  auto* places = reinterpret_cast<int64_t*>(strip.y);
  const int64_t lines = strip.lines;
  // From the end, so that the first match is the one that stays.
  for (int64_t row = length; row-- > 0;) {
    const T* x = reinterpret_cast<const T*>(strip.x) + row * strip.pitch;
#pragma omp simd
    for (int64_t i = 0; i < lines; ++i) {
      if (x[i] == extremes[i] || std::isnan(x[i])) places[i] = row;
    }
  }
  for (int64_t row = 0; row < length && last_wins; ++row) {
    const T* x = reinterpret_cast<const T*>(strip.x) + row * strip.pitch;
#pragma omp simd
    for (int64_t i = 0; i < lines; ++i) {
      if (x[i] == extremes[i]) places[i] = row;
    }
  }
}

template <class T>
struct ArgReduction {
  Reducers reducers;
  int64_t length;
  bool largest, last_wins;

  // Only the block with the extreme is read a second time.
  int64_t of_line(const T* x) const {
    constexpr int64_t block = 2048;
    int64_t start = 0;
    T best{};
    for (int64_t first = 0; first < length && !std::isnan(best); first += block) {
      T extreme;
      reducers.along(x + first, std::min(block, length - first), &extreme);
      const bool loses = largest ? extreme < best : extreme > best;
      if (first > 0 && (loses || (extreme == best && !last_wins))) continue;
      best = extreme;
      start = first;
    }
    return start +
           widest<find_in_line<T>>()(x + start, std::min(block, length - start), best, last_wins);
  }

  void of_strip(const Strip& strip) const {
    std::array<T, Strip::max_lines> extremes;
    reduce_rows(reducers, strip.x, strip.pitch * int64_t{sizeof(T)}, length, extremes.data(),
                strip.lines);
    widest<find_in_strip<T>>()(strip, length, extremes.data(), last_wins);
  }
};

}  // namespace

View lower_arg_reduce(Plan& plan, const Node& node, const Views& in) {
  const Ints axes = {node.integer("axis")};
  Ints order = in[0].order();
  const Lines lines(in[0].shape, order, axes);
  const bool by_strips = suits_strips(lines, 64);
  if (!by_strips) order = moved_last(order, axes);
  const View x = working_copy(plan, in[0], order);
  View y = plan.allocate(SW_I64, result_shape(node), order_without(order, axes));
  const int64_t reduction = node.integer("reduction");
  plan.add(with_number(x.dtype, [&]<class T>(T) -> Step {
    const ArgReduction<T> search{reducers_for(reduction, x.dtype), lines.length,
                                 reduction == SW_REDUCE_MAX, node.integer("tie") == SW_TIE_LAST};
    if (by_strips) {
      return strip_step("arg_reduce", x, lines, y, [search](const RunContext&, const Strip& strip) {
        search.of_strip(strip);
      });
    }
    const auto run = [=](const RunContext& ctx) {
      ctx.for_each(lines.count(), lines.length, [&](int64_t line, uint32_t) {
        ctx.at<int64_t>(y)[line] = search.of_line(ctx.at<T>(x) + line * lines.length);
      });
    };
    return {.name = "arg_reduce", .reads = {x}, .writes = {y}, .run = run};
  }));
  return y;
}

}  // namespace samewise::onednn
