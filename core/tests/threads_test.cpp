// Sharing between threads. CI also runs these under ThreadSanitizer.
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <samewise/samewise.hpp>
#include <thread>

#include "soak.hpp"

using namespace samewise;

namespace {

Tensor waves(const Shape& shape, double phase) {
  std::vector<double> numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::sin(phase + 0.7 * i);
  return Tensor::from_doubles(SW_F32, shape, numbers);
}

Function small_network(const Context& context, const std::string& backend) {
  const Constant kernel(waves({16, 8, 3, 3}, 1));
  const Constant dense(waves({10, 16}, 2));
  const auto body = [=](const Values& inputs) -> Values {
    const Graph& g = inputs[0].graph();
    const Value features = max_pool(relu(conv(inputs[0], g.constant(kernel)) + 0.5), {2, 2});
    const Value logits = matmul(mean(features, {2, 3}), transpose(g.constant(dense), {1, 0}));
    // Large enough for the elementwise kernels to use the thread pool.
    return {softmax(logits), tanh(broadcast(inputs[0], {24, inputs[0].shape()[0], 8, 20, 20}))};
  };
  // A partial backend, such as openblas, leaves the rest to the reference.
  return {context, body, {.devices = context.open_all({backend, "reference"})}, 2};
}

// Counts the calls that gave false. Catch2's checks are for the main thread.
int failures_in_eight_threads(const std::function<bool(int)>& work) {
  std::atomic<int> failures = 0;
  std::vector<std::thread> threads;
  for (int index = 0; index < 8; ++index) {
    threads.emplace_back([&, index] { failures += work(index) ? 0 : 1; });
  }
  for (std::thread& thread : threads) thread.join();
  return failures;
}

std::vector<std::string> default_backends(const Context& context) {
  std::vector<std::string> names;
  for (const sw_backend_info* info : context.backends()) {
    if (info->reason == nullptr && info->priority > 0) names.emplace_back(info->name);
  }
  return names;
}

}  // namespace

TEST_CASE("eight threads share one executable, each with its own inputs") {
  const Context context;
  REQUIRE(!default_backends(context).empty());
  for (const std::string& backend : default_backends(context)) {
    CAPTURE(backend);
    Tensors inputs;
    for (int index = 0; index < 8; ++index) inputs.push_back(waves({1, 8, 20, 20}, index));
    const Executable executable = small_network(context, backend).executable_for({inputs[0]});
    const auto result_on = [&](const Stream& stream, int index) {
      return executable.run(stream, {inputs[index]})[0].to_vector<float>();
    };
    std::vector<std::vector<float>> expected;
    for (int index = 0; index < 8; ++index)
      expected.push_back(result_on(Stream(1 + index % 2), index));
    REQUIRE(expected[0] != expected[2]);
    const auto work = [&](int index) {
      const Stream stream(1 + index % 2);
      bool same = true;
      for (int run = 0; run < 4; ++run) same = result_on(stream, index) == expected[index] && same;
      return same;
    };
    CHECK(failures_in_eight_threads(work) == 0);
  }
}

TEST_CASE("eight threads trace and compile one function, past the bound of its cache") {
  const Context context;
  for (const std::string& backend : default_backends(context)) {
    CAPTURE(backend);
    const Function function = small_network(context, backend);
    const auto work = [&](int index) {
      const int64_t batch = 1 + index % 3;
      const auto y = function(Stream(1), {waves({batch, 8, 20, 20}, 0)})[0].to_doubles();
      return std::abs(std::accumulate(y.begin(), y.end(), 0.0) - batch) < 1e-4;
    };
    CHECK(failures_in_eight_threads(work) == 0);
  }
}

TEST_CASE("32 threads compile and run on shared executables and functions for two seconds") {
  const soak::Network network;
  const soak::Totals totals = soak::run(soak::core_tasks(Context(), network), network, 32, 2);
  INFO(totals.first_failure);
  CHECK(totals.first_failure.empty());
  CHECK(totals.runs > 0);
}
