#include "mock.hpp"

namespace {

Graph through_the_host() {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2});
  g.output("y", -(abs(-(x + 1)) + x));
  return g;
}

}  // namespace

TEST_CASE("core copies to and from a device's memory, and explains each copy") {
  Mock mock(SW_CAN_SUBGRAPHS);
  mock.give_own_memory();
  mock.ops.insert("broadcast");
  const Executable executable(mock.context, through_the_host(), mock.before_reference());
  const Lines lines = describe(executable.placement());
  CHECK(Lines(lines.end() - 4, lines.end()) ==
        Lines{"copy host mock", "copy mock host", "copy host mock", "copy mock host"});
  CHECK(run_floats(executable, {floats({-4, 2})}) == Floats{1, -5});
}

TEST_CASE("tensors stay on a device between runs, and nothing waits until the caller does") {
  Mock mock;
  mock.give_own_memory();
  const Device device = mock.open();
  const Graph g;
  const Value x = g.input("x", SW_F32, {2});
  g.output("y", -(x + x));
  const Executable executable(
      mock.context, g,
      {.devices = {device}, .input_devices = {device}, .output_devices = {device}});
  const Stream stream;
  Tensor state = floats({1, 2}).copy(device);
  mock.waits = 0;
  for (int step = 0; step < 4; ++step) state = executable.run(stream, {state})[0];
  CHECK(mock.waits == 0);
  stream.wait();
  CHECK(state.to_vector<float>() == Floats{16, 32});
  CHECK_THROWS_WITH(executable.run(stream, {floats({1, 2})}),
                    ContainsSubstring("input \"x\" is in the memory of host"));
}

TEST_CASE("a copy between two devices is ordered after the work that makes its source") {
  Mock mock;
  mock.give_own_memory();
  const bool has_peer_copy = GENERATE(true, false);
  if (!has_peer_copy) mock.memory.copy_peer = nullptr;
  const Graph g;
  g.output("y", -g.input("x", SW_F32, {2}));
  const Executable executable(mock.context, g,
                              {.devices = {mock.open()}, .output_devices = {mock.open("mock:1")}});
  CHECK(describe(executable.placement()).back() ==
        (has_peer_copy ? "copy mock mock:1" : "copy host mock:1"));
  const Stream stream;
  const Tensor y = executable.run(stream, {floats({1, 2})})[0];
  stream.wait();
  CHECK(y.to_vector<float>() == Floats{-1, -2});
  CHECK_THROWS_WITH(mock.open("mock:2"), ContainsSubstring("it has 2 devices"));
}

TEST_CASE("a device allocation that fails at any point gives the sizes, and leaks nothing") {
  Mock mock;
  mock.give_own_memory();
  int failures = 0;
  for (bool ran = false; !ran;) {
    mock.allocations_left = failures;
    try {
      const Executable executable(mock.context, through_the_host(), mock.before_reference());
      const Floats y = run_floats(executable, {floats({-4, 2})});
      CHECK(y == Floats{1, -5});
      ran = true;
    } catch (const Error& error) {
      CHECK(error.status() == SW_OUT_OF_MEMORY);
      CHECK_THAT(error.what(), ContainsSubstring("100 bytes are in use and 7 bytes are available"));
      ++failures;
    }
    CHECK(mock.blocks.empty());
  }
  CHECK(failures > 0);
}

TEST_CASE("a native stream is imported before the device is used") {
  Mock mock;
  mock.give_own_memory();
  const Device device = mock.open();
  const Stream stream;
  void* native = nullptr;
  CHECK(sw_stream_set_native(stream.get(), device.get(), &mock) == SW_OK);
  CHECK(sw_stream_native(stream.get(), device.get(), &native) == SW_OK);
  CHECK(native != nullptr);
  CHECK(sw_stream_set_native(stream.get(), device.get(), &mock) == SW_INVALID_ARGUMENT);
  CHECK(sw_stream_native(stream.get(), mock.context.open("reference").get(), &native) ==
        SW_INVALID_ARGUMENT);
}

TEST_CASE("tensors that two streams hold do not pile up in a loop that never waits") {
  Mock mock;
  mock.give_own_memory();
  const Device device = mock.open();
  const Graph g;
  g.output("y", -g.input("x", SW_F32, {1}));
  const Executable executable(
      mock.context, g,
      {.devices = {device}, .input_devices = {device}, .output_devices = {device}});
  const Stream streams[2] = {Stream(), Stream()};
  for (int step = 0; step < 200; ++step) {
    const Tensor x = floats({1}).copy(device);
    for (const Stream& stream : streams) executable.run(stream, {x});
  }
  CHECK(mock.unfreed < 100);
}
