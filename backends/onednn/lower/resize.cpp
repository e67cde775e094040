// Linear resize, an axis at a time. The nearest kind is only gathers, and runs as those.
#include <cmath>

#include "kernels/widest.hpp"
#include "lower/strips.hpp"

namespace samewise::onednn {
namespace {

double sampled_position(int64_t mapping, double i, double in, double out, double scale) {
  const double centred = (i + 0.5) / scale - 0.5;
  switch (mapping) {
    case SW_MAP_HALF_PIXEL: return centred;
    case SW_MAP_HALF_PIXEL_SYMMETRIC: return in / 2 * (1 - out / (scale * in)) + centred;
    case SW_MAP_PYTORCH_HALF_PIXEL: return out == 1 ? 0 : centred;
    case SW_MAP_ALIGN_CORNERS: return out == 1 ? 0 : i * (in - 1) / (out - 1);
    default: return i / scale;
  }
}

// How far from its centre a position gathers, in elements of x.
double reach_of(const Node& node, int64_t axis) {
  const double scale = node.floats("scales")[axis];
  return node.flag("antialias") && scale < 1 ? 1 / scale : 1;
}

// The terms of each position along one axis. One of no weight is left out, so that an infinity
// beside a position cannot make it NaN.
struct AxisFilter {
  struct Sample {
    int64_t index;
    float weight;
  };
  std::vector<Sample> samples;
  std::vector<size_t> starts = {0};

  AxisFilter(const Node& node, int64_t axis, int64_t x_length) {
    const double scale = node.floats("scales")[axis];
    const double reach = reach_of(node, axis);
    const auto in = static_cast<double>(x_length);
    const int64_t out = node.output().shape[axis];
    const int64_t mapping = node.integer("mapping");
    const auto taps = static_cast<int64_t>(std::ceil(2 * reach));
    samples.reserve(out * taps);
    starts.reserve(out + 1);
    for (int64_t i = 0; i < out; ++i) {
      const double centre =
          sampled_position(mapping, static_cast<double>(i), in, static_cast<double>(out), scale);
      const double first = std::floor(centre - reach) + 1;
      const auto weight_at = [&](int64_t tap) {
        return std::max(0.0, 1 - std::abs(first + static_cast<double>(tap) - centre) / reach);
      };
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) total += weight_at(tap);
      for (int64_t tap = 0; tap < taps; ++tap) {
        if (weight_at(tap) == 0) continue;
        const double index = std::clamp(first + static_cast<double>(tap), 0.0, in - 1);
        samples.push_back(
            {static_cast<int64_t>(index), static_cast<float>(weight_at(tap) / total)});
      }
      // So far outside that f64 has no fractions there.
      if (samples.size() == starts.back()) {
        samples.push_back({centre < 0 ? 0 : x_length - 1, 1});
      }
      starts.push_back(samples.size());
    }
  }
};

void interpolate_strip(const AxisFilter::Sample* samples, const size_t* starts, int64_t length,
                       Strip strip) {
  const auto* x = reinterpret_cast<const float*>(strip.x);
  const int64_t count = strip.lines;
  for (int64_t position = 0; position < length; ++position) {
    float* y = reinterpret_cast<float*>(strip.y) + position * strip.pitch;
    const AxisFilter::Sample* next = samples + starts[position];
    const AxisFilter::Sample* end = samples + starts[position + 1];
    const float* a = x + next->index * strip.pitch;
    const float a_weight = next++->weight;
    if (next == end) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = a_weight * a[i];
    }
    for (float factor = a_weight; next != end; ++next, a = y, factor = 1) {
      const float* b = x + next->index * strip.pitch;
      const float b_weight = next->weight;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = factor * a[i] + b_weight * b[i];
    }
  }
}

View resize_axis(Plan& plan, const Node& node, const View& x, const Ints& order, int64_t axis) {
  const int64_t length = node.output().shape[axis];
  Ints shape = x.shape;
  shape[axis] = length;
  View y = plan.allocate(SW_F32, shape, order);
  const auto filter = std::make_shared<const AxisFilter>(node, axis, x.shape[axis]);
  const Lines lines(x.shape, order, {axis});
  plan.add(strip_step("resize", x, lines, y, [=](const RunContext&, const Strip& strip) {
    widest<interpolate_strip>()(filter->samples.data(), filter->starts.data(), length, strip);
  }));
  return y;
}

}  // namespace

bool has_small_filters(const Node& node) {
  const Sizes sizes = sdk::shape(node.output());
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const bool stays = sizes[axis] == node.input(0).shape[axis] && node.floats("scales")[axis] == 1;
    if (!stays && static_cast<double>(sizes[axis]) * 2 * reach_of(node, axis) > 1 << 26)
      return false;
  }
  return true;
}

View lower_linear_resize(Plan& plan, const Node& node, const Views& in) {
  const Ints order = in[0].order();
  const Sizes sizes = sdk::shape(node.output());
  View x = working_copy(plan, in[0], order);
  // The passes with short runs get the smallest tensors: outer axes shrink first, and grow last.
  for (const int64_t axis : order) {
    if (sizes[axis] < x.shape[axis]) x = resize_axis(plan, node, x, order, axis);
  }
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t axis = order[i];
    const int64_t growth = sizes[axis] - in[0].shape[axis];
    if (growth > 0 || (growth == 0 && node.floats("scales")[axis] != 1)) {
      x = resize_axis(plan, node, x, order, axis);
    }
  }
  return converted(plan, x, in[0].dtype);
}

}  // namespace samewise::onednn
