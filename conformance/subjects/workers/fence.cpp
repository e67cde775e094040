#include "conformance/subjects/workers/fence.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

#include "conformance/subjects/workers/message.hpp"

namespace samewise::conformance {
namespace {

constexpr size_t forbidden_size = size_t{1} << 20U;  // Wide, so that a stray row lands in it.
constexpr size_t marked_size = 256;
constexpr std::byte fence_mark{0xA5};

size_t page_size() { return sysconf(_SC_PAGESIZE); }

std::byte* page_of(std::byte* address) {
  return address - reinterpret_cast<uintptr_t>(address) % page_size();
}

}  // namespace

// A signal handler has no argument of ours, so what it needs is static.
struct FaultHandler {
  static inline std::array<std::atomic<Fence*>, 4096> fences;
  static inline std::atomic<Fence*> armed;
  static inline std::atomic<const std::function<void()>*> interlude;

  static bool is_write([[maybe_unused]] const void* context) {
#if defined(__x86_64__)
    return (static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2) != 0;
#else
    return true;
#endif
  }

  // The fault is synchronous and in a kernel's own loop, so the thread holds none of malloc's
  // locks, and ordinary code may run here.
  static void handle(int signal, siginfo_t* info, void* context) {
    const auto* address = static_cast<std::byte*>(info->si_addr);
    for (const std::atomic<Fence*>& entry : fences) {
      Fence* fence = entry;
      if (fence == nullptr || fence->pages_ == nullptr) continue;
      const std::byte* end = fence->pages_ + fence->capacity_;
      if (address >= fence->pages_ && address < end) return pause_run(*fence);
      if (address >= fence->pages_ - forbidden_size && address < end + forbidden_size) {
        report(trespass_cause(fence->role_, is_write(context)));
      }
    }
    // This fault has no address. Apart from wild pointers, only aligned vector moves raise it.
    if (info->si_code == SI_KERNEL) {
      report({"alignment-assumed",
              "dies of a general protection fault, as an aligned vector load or store does on "
              "memory that is not so aligned"},
             Outcome::Status::crash);
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static void pause_run(Fence& fence) {
    if (const auto* work = interlude.exchange(nullptr)) {
      (*work)();
      fence.disarm();
    }
    while (armed == &fence) sched_yield();
  }

  [[noreturn]] static void report(const Cause& cause,
                                  Outcome::Status status = Outcome::Status::broke_contract) {
    static std::atomic_flag is_reported;
    while (is_reported.test_and_set()) pause();
    message_of(Outcome{status, {}, cause}).send(worker_socket);
    _exit(1);
  }
};

Cause trespass_cause(Role role, bool is_write) {
  if (role == Role::workspace) {
    return {"workspace-overrun", "goes past the workspace that it declared"};
  }
  if (!is_write) {
    return {"read-out-of-bounds", role == Role::input ? "reads outside an input's memory"
                                                      : "reads outside an output's memory"};
  }
  return {"write-out-of-bounds", role == Role::input ? "writes outside an input's memory"
                                                     : "writes outside an output's memory"};
}

void Fence::install_handler() {
  struct sigaction action{};
  action.sa_sigaction = FaultHandler::handle;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

// Past the table's size a fault is still caught, as a plain crash.
Fence::Fence() {
  for (std::atomic<Fence*>& entry : FaultHandler::fences) {
    Fence* none = nullptr;
    if (entry.compare_exchange_strong(none, this)) return;
  }
}

Fence::~Fence() {
  for (std::atomic<Fence*>& entry : FaultHandler::fences) {
    if (entry == this) entry = nullptr;
  }
  if (pages_ != nullptr) munmap(pages_ - forbidden_size, capacity_ + 2 * forbidden_size);
}

std::byte* Fence::place(Role role, size_t size, size_t alignment) {
  const size_t padded = (size + alignment - 1) / alignment * alignment;
  if (padded + marked_size > capacity_) {
    if (pages_ != nullptr) munmap(pages_ - forbidden_size, capacity_ + 2 * forbidden_size);
    pages_ = nullptr;
    capacity_ = 0;
    const size_t capacity = ((padded + marked_size) * 3 / 2 / page_size() + 1) * page_size();
    void* whole =
        mmap(nullptr, capacity + 2 * forbidden_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (whole == MAP_FAILED) throw std::bad_alloc();
    pages_ = static_cast<std::byte*>(whole) + forbidden_size;
    capacity_ = capacity;
    if (mprotect(pages_, capacity_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  }
  role_ = role;
  size_ = size;
  block_ = pages_ + capacity_ - padded;
  std::fill(block_ - marked_size, block_, fence_mark);
  std::fill(block_ + size, block_ + padded, fence_mark);
  return block_;
}

bool Fence::is_intact() const {
  const auto is_mark = [](std::byte byte) { return byte == fence_mark; };
  return std::all_of(block_ - marked_size, block_, is_mark) &&
         std::all_of(block_ + size_, pages_ + capacity_, is_mark);
}

void Fence::arm(const std::function<void()>& interlude) {
  FaultHandler::interlude = &interlude;
  FaultHandler::armed = this;
  mprotect(page_of(block_), pages_ + capacity_ - page_of(block_), PROT_NONE);
}

void Fence::disarm() {
  if (FaultHandler::armed != this) return;
  mprotect(page_of(block_), pages_ + capacity_ - page_of(block_), PROT_READ | PROT_WRITE);
  FaultHandler::interlude = nullptr;
  FaultHandler::armed = nullptr;
}

}  // namespace samewise::conformance
