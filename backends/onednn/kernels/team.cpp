#include "kernels/team.hpp"

#include <emmintrin.h>

#include <chrono>
#include <utility>

namespace samewise::onednn {
namespace {

// Half of the smallest usual second-level cache.
constexpr size_t most_prefetched_bytes = 256 << 10;
// Longer than the serial steps between two loops, and far shorter than a time slice.
constexpr std::chrono::microseconds longest_spin{200};

// The start of one thread's part.
std::span<const std::byte> part_of(const NextWeights& weights, int64_t index, int64_t threads) {
  const std::span rest = weights.from_start_of(index, threads);
  return rest.first(std::min({rest.size(), weights.bytes.size() / threads, most_prefetched_bytes}));
}

// Gives the first state other than `old`. Meanwhile it prefetches the front of `ahead`, and drops
// it.
int await_change(const std::atomic<int>& state, int old, std::span<const std::byte>& ahead) {
  constexpr size_t burst = 512;
  const auto start = std::chrono::steady_clock::now();
  for (uint32_t turn = 1;; ++turn) {
    if (const int now = state.load(std::memory_order_acquire); now != old) return now;
    if (ahead.size() >= burst) {
      for (size_t at = 0; at < burst; at += 64) __builtin_prefetch(&ahead[at], 0, 2);
      ahead = ahead.subspan(burst);
    } else if (turn % 256 != 0 || std::chrono::steady_clock::now() - start < longest_spin) {
      _mm_pause();
    } else {
      state.wait(old, std::memory_order_acquire);
    }
  }
}

void announce(std::atomic<int>& state, int value) {
  state.store(value);
  state.notify_all();
}

}  // namespace

Team*& Team::current() {
  thread_local Team* team = nullptr;
  return team;
}

Team::Leadership::~Leadership() {
  current() = nullptr;
  for (Seat& seat : team.seats_) announce(seat.state, dismissed);
}

void Team::work(int64_t range, uint32_t worker) {
  Seat& seat = seats_[range];
  const Job& job = seat.job;
  const auto start_of = [&](int64_t index) {
    return index * (job.count / job.ranges) + std::min(index, job.count % job.ranges);
  };
  try {
    job.call(job.body, start_of(range), start_of(range + 1), worker);
  } catch (...) {
    seat.failure = std::current_exception();
  }
}

void Team::run_job() {
  const std::span seats = std::span(seats_).first(job_.ranges);
  for (Seat& seat : seats) {
    seat.job = job_;
    if (&seat != seats.data()) announce(seat.state, posted);
  }
  current() = nullptr;
  work(0, 0);
  std::span<const std::byte> ahead = part_of(*job_.weights, 0, std::ssize(seats_));
  for (int64_t range = 1; range < job_.ranges; ++range) {
    int state = posted;
    if (seats[range].state.compare_exchange_strong(state, idle)) work(range, 0);
  }
  for (Seat& seat : seats.subspan(1)) {
    if (seat.state.load(std::memory_order_acquire) == running)
      await_change(seat.state, running, ahead);
  }
  current() = this;
  std::exception_ptr failure;
  for (Seat& seat : seats) {
    if (seat.failure) failure = std::exchange(seat.failure, nullptr);
  }
  if (failure) std::rethrow_exception(failure);
}

void Team::help(int64_t index) {
  Seat& seat = seats_[index];
  std::span<const std::byte> ahead;
  const std::byte* expected = nullptr;
  for (int state = idle; (state = await_change(seat.state, idle, ahead)) != dismissed;) {
    if (!seat.state.compare_exchange_strong(state, running)) continue;
    if (seat.job.weights->bytes.data() != expected) {
      expected = seat.job.weights->bytes.data();
      ahead = part_of(*seat.job.weights, index, std::ssize(seats_));
    }
    work(index, index);
    announce(seat.state, idle);
  }
}

}  // namespace samewise::onednn
