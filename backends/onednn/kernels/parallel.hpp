// Dividing a step's work among threads.
#pragma once

#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "kernels/team.hpp"

namespace samewise::onednn {

// Calls body(begin, end, worker) on ranges of [0, count). An item touches about `item_cost`
// elements, and work that is too small to wake a thread for stays on this one.
template <class Body>
void parallel_ranges(uint64_t threads, int64_t count, int64_t item_cost, const Body& body) {
  constexpr int64_t min_cost = 16384;
  const int64_t grain = std::max<int64_t>(min_cost / std::max<int64_t>(item_cost, 1), 1);
  const auto range = [&](int64_t begin, int64_t end, uint32_t worker) {
    // Unused lanes raise exception flags, which would be false alarms to dnnl/float_state.hpp.
    const unsigned state = _mm_getcsr();
    body(begin, end, worker);
    _mm_setcsr(state);
  };
  const int64_t ranges = std::min(static_cast<int64_t>(threads), count / grain);
  if (Team* team = ranges > 1 ? Team::current() : nullptr) return team->split(count, ranges, range);
  sdk::parallel_for(threads, count, grain, range);
}

// Work stealing. Each thread starts on a range of items of its own, and then takes from the
// others', so that a slow core delays nobody.
class WorkQueue {
 public:
  // Calls body(worker, next) on each thread. next() gives an item, or -1 when none is left.
  template <class Body>
  static void run(uint64_t threads, int64_t count, const Body& body) {
    const int64_t workers = std::min(static_cast<int64_t>(threads), count);
    WorkQueue queue(count, std::min(workers, max_ranges));
    parallel_ranges(threads, workers, INT64_MAX,
                    [&](int64_t own, int64_t /*end*/, uint32_t worker) {
                      int64_t emptied = 0;
                      body(worker, [&] { return queue.take(own, emptied); });
                    });
  }

  // Where a worker's own range starts.
  static int64_t start_of(uint64_t threads, int64_t count, int64_t worker) {
    const int64_t ranges = std::min({static_cast<int64_t>(threads), count, max_ranges});
    return count * (worker % ranges) / ranges;
  }

 private:
  static constexpr int64_t max_ranges = 32;

  struct alignas(64) Range {
    std::atomic<int64_t> next;
    int64_t end;
  };

  WorkQueue(int64_t count, int64_t ranges) : count_(ranges) {
    for (int64_t i = 0; i < ranges; ++i) {
      ranges_[i].next.store(count * i / ranges, std::memory_order_relaxed);
      ranges_[i].end = count * (i + 1) / ranges;
    }
  }

  int64_t take(int64_t own, int64_t& emptied) {
    for (; emptied < count_; ++emptied) {
      Range& range = ranges_[(own + emptied) % count_];
      const int64_t item = range.next.fetch_add(1, std::memory_order_relaxed);
      if (item < range.end) return item;
    }
    return -1;
  }

  std::array<Range, max_ranges> ranges_;
  int64_t count_;
};

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
inline int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

}  // namespace samewise::onednn
