// Reference counts that live in the object, so that a C handle is the object's address.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace samewise::core {

class RefCounted {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;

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

template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* shared) : object_(shared) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { release(object_); }

  static Ref adopt(T* owned) {
    Ref ref;
    ref.object_ = owned;
    return ref;
  }
  template <class... Arguments>
  static Ref make(Arguments&&... arguments) {
    return adopt(new T(std::forward<Arguments>(arguments)...));
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  // Hands the reference to the caller.
  T* leak() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

}  // namespace samewise::core
