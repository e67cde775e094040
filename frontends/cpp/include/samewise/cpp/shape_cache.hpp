// What was compiled for the shapes that were met last.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <samewise/cpp/tensor.hpp>
#include <set>

namespace samewise::detail {

// The inputs' types and shapes.
inline Ints shape_key(const Tensors& inputs) {
  Ints key;
  for (const Tensor& input : inputs) {
    const sw_view& view = input.view();
    key.insert(key.end(), {view.dtype, view.rank});
    key.insert(key.end(), view.shape, view.shape + view.rank);
  }
  return key;
}

// Evicts the entry that was used least recently. Many threads may share it.
template <class Entry>
class ShapeCache {
 public:
  using Shared = std::shared_ptr<const Entry>;

  explicit ShapeCache(size_t capacity) : capacity_(std::max<size_t>(capacity, 1)) {}

  // Gives an entry of that key for which `guard` holds, or else keeps what `make` gives. The first
  // entry of a key packs the weights, so other threads wait for it; if it fails, the next one
  // tries. Entries of other keys, or for other guards, are made side by side.
  template <class Make, class Guard = bool (*)(const Entry&)>
  Shared find_or_make(const Ints& key, const Make& make, Guard guard = any) {
    std::list<std::pair<Ints, Shared>> evicted;  // It is destroyed outside the lock.
    std::unique_lock lock(mutex_);
    first_done_.wait(lock, [&] { return !making_first_.contains(key); });
    if (Shared found = find(key, guard)) return found;
    const bool is_first = std::ranges::count(entries_, key, &std::pair<Ints, Shared>::first) == 0;
    if (is_first) making_first_.insert(key);
    lock.unlock();
    Shared made;
    std::exception_ptr failure;
    try {
      made = std::make_shared<const Entry>(make());
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (is_first) making_first_.erase(key);
    first_done_.notify_all();
    if (failure) std::rethrow_exception(failure);
    if (!find(key, guard)) entries_.emplace_front(key, made);
    // Evicting only now lets the new entry share the packed weights of the old ones.
    if (entries_.size() > capacity_) evicted.splice(evicted.end(), entries_, --entries_.end());
    return made;
  }

  std::vector<Shared> entries() const {
    const std::lock_guard lock(mutex_);
    std::vector<Shared> list;
    for (const auto& [key, entry] : entries_) list.push_back(entry);
    return list;
  }

 private:
  static bool any(const Entry& /*entry*/) { return true; }

  template <class Guard>
  Shared find(const Ints& key, const Guard& guard) {
    const auto found = std::ranges::find_if(
        entries_, [&](const auto& entry) { return entry.first == key && guard(*entry.second); });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->second;
  }

  size_t capacity_;
  mutable std::mutex mutex_;
  std::list<std::pair<Ints, Shared>> entries_;  // The most recently used first.
  std::set<Ints> making_first_;
  std::condition_variable first_done_;
};

}  // namespace samewise::detail
