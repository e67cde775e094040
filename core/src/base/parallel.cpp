#include "base/parallel.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/cpu_quota.hpp"
#include "base/error.hpp"
#include "base/float_mode.hpp"

// What `#pragma omp parallel` calls. LLVM's and Intel's runtimes have it too.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void GOMP_parallel(void (*work)(void*), void* user, unsigned threads, unsigned flags);

namespace samewise::core {
namespace {

constexpr uint64_t most_threads = 4096;

template <class Function>
Function* as_bound_now(const char* name, Function* linked) {
  void* found = dlsym(RTLD_DEFAULT, name);
  return found != nullptr ? reinterpret_cast<Function*>(found) : linked;
}

struct OpenMP {
  decltype(&GOMP_parallel) parallel = as_bound_now("GOMP_parallel", GOMP_parallel);
  decltype(&omp_get_thread_num) worker = as_bound_now("omp_get_thread_num", omp_get_thread_num);
  decltype(&omp_get_num_threads) workers = as_bound_now("omp_get_num_threads", omp_get_num_threads);
  decltype(&omp_pause_resource_all) pause =
      as_bound_now("omp_pause_resource_all", omp_pause_resource_all);
};

const OpenMP& openmp() {
  static const OpenMP runtime;
  return runtime;
}

struct Job {
  int64_t count;
  int64_t ranges;
  sw_task task;
  void* user;
  // OpenMP orders the workers after the caller and the caller after them, but a race detector
  // cannot see into its runtime. This counter states the same order in a form that it can see.
  std::atomic<int> handoff = 0;
};

[[gnu::noinline]] void work_on(void* given) {
  Job& job = *static_cast<Job*>(given);
  static_cast<void>(job.handoff.load(std::memory_order_acquire));
  const DefaultFloatMode mode;
  const auto start_of = [&](int64_t range) {
    return range * (job.count / job.ranges) + std::min(range, job.count % job.ranges);
  };
  // The team is smaller than was asked for inside another parallel region.
  const int worker = openmp().worker();
  for (int64_t range = worker; range < job.ranges; range += openmp().workers()) {
    job.task(job.user, start_of(range), start_of(range + 1), worker);
  }
  job.handoff.fetch_add(1, std::memory_order_release);
}

// A fork copies no threads, and GNU's OpenMP would wait in the child for those of the forking
// thread's team. So the team is ended before a fork, and starts again on use.
void end_team_before_forks() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { openmp().pause(omp_pause_soft); }, nullptr, nullptr);
}

}  // namespace

void bind_openmp() { static_cast<void>(openmp()); }

uint32_t default_threads() {
  static const uint32_t count = [] {
    const int64_t cores = omp_get_max_threads();
    const char* setting = std::getenv("OMP_NUM_THREADS");
    if (setting != nullptr && std::strtol(setting, nullptr, 10) > 0) return cores;
    return std::min(cores, cpu_quota().value_or(cores));
  }();
  return count;
}

uint32_t thread_count(uint64_t asked) {
  if (asked > most_threads) {
    invalid(asked, " threads were asked for, but the limit is ", most_threads);
  }
  end_team_before_forks();  // Every team gets its thread count from here.
  return asked != 0 ? asked : default_threads();
}

void parallel_for(uint64_t threads, int64_t count, int64_t grain, sw_task task, void* user) {
  if (count <= 0) return;
  threads = std::min(threads, most_threads);
  const int64_t ranges = std::min<int64_t>(threads, count / std::max<int64_t>(grain, 1));
  if (ranges <= 1) return task(user, 0, count, 0);
  Job job{count, ranges, task, user};
  job.handoff.store(0, std::memory_order_release);
  // A team of another size than the last makes the runtime stop and start threads.
  openmp().parallel(work_on, &job, static_cast<unsigned>(threads), 0);
  static_cast<void>(job.handoff.load(std::memory_order_acquire));
}

}  // namespace samewise::core
