// Resize, one result at a time.
#include <algorithm>
#include <cstring>

#include "call.hpp"
#include "offsets.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

double sampled_position(int64_t mapping, double i, double in, double out, double scale) {
  const double half_pixel = (i + 0.5) / scale - 0.5;
  switch (mapping) {
    case SW_MAP_HALF_PIXEL: return half_pixel;
    case SW_MAP_HALF_PIXEL_SYMMETRIC: return in / 2 * (1 - out / (scale * in)) + half_pixel;
    case SW_MAP_PYTORCH_HALF_PIXEL: return out == 1 ? 0 : half_pixel;
    case SW_MAP_ALIGN_CORNERS: return out == 1 ? 0 : i * (in - 1) / (out - 1);
    default: return i / scale;
  }
}

class Sampler {
 public:
  // Where one result samples x, along each axis.
  using Position = std::array<double, SW_MAX_RANK>;

  explicit Sampler(const Call& call) : rank_(call.in().rank), mapping_(call.integer("mapping")) {
    for (int64_t i = 0; i < rank_; ++i) {
      const double scale = call.floats("scales")[i];
      axes_[i] = {call.in().shape[i], call.out().shape[i], dense_stride(call.in(), i), scale,
                  call.flag("antialias") && scale < 1 ? 1 / scale : 1};
    }
  }

  Position position_of(int64_t result) const {
    Position position{};
    for (int64_t i = rank_ - 1; i >= 0; --i) {
      const Axis& axis = axes_[i];
      position[i] =
          sampled_position(mapping_, static_cast<double>(result % axis.out),
                           static_cast<double>(axis.in), static_cast<double>(axis.out), axis.scale);
      result /= axis.out;
    }
    return position;
  }

  int64_t nearest(const Position& position, int64_t rounding) const {
    int64_t offset = 0;
    for (int64_t i = 0; i < rank_; ++i) {
      offset += axes_[i].offset_of(round_to_whole(position[i], rounding));
    }
    return offset;
  }

  // Interpolates along axis i, between samples that are interpolated along the later axes.
  template <class Real>
  Real linear(const Elements<Real>& x, const Position& position, int64_t i, int64_t offset) const {
    if (i == rank_) return x[offset];
    const Axis& axis = axes_[i];
    const double first = std::floor(position[i] - axis.reach);
    const int64_t taps = static_cast<int64_t>(2 * axis.reach) + 2;
    Real sum = 0;
    Real total_weight = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double j = first + static_cast<double>(tap);
      // Which taps count is settled in f64, so that it is the same for every type of x.
      if (std::abs(j - position[i]) >= axis.reach) continue;
      const Real weight = 1 - std::abs(Real{j} - position[i]) / axis.reach;
      sum += weight * linear(x, position, i + 1, offset + axis.offset_of(j));
      total_weight += weight;
    }
    return sum / total_weight;
  }

 private:
  struct Axis {
    int64_t in, out, stride;
    double scale, reach;

    int64_t offset_of(double index) const {
      return static_cast<int64_t>(std::clamp(index, 0.0, static_cast<double>(in - 1))) * stride;
    }
  };

  std::array<Axis, SW_MAX_RANK> axes_{};
  int64_t rank_;
  int64_t mapping_;
};

void resize(const Call& call) {
  constexpr int64_t sample_cost = 16;
  const Sampler sampler(call);
  const int64_t count = sdk::element_count(call.out());
  if (call.integer("interpolation") == SW_INTERPOLATE_NEAREST) {
    const int64_t rounding = call.integer("rounding");
    const int64_t size = sdk::element_size(call.in().dtype);
    const auto* x = sdk::origin<const std::byte>(call.in());
    auto* y = sdk::origin<std::byte>(call.out());
    return call.for_each(count, sample_cost, [&](int64_t i) {
      std::memcpy(y + i * size, x + sampler.nearest(sampler.position_of(i), rounding) * size, size);
    });
  }
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> x(call.in());
    const Elements<Real> y(call.out());
    call.for_each(count, sample_cost,
                  [&](int64_t i) { y.store(i, sampler.linear(x, sampler.position_of(i), 0, 0)); });
  });
}

}  // namespace

Kernels resize_kernels() { return {{SW_OP_RESIZE, resize}}; }

}  // namespace samewise::reference
