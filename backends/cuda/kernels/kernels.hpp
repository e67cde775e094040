// Every kernel, for the files that give them entry points: nvcc's and the simulator's.
#pragma once

#include "kernels/attention.hpp"
#include "kernels/fixed_chain.hpp"
#include "kernels/float_pool.hpp"
#include "kernels/indexing.hpp"
#include "kernels/random.hpp"
#include "kernels/reduction.hpp"
#include "kernels/rows.hpp"
#include "kernels/thin_product.hpp"
#include "kernels/tiled_attention.hpp"
#include "kernels/token_attention.hpp"
#include "kernels/windows.hpp"

namespace samewise::cuda {

// How many times a kernel is compiled, for its types and the like.
template <class Arguments>
constexpr int variants_of = 1;
template <class Arguments>
  requires(Arguments::variants > 1)
constexpr int variants_of<Arguments> = Arguments::variants;

// The work of one of the grid's threads.
template <int Variant, class Arguments>
SW_KERNEL_CODE void run_thread(const Arguments& arguments, int64_t thread, int64_t threads) {
  static_assert(sizeof(Arguments) <= max_argument_bytes);
  for (int64_t item = thread; item < arguments.launch.items; item += threads) {
    if constexpr (variants_of<Arguments> > 1) {
      run_item<Variant>(arguments, item);
    } else {
      run_item(arguments, item);
    }
  }
}

template <class... Arguments>
struct KernelList {
  // Null if the kernel is not in the list.
  template <template <class, int> class Entry>
  static const void* entry(Kernel kernel, int variant) {
    const void* found = nullptr;
    const auto try_variants = [&]<class One, int... Variant>(
                                  One*, std::integer_sequence<int, Variant...>) {
      if (One::kernel != kernel) return;
      const void* const entries[] = {Entry<One, Variant>::address()...};
      found = entries[variant];
    };
    (try_variants(static_cast<Arguments*>(nullptr),
                  std::make_integer_sequence<int, variants_of<Arguments>>()),
     ...);
    return found;
  }
};

using GeneralKernels = KernelList<ChainArguments, ReduceArguments, ScanArguments, MergeArguments,
                                  GatherArguments, ScatterArguments, UpdateSliceArguments,
                                  RandomArguments, PoolArguments, MatmulArguments, ConvArguments>;
using VectorKernels =
    KernelList<VectorChainArguments, FixedChainArguments, FloatPoolArguments, RowArguments>;
using DecoderKernels = KernelList<UnpackArguments, ThinProductArguments, TokenAttentionArguments,
                                  TiledAttentionArguments>;
// These need compute capability 8.0.
using TensorCoreKernels = KernelList<AttentionArguments>;

}  // namespace samewise::cuda
