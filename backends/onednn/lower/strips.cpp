#include "lower/strips.hpp"

namespace samewise::onednn {

Step strip_step(std::string_view name, const View& x, const Lines& lines, const View& y,
                std::function<void(const RunContext&, const Strip&)> kernel) {
  Step step{.name = std::string(name), .reads = {x}, .writes = {y}};
  const int64_t inner = lines.inner;
  // The elements for each index of the outer axis.
  const int64_t x_span = lines.length * inner;
  const int64_t y_span = y.count() / lines.outer;
  const int64_t span = std::max(x_span, y_span);
  const int64_t x_size = x.element_size();
  const int64_t y_size = y.element_size();
  if (inner >= 16 || lines.outer == 1 || span > 16384) {
    step.run = [=, kernel = std::move(kernel)](const RunContext& ctx) {
      const int64_t strips = divide_up(inner, Strip::max_lines);
      ctx.for_each(lines.outer * strips, span / strips, [&](int64_t item, uint32_t) {
        const int64_t first = item % strips * Strip::max_lines;
        kernel(ctx, {ctx.at(x) + (item / strips * x_span + first) * x_size,
                     ctx.at(y) + (item / strips * y_span + first) * y_size, inner,
                     std::min(Strip::max_lines, inner - first)});
      });
    };
    return step;
  }
  // Some indices of the outer axis become the innermost, in the scratch memory.
  const int64_t most = std::min(
      std::clamp<int64_t>(4096 / span, 16, Strip::max_lines / inner) / 16 * 16, lines.outer);
  const int64_t x_bytes = aligned_size(most * x_span * x_size);
  step.scratch_size = x_bytes + most * y_span * y_size;
  step.run = [=, kernel = std::move(kernel)](const RunContext& ctx) {
    ctx.for_each(divide_up(lines.outer, most), 2 * most * span, [&](int64_t item, uint32_t worker) {
      const int64_t first = item * most;
      const int64_t count = std::min(most, lines.outer - first);
      std::byte* from = ctx.scratch_of(worker);
      std::byte* to = from + x_bytes;
      const std::byte* source = ctx.at(x) + first * x_span * x_size;
      // The transposition reads out of order, which the CPU's own prefetching cannot follow.
      for (int64_t i = 0; i < count * x_span * x_size; i += SW_ALIGNMENT) {
        __builtin_prefetch(source + i);
      }
      copy_tile(x_size, source, {1, x_span}, from, {count, 1}, x_span, count);
      kernel(ctx, {from, to, inner * count, inner * count});
      copy_tile(y_size, to, {1, count}, ctx.at(y) + first * y_span * y_size, {y_span, 1}, count,
                y_span);
    });
  };
  return step;
}

void reduce_rows(const Reducers& reducers, const std::byte* first, int64_t pitch, int64_t count,
                 void* out, int64_t width) {
  std::array<const void*, 64> rows;
  for (int64_t row = 0; row < count;) {
    int64_t listed = 0;
    if (row > 0) rows[listed++] = out;
    while (row < count && listed < std::ssize(rows)) rows[listed++] = first + row++ * pitch;
    reducers.across(rows.data(), listed, out, width);
  }
}

}  // namespace samewise::onednn
