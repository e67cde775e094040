#include "simulator/machine.hpp"

#include <cstdio>

#include "platform.hpp"

namespace samewise::cuda {
namespace simulator {

Machine& machine() {
  static Machine* const the_machine = new Machine;  // Contexts may outlive static objects.
  return *the_machine;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

bool is_in_call() { return InCall::is_active; }

Object::Object() : device(current_device()) { ++machine().objects; }
Object::~Object() { --machine().objects; }

void Object::require_current() const {
  require(device == current_device(), "the object is of another device than the current one");
}

void Queue::add(Work work) {
  if (captured) return captured->push_back(std::move(work));
  pending.push_back(std::move(work));
}

void Queue::run_until(uint64_t mark) {
  while (finished < mark) {
    const Work work = std::move(pending.front());
    pending.pop_front();
    ++finished;
    try {
      work(*this);
    } catch (const Fault& fault) {
      machine().note("work on a stream", fault);
      has_failed = true;
    }
  }
}

char* Queue::resolve(const void* address, uint64_t size, int owner) const {
  const auto number = reinterpret_cast<uintptr_t>(address);
  auto found = machine().memory.upper_bound(number);
  require(found != machine().memory.begin(), "the address is not in device memory");
  const auto& [start, allocation] = *--found;
  require(number - start + size <= allocation.size, "the memory was freed, or is too short");
  require(allocation.device == owner, "the memory is of another device");
  require(allocation.bytes != nullptr, "the stream that allocates the memory was not waited for");
  return allocation.bytes.get() + (number - start);
}

bool Machine::must_fail(std::string_view function) {
  if (function.empty()) return false;
  const auto counted = calls.find(function);
  ++(counted != calls.end() ? counted->second : calls[std::string(function)]);
  if (!function.starts_with(setup.failing_call) || setup.calls_before_failure-- != 0) return false;
  has_injected_failure = true;
  return true;
}

void Machine::note(std::string_view where, const Fault& fault) {
  faults.push_back(std::string(where) + ": " + fault.text);
  std::fprintf(stderr, "simulated device: %s\n", faults.back().c_str());
}

uint64_t Machine::bytes_in_use(int device, const void* pool) const {
  uint64_t total = 0;
  for (const auto& [start, allocation] : memory) {
    if (allocation.device != device || (pool != nullptr && allocation.pool != pool)) continue;
    total += allocation.size;
  }
  return total;
}

void set_up(const Setup& setup) {
  const std::lock_guard lock(machine().mutex);
  machine().setup = setup;
  current_device() = 0;
  machine().has_injected_failure = false;
  machine().calls.clear();
  machine().copied_bytes = 0;
  machine().faults.clear();
}

bool has_injected_failure() { return machine().has_injected_failure; }
int64_t calls_of(const std::string& function) { return machine().calls[function]; }
int64_t live_objects() {
  return machine().objects + std::ssize(machine().memory) + std::ssize(machine().pinned);
}
int64_t copied_bytes() { return machine().copied_bytes; }
std::vector<std::string> faults() { return machine().faults; }

}  // namespace simulator

const char* platform::backend_name() { return "simulated-gpu"; }
int32_t platform::priority() { return 0; }

std::optional<std::string> platform::load(Library library) {
  const simulator::Setup& setup = simulator::machine().setup;
  if (library == Library::cudnn ? setup.cudnn_version != 0 : setup.has_cublas) return std::nullopt;
  return "no such file";
}

}  // namespace samewise::cuda
