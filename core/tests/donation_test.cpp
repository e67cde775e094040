#include <numeric>
#include <random>
#include <samewise/cpp/control.hpp>

#include "mock.hpp"

namespace {

Graph update_graph() {
  Graph g;
  const Value w = g.input("w", SW_F32, {2});
  g.output("w", w + g.input("step", SW_F32, {2}));
  return g;
}

// Outputs are any values, inputs and repeats among them, so old values are read in every order.
Graph tangled_graph(std::mt19937& random, int ports) {
  Graph g;
  Values values = {g.constant(Tensor::of<float>({2, 2}, {9, 8, 7, 6}))};
  for (int i = 0; i < ports; ++i) values.push_back(g.input("", SW_F32, {2, 2}));
  const auto any = [&] { return values[random() % values.size()]; };
  for (unsigned left = random() % 7; left > 0; --left) {
    const Value a = any();
    const Value b = any();
    const auto step = [&](const Values& v, const Values&) { return Scanned{{v[1], v[0] + b}}; };
    switch (random() % 6) {
      case 0: values.push_back(-a); break;
      case 1: values.push_back(a - b); break;
      case 2: values.push_back(transpose(a, {1, 0})); break;
      case 3: values.push_back(scan({a, any()}, {}, step, {.length = 3}).carried[1]); break;
      default: values.push_back(a + b);
    }
  }
  for (int i = 0; i < ports; ++i) g.output("", any());
  return g;
}

}  // namespace

TEST_CASE("a donated input is updated in place, with no copy if the backend reuses it") {
  Mock mock;
  mock.reuses = GENERATE(false, true);
  const Executable executable(mock.context, update_graph(),
                              {.devices = {mock.open()}, .donations = {0}});
  Lines kernels;
  const Stream stream(1, {}, [&](const sw_timing& timing) { kernels.emplace_back(timing.kernel); });
  const Tensor w = floats({1, 2});
  Tensors outputs = executable.run(stream, {w, floats({10, 20})});
  CHECK(outputs[0].get() == w.get());
  CHECK(kernels == (mock.reuses ? Lines{"add"} : Lines{"add", "copy"}));
  executable.run(stream, {w, floats({10, 20})}, outputs);
  CHECK(w.to_vector<float>() == Floats{21, 42});
  CHECK_THROWS_WITH(executable.run(stream, {w, w}, outputs),
                    ContainsSubstring("overlaps an input"));
}

TEST_CASE("a donated input that something else may read stays as it is") {
  Mock mock;
  mock.reuses = true;
  const Executable executable(mock.context, update_graph(),
                              {.devices = {mock.open()}, .donations = {0}});
  const Tensor w = floats({1, 2});
  CHECK(run_floats(executable, {w, w}) == Floats{2, 4});
  const Constant holder(w);
  CHECK(run_floats(executable, {w, floats({1, 1})}) == Floats{2, 3});
  CHECK(run_floats(executable, {holder.read(), floats({1, 1})}) == Floats{2, 3});
  CHECK(w.to_vector<float>() == Floats{1, 2});
  float cell = 5;
  CHECK(run_floats(executable, {Tensor::wrap(SW_F32, {2}, {0}, &cell), w}) == Floats{6, 7});
  CHECK(cell == 5);
}

TEST_CASE("steps on a device update its weights in place without a wait") {
  Mock mock;
  mock.give_own_memory();
  mock.reuses = true;
  const Device device = mock.open();
  const Executable executable(mock.context, update_graph(),
                              {.devices = {device},
                               .input_devices = {device, device},
                               .output_devices = {device},
                               .donations = {0}});
  const Stream stream;
  const Tensor w = floats({1, 2}).copy(device);
  const Tensor step = floats({1, 1}).copy(device);
  mock.waits = 0;
  for (int i = 0; i < 5; ++i) CHECK(executable.run(stream, {w, step})[0].get() == w.get());
  CHECK(mock.waits == 0);
  stream.wait();
  CHECK(w.to_vector<float>() == Floats{6, 7});
}

TEST_CASE("donation changes no result, whatever order the old values are read in") {
  Mock mock(GENERATE(0, SW_CAN_SUBGRAPHS | SW_CAN_STRIDES));
  if (GENERATE(false, true)) mock.give_own_memory();
  mock.reuses = GENERATE(false, true);
  constexpr int ports = 3;
  std::mt19937 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    CAPTURE(trial);
    const Graph g = tangled_graph(random, ports);
    CompileOptions options = mock.before_reference();
    const Device home = trial % 2 == 0 ? mock.open() : Device();
    options.input_devices = options.output_devices = {home, home, home};
    options.donations = {0, 1, trial % 3 == 0 ? -1 : 2};
    std::ranges::shuffle(options.donations, random);
    Tensors inputs;
    for (float i = 0; const Device& device : options.input_devices) {
      inputs.push_back(Tensor::of<float>({2, 2}, {i + 1, i + 20, i + 300, i + 4000}));
      if (device) inputs.back() = inputs.back().copy(device);
      i += 3;
    }
    Tensors on_host;
    for (const Tensor& input : inputs) on_host.push_back(input.copy());
    const Stream stream;
    const Tensors expected =
        Executable(mock.context, g, {.devices = {options.devices[1]}}).run(stream, on_host);
    const Tensors results = Executable(mock.context, g, options).run(stream, inputs);
    stream.wait();
    for (int i = 0; i < ports; ++i) {
      REQUIRE(results[i].to_vector<float>() == expected[i].to_vector<float>());
      if (options.donations[i] >= 0)
        REQUIRE(results[i].get() == inputs[options.donations[i]].get());
    }
  }
}

TEST_CASE("a donation that cannot be is refused") {
  const Context context;
  const Graph g = update_graph();
  g.output("wider", cast(g.input("third", SW_F32, {2}), SW_F64));
  const auto compile = [&](const Ints& donations) {
    Executable(context, g, {.donations = donations});
  };
  CHECK_THROWS_WITH(compile({3, -1}), ContainsSubstring("is 3, but must be -1 or the index"));
  CHECK_THROWS_WITH(compile({0, 0}), "input \"w\" is donated twice");
  CHECK_THROWS_WITH(compile({-1, 2}),
                    "input \"third\" (f32 2 on host) cannot be donated to output "
                    "\"wider\" (f64 2 on host)");
}
