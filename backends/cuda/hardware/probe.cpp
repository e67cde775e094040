// What the hardware check cannot ask of the command line.
//   cuda-probe describe             cuDNN's own description of card 0, as JSON
//   cuda-probe time MODEL [ALLOW]   warm runs of an ONNX model, as JSON; ALLOW is sw_allow's bits
//   cuda-probe disturb MODEL        runs it while another thread synchronises the device
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <samewise/cpp/executable.hpp>
#include <samewise/onnx/inputs.hpp>
#include <thread>

#include "libraries/descriptor.hpp"

using namespace samewise;

namespace {

int describe() {
  cuda::Descriptor card(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  card.set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, int32_t{0}).finalize();
  constexpr auto json = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
  std::string text(card.read(json, CUDNN_TYPE_CHAR, 0, nullptr), '\0');
  card.read(json, CUDNN_TYPE_CHAR, text.size(), text.data());
  std::puts(text.c_str());
  return 0;
}

struct Workload {
  explicit Workload(const char* file)
      : model(onnx::Model::load(file)), inputs(model.inputs().size()) {
    onnx::make_missing_inputs(model, {}, 0, inputs);
    graph = model.trace(inputs).graph;
  }

  Context context;
  Device card = context.open("cuda");
  onnx::Model model;
  Tensors inputs;
  Graph graph;
};

double median_ms(const Executable& executable, const Tensors& inputs) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const Stream stream;
  Tensors outputs;
  std::vector<double> times;
  for (int run = 0; run < 23; ++run) {
    const auto start = std::chrono::steady_clock::now();
    executable.run(stream, inputs, outputs);
    stream.wait();
    if (run >= 3) times.push_back(Milliseconds(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// It compiles, says so, and waits for a line before it times. Many can get ready at once that way.
int time_model(const char* file, sw_allow allow) {
  const Workload work(file);
  const Executable from_host(work.context, work.graph, {.devices = {work.card}, .allow = allow});
  const auto resident_on = [&](const Device& card) {
    Tensors inputs;
    for (const Tensor& input : work.inputs) inputs.push_back(input.copy(card));
    const CompileOptions options{
        .devices = {card},
        .allow = allow,
        .input_devices = std::vector(inputs.size(), card),
        .output_devices = std::vector(work.graph.info().output_count, card)};
    return std::pair(Executable(work.context, work.graph, options), inputs);
  };
  const auto plain = resident_on(work.card);
  const auto replayed = resident_on(work.context.open("cuda", {{"graphs", "on"}}));
  from_host.run(Stream(), work.inputs);
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();
  std::printf("{\"resident\": %f, \"graphs\": %f, \"from_host\": %f}\n",
              median_ms(plain.first, plain.second), median_ms(replayed.first, replayed.second),
              median_ms(from_host, work.inputs));
  return 0;
}

int disturb(const char* file) {
  const Workload work(file);
  const Executable executable(work.context, work.graph, {.devices = {work.card}});
  const std::vector<double> right = executable.run(Stream(), work.inputs)[0].to_doubles();
  std::atomic<int> refused = 0;
  const std::jthread other([&](const std::stop_token& token) {
    while (!token.stop_requested()) refused += cudaDeviceSynchronize() != cudaSuccess ? 1 : 0;
  });
  int wrong = 0;
  constexpr int streams = 8;
  constexpr int runs = 4;
  for (int i = 0; i < streams; ++i) {
    const Stream stream;
    for (int run = 0; run < runs; ++run) {
      wrong += executable.run(stream, work.inputs)[0].to_doubles() != right ? 1 : 0;
    }
  }
  std::printf("%d of %d runs gave other bits; %d of the other thread's waits were refused\n", wrong,
              streams * runs, refused.load());
  return wrong + refused == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** words) try {
  const std::string command = count > 1 ? words[1] : "";
  if (command == "describe") return describe();
  if (command == "time" && count > 2) {
    return time_model(words[2], count > 3 ? std::stoull(words[3]) : 0);
  }
  if (command == "disturb" && count > 2) return disturb(words[2]);
  std::fputs("usage: cuda-probe describe | time MODEL [ALLOW] | disturb MODEL\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "cuda-probe: %s\n", error.what());
  return 1;
}
