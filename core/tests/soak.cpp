#include "soak.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <random>
#include <thread>

namespace samewise::soak {
namespace {

Graph graph_for(const Network& network, int64_t batch, bool copies_weights = false) {
  const Graph graph;
  graph.output("y", network(graph.input("x", SW_F32, {batch, 8, 12, 12}), copies_weights));
  return graph;
}

// An executable that any thread may replace while others run it.
class Replaceable {
 public:
  Executable exchange(const Executable& next) {
    const std::lock_guard lock(mutex_);
    return std::exchange(held_, next);
  }

 private:
  std::mutex mutex_;
  Executable held_;
};

}  // namespace

Tensor Network::wholes(const Shape& shape, uint32_t seed) {
  std::minstd_rand random(seed);
  std::vector<float> numbers(element_count(shape));
  for (float& number : numbers) number = static_cast<float>(random() % 5) - 2;
  return Tensor::of(shape, numbers);
}

Value Network::operator()(const Value& x, bool copies_weights) const {
  const auto weight = [&](const Constant& shared) {
    return x.graph().constant(copies_weights ? Constant(shared.read().copy()) : shared);
  };
  const Value features = max_pool(relu(conv(x, -weight(kernel_)) + 1), {2, 2});
  return matmul(reshape(features, {x.shape()[0], 400}), weight(dense_));
}

std::vector<std::pair<Tensor, Tensor>> Network::examples(const Context& context) const {
  std::vector<std::pair<Tensor, Tensor>> list;
  for (uint32_t i = 0; i < 4 * batch_sizes; ++i) {
    const int64_t batch = 1 + i % batch_sizes;
    const Executable executable(context, graph_for(*this, batch),
                                {.devices = {context.open("reference")}});
    const Tensor x = wholes({batch, 8, 12, 12}, 10 + i);
    list.emplace_back(x, executable.run(Stream(1), {x})[0]);
  }
  return list;
}

std::vector<CompileOptions> cpu_backends(const Context& context) {
  const Device reference = context.open("reference");
  std::vector<CompileOptions> list;
  for (const sw_backend_info* info : context.backends()) {
    const std::string name = info->name;
    if (name != "reference" && name != "onednn" && name != "openblas") continue;
    list.push_back({.devices = {context.open(name), reference}});
    if (name != "onednn") continue;
    list.push_back({.devices = {context.open(name, {{"products", "library"}}), reference}});
  }
  return list;
}

std::vector<Task> core_tasks(const Context& context, const Network& network) {
  std::vector<Task> tasks;
  for (const CompileOptions& options : cpu_backends(context)) {
    const auto add = [&](const char* name, const auto& run) {
      tasks.push_back({name + (" on " + options.devices[0].name()), run});
    };
    std::vector<Graph> graphs;
    std::vector<Executable> executables;
    for (int64_t batch = 1; batch <= Network::batch_sizes; ++batch) {
      executables.emplace_back(context, graphs.emplace_back(graph_for(network, batch)), options);
    }
    add("a shared executable", [=](const Stream& stream, const Tensor& x) {
      return executables[x.shape()[0] - 1].run(stream, {x})[0];
    });
    add("compiling a shared graph", [=](const Stream& stream, const Tensor& x) {
      return Executable(context, graphs[x.shape()[0] - 1], options).run(stream, {x})[0];
    });
    // Each is run and freed by another thread than the one that compiled it.
    const auto handed = std::make_shared<std::array<Replaceable, Network::batch_sizes>>();
    add("new weights", [=](const Stream& stream, const Tensor& x) {
      const Executable own(context, graph_for(network, x.shape()[0], true), options);
      const Executable other = (*handed)[x.shape()[0] - 1].exchange(own);
      return (other ? other : own).run(stream, {x})[0];
    });
    // Core runs a body through other code than a plain graph.
    const auto in_a_branch = [=](const Values& x) {
      return cond(
          reduce(x[0], SW_REDUCE_MAX, {0, 1, 2, 3}) > 0, [&] { return Values{network(x[0])}; },
          [&] { return Values{full(x[0].graph(), SW_F32, {x[0].shape()[0], 48}, 0)}; });
    };
    const Function function(context, in_a_branch, options, 3);
    add("a function that evicts",
        [=](const Stream& stream, const Tensor& x) { return function(stream, {x})[0]; });
  }
  return tasks;
}

Totals run(const std::vector<Task>& tasks, const Network& network, int threads, double seconds,
           int samples, const std::function<void(int64_t runs)>& observe) {
  const auto examples = network.examples(Context());
  std::atomic<int64_t> runs = 0;
  std::atomic<bool> must_stop = false;
  std::mutex mutex;
  std::string first_failure;

  const auto work = [&](uint32_t index) {
    std::mt19937 random(index);
    Stream stream(1);
    for (size_t turn = index; !must_stop; ++turn) {
      if (random() % 16 == 0) stream = Stream(1 + random() % 2);
      const Task& task = tasks[turn % tasks.size()];
      const auto& [x, right] = examples[random() % examples.size()];
      try {
        if (task.run(stream, x).to_vector<float>() != right.to_vector<float>()) {
          throw std::logic_error("the result is wrong");
        }
        // Any stronger order would tie the threads together, and hide races from a detector.
        runs.fetch_add(1, std::memory_order_relaxed);
      } catch (const std::exception& error) {
        const std::lock_guard lock(mutex);
        if (first_failure.empty()) first_failure = task.name + ": " + error.what();
        must_stop = true;
      }
    }
  };
  std::vector<std::thread> workers;
  for (int index = 0; index < threads; ++index) workers.emplace_back(work, index);
  const auto start = std::chrono::steady_clock::now();
  for (int sample = 1; sample <= samples && !must_stop; ++sample) {
    std::this_thread::sleep_until(start +
                                  std::chrono::duration<double>(seconds * sample / samples));
    if (observe) observe(runs);
  }
  must_stop = true;
  for (std::thread& worker : workers) worker.join();
  return {runs, first_failure};
}

}  // namespace samewise::soak
