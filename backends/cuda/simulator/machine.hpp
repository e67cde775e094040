// The simulated cards: their memory and streams, and the entry point of every simulated call.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "simulator/simulator.hpp"

namespace samewise::cuda::simulator {

// A breach of the API's rules.
struct Fault {
  std::string text;
};

inline void require(bool rule_holds, const char* breach) {
  if (!rule_holds) throw Fault{breach};
}

// Counts itself among the live objects, and belongs to the device that is current when it is made.
struct Object {
  Object();
  Object(const Object&) = delete;
  ~Object();
  void require_current() const;

  int device;
};

struct Queue;
using Work = std::function<void(const Queue&)>;

// A stream's work. None of it runs until something waits for it.
struct Queue {
  int device;
  std::deque<Work> pending = {};
  uint64_t finished = 0;
  std::optional<std::vector<Work>> captured = {};
  bool has_failed = false;

  void add(Work work);
  uint64_t end() const { return finished + pending.size(); }
  void run_until(uint64_t mark);

  // Where `size` bytes at a device address are on the host, for work of this stream.
  char* resolve(const void* address, uint64_t size) const { return resolve(address, size, device); }
  char* resolve(const void* address, uint64_t size, int owner) const;
};

struct Allocation {
  int device;
  const void* pool;
  uint64_t size;
  // Null until the allocating stream gets that far. The sanitizers guard its ends.
  std::unique_ptr<char[]> bytes = {};
};

struct Machine {
  std::mutex mutex;
  Setup setup;
  bool has_injected_failure = false;
  std::map<std::string, int64_t, std::less<>> calls;
  std::vector<std::string> faults;
  int64_t objects = 0;
  std::map<uintptr_t, Allocation> memory;
  std::map<const void*, std::unique_ptr<char[]>> pinned;
  int64_t copied_bytes = 0;
  // No process maps these addresses, so the host faults on them; and none is used twice.
  uintptr_t next_address = uintptr_t{0xF0} << 48U;

  // Counts the call, and says whether it is the one to fail.
  bool must_fail(std::string_view function);
  void note(std::string_view where, const Fault& fault);
  uint64_t bytes_in_use(int device, const void* pool = nullptr) const;
};

Machine& machine();
int& current_device();

// Locks the machine for one simulated call.
struct InCall {
  static inline thread_local bool is_active = false;
  std::lock_guard<std::mutex> lock{machine().mutex};

  InCall() { is_active = true; }
  ~InCall() { is_active = false; }
};

// The body of a simulated function. Every library's success is 0.
template <class Status, class Body>
Status simulate(const char* function, Status failure, const Body& body) {
  const InCall in_call;
  if (machine().must_fail(function)) return failure;
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Status{};
    } else {
      return body();
    }
  } catch (const Fault& fault) {
    machine().note(function, fault);
    return failure;
  }
}

// For a function that has its effect even when it reports an error, such as an earlier one.
template <class Status, class Body>
Status simulate_always(const char* function, Status failure, const Body& body) {
  const Status status = simulate("", failure, body);
  const InCall in_call;
  return machine().must_fail(function) ? failure : status;
}

// The stream's queue, which must be of the current device.
Queue& current_queue(cudaStream_t stream);

// Calls `body` with each thread's number, each on a fiber of its own. A warp runs ahead of the
// others for as long as no barrier stops it, so a missing barrier changes the result.
void run_block(int threads, bool last_first, const std::function<void(int)>& body);

// What kernel_entry gives.
struct HostKernel {
  size_t argument_bytes;
  void (*run)(const void* arguments, const Queue& queue, int blocks, int threads);
};

}  // namespace samewise::cuda::simulator
