// Code that is traced and compiled once for each set of input shapes.
#pragma once

#include <list>
#include <mutex>
#include <samewise/cpp/executable.hpp>

namespace samewise {
namespace detail {

// The inputs' types and shapes, as a key for a TraceCache.
inline Ints signature_of(const Tensors& inputs) {
  Ints key;
  for (const Tensor& input : inputs) {
    const sw_view& view = input.view();
    key.insert(key.end(), {view.dtype, view.rank});
    key.insert(key.end(), view.shape, view.shape + view.rank);
  }
  return key;
}

// Keeps the entries that were used last. Many threads may share it.
template <class Entry>
class TraceCache {
 public:
  explicit TraceCache(size_t capacity) : capacity_(std::max<size_t>(capacity, 1)) {}

  // Calls `make` once for a new key, while other keys stay usable. If it throws, the next caller
  // tries again.
  template <class Make>
  std::shared_ptr<const Entry> find_or_make(const Ints& key, const Make& make) {
    const std::shared_ptr<Slot> slot = slot_for(key);
    const std::lock_guard making(slot->mutex);
    if (slot->entry) return slot->entry;
    slot->entry = std::make_shared<const Entry>(make());
    // Evicting only now lets the new entry share the packed weights of the old ones.
    const std::lock_guard lock(mutex_);
    if (slots_.size() > capacity_) slots_.resize(capacity_);
    return slot->entry;
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return slots_.size();
  }

 private:
  struct Slot {
    Ints key;
    std::mutex mutex;
    std::shared_ptr<const Entry> entry;
  };

  std::shared_ptr<Slot> slot_for(const Ints& key) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(slots_.begin(), slots_.end(),
                                    [&](const auto& slot) { return slot->key == key; });
    if (found != slots_.end()) {
      slots_.splice(slots_.begin(), slots_, found);
    } else {
      if (slots_.size() > capacity_) slots_.resize(capacity_);
      slots_.push_front(std::make_shared<Slot>());
      slots_.front()->key = key;
    }
    return slots_.front();
  }

  size_t capacity_;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<Slot>> slots_;
};

}  // namespace detail

// Every graph has static shapes, but a Function takes any: batch and time may vary between calls.
// Many threads may call it at once, so the body must allow that.
class Function {
 public:
  using Body = std::function<Values(const Values& inputs)>;

  Function(Context context, Body body, CompileOptions options = {}, size_t cached_shapes = 16)
      : context_(std::move(context)),
        body_(std::move(body)),
        options_(std::move(options)),
        cache_(std::make_shared<detail::TraceCache<Executable>>(cached_shapes)) {}

  Executable executable_for(const Tensors& inputs) const {
    return *cache_->find_or_make(detail::signature_of(inputs), [&] {
      const Graph graph;
      Values values;
      for (const Tensor& input : inputs) {
        values.push_back(graph.input("", input.dtype(), input.shape()));
      }
      for (const Value& result : body_(values)) graph.output("", result);
      return Executable(context_, graph, options_);
    });
  }

  Tensors operator()(const Stream& stream, const Tensors& inputs) const {
    return executable_for(inputs).run(stream, inputs);
  }

  // On a stream that belongs to the calling thread, and waits for it.
  Tensors operator()(const Tensors& inputs) const {
    thread_local const Stream stream;
    Tensors outputs = (*this)(stream, inputs);
    stream.wait();
    return outputs;
  }

 private:
  Context context_;
  Body body_;
  CompileOptions options_;
  std::shared_ptr<detail::TraceCache<Executable>> cache_;
};

}  // namespace samewise
