// The kernels' own bodies, on the host.
#include "kernels/kernels.hpp"

#include "platform.hpp"
#include "simulator/machine.hpp"

namespace samewise::cuda {
namespace {

template <class Arguments>
struct HostEntry {
  // The last thread goes first, so that a kernel which counts on an order goes wrong.
  static void run(const void* given, const simulator::Queue& queue, int64_t threads) {
    Arguments arguments;
    std::memcpy(&arguments, given, sizeof arguments);
    for (char*& operand : arguments.launch.operands) {
      if (operand != nullptr) operand = queue.resolve(operand, 1);
    }
    for (int64_t thread = threads; thread-- > 0;) run_thread(arguments, thread, threads);
  }

  static const void* address() {
    static constexpr simulator::HostKernel kernel{sizeof(Arguments), run};
    return &kernel;
  }
};

}  // namespace

const void* platform::kernel_entry(Kernel kernel) { return entry_of<HostEntry>(kernel); }

}  // namespace samewise::cuda
