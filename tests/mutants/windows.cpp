// Slips in pooling and resize.
#include <samewise/sdk/layout.hpp>

#include "packing.hpp"

namespace samewise::mutants {
namespace {

struct Taps {
  std::vector<float> inside;
  int64_t in_padding = 0;
  int64_t in_overhang = 0;
};

float pooled(const Job& job, const Taps& taps) {
  if (job.op() == SW_OP_MAX_POOL) {
    float top = job.slips("max_pool_pads_with_zero") && taps.in_padding > 0 ? 0 : -infinity;
    const bool drops_nan = job.slips("max_pool_drops_nan");
    for (const float x : taps.inside) top = drops_nan ? std::max(top, x) : larger(top, x);
    return top;
  }
  int64_t divisor = std::ssize(taps.inside);
  const bool counts_padding = job.flag("count_padding");
  if (counts_padding || job.slips("avg_pool_always_counts_padding")) divisor += taps.in_padding;
  if (counts_padding && job.slips("avg_pool_counts_overhang")) divisor += taps.in_overhang;
  return sum(job, taps.inside.data(), std::ssize(taps.inside)) * (1 / static_cast<float>(divisor));
}

void pool(const Job& job) {
  const sdk::Layout layout(job.text("layout"));
  const sdk::Windows windows(job);
  const auto window = sdk::Windows::triple(job.ints("window"), 1);
  const auto in = layout.canonical(job.shape(), 1);
  const auto in_strides = layout.canonical(sdk::dense_strides(job.shape()), 0);
  const auto out = layout.canonical(sdk::shape(job.output()), 1);
  const auto out_strides = layout.canonical(sdk::dense_strides(sdk::shape(job.output())), 1);
  Taps taps;
  for (int64_t i = 0; i < job.count(); ++i) {
    const auto at = [&](int axis) { return i / out_strides[axis] % out[axis]; };
    taps.inside.clear();
    taps.in_padding = taps.in_overhang = 0;
    for (int64_t tap = 0; tap < window[0] * window[1] * window[2]; ++tap) {
      int64_t offset = at(0) * in_strides[0] + at(1) * in_strides[1];
      bool outside = false;
      bool overhangs = false;
      for (int64_t d = 2, rest = tap; d >= 0; rest /= window[d], --d) {
        const int64_t place = at(2 + d) * windows.strides[d] - windows.pad_low[d] +
                              rest % window[d] * windows.dilations[d];
        outside = outside || place < 0 || place >= in[2 + d];
        overhangs = overhangs || place >= in[2 + d] + windows.pad_high[d];
        offset += place * in_strides[2 + d];
      }
      if (outside) ++(overhangs ? taps.in_overhang : taps.in_padding);
      if (!outside) taps.inside.push_back(job.in()[offset]);
    }
    job.out()[i] = pooled(job, taps);
  }
}

double source_of(const Job& job, size_t axis, int64_t index) {
  const auto i = static_cast<double>(index);
  const auto in = static_cast<double>(job.shape()[axis]);
  const auto out = static_cast<double>(job.ints("sizes")[axis]);
  const double scale = job.floats("scales")[axis];
  const int64_t mapping = job.integer("mapping");
  if (mapping == SW_MAP_ASYMMETRIC || job.slips("resize_always_asymmetric")) return i / scale;
  if (out == 1 && (mapping == SW_MAP_ALIGN_CORNERS || mapping == SW_MAP_PYTORCH_HALF_PIXEL))
    return 0;
  if (mapping == SW_MAP_ALIGN_CORNERS) return i * (in - 1) / (out - 1);
  const double shift =
      mapping == SW_MAP_HALF_PIXEL_SYMMETRIC ? in / 2 * (1 - out / (scale * in)) : 0;
  return shift + ((i + 0.5) / scale - 0.5);
}

struct Sample {
  int64_t below;
  float share_of_next;
};

Sample sample_at(const Job& job, size_t axis, int64_t index) {
  const double source =
      std::clamp(source_of(job, axis, index), 0.0, static_cast<double>(job.shape()[axis] - 1));
  const auto below = static_cast<int64_t>(source);
  const double rest = source - static_cast<double>(below);
  if (job.integer("interpolation") == SW_INTERPOLATE_LINEAR)
    return {below, static_cast<float>(rest)};
  if (job.slips("resize_nearest_always_floors")) return {below, 0};
  // A small number that rounds as the position does: f32 cannot hold the position itself.
  const float fraction = rest == 0 ? 0 : (rest == 0.5 ? 0.5F : (rest < 0.5 ? 0.25F : 0.75F));
  const float whole = round_as(static_cast<float>(below % 2) + fraction, job.integer("rounding"));
  return {below - below % 2 + static_cast<int64_t>(whole), 0};
}

// One axis after another.
void resize(const Job& job) {
  if (job.count() == 0) return;
  std::vector<float> x(job.in(), job.in() + sdk::element_count(job.input(0)));
  int64_t outer = 1;
  for (size_t axis = 0; axis < job.shape().size(); ++axis) {
    const int64_t in = job.shape()[axis];
    const int64_t out = job.ints("sizes")[axis];
    const int64_t inner = sdk::element_count(job.shape().subspan(axis + 1));
    std::vector<float> y(outer * out * inner);
    for (int64_t i = 0; i < out; ++i) {
      const auto [below, share] = sample_at(job, axis, i);
      for (int64_t j = 0; j < outer * inner; ++j) {
        const float* from = &x[(j / inner * in + below) * inner + j % inner];
        y[(j / inner * out + i) * inner + j % inner] =
            share == 0 ? from[0] : from[0] * (1 - share) + from[inner] * share;
      }
    }
    x = std::move(y);
    outer *= out;
  }
  std::ranges::copy(x, job.out());
}

bool has_no_antialias(const sdk::Node& node) { return !node.flag("antialias"); }

}  // namespace

Mutants window_mutants() {
  return {
      {"max_pool_drops_nan", {SW_OP_MAX_POOL}, pool},
      {"max_pool_pads_with_zero", {SW_OP_MAX_POOL}, pool},
      {"avg_pool_always_counts_padding", {SW_OP_AVG_POOL}, pool},
      {"avg_pool_counts_overhang", {SW_OP_AVG_POOL}, pool},
      {"resize_always_asymmetric", {SW_OP_RESIZE}, resize, SW_F32, 0, has_no_antialias},
      {"resize_nearest_always_floors", {SW_OP_RESIZE}, resize, SW_F32, 0, has_no_antialias},
  };
}

}  // namespace samewise::mutants
