// Donated tensors and updates, which must cost no copy.
#include <catch2/generators/catch_generators.hpp>

#include "fixture.hpp"

namespace {

const Shape held_shape = {6, 16};

struct Cost {
  int64_t launches, copied_bytes;
  bool operator==(const Cost&) const = default;
};

// Of a run that gives the first input's memory to the output.
Cost cost_of_donating(const std::function<Value(const Value&, const Value&)>& update) {
  const Simulated gpu;
  const Device device = gpu.open();
  const Graph g;
  const Value x = g.input("x", SW_F32, held_shape);
  g.output("y", update(x, g.input("row", SW_F32, {1, 16})));
  const Executable executable(gpu.context, g,
                              {.devices = {device},
                               .input_devices = {device, device},
                               .output_devices = {device},
                               .donations = {0}});
  const Tensors inputs = {wholes(held_shape), wholes({1, 16}, 1)};
  const Tensors resident = {inputs[0].copy(device), inputs[1].copy(device)};
  simulator::set_up({});
  const Stream stream;
  executable.run(stream, resident);
  stream.wait();
  const Cost cost{simulator::calls_of("cudaLaunchKernel"), simulator::copied_bytes()};
  CHECK(resident[0].to_doubles() == gpu.expected(g, inputs));
  return cost;
}

Value at_row(const Value& x, int64_t row) {
  return x.graph().constant(Tensor::of({2}, Ints{row, 0}));
}

}  // namespace

TEST_CASE("a donated tensor is updated where it lies") {
  using V = const Value&;
  CHECK(cost_of_donating([](V x, V row) { return x - row * 2; }) == Cost{2, 0});
  CHECK(cost_of_donating([](V x, V row) { return update_slice(x, row, at_row(x, 2)); }) ==
        Cost{1, 0});
  CHECK(cost_of_donating([](V x, V row) {
          return update_slice(update_slice(x, row, at_row(x, 2)), row, at_row(x, 4));
        }) == Cost{2, 0});
  CHECK(cost_of_donating([](V x, V row) {
          return scatter(x, full(x.graph(), SW_I64, {1}, 3), row, 0, SW_REDUCE_SUM);
        }) == Cost{1, 0});
  CHECK(cost_of_donating([](V x, V row) {
          return x + matmul(x.graph().constant(wholes({6, 1})), row);
        }) == Cost{0, 0});
}

TEST_CASE("a donated tensor is not written while another place of it is still to be read") {
  using V = const Value&;
  const auto is_copied = [](const auto& update) {
    return cost_of_donating(update).copied_bytes > 0;
  };
  CHECK(is_copied([](V x, V) { return x + slice(x, 0, 0, 1); }));
  CHECK(is_copied([](V x, V) { return x + slice(x, 0, 5, 1); }));
  CHECK(is_copied([](V x, V) { return update_slice(x, slice(x, 0, 1, 4), at_row(x, 0)); }));
  CHECK(is_copied([](V x, V) { return update_slice(x, slice(x, 0, 1, 4), at_row(x, 2)); }));
  CHECK(is_copied([](V x, V) { return x + matmul(x, x.graph().constant(wholes({16, 16}))); }));
}

TEST_CASE("a temporary is updated where it lies, unless it is read later") {
  const bool is_read_later = GENERATE(false, true);
  const Graph g;
  const Value x = g.input("x", SW_F32, held_shape);
  const Value old = softmax(x);
  const Value updated = update_slice(old, slice(x, 0, 0, 1), at_row(x, 3));
  g.output("y", is_read_later ? updated - old : updated);
  CHECK(kernels_of(g, {wholes(held_shape)}, 1e-6).size() == (is_read_later ? 4 : 2));
}
