// Matmul and the three convolutions, each as a product of matrices.
#include "matrix_product.hpp"
#include "offsets.hpp"

namespace samewise::reference {
namespace {

Matrices last_two_axes(const sw_view& view) {
  const int64_t batch = count_of_axes(view, 0, view.rank - 2);
  const int64_t rows = view.shape[view.rank - 2];
  const int64_t columns = view.shape[view.rank - 1];
  return {.view = &view,
          .shape = {batch, rows, columns, 1, 1},
          .strides = {rows * columns, columns, 1, 0, 0},
          .batch = Sweep().along(0, batch),
          .rows = Sweep().along(1, rows),
          .columns = Sweep().along(2, columns)};
}

Matrices less_zero_point(Matrices matrices, const Call& call, size_t operand, int axis) {
  if (operand < call.inputs().size()) matrices.zero_point = &call.in(operand);
  matrices.zero_point_axis = axis;
  return matrices;
}

void matmul(const Call& call) {
  multiply_matrices(call, less_zero_point(last_two_axes(call.in(0)), call, 2, 1),
                    less_zero_point(last_two_axes(call.in(1)), call, 3, 2),
                    last_two_axes(call.out()));
}

// The forward convolution of x with w that gives y. Each matrix of a batch is one group.
class Convolution {
 public:
  Convolution(const Call& call, const sw_view& x, const sw_view& w, const sw_view& y)
      : x_(x, call.text("data_layout")),
        w_(w, call.text("kernel_layout")),
        y_(y, call.text("data_layout")),
        windows_(call),
        groups_(call.integer("groups")),
        filters_(w_.shape[0] / groups_),
        channels_(w_.shape[1]),
        flip_(call.flag("flip")) {}

  // A row for each channel, and a column for each sample and place.
  Matrices x() const { return images(x_, channels_); }
  Matrices y() const { return images(y_, filters_); }

  // A row for each filter, and a column for each channel and tap.
  Matrices w() const {
    return {w_.view,
            w_.shape,
            w_.strides,
            Sweep().along(0, groups_, filters_),
            Sweep().along(0, filters_),
            taps().along(1, channels_)};
  }

  // A row for each channel, and a column for each filter and tap.
  Matrices w_by_channel() const {
    Matrices m = w();
    m.rows = Sweep().along(1, channels_);
    m.columns = taps().along(0, filters_);
    return m;
  }

  // x[o * stride - pad_low + k * dilation], with a row for each channel and tap k, and a column
  // for each sample and place o of y.
  Matrices patches_of_x() const {
    Matrices m = x();
    for (int i = 0; i < 3; ++i) {
      m.rows = m.rows.along(2 + i, w_.shape[2 + i], windows_.dilations[i]);
      m.columns =
          m.columns.along(2 + i, y_.shape[2 + i], windows_.strides[i], -windows_.pad_low[i]);
    }
    return m;
  }

  // y[o], where o * stride = p + pad_low - k * dilation, with a row for each filter and tap k, and
  // a column for each sample and place p of x.
  Matrices patches_of_y() const {
    Matrices m = y();
    for (int i = 0; i < 3; ++i) {
      m.rows = m.rows.along(2 + i, w_.shape[2 + i], -windows_.dilations[i]);
      m.columns = m.columns.along(2 + i, x_.shape[2 + i], 1, windows_.pad_low[i]);
      m.spacing[2 + i] = windows_.strides[i];
    }
    return m;
  }

 private:
  Matrices images(const Canonical& data, int64_t channels) const {
    const Sweep places = Sweep{.count = data.shape}.along(1, 1);
    const Sweep groups = Sweep().along(1, groups_, channels);
    return {data.view, data.shape, data.strides, groups, Sweep().along(1, channels), places};
  }

  Sweep taps() const {
    Sweep sweep;
    for (int axis = 2; axis < 5; ++axis) {
      const int64_t count = w_.shape[axis];
      sweep = flip_ ? sweep.along(axis, count, -1, count - 1) : sweep.along(axis, count);
    }
    return sweep;
  }

  Canonical x_, w_, y_;
  sdk::Windows windows_;
  int64_t groups_, filters_, channels_;
  bool flip_;
};

void conv(const Call& call) {
  const Convolution c(call, call.in(0), call.in(1), call.out());
  multiply_matrices(call, less_zero_point(c.w(), call, 3, 0),
                    less_zero_point(c.patches_of_x(), call, 2, 0), c.y());
}

void conv_transpose(const Call& call) {
  const Convolution c(call, call.out(), call.in(1), call.in(0));
  multiply_matrices(call, c.w_by_channel(), c.patches_of_y(), c.x());
}

void conv_weight_grad(const Call& call) {
  const Convolution c(call, call.in(0), call.out(), call.in(1));
  multiply_matrices(call, c.y(), c.patches_of_x().transposed(), c.w());
}

}  // namespace

Kernels contraction_kernels() {
  return {{SW_OP_MATMUL, matmul},
          {SW_OP_CONV, conv},
          {SW_OP_CONV_TRANSPOSE, conv_transpose},
          {SW_OP_CONV_WEIGHT_GRAD, conv_weight_grad}};
}

}  // namespace samewise::reference
