// Winograd's F(4x4, 3x3) and F(2x2, 3x3), which are only for SW_ALLOW_TRANSFORMS. A patch of 6x6
// positions gives 4x4 results, by 36 products over the channels in place of 144. One of 4x4 gives
// 2x2, by 16 in place of 36.
#include <cmath>

#include "dnnl/device_state.hpp"
#include "gemm/conv.hpp"
#include "gemm/job.hpp"

namespace samewise::onednn {
namespace {

constexpr int64_t patch_stripe = 64;

int64_t patches_of(const ConvGeometry& conv, int64_t result_side) {
  return conv.output[0] * divide_up(conv.output[2], result_side) *
         divide_up(conv.output[3], result_side);
}

// Of a patch's results; 0 if neither size gains. The transformed weights are more to read, which
// takes several patches to make up for, and patches that overhang the result waste their products.
int64_t result_side_for(const ConvGeometry& conv) {
  const int64_t positions = conv.output[0] * conv.output[2] * conv.output[3];
  for (const auto& [side, filled] : {std::pair(4, 8), std::pair(2, 3)}) {
    const int64_t patches = patches_of(conv, side);
    if (patches >= 9 && positions >= filled * patches) return side;
  }
  return 0;
}

// For each point, the factors of three taps: its powers, over its distances from the other points.
std::vector<std::array<double, 3>> weight_transform(int64_t result_side) {
  if (result_side == 2) return {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  const std::array<double, 5> points = {0, near_point, -near_point, far_point, -far_point};
  std::vector<std::array<double, 3>> factors;
  for (const double point : points) {
    double distances = 1;
    for (const double other : points) distances *= other == point ? 1 : point - other;
    factors.push_back({1 / distances, point / distances, point * point / distances});
  }
  factors.push_back({0, 0, 1});
  return factors;
}

// Three runs of `count` taps become one.
template <class From, class To>
void transform_weights(const From* from, std::array<double, 3> factors, To* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    to[i] = static_cast<To>(factors[0] * from[i] + factors[1] * from[count + i] +
                            factors[2] * from[2 * count + i]);
  }
}

// [point, panel, channel, column], from the panels of the direct convolution. Nothing if the
// weights are so small that their transforms would lose digits as subnormals.
std::optional<View> transformed_panels(Plan& plan, int64_t result_side, const View& weights,
                                       const std::vector<double>& scale, const View& direct) {
  const std::vector<std::array<double, 3>> factors = weight_transform(result_side);
  const int64_t patch_points = std::ssize(factors) * std::ssize(factors);
  const int64_t width = tile_kernels().panel_width;
  const int64_t panels = direct.shape[1];
  const int64_t words = weights.shape.end()[-2] * width;  // Of one tap in one panel.
  const auto* taps = static_cast<const float*>(plan.buffers[direct.buffer].data);
  const auto packer = [&](std::byte* memory) {
    const auto is_large = [](float w) { return std::abs(w) > 0x1p-90F; };
    if (std::none_of(taps, taps + direct.count(), is_large)) return false;
    parallel_ranges(
        plan.threads, panels, words * patch_points, [&](int64_t begin, int64_t end, uint32_t) {
          std::vector<double> half(3 * words);
          for (int64_t panel = begin; panel < end; ++panel) {
            int64_t point = 0;
            for (const auto& down : factors) {
              transform_weights(taps + panel * direct.strides[1], down, half.data(), 3 * words);
              for (const auto& across : factors) {
                float* to = reinterpret_cast<float*>(memory) + (point++ * panels + panel) * words;
                transform_weights(half.data(), across, to, words);
              }
            }
          }
        });
    return true;
  };
  const int64_t count = patch_points * panels * words;
  using enum WeightSource::Form;
  const SharedWeights made =
      plan.device.share({plan, weights, scale, result_side == 2 ? winograd_2 : winograd}, {},
                        count * sizeof(float), packer);
  if (!made) return std::nullopt;
  return plan.reshape(plan.constant(SW_U32, count, made->elements.get(), made),
                      {patch_points, panels, words});
}

// An item is a block of patches and a slab of columns.
struct WinogradJob {
  ConvGeometry conv;
  View x, y, panels;
  std::optional<View> bias, addend;
  Bounds clamp;
  int64_t threads;

  int64_t result_side = result_side_for(conv), patch_side = result_side + 2;
  int64_t patch_points = patch_side * patch_side;
  int64_t channels = conv.input[1], columns = conv.output[1];
  int64_t patches = patches_of(conv, result_side);
  int64_t down = divide_up(conv.output[2], result_side);
  int64_t across = divide_up(conv.output[3], result_side);

