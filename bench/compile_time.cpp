// The processor time that a large training graph takes to build, differentiate and compile.
// usage: compile_time [BACKEND [LAYERS]]
#include <cstdio>
#include <ctime>
#include <samewise/cpp/executable.hpp>
#include <samewise/cpp/grad.hpp>
#include <samewise/cpp/layers.hpp>

using namespace samewise;

namespace {

void report(const char* stage, const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  std::printf("%-14s %8.1f ms\n", stage,
              1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

void time_stages(const std::string& backend, int layers) {
  const Context context;
  CompileOptions options{.devices = {context.open(backend)}, .max_threads = 1};
  const Graph graph;
  Value x = graph.input("x", SW_F32, {8, 32});
  Values weights;
  report("build", [&] {
    for (int i = 0; i < layers; ++i) {
      const Value product = matmul(x, weights.emplace_back(graph.input("", SW_F32, {32, 32})));
      x = x + gelu(product + weights.emplace_back(graph.input("", SW_F32, {32})));
    }
  });
  report("differentiate", [&] {
    const Values gradients = grad(x * x, weights);
    for (size_t i = 0; i < weights.size(); ++i) {
      graph.output("", weights[i] - gradients[i] * 0.01);
      options.donations.push_back(static_cast<int64_t>(i) + 1);
    }
  });
  Executable executable;
  report("compile", [&] { executable = Executable(context, graph, options); });
  report("compile again", [&] { executable = Executable(context, graph, options); });
  std::printf("%zu nodes on %s\n", graph.nodes().size(), backend.c_str());
}

}  // namespace

int main(int count, char** arguments) {
  try {
    time_stages(count > 1 ? arguments[1] : "reference", count > 2 ? std::stoi(arguments[2]) : 300);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "compile_time: %s\n", error.what());
    return 2;
  }
}
