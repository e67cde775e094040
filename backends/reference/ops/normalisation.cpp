// Softmax and the norms.
#include "call.hpp"
#include "offsets.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

void softmax(const Call& call) {
  const Rows rows(call.in(), call.integer("axis"));
  const bool logarithm = call.op() == SW_OP_LOG_SOFTMAX;
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> x(call.in());
    const Elements<Real> y(call.out());
    call.for_each(rows.count(), rows.length(), [&](int64_t row) {
      Real top = -std::numeric_limits<Real>::infinity();
      for (const int64_t i : rows[row]) top = maximum(top, x[i]);
      // The sum without the largest term's 1, which would swallow the small terms of the logarithm.
      Real rest = 0;
      Real tops = 0;
      for (const int64_t i : rows[row]) (x[i] - top == 0 ? tops : rest) += std::exp(x[i] - top);
      rest += tops - 1;
      const Real log_sum = std::log1p(rest);
      for (const int64_t i : rows[row]) {
        y.store(i, logarithm ? x[i] - top - log_sum : std::exp(x[i] - top) / (1 + rest));
      }
    });
  });
}

// The mean is kept in two parts, so that x - mean stays accurate when the mean is far larger than
// the spread, even where Real is only a little wider than x.
template <class Real>
struct Moments {
  Real rough_mean = 0, correction = 0, variance = 0;

  Moments(const Elements<Real>& x, const Offsets::Walk& row, bool centres) {
    const auto mean_of = [&](const auto& term) {
      Real sum = 0;
      for (const int64_t i : row) sum += term(centred(x[i]));
      return sum / static_cast<Real>(row.count);
    };
    if (centres) {
      rough_mean = mean_of([](Real value) { return value; });
      if (std::isfinite(rough_mean)) correction = mean_of([](Real value) { return value; });
    }
    variance = mean_of([](Real value) { return value * value; });
  }

  Real centred(Real x) const { return x - rough_mean - correction; }
  Real mean() const { return rough_mean + correction; }
};

// Normalises each row. The element at offset i has the parameters at i / parameter_stride, modulo
// their count.
void normalise(const Call& call, const Rows& rows, int64_t parameter_stride) {
  const int64_t parameters = sdk::element_count(call.in(1));
  const bool centres = call.op() != SW_OP_RMS_NORM;
  const double epsilon = call.real("epsilon");
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> x(call.in());
    const Elements<Real> y(call.out());
    const Real* scale = call.widened<Real>(call.in(1));
    const Real* bias = centres ? call.widened<Real>(call.in(2)) : nullptr;
    call.for_each(rows.count(), rows.length(), [&](int64_t row) {
      const Moments<Real> moments(x, rows[row], centres);
      const Real deviation = std::sqrt(moments.variance + epsilon);
      for (const int64_t i : rows[row]) {
        const int64_t p = i / parameter_stride % parameters;
        const Real scaled = moments.centred(x[i]) / deviation * scale[p];
        y.store(i, bias != nullptr ? scaled + bias[p] : scaled);
      }
      if (call.outputs().size() == 1) return;
      Elements<Real>(call.out(1)).store(row, moments.mean());
      Elements<Real>(call.out(2)).store(row, moments.variance);
    });
  });
}

void layer_norm(const Call& call) {
  const int64_t length = sdk::element_count(call.in(1));
  Rows rows;
  rows.starts.add(count_of_axes(call.in(), 0, call.integer("axis")), length);
  rows.within.add(length, 1);
  normalise(call, rows, 1);
}

// One row for each group of channels, over the spatial axes.
Rows channel_groups(const Canonical& x, int64_t groups, bool across_samples) {
  const int64_t channels = x.shape[1] / groups;
  Rows rows;
  (across_samples ? rows.within : rows.starts).add(x.shape[0], x.strides[0]);
  rows.starts.add(groups, channels * x.strides[1]);
  rows.within.add(channels, x.strides[1]);
  for (int axis = 2; axis < 5; ++axis) rows.within.add(x.shape[axis], x.strides[axis]);
  return rows;
}

void group_norm(const Call& call) {
  const Canonical x(call.in(), call.text("layout"));
  normalise(call, channel_groups(x, call.integer("groups"), false), x.strides[1]);
}

void batch_norm(const Call& call) {
  const Canonical data(call.in(), call.text("layout"));
  const Rows channels = channel_groups(data, data.shape[1], true);
  if (call.flag("training")) return normalise(call, channels, data.strides[1]);
  const double epsilon = call.real("epsilon");
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> x(call.in(0)), scale(call.in(1)), bias(call.in(2));
    const Elements<Real> mean(call.in(3)), variance(call.in(4)), y(call.out());
    call.for_each(channels.count(), channels.length(), [&](int64_t c) {
      const Real a = scale[c] / std::sqrt(variance[c] + epsilon);
      const Real b = bias[c] - mean[c] * a;
      for (const int64_t i : channels[c]) y.store(i, x[i] * a + b);
    });
  });
}

void batch_norm_grad(const Call& call) {
  const Canonical data(call.in(), call.text("layout"));
  const Rows channels = channel_groups(data, data.shape[1], true);
  const double epsilon = call.real("epsilon");
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> x(call.in(0)), scale(call.in(1)), mean(call.in(2)), variance(call.in(3));
    const Elements<Real> dy(call.in(4)), dx(call.out());
    const auto count = static_cast<Real>(channels.length());
    call.for_each(channels.count(), channels.length(), [&](int64_t c) {
      const Real deviation = std::sqrt(variance[c] + epsilon);
      const auto z = [&](int64_t i) { return (x[i] - mean[c]) / deviation; };
      Real dscale = 0;
      Real dbias = 0;
      for (const int64_t i : channels[c]) {
        dscale += dy[i] * z(i);
        dbias += dy[i];
      }
      for (const int64_t i : channels[c]) {
        dx.store(i, (dy[i] - dbias / count - z(i) * dscale / count) * (scale[c] / deviation));
      }
      Elements<Real>(call.out(1)).store(c, dscale);
      Elements<Real>(call.out(2)).store(c, dbias);
    });
  });
}

}  // namespace

Kernels normalisation_kernels() {
  return {{SW_OP_SOFTMAX, softmax},
          {SW_OP_LOG_SOFTMAX, softmax},
          {SW_OP_LAYER_NORM, layer_norm},
          {SW_OP_RMS_NORM, layer_norm},
          {SW_OP_GROUP_NORM, group_norm},
          {SW_OP_BATCH_NORM, batch_norm},
          {SW_OP_BATCH_NORM_GRAD, batch_norm_grad}};
}

}  // namespace samewise::reference
