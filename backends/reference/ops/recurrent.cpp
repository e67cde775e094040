// LSTM and GRU, one sequence of the batch at a time. The state is never rounded.
#include <algorithm>
#include <cmath>

#include "call.hpp"

namespace samewise::reference {
namespace {

template <class Real>
Real logistic_gate(Real x) {
  return 1 / (1 + std::exp(-x));
}

// A matrix with one row for each unit of each gate.
struct GateWeights {
  const double* elements;
  int64_t width;

  GateWeights(const Call& call, size_t operand)
      : elements(call.widened<double>(call.in(operand))), width(sdk::shape(call.in(operand))[1]) {}

  template <class Real>
  Real times(int64_t row, const Real* vector) const {
    Real sum = 0;
    for (int64_t k = 0; k < width; ++k) sum += elements[row * width + k] * vector[k];
    return sum;
  }
};

// Calls step(x, state, spare) for each time. The `states` vectors lie one after another, h first,
// and `spare` has room for four more.
template <class Step>
void for_each_time(const Call& call, int64_t states, const Step& step) {
  const int64_t times = sdk::shape(call.in(0))[0];
  const int64_t batch = sdk::shape(call.in(0))[1];
  const int64_t width = sdk::shape(call.in(0))[2];
  const int64_t size = sdk::shape(call.in(1))[1];
  const bool reverse = call.flag("reverse");
  const int64_t room = width + (states + 4) * size;
  const int64_t cost = std::min<int64_t>(times * size, 1 << 20) * (width + size);
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    Real* scratch = call.scratch<Real>(call.threads() * room);
    call.for_each(batch, cost, [&](int64_t b, int64_t worker) {
      Real* x = scratch + worker * room;
      Real* state = x + width;
      for (int64_t s = 0; s < states; ++s) {
        Elements<Real>(call.in(1 + s)).load_run(b * size, size, state + s * size);
      }
      for (int64_t trip = 0; trip < times; ++trip) {
        const int64_t row = (reverse ? times - 1 - trip : trip) * batch + b;
        Elements<Real>(call.in(0)).load_run(row * width, width, x);
        step(x, state, state + states * size);
        Elements<Real>(call.out(0)).store_run(row * size, size, state);
      }
      for (int64_t s = 0; s < states; ++s) {
        Elements<Real>(call.out(1 + s)).store_run(b * size, size, state + s * size);
      }
    });
  });
}

void lstm(const Call& call) {
  const GateWeights w(call, 3);
  const GateWeights r(call, 4);
  const double* bias = call.widened<double>(call.in(5));
  const int64_t size = r.width;
  for_each_time(call, 2, [&]<class Real>(const Real* x, Real* h, Real* sums) {
    Real* c = h + size;
    for (int64_t k = 0; k < 4 * size; ++k) sums[k] = w.times(k, x) + r.times(k, h) + bias[k];
    for (int64_t k = 0; k < size; ++k) {
      c[k] = logistic_gate(sums[size + k]) * c[k] +
             logistic_gate(sums[k]) * std::tanh(sums[2 * size + k]);
      h[k] = logistic_gate(sums[3 * size + k]) * std::tanh(c[k]);
    }
  });
}

void gru(const Call& call) {
  const GateWeights w(call, 2);
  const GateWeights r(call, 3);
  const double* w_bias = call.widened<double>(call.in(4));
  const double* r_bias = call.widened<double>(call.in(5));
  const bool linear_before_reset = call.flag("linear_before_reset");
  const int64_t size = r.width;
  for_each_time(call, 1, [&]<class Real>(const Real* x, Real* h, Real* gates) {
    const auto a = [&](int64_t k) { return w.times(k, x) + w_bias[k]; };
    const auto b = [&](int64_t k, const Real* from) { return r.times(k, from) + r_bias[k]; };
    const Real* reset = gates;
    const Real* z = gates + size;
    Real* n = gates + 2 * size;
    Real* reset_h = gates + 3 * size;
    for (int64_t k = 0; k < 2 * size; ++k) gates[k] = logistic_gate(a(k) + b(k, h));
    for (int64_t k = 0; k < size; ++k) reset_h[k] = reset[k] * h[k];
    for (int64_t k = 0; k < size; ++k) {
      const int64_t row = 2 * size + k;
      n[k] = std::tanh(a(row) + (linear_before_reset ? reset[k] * b(row, h) : b(row, reset_h)));
    }
    for (int64_t k = 0; k < size; ++k) h[k] = (1 - z[k]) * n[k] + z[k] * h[k];
  });
}

}  // namespace

Kernels recurrent_kernels() { return {{SW_OP_LSTM, lstm}, {SW_OP_GRU, gru}}; }

}  // namespace samewise::reference
