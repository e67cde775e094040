// The product with packed weights, one column at a time. It never rounds x or a weight.
#include "call.hpp"

namespace samewise::reference {
namespace {

void packed_matmul(const Call& call) {
  const double* x = call.widened<double>(call.in(0));
  const auto* bytes = static_cast<const uint8_t*>(sw_view_origin(&call.in(1)));
  const Elements<double> scales(call.in(2));
  const Elements<double> zero_points(call.in(3));
  const int64_t bits = call.integer("bits");
  const int64_t rows = sdk::shape(call.out())[0];
  const int64_t columns = sdk::shape(call.out())[1];
  const int64_t depth = sdk::shape(call.in(0))[1];
  const int64_t blocks = sdk::shape(call.in(1))[1];
  const int64_t block = sdk::shape(call.in(1))[2] * 8 / bits;
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> y(call.out());
    Real* scratch = call.scratch<Real>(call.threads() * depth);
    call.for_each(columns, (rows + 1) * depth, [&](int64_t column, int64_t worker) {
      Real* weights = scratch + worker * depth;
      for (int64_t b = 0; b < blocks && block > 0; ++b) {
        const Real scale = scales[column * blocks + b];
        const double zero = zero_points[column * blocks + b];
        for (int64_t k = b * block; k < (b + 1) * block; ++k) {
          const int64_t bit = (column * depth + k) * bits;
          weights[k] = ((bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1)) - zero) * scale;
        }
      }
      for (int64_t row = 0; row < rows; ++row) {
        Real sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum += x[row * depth + k] * weights[k];
        y.store(row * columns + column, sum);
      }
    });
  });
}

}  // namespace

Kernels packed_matmul_kernels() { return {{SW_OP_PACKED_MATMUL, packed_matmul}}; }

}  // namespace samewise::reference
