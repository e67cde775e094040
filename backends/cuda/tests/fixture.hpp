// The backend on the simulated device, linked into the test so that the test can control it.
#pragma once

#include <samewise/plugin.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <samewise/cpp/array.hpp>
#include <samewise/cpp/executable.hpp>

#include "simulator/simulator.hpp"

using namespace samewise;
using Catch::Matchers::ContainsSubstring;
namespace simulator = cuda::simulator;
using Numbers = std::vector<double>;

struct Simulated {
  explicit Simulated(const simulator::Setup& setup = {}) {
    simulator::set_up(setup);
    context.add_plugin(sw_plugin_entry);
  }

  Device open(int index = 0) const {
    return context.open("simulated-gpu:" + std::to_string(index));
  }

  Device open(int index, const char* graphs) const {
    return context.open("simulated-gpu:" + std::to_string(index), {{"graphs", graphs}});
  }

  Numbers run(const Graph& graph, const Tensors& inputs, sw_allow allow = 0) const {
    return run_on(open(), graph, inputs, allow);
  }
  Numbers expected(const Graph& graph, const Tensors& inputs) const {
    return run_on(context.open("reference"), graph, inputs, 0);
  }
  Numbers run_on(const Device& device, const Graph& graph, const Tensors& inputs,
                 sw_allow allow) const {
    const Executable executable(context, graph, {.devices = {device}, .allow = allow});
    return executable.run(Stream(), inputs)[0].to_doubles();
  }

  Context context;
};

inline Tensor floats(const Shape& shape, const Numbers& numbers) {
  return Tensor::from_doubles(SW_F32, shape, numbers);
}

// Small whole numbers, whose sums are exact in any order.
inline Tensor wholes(const Shape& shape, int seed = 0) {
  Numbers numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = static_cast<double>((i * i + 3 * i + seed) % 7) - 3;
  }
  return floats(shape, numbers);
}

// It has a step of each kind: cuDNN, our kernels, cuBLAS, and a weight that a kernel prepares.
inline const Shape image_shape = {1, 2, 4, 4};
inline Graph small_network() {
  const Graph g;
  const Value x = g.input("x", SW_F32, image_shape);
  const Value features = conv(x, g.constant(wholes({3, 2, 2, 2})), {.flip = true});
  const Value rows = reshape(abs(features), {3, 9});
  g.output("y", matmul(rows, g.constant(wholes({9, 2}, 1))) + 1.0);
  return g;
}
