// What a kernel gets: its node, its tensors, threads and scratch memory.
#pragma once

#include <cstddef>
#include <memory>

#include "elements.hpp"

namespace samewise::reference {

// Borrows a callable, so that loops over threads and blocks are compiled once, not for each op.
template <class... Arguments>
class Callback {
 public:
  template <class Body>
  Callback(const Body& body)
      : body_(&body), invoke_([](const void* borrowed, Arguments... arguments) {
          (*static_cast<const Body*>(borrowed))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { invoke_(body_, arguments...); }

 private:
  const void* body_;
  void (*invoke_)(const void*, Arguments...);
};

// Buffers that only grow, so that a warm run allocates nothing.
class Scratch {
 public:
  void* take(int64_t count, size_t element_size);
  void give_all_back() { taken_ = 0; }

 private:
  struct Buffer {
    std::unique_ptr<std::byte[]> bytes;
    size_t size = 0;
  };
  std::vector<Buffer> buffers_;
  size_t taken_ = 0;
};

class Call : public sdk::Node {
 public:
  Call(const sw_run_args& args, Scratch& scratch)
      : Node(args.subgraph->nodes[0]), args_(args), scratch_(scratch) {}

  const sw_view& in(size_t index = 0) const { return *args_.inputs[index]; }
  const sw_view& out(size_t index = 0) const { return *args_.outputs[index]; }
  int64_t threads() const { return static_cast<int64_t>(args_.threads); }

  // Calls body(begin, end, worker) on ranges of [0, count). `cost` is about how many elements one
  // item touches: small work stays on the calling thread.
  void split(int64_t count, int64_t cost, Callback<int64_t, int64_t, int64_t> body) const;

  // Calls body(item), or body(item, worker), for each item, from several threads.
  template <class Body>
  void for_each(int64_t count, int64_t cost, const Body& body) const {
    split(count, cost, [&](int64_t begin, int64_t end, [[maybe_unused]] int64_t worker) {
      for (int64_t item = begin; item < end; ++item) {
        if constexpr (std::is_invocable_v<Body, int64_t>) {
          body(item);
        } else {
          body(item, worker);
        }
      }
    });
  }

  // Uninitialised memory that lasts until the kernel returns. Not for use inside `split`.
  template <class T>
  T* scratch(int64_t count) const {
    return static_cast<T*>(scratch_.take(count, sizeof(T)));
  }

  // A copy of a tensor in scratch memory.
  template <class Number>
  Number* widened(const sw_view& view) const {
    auto* numbers = scratch<Number>(sdk::element_count(view));
    Elements<Number>(view).load_run(0, sdk::element_count(view), numbers);
    return numbers;
  }

 private:
  const sw_run_args& args_;
  Scratch& scratch_;
};

// Computes one op. It is not called when all of the node's results are empty.
struct Kernel {
  sw_op op;
  void (*run)(const Call&);
};
using Kernels = std::vector<Kernel>;

Kernels arithmetic_kernels();
Kernels attention_kernels();
Kernels contraction_kernels();
Kernels conversion_kernels();
Kernels function_kernels();
Kernels indexing_kernels();
Kernels logic_kernels();
Kernels movement_kernels();
Kernels normalisation_kernels();
Kernels packed_matmul_kernels();
Kernels random_kernels();
Kernels recurrent_kernels();
Kernels reduction_kernels();
Kernels resize_kernels();
Kernels window_kernels();

}  // namespace samewise::reference
