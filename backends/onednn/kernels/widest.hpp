// Plain loops, which the compiler vectorises once for each instruction set.
#pragma once

#include "dnnl/isa.hpp"

namespace samewise::onednn {

template <auto Loop>
struct Targets;

template <class Result, class... Arguments, Result (*Loop)(Arguments...)>
struct Targets<Loop> {
  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] static Result avx512(
      Arguments... arguments) {
    return Loop(arguments...);
  }
  [[gnu::flatten, gnu::target("avx2")]] static Result avx2(Arguments... arguments) {
    return Loop(arguments...);
  }
};

// The function, for the widest set that oneDNN uses. Its loops need `omp simd`, and what they read
// must be passed by value: a store might change anything that is behind a reference.
template <auto Loop>
auto widest() {
  static const auto chosen = dnnl_uses_avx512() ? Targets<Loop>::avx512
                             : dnnl_uses_avx2() ? Targets<Loop>::avx2
                                                : Loop;
  return chosen;
}

}  // namespace samewise::onednn
