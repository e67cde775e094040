// Decoding, with the cache on the device.
#include <catch2/generators/catch_generators.hpp>

#include "fixture.hpp"
#include "hardware/decoder.hpp"

namespace {

bool are_close(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(a.to_doubles(), b.to_doubles(),
                            [](double x, double y) { return std::abs(x - y) < 1e-4; });
}

}  // namespace

TEST_CASE("a decoder replays one graph for each token, and compiles when its capacity doubles") {
  const Simulated gpu;
  const onnx::Model model = decoding::decoder_of({.layers = 2,
                                                  .query_heads = 4,
                                                  .cache_heads = 2,
                                                  .head_size = 16,
                                                  .inner = 96,
                                                  .vocabulary = 50,
                                                  .is_packed = GENERATE(false, true)});
  const onnx::Session session(gpu.context, model, {.devices = {gpu.open()}});
  onnx::Stateful state(session);
  onnx::Stateful twin(
      onnx::Session(gpu.context, model, {.devices = {gpu.context.open("reference")}}));
  const Stream stream;
  const auto agrees = [&](int64_t tokens) {
    return are_close(decoding::next_logits(state, stream, tokens),
                     decoding::next_logits(twin, stream, tokens));
  };
  REQUIRE(agrees(244));
  Ints compiled_at;
  int replays = 0;
  while (state.length() < 268) {
    const size_t programs = session.executables().size();
    simulator::set_up({});
    REQUIRE(agrees(1));
    if (session.executables().size() > programs) compiled_at.push_back(*state.length());
    if (simulator::calls_of("cudaLaunchKernel") > 0) continue;
    ++replays;
    CHECK(simulator::calls_of("cudaGraphLaunch") == 1);
    // The token, the mask and the logits, but none of the cache.
    CHECK(simulator::copied_bytes() < 512 * 8 + 512);
    CHECK(simulator::calls_of("cudaGraphAddKernelNode") <= 60);
  }
  CHECK(compiled_at == Ints{245, 257});
  CHECK(replays == 22);

  onnx::Stateful fork = state;
  decoding::next_logits(fork, stream, 1);
  CHECK(agrees(9));
  CHECK(are_close(state.cache().at("past_key_values.1.key"),
                  twin.cache().at("past_key_values.1.key")));
  CHECK(fork.length() == 269);
  CHECK(simulator::faults().empty());
}
