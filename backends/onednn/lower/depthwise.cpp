// A depthwise convolution of an input that has a plane for each channel. With the channels last it
// would take two more passes over memory, which cost more than its products.
#include "kernels/row_product.hpp"
#include "lower/conv_geometry.hpp"

namespace samewise::onednn {
namespace {

// Along one axis, the padded plane is split into as many phases as the stride.
struct PhasedAxis {
  int64_t size, stride, pad, length;

  PhasedAxis(const ConvGeometry& conv, size_t i)
      : size(conv.input[2 + i]),
        stride(conv.strides[i]),
        pad(conv.pad_low[i]),
        length(divide_up(pad + size + conv.pad_high[i], stride)) {}

  // The elements of x from `first` on, a stride apart, lie side by side in one phase.
  int64_t count_from(int64_t first) const { return divide_up(size - first, stride); }
};

// What one tap reads for all the results is then one run, with gaps between the rows of results.
struct PhasedPlane {
  PhasedAxis down, across;

  int64_t phase_size() const { return down.length * across.length; }
  int64_t size() const { return down.stride * across.stride * phase_size(); }
  // Of a position in the padded plane.
  int64_t offset(int64_t h, int64_t w) const {
    return (h % down.stride * across.stride + w % across.stride) * phase_size() +
           h / down.stride * across.length + w / across.stride;
  }

  // It leaves the padding as it is.
  void fill(const float* x, float* phases) const {
    for (int64_t h = 0; h < std::min(down.stride, down.size); ++h) {
      for (int64_t w = 0; w < std::min(across.stride, across.size); ++w) {
        copy_tile(sizeof(float), x + h * across.size + w,
                  {down.stride * across.size, across.stride},
                  phases + offset(down.pad + h, across.pad + w), {across.length, 1},
                  down.count_from(h), across.count_from(w));
      }
    }
  }
};

}  // namespace

bool suits_planar_depthwise(const Plan& plan, const ConvGeometry& conv, const View& x) {
  if (x.dtype != SW_F32 || plan.buffers[x.buffer].kind != Buffer::input || !x.is_dense() ||
      conv.spatial_rank() != 2 || conv.groups != conv.input[1] || conv.groups != conv.output[1] ||
      sdk::element_count(conv.taps) > 25 || std::ranges::max(conv.strides) > 2) {
    return false;
  }
  // A plane pays for its calls, and stays in the second-level cache.
  const PhasedPlane plane{{conv, 0}, {conv, 1}};
  return x.shape[2] * x.shape[3] >= 512 && x.shape[3] >= 16 &&
         std::max(plane.down.length, plane.across.length) <= 1024 && plane.size() <= 1 << 16;
}

View planar_depthwise(Plan& plan, const ConvGeometry& conv, const View& x, const View& kernel,
                      const std::vector<double>& shift) {
  const PhasedPlane plane{{conv, 0}, {conv, 1}};
  const View w = plan.dense(kernel);
  View y = plan.allocate(SW_F32, conv.output);
  std::vector<int64_t> taps;
  for (int64_t i = 0; i < conv.taps[0]; ++i) {
    for (int64_t j = 0; j < conv.taps[1]; ++j) {
      taps.push_back(plane.offset(i * conv.dilations[0], j * conv.dilations[1]));
    }
  }
  const int64_t sums_at = round_up(plane.size(), 16);
  const auto run = [=,
                    bias = std::vector<float>(shift.begin(), shift.end())](const RunContext& ctx) {
    const int64_t rows = y.shape[2], columns = y.shape[3], pitch = plane.across.length;
    const int64_t count = (rows - 1) * pitch + columns, depth = std::ssize(taps);
    const auto run_planes = [&](int64_t begin, int64_t end, uint32_t worker) {
      auto* phases = ctx.scratch_of<float>(worker);
      float* sums = phases + sums_at;
      std::fill_n(phases, plane.size(), 0.0F);
      for (int64_t index = begin; index < end; ++index) {
        const int64_t channel = index % y.shape[1];
        plane.fill(ctx.at<float>(x) + index * x.shape[2] * x.shape[3], phases);
        if (!bias.empty()) copy_tile(sizeof(float), &bias[channel], {0, 0}, sums, {0, 1}, 1, count);
        multiply_row_product(SW_F32, {ctx.at<float>(w) + channel * depth,
                                      {0, 1},
                                      phases,
                                      taps.data(),
                                      sums,
                                      0,
                                      1,
                                      count,
                                      depth,
                                      !bias.empty()});
        copy_tile(sizeof(float), sums, {pitch, 1}, ctx.at<float>(y) + index * rows * columns,
                  {columns, 1}, rows, columns);
      }
    };
    parallel_ranges(ctx.threads, y.shape[0] * y.shape[1], count * 2, run_planes);
  };
  plan.add({.name = "conv",
            .reads = {x, w},
            .writes = {y},
            .run = run,
            .scratch_size = (sums_at + plane.phase_size()) * int64_t{sizeof(float)}});
  return y;
}

}  // namespace samewise::onednn
