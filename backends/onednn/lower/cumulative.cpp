// cumulative.
#include <cmath>

#include "kernels/scalar_loop.hpp"
#include "lower/strips.hpp"

namespace samewise::onednn {
namespace {

struct Scan {
  static constexpr int64_t most_lines = 16;

  int64_t reduction, length;
  bool exclusive, reverse;

  // Lines that lie side by side go together, so that memory is read once. The totals of floats
  // are f64.
  template <class T>
  void run_lines(const T* x, T* y, int64_t pitch, int64_t count, T start) const {
    using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
    using Arithmetic = std::conditional_t<std::is_integral_v<T>, Wrapping<T>, double>;
    const auto scan = [=, *this](const auto& combine) {
      const auto advance = [&](Total& total, int64_t i, int64_t line) {
        const int64_t at = (reverse ? length - 1 - i : i) * pitch + line;
        const auto next = static_cast<Total>(combine(total, x[at]));
        y[at] = static_cast<T>(exclusive ? total : next);
        total = next;
      };
      if (count == 1) {
        Total total = start;
        for (int64_t i = 0; i < length; ++i) advance(total, i, 0);
        return;
      }
      std::array<Total, most_lines> totals;
      totals.fill(start);
      for (int64_t i = 0; i < length; ++i) {
        for (int64_t line = 0; line < count; ++line) advance(totals[line], i, line);
      }
    };
    switch (reduction) {
      case SW_REDUCE_SUM: return scan([](Arithmetic a, Arithmetic b) { return a + b; });
      case SW_REDUCE_PRODUCT: return scan([](Arithmetic a, Arithmetic b) { return a * b; });
      case SW_REDUCE_MAX:
        return scan([](Total a, Total b) { return b > a || std::isnan(b) ? b : a; });
      default: return scan([](Total a, Total b) { return b < a || std::isnan(b) ? b : a; });
    }
  }

  // Each row of the result is the total that the next one starts from.
  void run_strip(const Strip& strip, int64_t size, const std::byte* start, Kernel combine) const {
    const auto offset = [&](int64_t i) {
      return (reverse ? length - 1 - i : i) * strip.pitch * size;
    };
    copy_tile(size, exclusive ? start : strip.x + offset(0), {0, exclusive ? 0 : 1},
              strip.y + offset(0), {0, 1}, 1, strip.lines);
    for (int64_t i = 1; i < length; ++i) {
      combine(strip.y + offset(i - 1), strip.x + offset(exclusive ? i - 1 : i), nullptr,
              strip.y + offset(i), strip.lines);
    }
  }
};

}  // namespace

View lower_cumulative(Plan& plan, const Node& node, const Views& in) {
  const Ints order = in[0].order();
  const View x = working_copy(plan, in[0], order);
  const View y = plan.allocate(x.dtype, x.shape, order);
  const Lines lines(x.shape, order, {node.integer("axis")});
  const Scan scan{node.integer("reduction"), lines.length, node.flag("exclusive"),
                  node.flag("reverse")};
  const View start = identity(plan, scan.reduction, x.dtype, {1});
  Step step{.name = "cumulative", .reads = {x}, .writes = {y}};
  // A longer sum would lose too much in f32.
  if (suits_strips(lines, 16) && (lines.length <= 4096 || x.dtype != SW_F32)) {
    const Kernel combine = combiner_for(scan.reduction, x.dtype);
    step = strip_step(step.name, x, lines, y, [=](const RunContext& ctx, const Strip& strip) {
      scan.run_strip(strip, x.element_size(), ctx.at(start), combine);
    });
  } else {
    step.run = [=](const RunContext& ctx) {
      // A few totals in memory would wait for each other.
      const int64_t width = lines.inner < 4 ? 1 : std::min(lines.inner, Scan::most_lines);
      const int64_t groups = divide_up(lines.inner, width);
      ctx.for_each(lines.outer * groups, lines.length * width, [&](int64_t item, uint32_t) {
        const int64_t column = item % groups * width;
        const int64_t first = item / groups * lines.length * lines.inner + column;
        with_number(x.dtype, [&]<class T>(T) {
          scan.run_lines(ctx.at<T>(x) + first, ctx.at<T>(y) + first, lines.inner,
                         std::min(width, lines.inner - column), *ctx.at<T>(start));
        });
      });
    };
  }
  step.reads.push_back(start);
  plan.add(std::move(step));
  return converted(plan, y, node.output().dtype);
}

}  // namespace samewise::onednn
