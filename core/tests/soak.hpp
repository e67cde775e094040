// Many threads that compile and run on shared objects, and check each result.
#pragma once

#include <functional>
#include <samewise/samewise.hpp>

namespace samewise::soak {

// A convolution, a pool and a matmul on whole numbers, so that every backend gives the same bits.
class Network {
 public:
  static constexpr int64_t batch_sizes = 5;

  // On a new copy of the weights, which backends must pack again, or on the shared one.
  Value operator()(const Value& x, bool copies_weights = false) const;

  // Each example has its own numbers, and example i a batch of 1 + i % batch_sizes.
  std::vector<std::pair<Tensor, Tensor>> examples(const Context& context) const;

 private:
  static Tensor wholes(const Shape& shape, uint32_t seed);

  Constant kernel_{wholes({16, 8, 3, 3}, 1)};
  Constant dense_{wholes({400, 48}, 2)};
};

// Computes the network on a stream that belongs to the calling thread.
struct Task {
  std::string name;
  std::function<Tensor(const Stream&, const Tensor& x)> run;
};

// For each CPU backend: shared executables, a function that evicts, and new compiles.
std::vector<Task> core_tasks(const Context& context, const Network& network);
// Each of those backends, with the reference behind it.
std::vector<CompileOptions> cpu_backends(const Context& context);

struct Totals {
  int64_t runs = 0;
  std::string first_failure = {};
};

// Calls `observe` on this thread after each of `samples` equal spans of the time.
Totals run(const std::vector<Task>& tasks, const Network& network, int threads, double seconds,
           int samples = 1, const std::function<void(int64_t runs)>& observe = {});

}  // namespace samewise::soak
