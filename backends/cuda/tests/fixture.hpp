// The backend on the simulated device, linked into the test so that the test can control it.
#pragma once

#include <samewise/plugin.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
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
  // Three kernels in a row, which make a graph.
  const Value rows = reshape(
      concat({abs(slice(features, 1, 0, 1)), -slice(features, 1, 1, 1), slice(features, 1, 2, 1)},
             1),
      {3, 9});
  g.output("y", matmul(rows, g.constant(wholes({9, 2}, 1))) + 1.0);
  return g;
}

using Names = std::vector<std::string>;

// Checks the result against the reference's, within that share of its largest element.
inline Names kernels_of(const Graph& graph, const Tensors& inputs, double tolerance = 0,
                        const simulator::Setup& setup = {}) {
  const Simulated gpu(setup);
  Names names;
  const Stream stream(0, {}, [&](const sw_timing& timing) {
    if (*timing.device != 0 && timing.end_ns > timing.begin_ns) names.emplace_back(timing.kernel);
  });
  const Executable executable(gpu.context, graph, {.devices = {gpu.open()}});
  const Numbers y = executable.run(stream, inputs)[0].to_doubles();
  const Numbers right = gpu.expected(graph, inputs);
  double largest = 0;
  for (const double x : right) largest = std::max(largest, std::abs(x));
  CHECK(largest > 0);
  CHECK(std::ranges::equal(
      y, right, [&](double a, double b) { return std::abs(a - b) <= tolerance * largest; }));
  return names;
}

inline Tensor waves(sw_dtype dtype, const Shape& shape, int seed = 0, double size = 2) {
  Numbers numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = size * std::sin(static_cast<double>(i * i % 1009 + seed));
  return Tensor::from_doubles(dtype, shape, numbers);
}
