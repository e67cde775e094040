#include "base/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/cpu_quota.hpp"
#include "base/error.hpp"
#include "base/float_mode.hpp"

namespace samewise::core {
namespace {

constexpr uint64_t most_threads = 4096;

struct Job {
  int64_t count;
  int64_t ranges;
  sw_task task;
  void* user;
  // OpenMP orders the workers after the caller and the caller after them, but a race detector
  // cannot see into its runtime. This counter states the same order in a form that it can see.
  std::atomic<int> handoff = 0;
};

[[gnu::noinline]] void work_on(Job& job) {
  static_cast<void>(job.handoff.load(std::memory_order_acquire));
  const DefaultFloatMode mode;
  const auto start_of = [&](int64_t range) {
    return range * (job.count / job.ranges) + std::min(range, job.count % job.ranges);
  };
  // The team is smaller than was asked for inside another parallel region.
  const int worker = omp_get_thread_num();
  for (int64_t range = worker; range < job.ranges; range += omp_get_num_threads()) {
    job.task(job.user, start_of(range), start_of(range + 1), worker);
  }
  job.handoff.fetch_add(1, std::memory_order_release);
}

[[gnu::noinline, gnu::no_sanitize_thread]] void run_team(Job* job, int threads) {
#pragma omp parallel num_threads(threads)
  work_on(*job);
}

// A fork copies no threads, and GNU's OpenMP would wait in the child for those of the forking
// thread's team. So the team is ended before a fork, and starts again on use.
void end_team_before_forks() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

}  // namespace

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
  run_team(&job, static_cast<int>(threads));
  static_cast<void>(job.handoff.load(std::memory_order_acquire));
}

}  // namespace samewise::core
