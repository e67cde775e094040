// The programs of the two ops, and how they share out their work.
#pragma once

#include <numeric>
#include <samewise/sdk.hpp>

#include "gemm.hpp"

namespace samewise::openblas {

// For a node of f32 or f64 whose result has elements.
std::unique_ptr<sdk::Program> compile_matmul(const sdk::Node& node, uint64_t max_threads);
std::unique_ptr<sdk::Program> compile_conv(const sdk::Node& node, uint64_t max_threads);

// How many of `threads` are worth waking for a result of `count` sums of `terms` terms each.
inline int64_t useful_threads(uint64_t threads, int64_t count, int64_t terms) {
  constexpr double min_products = 1 << 17;
  const double worth = static_cast<double>(count) * static_cast<double>(terms) / min_products;
  return static_cast<int64_t>(std::clamp(worth, 1.0, static_cast<double>(threads)));
}

// Into how many pieces to cut each of `count` equal jobs, so that the workers get even shares.
inline int64_t pieces_for(int64_t count, int64_t workers) {
  return count >= 8 * workers ? 1 : workers / std::gcd(workers, count);
}

// Calls body(item, scratch) for each of `count` items, on `workers` of the run's threads. Each has
// `scratch_size` elements of its own, from `scratch` on.
template <class T, class Body>
void for_each_item(const sw_run_args& args, int64_t workers, int64_t count, T* scratch,
                   int64_t scratch_size, const Body& body) {
  sdk::parallel_for(args.threads, count, std::max<int64_t>(count / workers, 1),
                    [&](int64_t begin, int64_t end, uint32_t worker) {
                      const BlasGuard guard;
                      for (int64_t item = begin; item < end; ++item) {
                        body(item, scratch + worker * scratch_size);
                      }
                    });
}

}  // namespace samewise::openblas
