// Machines that cannot run the backend, and calls that fail.
#include <cudnn_graph.h>

#include <catch2/generators/catch_generators.hpp>

#include "fixture.hpp"

namespace {

// Two cards, a peer copy, and three runs: plain, made into graphs, and replayed.
Numbers exercise(const simulator::Setup& setup, bool captures) {
  const Simulated gpu(setup);
  const Executable executable(
      gpu.context, small_network(),
      {.devices = {captures ? gpu.open(1, "on") : gpu.open(1)}, .output_devices = {gpu.open(0)}});
  const Stream stream;
  Tensors y;
  for (int run = 0; run < 3; ++run) executable.run(stream, {wholes(image_shape)}, y);
  stream.wait();
  return y[0].to_doubles();
}

// Fails each of those calls in turn. Gives the errors; a call that can be done without gives none.
std::vector<Error> fail_each(const std::string& call, bool captures = true) {
  const Numbers right = Simulated().expected(small_network(), {wholes(image_shape)});
  std::vector<Error> errors;
  for (int64_t earlier = 0;; ++earlier) {
    CAPTURE(earlier);
    try {
      const Numbers y = exercise({.calls_before_failure = earlier, .failing_call = call}, captures);
      REQUIRE(y == right);
    } catch (const Error& error) {
      errors.push_back(error);
    }
    REQUIRE(simulator::live_objects() == 0);
    REQUIRE(simulator::faults().empty());
    if (!simulator::has_injected_failure()) return errors;
  }
}

}  // namespace

TEST_CASE("each reason that the backend cannot start has its own message, with the versions") {
  const std::pair<simulator::Setup, const char*> cases[] = {
      {{.driver_version = 0}, "no NVIDIA driver was found (CUDA error 35); CUDA 13."},
      {{.driver_version = 12040}, "driver, for CUDA 12.4, is too old"},
      {{.cards = 0}, "sees no GPU"},
      {{.capability = 70}, "has compute capability 7.0, but CUDA 13."},
      {{.cudnn_version = 0}, "cuDNN 9 for CUDA 13 was not found"},
      {{.cudnn_version = 8907}, "cuDNN 8.9 for CUDA 13.0 was found, but cuDNN 9"},
      {{.cudnn_built_for = 12090}, "cuDNN 9.19 for CUDA 12.9 was found, but cuDNN 9 for CUDA 13"},
      {{.has_cublas = false}, "cuBLAS 13 was not found"}};
  for (const auto& [setup, message] : cases) {
    CHECK_THROWS_WITH(Simulated(setup).open(),
                      ContainsSubstring("is unavailable") && ContainsSubstring(message));
  }
}

TEST_CASE("an allocation that fails at any point gives the sizes, and leaks nothing") {
  const std::vector<Error> errors = fail_each("cudaMalloc");
  CHECK(std::ssize(errors) == simulator::calls_of("cudaMallocFromPoolAsync"));
  CHECK(errors.size() >= 6);
  for (const Error& error : errors) {
    CHECK(error.status() == SW_OUT_OF_MEMORY);
    CHECK_THAT(error.what(), ContainsSubstring("were asked for") && ContainsSubstring("available"));
  }
}

TEST_CASE("any call that fails leaks nothing, and only an allocation says out of memory") {
  int out_of_memory = 0;
  const std::vector<Error> errors = fail_each("", GENERATE(true, false));
  for (const Error& error : errors) {
    out_of_memory += std::string(error.what()).find("out of memory") != std::string::npos ? 1 : 0;
  }
  CHECK(errors.size() > 100);
  CHECK(out_of_memory == simulator::calls_of("cudaMallocFromPoolAsync"));
}

TEST_CASE("a failure of CUDA during planning is an error, and is not remembered as a refusal") {
  const Graph g = small_network();
  int64_t earlier = 0;
  for (;; ++earlier) {
    CAPTURE(earlier);
    const Simulated gpu({.cudnn_failure = CUDNN_STATUS_EXECUTION_FAILED_CUDART,
                         .calls_before_failure = earlier,
                         .failing_call = "cudnnBackendFinalize"});
    const CompileOptions options{.devices = {gpu.open()}};
    try {
      const Executable executable(gpu.context, g, options);
      REQUIRE_FALSE(simulator::has_injected_failure());
      break;
    } catch (const Error&) {
      const int64_t before = simulator::calls_of("cudnnBackendExecute");
      Executable(gpu.context, g, options).run(Stream(), {wholes(image_shape)});
      REQUIRE(simulator::calls_of("cudnnBackendExecute") > before);
    }
  }
  CHECK(earlier > 5);
}

TEST_CASE("a full card says what was asked for, in use and available, and works afterwards") {
  const Simulated gpu({.memory = 1000});
  const Tensor held = Tensor::empty(SW_U8, {300}, gpu.open());
  CHECK_THROWS_WITH(Tensor::empty(SW_U8, {701}, gpu.open()),
                    ContainsSubstring("701 bytes were asked for, 300 bytes are in use and 700"));
  CHECK_NOTHROW(Tensor::empty(SW_U8, {700}, gpu.open()));
}