  // Each block reads all the weights, and each slab transforms its patches anew.
  int64_t stripes = divide_up(columns, patch_stripe);
  int64_t max_patches = channels * columns <= 4096 ? 12 : 30;
  int64_t min_blocks = divide_up(patches, max_patches);
  int64_t blocks = min_blocks >= threads || stripes == 1
                       ? std::min(round_up(min_blocks, threads), patches)
                       : min_blocks;
  int64_t slab_columns = divide_up(stripes, divide_up(threads, blocks)) * patch_stripe;
  int64_t slabs = divide_up(columns, slab_columns);

  // In a worker's scratch memory, in floats. An extra cache line for each point avoids conflict
  // misses.
  int64_t line = round_up(std::max(channels, patch_stripe), 16);
  int64_t input_step = round_up(divide_up(patches, blocks) * channels, 32) + 16;
  int64_t sum_step = divide_up(patches, blocks) * patch_stripe + 16;
  int64_t half_at = line + patch_stripe;
  int64_t inputs_at = half_at + patch_points * line;
  int64_t sums_at = inputs_at + patch_points * input_step;
  int64_t end = sums_at + patch_points * sum_step;
};

class WinogradWorker {
 public:
  WinogradWorker(const WinogradJob& job, const RunContext& ctx, uint32_t worker)
      : job_(job), ctx_(ctx), scratch_(ctx.scratch_of<float>(worker)) {
    std::fill_n(scratch_, job.line, 0.0F);
  }

  // Whether all its results are finite.
  bool run(int64_t item) const {
    const int64_t block = item / job_.slabs;
    const int64_t first = job_.patches * block / job_.blocks;
    const int64_t rows = job_.patches * (block + 1) / job_.blocks - first;
    for (int64_t row = 0; row < rows; ++row) transform_patch(corner_of(first + row), row);
    const int64_t begin = item % job_.slabs * job_.slab_columns;
    const int64_t end = std::min(begin + job_.slab_columns, job_.columns);
    bool is_finite = true;
    for (int64_t column = begin; column < end; column += patch_stripe) {
      const int64_t count = std::min(patch_stripe, end - column);
      const float* after = weights_of(0, column + count < end ? column + count : begin);
      for (int64_t point = 0; point < patch_points_; ++point) {
        multiply(point, rows, column, count,
                 point + 1 < patch_points_ ? weights_of(point + 1, column) : after);
      }
      for (int64_t row = 0; row < rows; ++row) {
        is_finite &= write_patch(corner_of(first + row), row, column, count);
      }
    }
    return is_finite;
  }

 private:
  // Of a patch's results.
  struct Corner {
    int64_t image, h, w;
  };

  Corner corner_of(int64_t patch) const {
    return {patch / job_.across / job_.down, patch / job_.across % job_.down * result_side_,
            patch % job_.across * result_side_};
  }

  const float* zeros() const { return scratch_; }
  float* discarded() const { return scratch_ + job_.line; }
  float* half(int64_t i, int64_t j) const {
    return scratch_ + job_.half_at + (i * patch_side_ + j) * job_.line;
  }
  float* input_of(int64_t point, int64_t row) const {
    return scratch_ + job_.inputs_at + point * job_.input_step + row * job_.channels;
  }
  float* sums_of(int64_t point, int64_t row) const {
    return scratch_ + job_.sums_at + point * job_.sum_step + row * patch_stripe;
  }
  const float* weights_of(int64_t point, int64_t column) const {
    const Ints& strides = job_.panels.strides;
    return ctx_.at<float>(job_.panels) + point * strides[0] +
           column / kernels_.panel_width * strides[1];
  }

  void transform_patch(const Corner& corner, int64_t row) const {
    const View& x = job_.x;
    const float* image = ctx_.at<float>(x) + corner.image * x.strides[0];
    std::array<const float*, 6> from{};
    for (int64_t i = 0, h = corner.h - job_.conv.pad_low[0]; i < patch_side_; ++i, ++h) {
      for (int64_t j = 0, w = corner.w - job_.conv.pad_low[1]; j < patch_side_; ++j, ++w) {
        const bool is_inside = h >= 0 && h < x.shape[2] && w >= 0 && w < x.shape[3];
        from[j] = is_inside ? image + h * x.strides[2] + w * x.strides[3] : zeros();
      }
      transforms_.transform_input(from, half(i, 0), job_.line, job_.channels);
    }
    for (int64_t j = 0; j < patch_side_; ++j) {
      for (int64_t i = 0; i < patch_side_; ++i) from[i] = half(i, j);
      transforms_.transform_input(from, input_of(j, row), patch_side_ * job_.input_step,
                                  job_.channels);
    }
  }

