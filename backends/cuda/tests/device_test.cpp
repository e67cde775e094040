// Memory, streams, threads and several cards.
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>
#include <thread>

#include "fixture.hpp"

namespace {

Executable resident(const Simulated& gpu, const Graph& graph, const Device& device) {
  return {gpu.context,
          graph,
          {.devices = {device}, .input_devices = {device}, .output_devices = {device}}};
}

// Some of a device tensor's elements, without a copy.
Tensor part_of(const Tensor& whole, const Shape& shape, const Ints& strides, int64_t first) {
  sw_view view = whole.view();
  view.rank = shape.size();
  view.shape = shape.data();
  view.strides = strides.data();
  view.byte_offset += first * element_size(view.dtype);
  sw_tensor* tensor = nullptr;
  check(sw_tensor_wrap(&view, nullptr, nullptr, &tensor));
  return Tensor::adopt(tensor);
}

}  // namespace

TEST_CASE("simulated memory is out of the host's reach, and starts as NaN") {
  const Simulated gpu;
  const Tensor fresh = Tensor::empty(SW_F32, {1}, gpu.open());
  const uintptr_t page = reinterpret_cast<uintptr_t>(fresh.data()) & ~uintptr_t{0xFFFF};
  CHECK(msync(reinterpret_cast<void*>(page), 1, MS_ASYNC) != 0);
  CHECK(std::isnan(fresh.to_doubles()[0]));
}

TEST_CASE("results reach the host by the time that a run returns") {
  const Simulated gpu;
  const Graph g;
  g.output("y", -g.input("x", SW_F32, {2}));
  const Executable executable(gpu.context, g, {.devices = {gpu.open()}});
  const Stream stream;
  Tensors outputs = {floats({2}, {0, 0})};
  const Tensor x = floats({2}, {1, 2});
  executable.run(stream, {x}, outputs);
  CHECK(outputs[0].to_doubles() == Numbers{-1, -2});
}

TEST_CASE("with graphs, a warm run on resident tensors is one launch, with no wait or allocation") {
  const Simulated gpu;
  const Graph g = small_network();
  const Device device = gpu.open(0, "on");
  const Executable executable = resident(gpu, g, device);
  const Stream stream;
  const Tensor x = wholes(image_shape).copy(device);
  Tensors y;
  for (int i = 0; i < 2; ++i) executable.run(stream, {x}, y);
  stream.wait();
  const Tensor other = wholes(image_shape, 4);
  check(sw_tensor_copy(other.get(), x.get()));

  simulator::set_up({});
  executable.run(stream, {x}, y);
  CHECK(simulator::calls_of("cudaGraphLaunch") == 1);
  for (const char* call : {"cudaLaunchKernel", "cudnnBackendExecute", "cudaStreamSynchronize",
                           "cudaMemcpyAsync", "cudaMallocFromPoolAsync"}) {
    CHECK(simulator::calls_of(call) == 0);
  }
  stream.wait();
  CHECK(y[0].to_doubles() == gpu.expected(g, {other}));

  // The graph holds the old address, so it must not serve this run.
  executable.run(stream, {wholes(image_shape, 5).copy(device)}, y);
  stream.wait();
  CHECK(y[0].to_doubles() == gpu.expected(g, {wholes(image_shape, 5)}));
}

TEST_CASE("by default graphs are built around the libraries' calls, and nothing is captured") {
  const Simulated gpu;
  const bool is_off = GENERATE(false, true);
  const Device device = is_off ? gpu.open(0, "off") : gpu.open();
  const Graph g;
  const auto three_kernels = [](const Value& x) { return softmax(softmax(softmax(x))); };
  g.output("y", three_kernels(matmul(three_kernels(g.input("x", SW_F32, {2, 4})),
                                     g.constant(wholes({4, 4})))));
  const Executable executable(gpu.context, g, {.devices = {device}});
  const Stream stream;
  const Numbers first = executable.run(stream, {wholes({2, 4})})[0].to_doubles();
  simulator::set_up({});
  CHECK(executable.run(stream, {wholes({2, 4}, 4)})[0].to_doubles() != first);
  CHECK(executable.run(stream, {wholes({2, 4})})[0].to_doubles() == first);
  CHECK(simulator::calls_of("cudaStreamBeginCapture") == 0);
  CHECK(simulator::calls_of("cudaGraphInstantiate") == (is_off ? 0 : 2));
  CHECK(simulator::calls_of("cudaGraphLaunch") == (is_off ? 0 : 4));
  CHECK(simulator::calls_of("cudaLaunchKernel") == (is_off ? 12 : 0));
  CHECK_THROWS_WITH(gpu.context.open("simulated-gpu", {{"graphs", "yes"}}),
                    ContainsSubstring("must be on or off"));
}

TEST_CASE("a user may capture a warm run on a stream of their own") {
  const Simulated gpu;
  const Device device = gpu.open();
  const Graph g;
  g.output("y", softmax(softmax(softmax(g.input("x", SW_F32, {4})))));
  const Executable executable = resident(gpu, g, device);
  const Stream stream;
  void* native = nullptr;
  check(sw_stream_native(stream.get(), device.get(), &native));
  const Tensor x = wholes({4}).copy(device);
  Tensors y;
  for (int i = 0; i < 2; ++i) executable.run(stream, {x}, y);
  cudaStreamBeginCapture(static_cast<cudaStream_t>(native), cudaStreamCaptureModeRelaxed);
  executable.run(stream, {x}, y);
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(static_cast<cudaStream_t>(native), &graph);
  cudaGraphDestroy(graph);
  CHECK(simulator::faults().empty());
}

