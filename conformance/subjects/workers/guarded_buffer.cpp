#include "conformance/subjects/workers/guarded_buffer.hpp"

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

constexpr size_t guard_size = size_t{1} << 20U;  // Wide, so that a stray row lands in it.
constexpr size_t canary_size = 256;
constexpr std::byte canary{0xA5};

size_t page_size() { return sysconf(_SC_PAGESIZE); }

std::byte* page_of(std::byte* address) {
  return address - reinterpret_cast<uintptr_t>(address) % page_size();
}

}  // namespace

// A signal handler has no argument of ours, so what it needs is static.
struct FaultHandler {
  static inline std::array<std::atomic<GuardedBuffer*>, 4096> buffers;
  static inline std::atomic<GuardedBuffer*> armed;
  static inline std::atomic<const std::function<void()>*> on_pause;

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
    for (const std::atomic<GuardedBuffer*>& entry : buffers) {
      GuardedBuffer* buffer = entry;
      if (buffer == nullptr || buffer->pages_ == nullptr) continue;
      const std::byte* end = buffer->pages_ + buffer->capacity_;
      if (address >= buffer->pages_ && address < end) return pause_run(*buffer);
      if (address >= buffer->pages_ - guard_size && address < end + guard_size) {
        report(out_of_bounds_cause(buffer->role_, is_write(context)));
      }
    }
    // This fault has no address. Apart from wild pointers, only aligned vector moves raise it.
    if (info->si_code == SI_KERNEL) {
      report("alignment-assumed/trap", Outcome::Status::crash);
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static void pause_run(GuardedBuffer& buffer) {
    if (const auto* work = on_pause.exchange(nullptr)) {
      (*work)();
      buffer.disarm();
    }
    while (armed == &buffer) sched_yield();
  }

  [[noreturn]] static void report(CauseKey cause,
                                  Outcome::Status status = Outcome::Status::broke_contract) {
    static std::atomic_flag is_reported;
    while (is_reported.test_and_set()) pause();
    message_of(Outcome{status, {}, {cause}}).send(worker_socket);
    _exit(1);
  }
};

CauseKey out_of_bounds_cause(Role role, bool is_write) {
  if (role == Role::workspace) return "workspace-overrun";
  if (role == Role::input)
    return is_write ? CauseKey("write-out-of-bounds/input") : "read-out-of-bounds/input";
  return is_write ? CauseKey("write-out-of-bounds/output") : "read-out-of-bounds/output";
}

void GuardedBuffer::install_handler() {
  struct sigaction action{};
  action.sa_sigaction = FaultHandler::handle;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

// Past the table's size a fault is still caught, as a plain crash.
GuardedBuffer::GuardedBuffer() {
  for (std::atomic<GuardedBuffer*>& entry : FaultHandler::buffers) {
    GuardedBuffer* none = nullptr;
    if (entry.compare_exchange_strong(none, this)) return;
  }
}

GuardedBuffer::~GuardedBuffer() {
  for (std::atomic<GuardedBuffer*>& entry : FaultHandler::buffers) {
    if (entry == this) entry = nullptr;
  }
  if (pages_ != nullptr) munmap(pages_ - guard_size, capacity_ + 2 * guard_size);
}

std::byte* GuardedBuffer::place(Role role, size_t size, size_t alignment) {
  const size_t padded = (size + alignment - 1) / alignment * alignment;
  if (padded + canary_size > capacity_) {
    if (pages_ != nullptr) munmap(pages_ - guard_size, capacity_ + 2 * guard_size);
    pages_ = nullptr;
    capacity_ = 0;
    const size_t capacity = ((padded + canary_size) * 3 / 2 / page_size() + 1) * page_size();
    void* whole =
        mmap(nullptr, capacity + 2 * guard_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (whole == MAP_FAILED) throw std::bad_alloc();
    pages_ = static_cast<std::byte*>(whole) + guard_size;
    capacity_ = capacity;
    if (mprotect(pages_, capacity_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  }
  role_ = role;
  size_ = size;
  block_ = pages_ + capacity_ - padded;
  std::fill(block_ - canary_size, block_, canary);
  std::fill(block_ + size, block_ + padded, canary);
  return block_;
}

bool GuardedBuffer::is_intact() const {
  const auto is_canary = [](std::byte byte) { return byte == canary; };
  return std::all_of(block_ - canary_size, block_, is_canary) &&
         std::all_of(block_ + size_, pages_ + capacity_, is_canary);
}

void GuardedBuffer::arm(const std::function<void()>& on_pause) {
  FaultHandler::on_pause = &on_pause;
  FaultHandler::armed = this;
  mprotect(page_of(block_), pages_ + capacity_ - page_of(block_), PROT_NONE);
}

void GuardedBuffer::disarm() {
  if (FaultHandler::armed != this) return;
  mprotect(page_of(block_), pages_ + capacity_ - page_of(block_), PROT_READ | PROT_WRITE);
  FaultHandler::on_pause = nullptr;
  FaultHandler::armed = nullptr;
}

}  // namespace samewise::conformance
