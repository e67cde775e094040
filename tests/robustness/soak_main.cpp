// soak [--seconds S] [--threads N]: see docs/robustness.md.
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <samewise/onnx/export.hpp>
#include <samewise/onnx/session.hpp>

#include "core/tests/soak.hpp"

namespace samewise::soak {
namespace {

constexpr int sample_count = 300;
constexpr int samples_in_a_line = 15;
// Caches and the allocator's arenas fill in the first half. This is room for their scatter.
constexpr double most_growth = 1.05;

double resident_mebibytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

// The network with any batch size.
onnx::Model model_of(const Network& network) {
  const Graph graph;
  graph.output("y", network(graph.input("x", SW_F32, {1, 8, 12, 12})));
  onnx::Definition definition = onnx::export_graph(graph);
  definition.inputs[0].shape->front() = definition.outputs[0].shape->front() = {-1, "batch"};
  for (onnx::Node& node : definition.nodes) {
    if (node.op_type == "Reshape") node = {"Flatten", {node.inputs[0]}, node.outputs};
  }
  return onnx::Model::parse(onnx::serialize(definition), "network");
}

bool soak(double seconds, int threads) {
  const Context context;
  const Network network;
  std::vector<Task> tasks = core_tasks(context, network);
  const onnx::Model model = model_of(network);
  for (const CompileOptions& options : cpu_backends(context)) {
    const onnx::Session session(context, model, options, 3);
    tasks.push_back(
        {"a session that evicts on " + options.devices[0].name(),
         [=](const Stream& stream, const Tensor& x) { return session.run(stream, {x})[0]; }});
  }

  std::array<double, 2> peaks{};  // Of each half.
  int sample = 0;
  std::puts("seconds       runs  resident MiB");
  const Totals totals = run(tasks, network, threads, seconds, sample_count, [&](int64_t runs) {
    const double resident = resident_mebibytes();
    double& peak = peaks[sample < sample_count / 2 ? 0 : 1];
    peak = std::max(peak, resident);
    if (++sample % samples_in_a_line != 0) return;
    std::printf("%7.0f %10lld %13.1f\n", seconds * sample / sample_count,
                static_cast<long long>(runs), resident);
    std::fflush(stdout);
  });
  if (!totals.first_failure.empty()) throw std::runtime_error(totals.first_failure);
  const bool is_flat = peaks[1] <= most_growth * peaks[0];
  std::printf("%lld runs were right. Memory %s: each half's peak was %.1f and %.1f MiB.\n",
              static_cast<long long>(totals.runs), is_flat ? "is flat" : "GROWS", peaks[0],
              peaks[1]);
  return is_flat;
}

}  // namespace
}  // namespace samewise::soak

int main(int count, char** arguments) {
  double seconds = 300;
  double threads = 32;
  for (int i = 1; i < count; i += 2) {
    const std::string_view flag = arguments[i];
    double* number = flag == "--seconds" ? &seconds : flag == "--threads" ? &threads : nullptr;
    if (number != nullptr) *number = i + 1 < count ? std::strtod(arguments[i + 1], nullptr) : 0;
    if (number == nullptr || !(*number >= 1 && *number <= 1e6)) {
      std::fputs("usage: soak [--seconds S] [--threads N], each at least 1\n", stderr);
      return 2;
    }
  }
  try {
    return samewise::soak::soak(seconds, static_cast<int>(threads)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "soak: %s\n", error.what());
    return 1;
  }
}
