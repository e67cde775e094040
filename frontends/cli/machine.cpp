#include "machine.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <samewise/cpp/error.hpp>

namespace samewise::cli {
namespace {

using Clock = std::chrono::steady_clock;

// The loops are inlined into one function for each instruction set.
template <class Vector>
[[gnu::always_inline]] inline float sum_of_lanes(const Vector* vectors, int count) {
  Vector total{};
#pragma GCC unroll 12
  for (int i = 0; i < count; ++i) total += vectors[i];
  float sum = 0;
  for (size_t lane = 0; lane < sizeof total / sizeof sum; ++lane) sum += total[lane];
  return sum;
}

// Enough independent chains to hide the latency, and few enough for 16 registers.
constexpr int chains = 12;

template <class Vector>
[[gnu::always_inline]] inline float multiply_add(int64_t rounds, float factor) {
  Vector sums[chains];
#pragma GCC unroll 12
  for (int i = 0; i < chains; ++i) sums[i] = Vector{} + factor * static_cast<float>(i);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  return sum_of_lanes(sums, chains);
}

// Several streams at once keep more lines in flight than one does.
constexpr int64_t streams = 4;

template <class Vector>
[[gnu::always_inline]] inline float read_all(const float* numbers, int64_t count) {
  Vector sums[streams] = {};
  const int64_t length = count / streams;
  for (int64_t at = 0; at < length; at += sizeof(Vector) / sizeof(float)) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < streams; ++i) {
      Vector next;
      std::memcpy(&next, numbers + i * length + at, sizeof next);
      sums[i] += next;
    }
  }
  return sum_of_lanes(sums, streams);
}

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

struct Loops {
  int lanes;
  float (*multiply_add)(int64_t rounds, float factor);
  float (*read_all)(const float* numbers, int64_t count);
};

#ifdef __x86_64__
[[gnu::target("avx512f")]] float multiply_add16(int64_t rounds, float factor) {
  return multiply_add<Floats16>(rounds, factor);
}
[[gnu::target("avx2,fma")]] float multiply_add8(int64_t rounds, float factor) {
  return multiply_add<Floats8>(rounds, factor);
}
[[gnu::target("avx2")]] float read_all8(const float* numbers, int64_t count) {
  return read_all<Floats8>(numbers, count);
}
#endif

Loops widest_loops() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return {16, multiply_add16, read_all8};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return {8, multiply_add8, read_all8};
  }
#endif
  return {4, multiply_add<Floats4>, read_all<Floats4>};
}

int thread_count(uint32_t threads) {
  if (threads == 0) check(sw_default_threads(&threads));
  return static_cast<int>(threads);
}

// The shortest of many short tries, since whatever else the machine does only adds time.
template <class Work>
double best_seconds(int workers, int tries, const Work& work) {
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int attempt = 0; attempt < tries; ++attempt) {
    const Clock::time_point start = Clock::now();
#pragma omp parallel for num_threads(workers) schedule(static)
    for (int share = 0; share < workers; ++share) {
      [[maybe_unused]] const volatile float kept = work(share);
    }
    least = std::min<decltype(least)>(least, Clock::now() - start);
  }
  return least.count();
}

}  // namespace

double measure_peak_gflops(uint32_t threads, int bursts) {
  const Loops loops = widest_loops();
  const int workers = thread_count(threads);
  constexpr int64_t rounds = 1 << 18;
  const volatile float factor = 0.5F;
  const double seconds =
      best_seconds(workers, bursts, [&](int) { return loops.multiply_add(rounds, factor); });
  return 2.0 * rounds * chains * loops.lanes * workers / seconds / 1e9;
}

double measure_bandwidth(uint32_t threads) {
  const Loops loops = widest_loops();
  const int workers = thread_count(threads);
  // 512 MiB, which is more than the caches hold.
  const int64_t count = (int64_t{1} << 27) / workers / 64 * 64;
  const auto numbers = std::make_unique_for_overwrite<float[]>(count * workers);
  const auto share_of = [&](int share) { return numbers.get() + share * count; };
  best_seconds(workers, 1,
               [&](int share) { return *(std::fill_n(share_of(share), count, 1.0F) - 1); });
  const double seconds =
      best_seconds(workers, 5, [&](int share) { return loops.read_all(share_of(share), count); });
  return static_cast<double>(count * workers) * sizeof(float) / seconds / 1e9;
}

}  // namespace samewise::cli