TEST_CASE("inputs and outputs of any size pass through a few pinned buffers") {
  const Simulated gpu;
  const int64_t count = GENERATE(3, (9 << 18) + 5);
  const Graph g;
  g.output("y", -g.input("x", SW_F32, {count}));
  const Executable executable(gpu.context, g, {.devices = {gpu.open()}});
  std::vector<float> x(count);
  std::iota(x.begin(), x.end(), 1.0F);
  for (int i = 0; i < 2; ++i) {
    const auto y = executable.run(Stream(), {Tensor::of({count}, x)})[0].to_vector<float>();
    CHECK(std::ranges::equal(y, x, {}, std::negate()));
  }
  CHECK(simulator::calls_of("a pageable copy") == 0);
  CHECK(simulator::calls_of("cudaHostAlloc") == (count == 3 ? 2 : 8));
}

TEST_CASE("resident inputs may have any strides, and outputs any alignment") {
  const Simulated gpu;
  const Device device = gpu.open();
  const Graph g;
  const Value x = g.input("x", SW_F32, {1, 1, 2, 2});
  g.output("y", conv(x, g.constant(floats({1, 1, 1, 1}, {2}))));
  const Executable executable = resident(gpu, g, device);
  const Tensor source = floats({5}, {0, 1, 2, 3, 4}).copy(device);
  const Tensor target = floats({6}, Numbers(6, 9)).copy(device);
  Tensors y = {part_of(target, x.shape(), {4, 4, 2, 1}, 1)};
  const Stream stream;
  executable.run(stream, {part_of(source, x.shape(), {0, 0, -1, 2}, 2)}, y);
  stream.wait();
  CHECK(target.to_doubles() == Numbers{9, 4, 8, 2, 6, 9});
  executable.run(stream, {part_of(source, x.shape(), {4, 4, 2, 1}, 1)}, y);
  stream.wait();
  CHECK(target.to_doubles() == Numbers{9, 2, 4, 6, 8, 9});
}

TEST_CASE("a second shape copies and prepares no weight again") {
  const Simulated gpu;
  const Device device = gpu.open();
  const auto for_batch = [&](int64_t batch, const Constant& weight) {
    const Graph g;
    g.output("y", conv(g.input("x", SW_F32, {batch, 8, 3, 3}), g.constant(weight), {.flip = true}));
    return Executable(gpu.context, g, {.devices = {device}});
  };
  // The engines' trials copy and launch too, so they come first, with other weights.
  for (const int64_t batch : {1, 2}) for_batch(batch, Constant(wholes({4, 8, 3, 3}, 1)));
  CHECK(simulator::calls_of("cudnnBackendExecute") > 0);
  simulator::set_up({});
  const Constant weight(wholes({4, 8, 3, 3}));
  const Executable first = for_batch(1, weight);
  const Executable second = for_batch(2, weight);
  CHECK(simulator::calls_of("cudaMemcpyAsync") == 1);
  CHECK(simulator::calls_of("cudaLaunchKernel") == 1);
}

TEST_CASE("a graph for the second card runs from other threads, and leaves them their device") {
  const Simulated gpu;
  const Graph g = small_network();
  const Executable executable(gpu.context, g, {.devices = {gpu.open(1)}});
  Numbers results[4];
  int devices[4] = {};
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        const Stream stream;
        for (int run = 0; run < 3; ++run) {
          results[i] = executable.run(stream, {wholes(image_shape, i)})[0].to_doubles();
        }
        cudaGetDevice(&devices[i]);
      });
    }
  }
  for (int i = 0; i < 4; ++i) {
    CHECK(results[i] == gpu.expected(g, {wholes(image_shape, i)}));
    CHECK(devices[i] == 0);
  }
  CHECK(simulator::faults().empty());
}

TEST_CASE("a result goes from one card to the other without the host") {
  const Simulated gpu;
  const Graph g = small_network();
  const Executable executable(gpu.context, g,
                              {.devices = {gpu.open(0)}, .output_devices = {gpu.open(1)}});
  const Stream stream;
  const Tensor y = executable.run(stream, {wholes(image_shape)})[0];
  stream.wait();
  CHECK(simulator::calls_of("cudaMemcpyPeerAsync") == 1);
  CHECK(y.to_doubles() == gpu.expected(g, {wholes(image_shape)}));
}

TEST_CASE("work goes to an imported stream, which must be of the same card") {
  const Simulated gpu;
  cudaStream_t native = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&native, cudaStreamNonBlocking) == cudaSuccess);
  {
    const Graph g = small_network();
    const Device device = gpu.open();
    const Executable executable = resident(gpu, g, device);
    const Stream stream;
    CHECK(sw_stream_set_native(stream.get(), gpu.open(1).get(), native) != SW_OK);
    CHECK_THAT(sw_last_error(), ContainsSubstring("is of device 0, not of device 1"));
    check(sw_stream_set_native(stream.get(), device.get(), native));
    const Tensor y = executable.run(stream, {wholes(image_shape).copy(device)})[0];
    cudaStreamSynchronize(native);
    CHECK(y.to_doubles() == gpu.expected(g, {wholes(image_shape)}));
  }
  cudaStreamDestroy(native);
}
