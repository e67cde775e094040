// What core offers to a backend: errors, the log, threads and constants.
#pragma once

#include <samewise/plugin.h>

#include <atomic>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

namespace samewise::sdk {

namespace detail {
inline std::atomic<const sw_host*> host_table;  // Set by the plugin's entry, and never changed.
}

inline const sw_host& host() { return *detail::host_table.load(std::memory_order_relaxed); }

// Throw it from any call to fail with that status. Other exceptions give SW_BACKEND_ERROR.
class Error : public std::runtime_error {
 public:
  Error(sw_status status, const std::string& text) : std::runtime_error(text), status_(status) {}
  sw_status status() const { return status_; }

 private:
  sw_status status_;
};

namespace detail {

// Runs the body of a call from core, and keeps its exceptions from crossing the ABI.
template <class Body>
sw_status guarded(Body&& body) noexcept {
  try {
    body();
    return SW_OK;
  } catch (const Error& error) {
    return host().fail(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return host().fail(SW_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return host().fail(SW_BACKEND_ERROR, error.what());
  } catch (...) {
    return host().fail(SW_BACKEND_ERROR, "an exception of an unknown type");
  }
}

}  // namespace detail

inline void log(uint32_t level, const std::string& text) { host().log(level, text.c_str()); }

// Calls body(begin, end, worker) on ranges of at least `grain` of the items [0, count).
// `worker` is below `threads`. If bodies throw, one of their exceptions is rethrown here.
template <class Body>
void parallel_for(uint64_t threads, int64_t count, int64_t grain, const Body& body) {
  if (count <= 0) return;
  if (threads <= 1 || count / 2 < grain) return body(int64_t{0}, count, uint32_t{0});
  struct Shared {
    const Body& body;
    std::atomic_flag failed;
    std::exception_ptr failure;
  } shared{body};
  const sw_task task = [](void* user, int64_t begin, int64_t end, uint32_t worker) {
    auto& state = *static_cast<Shared*>(user);
    try {
      state.body(begin, end, worker);
    } catch (...) {
      if (!state.failed.test_and_set()) state.failure = std::current_exception();
    }
  };
  host().parallel_for(threads, count, grain, task, &shared);
  if (shared.failure) std::rethrow_exception(shared.failure);
}

inline uint64_t constant_id(const sw_value& value) { return host().constant_id(value.constant); }

// A constant's dense elements, held in memory for as long as this object lives.
class ConstantData {
 public:
  ConstantData() = default;
  explicit ConstantData(const sw_value& value) {
    const sw_status status = host().constant_acquire(value.constant, &data_);
    if (status != SW_OK) throw Error(status, "cannot read a constant");
    constant_ = value.constant;
  }
  ConstantData(ConstantData&& other) noexcept
      : constant_(std::exchange(other.constant_, nullptr)), data_(other.data_) {}
  ConstantData& operator=(ConstantData&& other) noexcept {
    std::swap(constant_, other.constant_);
    std::swap(data_, other.data_);
    return *this;
  }
  ~ConstantData() {
    if (constant_ != nullptr) host().constant_release(constant_);
  }

  template <class T = void>
  const T* get() const {
    return static_cast<const T*>(data_);
  }

 private:
  sw_constant* constant_ = nullptr;
  const void* data_ = nullptr;
};

}  // namespace samewise::sdk
