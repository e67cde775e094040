// A step, which is one call of a kernel, and what it sees while a program runs.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <samewise/sdk/plan.hpp>
#include <string>

#include "kernels/parallel.hpp"

namespace samewise::onednn {

using sdk::axis_range, sdk::Ints, sdk::Node, sdk::picked, sdk::row_major, sdk::Sizes, sdk::View,
    sdk::Views;

struct DnnlRun;
struct GemmJob;
struct Bytecode;

struct RunContext {
  std::byte* const* buffers;
  std::byte* scratch;
  int64_t scratch_size;  // For each worker.
  uint64_t threads;
  DnnlRun& dnnl_state;
  const sw_run_args& args;
  const NextWeights* next_weights = nullptr;

  // Only on the thread that runs the steps, outside any parallel loop.
  void throw_if_cancelled() const {
    if (args.is_cancelled != nullptr && args.is_cancelled(&args) != 0) {
      throw sdk::Error(SW_CANCELLED, "the work was cancelled");
    }
  }

  template <class T = std::byte>
  T* at(const View& view) const {
    return reinterpret_cast<T*>(buffers[view.buffer] + view.offset * view.element_size());
  }

  template <class T = std::byte>
  T* scratch_of(uint32_t worker) const {
    return reinterpret_cast<T*>(scratch + worker * scratch_size);
  }

  // Calls body(item, worker) for each item in [0, count). See `parallel_ranges`.
  template <class Body>
  void for_each(int64_t count, int64_t item_cost, const Body& body) const {
    parallel_ranges(threads, count, item_cost, [&](int64_t begin, int64_t end, uint32_t worker) {
      for (int64_t item = begin; item < end; ++item) body(item, worker);
    });
  }
};

struct Step {
  std::string name;  // For the log.
  Views reads;
  Views writes;
  std::function<void(const RunContext&)> run;
  int64_t scratch_size = 0;  // The bytes that each worker needs.
  // The step is still right if its first write has the memory of one of this many first reads,
  // provided that the two have the same layout.
  size_t overwritable = 0;
  // It may lose a NaN, and the run then starts again. So no input is overwritten until it is done.
  bool may_restart = false;
  bool uses_openmp = false;     // As oneDNN does, which a Team would leave with one thread.
  bool has_many_loops = false;  // Its threads meet often, so it suits a Team by itself.
  std::vector<const sw_node*> nodes = {};  // For the profile.

  // For fuse/steps.cpp.
  bool is_copy = false;
  bool is_rounding = false;  // Of its one read, to the operand of a bf16 product.
  std::shared_ptr<const Bytecode> code = nullptr;  // Of a chain.
  std::shared_ptr<const GemmJob> gemm = nullptr;
};

}  // namespace samewise::onednn
