// Every kernel, for the two files that give them entry points: nvcc's and the simulator's.
#pragma once

#include "kernels/chain.hpp"
#include "kernels/indexing.hpp"
#include "kernels/random.hpp"
#include "kernels/reduction.hpp"
#include "kernels/windows.hpp"

namespace samewise::cuda {

// The work of one of the grid's threads.
template <class Arguments>
SW_KERNEL_CODE void run_thread(const Arguments& arguments, int64_t thread, int64_t threads) {
  static_assert(sizeof(Arguments) <= max_argument_bytes);
  for (int64_t item = thread; item < arguments.launch.items; item += threads) {
    run_item(arguments, item);
  }
}

template <template <class> class Entry>
const void* entry_of(Kernel kernel) {
  switch (kernel) {
    case Kernel::chain: return Entry<ChainArguments>::address();
    case Kernel::reduce: return Entry<ReduceArguments>::address();
    case Kernel::scan: return Entry<ScanArguments>::address();
    case Kernel::merge: return Entry<MergeArguments>::address();
    case Kernel::gather: return Entry<GatherArguments>::address();
    case Kernel::scatter: return Entry<ScatterArguments>::address();
    case Kernel::update_slice: return Entry<UpdateSliceArguments>::address();
    case Kernel::random_bits: return Entry<RandomArguments>::address();
    case Kernel::pool: return Entry<PoolArguments>::address();
    case Kernel::matmul: return Entry<MatmulArguments>::address();
    case Kernel::conv: return Entry<ConvArguments>::address();
  }
  return nullptr;
}

}  // namespace samewise::cuda
