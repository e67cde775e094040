// Spreading a step's work over threads.
#pragma once

#include <xmmintrin.h>

#include <algorithm>
#include <samewise/sdk/host.hpp>

namespace samewise::onednn {

// Calls body(begin, end, worker) on ranges of [0, count). An item touches about `item_cost`
// elements, and work that would not repay waking a thread stays on this one.
template <class Body>
void spread(uint64_t threads, int64_t count, int64_t item_cost, const Body& body) {
  constexpr int64_t least_cost = 16384;
  const int64_t grain = std::max<int64_t>(least_cost / std::max<int64_t>(item_cost, 1), 1);
  sdk::parallel_for(threads, count, grain, [&](int64_t begin, int64_t end, uint32_t worker) {
    // Unused lanes raise exception flags, which would be false alarms to library/float_state.hpp.
    const unsigned state = _mm_getcsr();
    body(begin, end, worker);
    _mm_setcsr(state);
  });
}

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

}  // namespace samewise::onednn