  void multiply(int64_t point, int64_t rows, int64_t column, int64_t count,
                const float* next) const {
    const Segment terms{0, 0, job_.channels};
    const int64_t line_bytes = kernels_.panel_width * int64_t{sizeof(float)};
    // The panels are padded, and so are the sums.
    Tile tile{.columns = round_up(count, std::min<int64_t>(kernels_.panel_width, 16)),
              .segments = {&terms, 1},
              .weights = weights_of(point, column),
              .panel_stride = job_.panels.strides[1],
              .ahead = reinterpret_cast<uintptr_t>(next),
              .ahead_step = divide_up(2 * line_bytes, divide_up(rows, Tile::max_rows)),
              .ahead_panel_stride = job_.panels.strides[1]};
    for (int64_t row = 0; row < rows; row += tile.rows) {
      tile.rows = tile_rows(rows - row);
      for (int64_t r = 0; r < tile.rows; ++r) {
        tile.x[r] = input_of(point, row + r);
        tile.out[r] = sums_of(point, row + r);
      }
      kernels_[Arithmetic::floats](tile);
      tile.ahead += tile.ahead_step * (job_.channels / 2);
    }
  }

  bool write_patch(const Corner& corner, int64_t row, int64_t column, int64_t count) const {
    for (int64_t j = 0; j < patch_side_; ++j) {
      transforms_.transform_output(sums_of(j, row), patch_side_ * job_.sum_step, half(0, j),
                                   patch_side_ * job_.line, count);
    }
    const auto place = [&](const View& view, int64_t h, int64_t w) {
      return ctx_.at<float>(view) + corner.image * view.strides[0] + h * view.strides[2] +
             w * view.strides[3] + column;
    };
    WinogradOutput results{.bias = job_.bias ? ctx_.at<float>(*job_.bias) + column : zeros(),
                           .clamp = job_.clamp};
    bool is_finite = true;
    for (int64_t i = 0, h = corner.h; i < result_side_ && h < job_.y.shape[2]; ++i, ++h) {
      for (int64_t j = 0, w = corner.w; j < result_side_; ++j, ++w) {
        const bool is_inside = w < job_.y.shape[3];
        results.addends[j] = is_inside && job_.addend ? place(*job_.addend, h, w) : zeros();
        results.out[j] = is_inside ? place(job_.y, h, w) : discarded();
      }
      is_finite &= transforms_.finish_output(half(i, 0), job_.line, results, count);
    }
    return is_finite;
  }

  const TileKernels& kernels_ = tile_kernels();
  const WinogradJob& job_;
  const RunContext& ctx_;
  float* scratch_;
  int64_t result_side_ = job_.result_side, patch_side_ = job_.patch_side;
  int64_t patch_points_ = job_.patch_points;
  WinogradKernels transforms_ = result_side_ == 2 ? kernels_.winograd_2 : kernels_.winograd_4;
};

}  // namespace

bool suits_winograd(const Plan& plan, const ConvGeometry& conv, const View& kernel) {
  const Ints ones = {1, 1};
  if ((plan.allow & SW_ALLOW_TRANSFORMS) == 0 || kernel.dtype != SW_F32 ||
      !plan.is_constant(kernel) || conv.groups != 1 || conv.taps != Ints{3, 3} ||
      conv.strides != ones || conv.dilations != ones) {
    return false;
  }
  // The transforms cost as much as some channels.
  const int64_t side = result_side_for(conv);
  return side != 0 && std::min(conv.input[1], conv.output[1]) >= (side == 4 ? 16 : 64);
}

void add_winograd(Plan& plan, const ConvGeometry& conv, const View& weights,
                  const std::vector<double>& scale, Gemm direct) {
  const std::optional<View> panels =
      transformed_panels(plan, result_side_for(conv), weights, scale, direct.panels);
  if (!panels) return add_gemm(plan, "conv", std::move(direct));
  const Bounds clamp = direct.clamp.value_or(Bounds{-INFINITY, INFINITY});
  const auto threads = static_cast<int64_t>(plan.threads);
  const WinogradJob job{conv,        direct.x,      direct.y, *panels,
                        direct.bias, direct.addend, clamp,    threads};
  Step fallback = gemm_step(plan, {direct, Schedule(direct, plan.threads)});
  fallback.reads.push_back(*panels);
  const auto run = [job, run_direct = std::move(fallback.run)](const RunContext& ctx) {
    std::atomic<bool> is_finite = true;
    WorkQueue::run(ctx.threads, job.blocks * job.slabs, [&](uint32_t index, const auto& next) {
      const WinogradWorker worker(job, ctx, index);
      for (int64_t item = next(); item >= 0 && is_finite; item = next()) {
        if (!worker.run(item)) is_finite = false;
      }
    });
    if (!is_finite) run_direct(ctx);
  };
  plan.add({.name = "conv [winograd]",
            .reads = std::move(fallback.reads),
            .writes = std::move(fallback.writes),
            .run = run,
            .scratch_size = std::max(fallback.scratch_size, job.end * int64_t{sizeof(float)})});
}

}  // namespace samewise::onednn
