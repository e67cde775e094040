// Recurrent layers. Sequences are [batch, time, ...], and both sizes may vary between calls.
#pragma once

#include <samewise/cpp/control.hpp>
#include <samewise/cpp/nn/layers.hpp>

namespace samewise::nn {

// As samewise::scan, but `step` gets a scope whose random layers draw afresh at each trip. Its
// weights are those of `scope`.
inline Scanned scan(
    const Scope& scope, const Values& initial, const Values& sequences,
    const std::function<Scanned(const Scope&, const Values& carried, const Values& rows)>& step,
    const ScanOptions& options = {}, const Where& where = Where::current()) {
  Values counted = initial;
  counted.push_back(full(scope.graph(), SW_I64, {}, 0));
  const auto counting_step = [&](const Values& carried, const Values& rows) {
    const Value& trip = carried.back();
    Scanned given = step(scope.for_trip(trip, std::ssize(carried) + std::ssize(rows), where),
                         {carried.begin(), carried.end() - 1}, rows);
    if (given.carried.size() != initial.size()) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the step must give the " + std::to_string(initial.size()) +
                      " values that the scan carries, not " + std::to_string(given.carried.size()),
                  where);
    }
    given.carried.push_back(trip + 1);
    return given;
  };
  Scanned result = samewise::scan(counted, sequences, counting_step, options, where);
  result.carried.pop_back();
  return result;
}

struct Recurrent {
  bool reverse = false;  // Runs from the last step to the first. Outputs keep the input's order.
  Value hidden = {};     // The state before the first step. By default, zeros.
  Value cell = {};
};

struct Sequence {
  Value outputs;  // The hidden state at each step.
  Value hidden;   // The state after the last step.
  Value cell;     // Empty for a GRU.
};

namespace detail {

inline Value swap_batch_and_time(const Value& x) { return swapaxes(x, 0, 1); }

inline Value or_zeros(const Value& given, const Value& x, const Shape& shape) {
  return given ? given : full(x.graph(), x.dtype(), shape, 0);
}

// The weights of one of PyTorch's cells, with its names and its order of gates.
struct Cell {
  Cell(const Scope& scope, const Value& x, int64_t units, int64_t gates) {
    need_rank(x, 3, 3, "a recurrent layer takes [batch, time, features]");
    need_positive(units, "units");
    const auto weight = [&](const char* name, Shape shape) {
      if (__builtin_mul_overflow(gates, units, shape.data())) shape[0] = INT64_MAX;
      return scope.parameter(name, x.dtype(), shape, uniform_for_fan(units));
    };
    input = weight("weight_ih_l0", {0, x.shape()[2]});
    recurrent = weight("weight_hh_l0", {0, units});
    input_bias = weight("bias_ih_l0", {0});
    recurrent_bias = weight("bias_hh_l0", {0});
    state = {x.shape()[0], units};
  }

  Value input, recurrent, input_bias, recurrent_bias;
  Shape state;
};

}  // namespace detail

inline Sequence lstm(const Scope& scope, const Value& x, int64_t units,
                     const Recurrent& options = {}, const Where& where = Where::current()) {
  return detail::layer(scope, where, [&] {
    const detail::Cell cell(scope, x, units, 4);
    const auto y = samewise::lstm(
        detail::swap_batch_and_time(x), detail::or_zeros(options.hidden, x, cell.state),
        detail::or_zeros(options.cell, x, cell.state), cell.input, cell.recurrent,
        cell.input_bias + cell.recurrent_bias, options.reverse);
    return Sequence{detail::swap_batch_and_time(y[0]), y[1], y[2]};
  });
}

inline Sequence gru(const Scope& scope, const Value& x, int64_t units,
                    const Recurrent& options = {}, const Where& where = Where::current()) {
  return detail::layer(scope, where, [&] {
    if (options.cell) throw Error(SW_INVALID_ARGUMENT, "a GRU has no cell state");
    const detail::Cell cell(scope, x, units, 3);
    const auto y = samewise::gru(
        detail::swap_batch_and_time(x), detail::or_zeros(options.hidden, x, cell.state), cell.input,
        cell.recurrent, cell.input_bias, cell.recurrent_bias, options.reverse);
    return Sequence{detail::swap_batch_and_time(y[0]), y[1], {}};
  });
}

struct ConvLstm {
  bool flip = false;  // true for true convolutions, false for correlations.
  Recurrent run = {};
};

// An LSTM whose products are convolutions with "same" padding, over [batch, time, channels,
// spatial...]. The gates are i, f, g and o, and 1 is added to f, so that it starts by remembering.
inline Sequence conv_lstm(const Scope& scope, const Value& x, int64_t filters, const Sizes& kernel,
                          const ConvLstm& options = {}, const Where& where = Where::current()) {
  return detail::layer(scope, where, [&] {
    detail::need_rank(x, 4, 6, "a ConvLSTM takes [batch, time, channels, spatial...]");
    detail::need_positive(filters, "filters");
    const int64_t width = std::min(filters, INT64_MAX / 4) * 4;
    Conv gates{.same = true, .flip = options.flip, .init = init::glorot_uniform()};
    // The input's share does not depend on the state, so all frames take one convolution.
    Shape shape = x.shape();
    Shape frames(shape.begin() + 1, shape.end());
    frames[0] *= shape[0];
    const Value input_gates = conv(scope / "input", reshape(x, frames), width, kernel, gates);
    shape[2] = width;
    gates.bias = false;
    const auto step = [&](const Values& state, const Values& frame) {
      const Value sums = frame[0] + conv(scope / "hidden", state[0], width, kernel, gates);
      const auto gate = [&](int64_t index) { return slice(sums, 1, index * filters, filters); };
      const Value cell = sigmoid(gate(1) + 1) * state[1] + sigmoid(gate(0)) * tanh(gate(2));
      const Value hidden = sigmoid(gate(3)) * tanh(cell);
      return Scanned{{hidden, cell}, {hidden}};
    };
    Shape state = frames;
    state[0] = shape[0];
    state[1] = filters;
    const Recurrent& run = options.run;
    const Scanned y = samewise::scan(
        {detail::or_zeros(run.hidden, x, state), detail::or_zeros(run.cell, x, state)},
        {detail::swap_batch_and_time(reshape(input_gates, shape))}, step, {.reverse = run.reverse});
    return Sequence{detail::swap_batch_and_time(y.outputs[0]), y.carried[0], y.carried[1]};
  });
}

}  // namespace samewise::nn
