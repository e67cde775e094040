// What a step sees while a program runs.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "kernels/parallel.hpp"
#include "plan/view.hpp"

namespace samewise::onednn {

class LibraryRun;
struct ProductJob;
struct Tape;

struct Frame {
  std::byte* const* buffers;
  std::byte* scratch;
  int64_t scratch_size;  // For each worker.
  uint64_t threads;
  LibraryRun& library;
  const ProductJob* next_product = nullptr;  // After this step, if there is one.

  template <class T = std::byte>
  T* at(const View& view) const {
    return reinterpret_cast<T*>(buffers[view.buffer] + view.offset * view.element_size());
  }

  template <class T = std::byte>
  T* scratch_of(uint32_t worker) const {
    return reinterpret_cast<T*>(scratch + worker * scratch_size);
  }

  // Calls body(item, worker) for each item in [0, count). See `spread`.
  template <class Body>
  void for_each(int64_t count, int64_t item_cost, const Body& body) const {
    spread(threads, count, item_cost, [&](int64_t begin, int64_t end, uint32_t worker) {
      for (int64_t item = begin; item < end; ++item) body(item, worker);
    });
  }
};

struct Step {
  std::string name;  // For the log.
  Views reads;
  Views writes;
  std::function<void(const Frame&)> run;
  int64_t scratch_size = 0;  // The bytes that each worker needs.
  // The step is still right if its first write has the memory of one of this many first reads,
  // provided that the two have the same layout.
  size_t overwritable = 0;
  // It may spoil the run, which then starts again. So no input is overwritten until it is done.
  bool may_restart = false;
  std::vector<const sw_node*> nodes = {};  // For the profile.

  bool is_copy = false;
  bool is_rounding = false;                    // Of its one read, to the operand of a bf16 product.
  std::shared_ptr<const Tape> tape = nullptr;  // Of a chain.
  std::shared_ptr<const ProductJob> product = nullptr;
  // One step that does this one and then `next`, a copy or a chain that alone reads its result.
  std::function<std::optional<Step>(const Step& next)> merge = nullptr;
  // This step, if it can also write what that rounding of its result would.
  std::function<std::optional<Step>(const Step& rounding, bool is_sole_reader)> absorb = nullptr;
};

}  // namespace samewise::onednn
