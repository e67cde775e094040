// Loops and donated weights in the device's memory.
#include <samewise/cpp/control.hpp>
#include <samewise/cpp/grad.hpp>

#include "fixture.hpp"

TEST_CASE("a convolution in a scan trains in place on the device, with no copy in a trip") {
  const Simulated gpu;
  const Graph g;
  const Value w = g.input("w", SW_F32, {1, 1, 3, 3});
  const Value film = g.input("film", SW_F32, {3, 1, 1, 3, 3});
  const auto step = [&](const Values& h, const Values& frame) {
    const Value next =
        conv(h[0] + frame[0], w, {.pad_low = {1, 1}, .pad_high = {1, 1}, .flip = true});
    return Scanned{{next}, {next}};
  };
  const Value all = scan({full(g, SW_F32, {1, 1, 3, 3}, 1)}, {film}, step).outputs[0];
  g.output("w", w - grad(all, {w})[0]);

  const Device device = gpu.open();
  const Executable executable(gpu.context, g,
                              {.devices = {device},
                               .input_devices = {device, {}},
                               .output_devices = {device},
                               .donations = {0}});
  const Placement placement = executable.placement();
  for (const sw_place* entry : placement.entries())
    CHECK((entry->kind != SW_PLACE_COPY || entry->depth == 0));
  const Tensors inputs = {wholes(w.shape()), wholes(film.shape(), 1)};
  const Tensor weights = inputs[0].copy(device);
  const Stream stream;
  CHECK(executable.run(stream, {weights, inputs[1]})[0].get() == weights.get());
  stream.wait();
  CHECK(weights.to_doubles() == gpu.expected(g, inputs));
}

TEST_CASE("a while loop reads the device's predicate at each trip") {
  const Simulated gpu;
  const Graph g;
  g.output("y",
           while_loop(
               {g.input("x", SW_F32, {2})}, [](const Values& v) { return sum(v[0], {0}) < 100; },
               [](const Values& v) { return Values{v[0] * 2}; })[0]);
  CHECK(gpu.run(g, {floats({2}, {1, 2})}) == Numbers{64, 128});
}
