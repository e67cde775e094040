// Kernels made from a function of one or two elements. The compiler vectorises what it can.
#pragma once

#include <type_traits>

#include "kernels/kernels.hpp"
#include "kernels/widest.hpp"

namespace samewise::onednn {

template <class In, class Out, class Function>
void scalar_loop(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  const auto* x = static_cast<const In*>(a);
  const auto* y = static_cast<const In*>(b);
  auto* result = static_cast<Out*>(out);
  // Inside the loop it would be an array with an element for each lane, which limits their count.
  constexpr Function function;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_invocable_v<Function, In>) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign.
      result[i] = static_cast<Out>(function(x[i]));
    } else {
      result[i] = static_cast<Out>(function(x[i], y[i]));
    }
  }
}

// `Function` is a lambda with no captures.
template <class In, class Out = In, class Function>
Kernel loop_of(Function /*function*/) {
  return widest<scalar_loop<In, Out, Function>>();
}

// Unsigned, and wide enough not to be promoted to int, so that arithmetic in it wraps.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

}  // namespace samewise::onednn
