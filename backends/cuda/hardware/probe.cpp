// What the hardware check cannot ask of the command line.
//   cuda-probe describe             cuDNN's own description of card 0, as JSON
//   cuda-probe time MODEL [ALLOW]   warm runs of an ONNX model, as JSON; ALLOW is sw_allow's bits
//   cuda-probe disturb MODEL        runs it while another thread synchronises the device
//   cuda-probe decode BACKEND [LAYERS]   checks and times a decoder of SmolLM2's size
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <samewise/cpp/executable.hpp>
#include <samewise/onnx/inputs.hpp>
#include <thread>

#include "hardware/decoder.hpp"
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

double median_ms(const std::function<void()>& work) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  std::vector<double> times;
  for (int run = 0; run < 23; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    if (run >= 3) times.push_back(Milliseconds(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double median_ms(const Executable& executable, const Tensors& inputs) {
  const Stream stream;
  Tensors outputs;
  return median_ms([&] {
    executable.run(stream, inputs, outputs);
    stream.wait();
  });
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

// As PyTorch may at any time.
struct SynchronisingThread {
  std::atomic<int> refused = 0;
  std::jthread thread{[this](const std::stop_token& token) {
    while (!token.stop_requested()) {
      refused += cudaDeviceSynchronize() == cudaErrorStreamCaptureUnsupported ? 1 : 0;
    }
  }};
};

int disturb(const char* file) {
  const Workload work(file);
  const Executable executable(work.context, work.graph, {.devices = {work.card}});
  const std::vector<double> right = executable.run(Stream(), work.inputs)[0].to_doubles();
  const SynchronisingThread other;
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
              streams * runs, other.refused.load());
  return wrong + other.refused == 0 ? 0 : 1;
}

// A prompt, and then tokens past the point where the capacity doubles. The graphs are built beside
// a thread that synchronises the device.
bool decodes(const char* backend, const decoding::DecoderSizes& sizes) {
  const Context context;
  const onnx::Model model = decoding::decoder_of(sizes);
  const Stream stream;
  const auto state_on = [&](const Device& device) {
    return onnx::Stateful(onnx::Session(context, model, {.devices = {device}}));
  };
  onnx::Stateful states[] = {state_on(context.open("reference")), state_on(context.open(backend)),
                             state_on(context.open(backend, {{"graphs", "off"}}))};
  auto& [reference, replayed, plain] = states;
  double error = 0;
  int other_bits = 0;
  std::optional<SynchronisingThread> other(std::in_place);
  for (const int64_t tokens : {9, 1, 1, 1, 240, 1, 1, 1, 1, 1, 1, 1}) {
    const std::vector<double> y = decoding::next_logits(replayed, stream, tokens).to_doubles();
    other_bits += decoding::next_logits(plain, stream, tokens).to_doubles() != y ? 1 : 0;
    const std::vector<double> right = decoding::next_logits(reference, stream, tokens).to_doubles();
    const double largest = std::ranges::max(right);
    for (size_t i = 0; i < y.size(); ++i) {
      error = std::isnan(y[i]) ? HUGE_VAL : std::max(error, std::abs(y[i] - right[i]) / largest);
    }
  }
  const int refused = other->refused;
  other.reset();
  const auto speed = [&](onnx::Stateful& state) {
    return 1000 / median_ms([&] { decoding::next_logits(state, stream, 1); });
  };
  std::printf(
      "%s: within %.1e of the reference; %d calls gave other bits without graphs; %d waits were "
      "refused; "
      "%.0f tokens a second, and %.0f without graphs\n",
      sizes.is_packed ? "int4" : "f32", error, other_bits, refused, speed(replayed), speed(plain));
  return error <= 1e-3 && other_bits + refused == 0;
}

int decode(const char* backend, int64_t layers) {
  const bool floats_pass = decodes(backend, {.layers = layers});
  return decodes(backend, {.layers = layers, .is_packed = true}) && floats_pass ? 0 : 1;
}

}  // namespace

int main(int count, char** words) try {
  const std::string command = count > 1 ? words[1] : "";
  if (command == "describe") return describe();
  if (command == "time" && count > 2) {
    return time_model(words[2], count > 3 ? std::stoull(words[3]) : 0);
  }
  if (command == "disturb" && count > 2) return disturb(words[2]);
  if (command == "decode" && count > 2)
    return decode(words[2], count > 3 ? std::stoll(words[3]) : decoding::DecoderSizes().layers);
  std::fputs(
      "usage: cuda-probe describe | time MODEL [ALLOW] | disturb MODEL | decode BACKEND [LAYERS]\n",
      stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "cuda-probe: %s\n", error.what());
  return 1;
}
