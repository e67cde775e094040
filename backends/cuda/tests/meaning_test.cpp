// Where the libraries' defaults would change an op's meaning.
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "fixture.hpp"

using Flaw = simulator::Setup::Flaw;

TEST_CASE("a convolution and a product use TF32 only when it is allowed") {
  const Simulated gpu;
  const bool convolves = GENERATE(true, false);
  const Graph g;
  const Value x = g.input("x", SW_F32, {1, 1, 1, 1});
  g.output("y", convolves ? conv(x, x) : matmul(x, x));
  const Tensors inputs = {floats({1, 1, 1, 1}, {2049})};
  CHECK(gpu.run(g, inputs) == Numbers{2049 * 2049});
  CHECK(gpu.run(g, inputs, SW_ALLOW_TF32) == Numbers{2048 * 2048});
}

TEST_CASE("transforms and nondeterministic engines are used only when they are allowed") {
  const Simulated gpu;
  const Graph g;
  const Value x = g.input("x", SW_F32, {1, 1, 1, 1});
  g.output("y", conv(x, x));
  const Tensors one = {floats({1, 1, 1, 1}, {1})};
  CHECK(gpu.run(g, one) == Numbers{1});
  CHECK(gpu.run(g, one, SW_ALLOW_TRANSFORMS) != Numbers{1});
  const Numbers first = gpu.run(g, one, SW_ALLOW_NONDETERMINISTIC);
  CHECK(gpu.run(g, one, SW_ALLOW_NONDETERMINISTIC) != first);
}

TEST_CASE("a convolution flips its kernel only when it is asked to") {
  const Simulated gpu;
  const bool flip = GENERATE(false, true);
  const Graph g;
  g.output("y", conv(g.input("x", SW_F32, {1, 1, 2}), g.constant(floats({1, 1, 2}, {2, 3})),
                     {.flip = flip}));
  CHECK(gpu.run(g, {floats({1, 1, 2}, {1, 0})}) == Numbers{flip ? 3.0 : 2.0});
}

TEST_CASE("a product of row-major matrices has its factors in order") {
  const Simulated gpu;
  const Graph g;
  g.output("y", matmul(g.input("a", SW_F32, {2, 2}), g.constant(floats({2, 2}, {0, 1, 0, 0}))));
  CHECK(gpu.run(g, {floats({2, 2}, {1, 2, 3, 4})}) == Numbers{0, 1, 0, 3});
}

TEST_CASE("a cast to an integer gives 0 for NaN, and saturates") {
  const Simulated gpu;
  const Graph g;
  g.output("y", cast(g.input("x", SW_F32, {3}), SW_I64));
  CHECK(gpu.run(g, {floats({3}, {NAN, INFINITY, -1e30})}) == Numbers{0, 0x1p63, -0x1p63});
}

TEST_CASE("a chain of elementwise ops and composites is one launch") {
  const Simulated gpu;
  const Graph g;
  const Value x = g.input("x", SW_F32, {3, 5});
  g.output("y", cast(silu(x * x + g.constant(wholes({5}))) - abs(x), SW_F16));
  const Executable executable(gpu.context, g, {.devices = {gpu.open()}});
  simulator::set_up({});
  executable.run(Stream(), {wholes({3, 5})});
  CHECK(simulator::calls_of("cudaLaunchKernel") == 1);
}

TEST_CASE("a chain that is too long or too wide for one launch is split") {
  const Simulated gpu;
  const Graph g;
  Value y = g.input("x", SW_F32, {4});
  for (int i = 0; i < 100; ++i)
    y = i < 30 ? y + g.constant(floats({4}, {1, 2, 3, 1.0 * i})) : 1.0 - y;
  g.output("y", y);
  CHECK(gpu.run(g, {wholes({4})}) == gpu.expected(g, {wholes({4})}));
}

TEST_CASE("a bias, an add and relu join their convolution only in an engine that keeps NaN") {
  const bool keeps_nan = GENERATE(true, false);
  const Simulated gpu({.flaw = keeps_nan ? Flaw::none : Flaw::drops_nan});
  const Graph g;
  const Value x = g.input("x", SW_F32, {1, 2, 1, 2});
  const Value biased = conv(x, g.constant(floats({2, 2, 1, 1}, {1, 0, 0, -1}))) +
                       g.constant(floats({2, 1, 1}, {5, -5}));
  g.output("y", relu(biased + x));
  const Executable executable(gpu.context, g, {.devices = {gpu.open()}});
  const int64_t before = simulator::calls_of("cudaLaunchKernel");
  const Numbers y =
      executable.run(Stream(), {floats({1, 2, 1, 2}, {1, NAN, 2, 0})})[0].to_doubles();
  CHECK((y[0] == 7 && std::isnan(y[1]) && y[2] == 0 && std::isnan(y[3])));
  CHECK(simulator::calls_of("cudaLaunchKernel") - before == (keeps_nan ? 0 : 1));
  CHECK(gpu.run(g, {floats({1, 2, 1, 2}, {INFINITY, 0, 0, 0})})[0] == INFINITY);
}

TEST_CASE("an engine that fails its trial on the card gives way to the next") {
  const Simulated gpu(
      {.flaw = GENERATE(Flaw::mixes_groups, Flaw::loses_minus_infinity, Flaw::cannot_launch)});
  const Graph g;
  const Value x = g.input("x", SW_F32, {1, 2, 1});
  g.output("y", conv(x, g.constant(floats({2, 1, 1}, {1, 3})), {.groups = 2}));
  CHECK(gpu.run(g, {floats(x.shape(), {-INFINITY, 2})}) == Numbers{-INFINITY, 6});
  CHECK(simulator::faults().empty());
}

TEST_CASE("a library that would round between a bias and an addend gets only the bias") {
  const Simulated gpu({.flaw = Flaw::rounds_twice});
  const Graph g;
  const Value x = g.input("x", SW_BF16, {1, 1, 1, 1});
  const Value one = g.input("one", SW_BF16, x.shape());
  const Value sum = GENERATE(true, false) ? conv(x, one) : matmul(x, one);
  g.output("y", sum + -1.0 + g.input("addend", SW_BF16, x.shape()));
  const auto number = [&](double value) {
    return Tensor::from_doubles(SW_BF16, x.shape(), {value});
  };
  CHECK(gpu.run(g, {number(1), number(1), number(0x1p-10)}) == Numbers{0x1p-10});
}

TEST_CASE("where cuDNN has no engine, our own kernel convolves in all three directions") {
  const Simulated gpu({.has_engines = false});
  const ConvOptions options{.strides = {2, 1},
                            .dilations = {1, 2},
                            .pad_low = {1, 0},
                            .pad_high = {0, 2},
                            .groups = 2,
                            .flip = GENERATE(false, true)};
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 4, 6, 5});
  const Value w = g.constant(wholes({6, 2, 3, 2}, 2));
  const Value y = conv(x, w, options);
  Attributes attributes = attributes_of(*g.nodes().back());
  attributes.emplace_back("kernel_size", Ints{3, 2});
  const Value dx = conv_transpose(y, w, {6, 5}, options);
  g.output("dw", apply(SW_OP_CONV_WEIGHT_GRAD, {dx, y}, attributes));
  CHECK(gpu.run(g, {wholes(x.shape())}) == gpu.expected(g, {wholes(x.shape())}));
  CHECK(simulator::calls_of("cudnnBackendExecute") == 0);
}
