// Building the cases that have several nodes.
#pragma once

#include <samewise/cpp/array.hpp>

#include "conformance/cases/op_cases.hpp"

namespace samewise::conformance {

// A graph under construction, with its inputs.
struct CaseBuilder {
  sw_dtype dtype;
  Random& random;
  Graph graph = {};
  Tensors inputs = {};

  Value input(const Tensor& tensor) {
    inputs.push_back(tensor);
    return graph.input("x" + std::to_string(inputs.size() - 1), tensor.dtype(), tensor.shape());
  }
  Value input(const Shape& shape, const Data& data = data::random()) {
    return input(data.make(dtype, shape, 0, random));
  }
  Value scalar(sw_dtype type, double number) { return input(tensor_of(type, {}, {number})); }
  Value weight(const Shape& shape, double low = -0.5, double high = 0.5) {
    return graph.constant(uniformly(low, high)(dtype, shape, 0, random));
  }

  Value convolved(const Value& x, int64_t filters, int64_t taps = 3, int64_t groups = 1) {
    const Ints pads(2, taps / 2);
    return conv(x, weight({filters, x.shape()[1] / groups, taps, taps}),
                {.pad_low = pads, .pad_high = pads, .groups = groups});
  }
  Value biased(const Value& x) { return x + weight({x.shape()[1], 1, 1}); }
  Value normalised(const Value& x) {
    const Shape channels = {x.shape()[1]};
    const Values p = {weight(channels, -2, 2), weight(channels), weight(channels),
                      weight(channels, 0.01, 2)};
    return batch_norm(x, p[0], p[1], p[2], p[3], 0x1p-10);
  }
  Value dense(const Value& x, int64_t width) {
    const Value product = matmul(x, weight({x.shape().back(), width}));
    return product + weight({width});
  }

  Case with_outputs(const Values& outputs) const {
    for (const Value& output : outputs) graph.output("", output);
    return Case::from(graph, inputs);
  }
};

}  // namespace samewise::conformance
