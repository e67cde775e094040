// Threads that stay together for all the steps of a run.
#pragma once

#include <atomic>
#include <exception>
#include <samewise/sdk/host.hpp>
#include <span>
#include <vector>

namespace samewise::onednn {

// The packed weights that a later step will read, for the steps before it to prefetch.
struct NextWeights {
  std::span<const std::byte> bytes;
  // Threads start on different parts of this size. If it is the whole, they all read everything.
  int64_t part_bytes = 1;
  // A GEMM starts with this much of each of its panels. Zero if it is no GEMM.
  int64_t chunk_bytes = 0, panel_stride = 0;

  std::span<const std::byte> from_start_of(int64_t worker, int64_t workers) const {
    const int64_t parts = (std::ssize(bytes) + part_bytes - 1) / part_bytes;
    return bytes.subspan(parts * worker / workers * part_bytes);
  }
};

// The calling thread leads: it runs the steps, and posts a range of each parallel loop to each
// helper. It takes back a range that its helper has not begun, so a helper that has lost its core
// to another process delays no step. While they wait, all fetch the next weights.
class Team {
 public:
  // Calls `body`, during which `Team::current()` is this team on the calling thread.
  template <class Body>
  void lead(uint64_t threads, const Body& body) {
    if (seats_.size() != threads) seats_ = std::vector<Seat>(threads);
    for (Seat& seat : seats_) seat.state = idle;
    // Inside another parallel region the ranges come in turn, and the leader does all the work.
    sdk::parallel_for(threads, std::ssize(seats_), 1, [&](int64_t seat, int64_t, uint32_t) {
      if (seat != 0) return help(seat);
      const Leadership leadership(*this);
      body();
    });
  }

  // Null on any other thread, and inside a loop.
  static Team*& current();

  // They must outlive the run.
  void expect(const NextWeights& weights) { job_.weights = &weights; }

  // As sdk::parallel_for, on that many ranges.
  template <class Body>
  void split(int64_t count, int64_t ranges, const Body& body) {
    job_.count = count;
    job_.ranges = std::min(ranges, std::ssize(seats_));
    job_.body = &body;
    job_.call = [](const void* erased, int64_t begin, int64_t end, uint32_t worker) {
      (*static_cast<const Body*>(erased))(begin, end, worker);
    };
    run_job();
  }

 private:
  enum State : int { idle, posted, running, dismissed };

  struct Job {
    int64_t count, ranges;
    const void* body;
    void (*call)(const void*, int64_t, int64_t, uint32_t);
    const NextWeights* weights;
  };

  // A helper reads its job and its state in one cache line.
  struct alignas(64) Seat {
    Job job = {};
    std::atomic<int> state = idle;
    std::exception_ptr failure = nullptr;
  };

  struct Leadership {
    explicit Leadership(Team& led) : team(led) { current() = &team; }
    Leadership(const Leadership&) = delete;
    Leadership& operator=(const Leadership&) = delete;
    ~Leadership();

    Team& team;
  };

  void run_job();
  void work(int64_t range, uint32_t worker);
  void help(int64_t index);

  std::vector<Seat> seats_;
  Job job_ = {};
};

}  // namespace samewise::onednn
