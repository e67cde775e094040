// Samewise's side of training.py: trains ResNet-50 on one batch of noise, and prints its figures.
// usage: training_step BACKEND BATCH STEPS THREADS [WEIGHTS]
#include <chrono>
#include <fstream>

#include "training/resnet.hpp"

namespace {

using namespace samewise;

double milliseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double status_mib(const std::string& key) {
  std::string text;
  std::getline(std::ifstream("/proc/self/status"), text, '\0');
  return std::stod(text.substr(text.find(key) + key.size())) / 1024;
}

// training_torch.py makes the same.
Tensors make_batch(int64_t batch) {
  const Tensor images = Tensor::empty(SW_F32, {batch, 3, 224, 224});
  uint32_t index = 0;
  for (float& pixel : images.elements<float>()) {
    pixel = static_cast<float>(index * index * 2654435761U >> 8U) * 0x1p-23F - 1;
    ++index;
  }
  std::vector<int64_t> labels(batch);
  std::iota(labels.begin(), labels.end(), 0);
  return {images, Tensor::of({batch}, labels)};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5 && argc != 6)
    throw std::invalid_argument("give BACKEND BATCH STEPS THREADS [WEIGHTS]");
  const Context context;
  const nn::Options options{.devices = {context.open(argv[1])},
                            .threads = static_cast<uint32_t>(std::stoul(argv[4]))};
  const double base_mib = status_mib("VmRSS:");
  const nn::Weights weights;
  const auto model = [](const nn::Scope& net, const Values& batch) -> Values {
    return {nn::cross_entropy(example::ResNet50()(net, batch[0]), batch[1])};
  };
  const nn::Trainer trainer(context, weights, model, nn::sgd({.rate = 1e-3, .momentum = 0.9}),
                            options);
  const Tensors batch = make_batch(std::stol(argv[2]));
  std::printf("{\"compile_ms\": %.1f, \"steps\": [",
              milliseconds_of([&] { trainer.compile(batch); }));
  if (argc == 6) weights.save_model(argv[5]);
  for (int64_t step = 0; step < std::stol(argv[3]); ++step) {
    double loss = 0;
    const double ms = milliseconds_of([&] { loss = trainer.step(batch)[0].to_doubles()[0]; });
    std::printf("%s{\"ms\": %.1f, \"loss\": %.9g}", step > 0 ? ", " : "", ms, loss);
  }
  std::printf("], \"peak_mib\": %.0f}\n", status_mib("VmHWM:") - base_mib);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
