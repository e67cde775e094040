// The kernels' own bodies, on the host.
#include "kernels/kernels.hpp"

#include "platform.hpp"
#include "simulator/machine.hpp"

namespace samewise::cuda {
namespace {

template <class Arguments, int Variant>
struct HostEntry {
  // The last thread goes first, so that a kernel which counts on an order goes wrong. Blocks
  // whose threads work together take both orders in turn.
  static void run(const void* given, const simulator::Queue& queue, int blocks, int threads) {
    Arguments arguments;
    std::memcpy(&arguments, given, sizeof arguments);
    for (char*& operand : arguments.launch.operands) {
      if (operand != nullptr) operand = queue.resolve(operand, 1);
    }
    for (int64_t block = blocks; block-- > 0;) {
      const auto body = [&](int thread) {
        run_thread<Variant>(arguments, block * threads + thread, int64_t{blocks} * threads);
      };
      if (Arguments::kernel >= Kernel::rows) {
        simulator::run_block(threads, block % 2 == 0, body);
      } else {
        for (int thread = threads; thread-- > 0;) body(thread);
      }
    }
  }

  static const void* address() {
    static constexpr simulator::HostKernel kernel{sizeof(Arguments), run};
    return &kernel;
  }
};

}  // namespace

const void* platform::kernel_entry(Kernel kernel, int variant) {
  if (const void* entry = VectorKernels::entry<HostEntry>(kernel, variant)) return entry;
  if (const void* entry = GeneralKernels::entry<HostEntry>(kernel, variant)) return entry;
  if (const void* entry = DecoderKernels::entry<HostEntry>(kernel, variant)) return entry;
  return TensorCoreKernels::entry<HostEntry>(kernel, variant);
}

}  // namespace samewise::cuda
