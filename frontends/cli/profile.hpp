// The time of each kernel of a model, against what the machine could do.
#pragma once

#include <functional>
#include <optional>
#include <samewise/cpp/executable.hpp>

namespace samewise::cli {

// One kernel of the model, over all its calls in a run: a loop makes many.
struct KernelProfile {
  std::string device;  // Empty for core's own work.
  std::string kernel;
  std::vector<std::string> nodes = {};  // Their names.
  std::vector<std::string> ops = {};
  size_t calls = 0;
  double flops = 0;
  double bytes = 0;  // 0 if they are unknown.
  double ms = 0;     // The median of the runs.
  // The longer of its flops at the peak and its bytes at the bandwidth. Only for the host's cores.
  std::optional<double> roofline_ms = {};
};

struct KernelCall {
  size_t kernel;
  uint64_t begin_ns;
  uint64_t end_ns;
};

struct ModelProfile {
  std::vector<KernelProfile> kernels;  // In the order of their first calls.
  std::vector<KernelCall> last_run;
  double flops = 0;
  double peak_gflops = 0;
  double bandwidth = 0;  // In GB/s; 0 if it was not measured.
};

// Calls `run` once to warm a stream up, and then `runs` times.
ModelProfile profile_runs(uint32_t threads, size_t runs,
                          const std::function<void(const Stream&)>& run);

// Measures the bandwidth too. Kernels on the devices named `accelerators` get no roofline.
void add_rooflines(ModelProfile& profile, const std::vector<std::string>& accelerators,
                   uint32_t threads);

void print_profile(const ModelProfile& profile);

}  // namespace samewise::cli
