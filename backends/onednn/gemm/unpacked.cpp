#include "gemm/unpacked.hpp"

#include "kernels/row_product.hpp"

namespace samewise::onednn {
namespace {

// Of each element of the view, from its first, in row-major order.
std::vector<int64_t> offsets_in(const View& view) {
  std::vector<int64_t> offsets = {0};
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    std::vector<int64_t> longer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis]; ++i)
        longer.push_back(offset + i * view.strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

// An item is a block of c. It goes through the depth a chunk at a time.
struct UnpackedMatmul {
  static constexpr int64_t height = 256;
  static constexpr int64_t panel_bytes = 32768;

  View a, b, c;
  // A few rows times columns that are contiguous.
  bool has_dots = c.dtype == SW_F32 && a.shape[1] <= 4 && a.strides[2] == 1 && b.strides[1] == 1 &&
                  b.shape[1] >= 32;
  // A chunk of b that many rows read is copied to where it stays in the first-level cache.
  bool copies = (b.strides[2] != 1 && b.shape[2] > 1) ||
                (a.shape[1] > 4 && b.shape[1] * b.shape[2] * b.element_size() > panel_bytes);
  int64_t depth = std::min<int64_t>(b.shape[1], copies ? 128 : 32);
  int64_t width =
      std::min(b.shape[2], copies ? panel_bytes / depth / 256 * 256 / b.element_size() : 1024);
  int64_t across = divide_up(c.shape[2], width);
  int64_t down = divide_up(c.shape[1], height);
  std::vector<int64_t> offsets =
      offsets_in({.shape = {depth}, .strides = {copies ? width : b.strides[1]}});

  void run_item(const RunContext& ctx, int64_t item, std::byte* panel) const {
    const int64_t batch = item / across / down;
    const int64_t row = item / across % down * height;
    const int64_t column = item % across * width;
    const int64_t size = c.element_size();
    const auto at = [&](const View& x, int64_t i, int64_t j) {
      return ctx.at(x) + (batch * x.strides[0] + i * x.strides[1] + j * x.strides[2]) * size;
    };
    for (int64_t i = 0; has_dots && i < c.shape[1]; ++i) {
      const FloatRows columns{reinterpret_cast<const float*>(at(b, 0, column)), b.strides[2],
                              std::min(width, c.shape[2] - column), b.shape[1]};
      vector_kernels().dot_rows(reinterpret_cast<const float*>(at(a, i, 0)), columns, 1,
                                reinterpret_cast<float*>(at(c, i, column)));
    }
    for (int64_t k = 0; !has_dots && k < b.shape[1]; k += depth) {
      const RowProduct product{at(a, row, k),
                               {a.strides[1], a.strides[2]},
                               copies ? panel : at(b, k, column),
                               offsets.data(),
                               at(c, row, column),
                               c.strides[1],
                               std::min(height, c.shape[1] - row),
                               std::min(width, c.shape[2] - column),
                               std::min(depth, b.shape[1] - k),
                               k > 0};
      if (copies) {
        copy_tile(size, at(b, k, column), {b.strides[1], b.strides[2]}, panel, {width, 1},
                  product.depth, product.columns);
      }
      multiply_row_product(c.dtype, product);
    }
  }
};

// In the working type, in row-major order, with its padding written out and absorbed. The last
// axis gets more zeros, up to a multiple of `multiple`.
View padded_planes(Plan& plan, ConvGeometry& conv, const View& given, int64_t multiple) {
  const View x = converted(plan, given, working_type(given.dtype));
  const Ints starts = conv.absorb_padding();
  Ints shape = conv.input;
  shape.back() = round_up(shape.back(), multiple);
  if (shape == x.shape) return plan.dense(x);
  return padded(plan, x, filled(plan, x.dtype, shape, 0), row_major(x.rank()), starts,
                Ints(x.rank(), 0));
}

}  // namespace

View unpacked_matmul(Plan& plan, const View& a, const View& b) {
  const sw_dtype dtype = working_type(a.dtype);
  View c = plan.allocate(dtype, {a.shape[0], a.shape[1], b.shape[2]});
  const UnpackedMatmul job{converted(plan, a, dtype), converted(plan, b, dtype), c};
  const auto run = [job](const RunContext& ctx) {
    const int64_t cost = std::min(job.height, job.c.shape[1]) * job.width * job.b.shape[1];
    ctx.for_each(
        job.c.shape[0] * job.down * job.across, cost / 4,
        [&](int64_t item, uint32_t worker) { job.run_item(ctx, item, ctx.scratch_of(worker)); });
  };
  plan.add({.name = "matmul",
            .reads = {job.a, job.b},
            .writes = {c},
            .run = run,
            .scratch_size = job.copies ? job.panel_bytes : 0});
  return c;
}

View planar_conv(Plan& plan, ConvGeometry conv, const View& given, const View& kernel) {
  const int64_t last = given.rank() - 1;
  const int64_t stride = conv.strides.back();
  View x = padded_planes(plan, conv, given, stride);
  // Each row is split into phases, so that what one tap reads of it is contiguous.
  Ints split = x.shape;
  split.back() /= stride;
  split.push_back(stride);
  x = plan.dense(x.reshaped(split).value().transposed());
  const View w = working_copy(plan, kernel, row_major(kernel.rank()));
  View y = plan.allocate(x.dtype, conv.output);

  // What a window reads, and where the rows of windows start. Neither has the last axis.
  View window{.shape = {w.shape[2]}, .strides = {x.strides[1]}};
  View x_rows{.shape = {x.shape[0], conv.groups},
              .strides = {x.strides[0], x.strides[1] * w.shape[2]}};
  View y_rows{.strides = {y.strides[0], y.strides[1] * w.shape[1]}};
  for (int64_t axis = 2; axis < last; ++axis) {
    window.shape.push_back(conv.taps[axis - 2]);
    window.strides.push_back(conv.dilations[axis - 2] * x.strides[axis]);
    x_rows.shape.push_back(y.shape[axis]);
    x_rows.strides.push_back(conv.strides[axis - 2] * x.strides[axis]);
    y_rows.strides.push_back(y.strides[axis]);
  }
  y_rows.shape = x_rows.shape;
  std::vector<int64_t> taps;
  for (const int64_t start : offsets_in(window)) {
    for (int64_t tap = 0; tap < conv.taps.back(); ++tap) {
      const int64_t place = tap * conv.dilations.back();
      taps.push_back(start + place % stride * x.strides[last] + place / stride);
    }
  }
  const auto run = [=, from = offsets_in(x_rows), to = offsets_in(y_rows)](const RunContext& ctx) {
    // The filters and the positions of an item.
    constexpr int64_t height = 8;
    constexpr int64_t width = 1024;
    const int64_t size = y.element_size();
    const int64_t pieces = divide_up(y.shape[last], width);
    const int64_t rows_per_group = std::ssize(from) / x.shape[0] / w.shape[0];
    const int64_t blocks = divide_up(w.shape[1], height);
    const int64_t cost = std::min(width, y.shape[last]) * std::ssize(taps);
    ctx.for_each(std::ssize(from) * blocks * pieces, cost, [&](int64_t item, uint32_t) {
      const int64_t row = item / pieces / blocks;
      const int64_t filter = item / pieces % blocks * height;
      const int64_t column = item % pieces * width;
      const int64_t group = row / rows_per_group % w.shape[0];
      multiply_row_product(y.dtype,
                           {ctx.at(w) + (group * w.strides[0] + filter * w.strides[1]) * size,
                            {w.strides[1], 1},
                            ctx.at(x) + (from[row] + column) * size,
                            taps.data(),
                            ctx.at(y) + (to[row] + filter * y.strides[1] + column) * size,
                            y.strides[1],
                            std::min(height, w.shape[1] - filter),
                            std::min(width, y.shape[last] - column),
                            std::ssize(taps)});
    });
  };
  plan.add({.name = "conv", .reads = {x, w}, .writes = {y}, .run = run});
  return y;
}

View unpacked_weight_grad(Plan& plan, ConvGeometry conv, const View& given, const View& dy) {
  const View x = padded_planes(plan, conv, given, 1);
  const int64_t channels = x.shape[1] / conv.groups;
  const int64_t filters = dy.shape[1] / conv.groups;
  const int64_t positions = dy.count() / dy.shape[1];
  // [groups, channels, taps..., N, positions...]
  View patches = x;
  patches.shape = joined(joined({conv.groups, channels}, conv.taps), {x.shape[0]});
  patches.strides = {x.strides[1] * channels, x.strides[1]};
  for (int64_t i = 0; i < conv.spatial_rank(); ++i) {
    patches.strides.push_back(conv.dilations[i] * x.strides[2 + i]);
  }
  patches.strides.push_back(x.strides[0]);
  for (int64_t i = 0; i < conv.spatial_rank(); ++i) {
    patches.shape.push_back(dy.shape[2 + i]);
    patches.strides.push_back(conv.strides[i] * x.strides[2 + i]);
  }
  const View a = plan.reshape(dy.permuted(joined({1, 0}, axis_range(2, dy.rank()))),
                              {conv.groups, filters, positions});
  const View b = plan.reshape(plan.dense(patches),
                              {conv.groups, channels * sdk::element_count(conv.taps), positions});
  return plan.reshape(unpacked_matmul(plan, a, b.transposed()),
                      joined({conv.groups, filters, channels}, conv.taps));
}

}  // namespace samewise::onednn
