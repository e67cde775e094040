// Reference counts that live in the object, so that a C handle is the object's address.
#pragma once

#include <atomic>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstdint>
#include <utility>

namespace samewise::core {

class RefCounted {
 public:
  void retain() const { count_.fetch_add(1, std::memory_order_relaxed); }
  // True if that was the last reference.
  bool drop() const { return count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  uint64_t holders() const { return count_.load(std::memory_order_acquire); }
  bool is_unique() const { return holders() == 1; }

  // For a cache that holds no reference. Fails if the object is already being destroyed.
  bool try_retain() const {
    uint64_t count = count_.load(std::memory_order_relaxed);
    while (count != 0 && !count_.compare_exchange_weak(count, count + 1)) {
    }
    return count != 0;
  }

 protected:
  ~RefCounted() = default;

 private:
  mutable std::atomic<uint64_t> count_ = 1;
};

template <class T>
void release(T* object) {
  if (object != nullptr && object->drop()) delete object;
}

// What boost::intrusive_ptr calls.
inline void intrusive_ptr_add_ref(const RefCounted* object) { object->retain(); }
template <class T>
void intrusive_ptr_release(T* object) {
  release(object);
}

// One reference. `detach` hands it to the caller.
template <class T>
struct Ref : boost::intrusive_ptr<T> {
  Ref() = default;
  explicit Ref(T* object, bool retains = true) : boost::intrusive_ptr<T>(object, retains) {}

  static Ref adopt(T* owned) { return Ref(owned, false); }
  template <class... Arguments>
  static Ref make(Arguments&&... arguments) {
    return adopt(new T(std::forward<Arguments>(arguments)...));
  }
};

}  // namespace samewise::core
