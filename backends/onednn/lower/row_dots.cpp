// A few rows times variable matrices whose columns are contiguous, as dot products. To transpose
// the matrices into panels would take several times as long.
#include "lower/ops.hpp"

namespace samewise::onednn {

bool suits_row_dots(const Plan& plan, const View& a, const View& b) {
  return a.dtype == SW_F32 && !plan.is_constant(b) && a.shape[1] <= 4 && b.strides[1] == 1 &&
         b.shape[1] >= 32 && b.shape[2] >= 8;
}

View row_dots(Plan& plan, const View& given, const View& b) {
  const View a = given.strides[2] == 1 ? given : plan.dense(given);
  View y = plan.allocate(SW_F32, {a.shape[0], a.shape[1], b.shape[2]});
  const int64_t depth = b.shape[1], columns = b.shape[2];
  // These columns stay in the first-level cache from row to row.
  const int64_t width = round_up(divide_up(4096, depth), 16), strips = divide_up(columns, width);
  const auto run = [=](const RunContext& ctx) {
    ctx.for_each(y.shape[0] * strips, width * depth, [&](int64_t item, uint32_t) {
      const int64_t matrix = item / strips, first = item % strips * width;
      const FloatRows strip{ctx.at<float>(b) + matrix * b.strides[0] + first * b.strides[2],
                            b.strides[2], std::min(width, columns - first), depth};
      for (int64_t row = 0; row < y.shape[1]; ++row) {
        vector_kernels().dot_rows(ctx.at<float>(a) + matrix * a.strides[0] + row * a.strides[1],
                                  strip, 1,
                                  ctx.at<float>(y) + (matrix * y.shape[1] + row) * columns + first);
      }
    });
  };
  plan.add({.name = "matmul", .reads = {a, b}, .writes = {y}, .run = run});
  return y;
}

}  // namespace samewise::onednn
