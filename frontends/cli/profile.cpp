#include "profile.hpp"

#include <fmt/format.h>

#include <map>

#include "machine.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

void add_distinct(std::vector<std::string>& list, const char* text) {
  if (*text != 0 && std::ranges::count(list, text) == 0) list.emplace_back(text);
}

class KernelLog {
 public:
  void note(const sw_timing& timing) {
    profile_.flops += timing.flops;
    if (timing.begin_ns == timing.end_ns) return;
    const sw_node* first = timing.node_count > 0 ? timing.nodes[0] : nullptr;
    const auto [entry, is_new] =
        indices_.try_emplace({first, timing.device, timing.kernel}, profile_.kernels.size());
    if (is_new) {
      KernelProfile& added = profile_.kernels.emplace_back(timing.device, timing.kernel);
      for (const sw_node* node : std::span(timing.nodes, timing.node_count)) {
        add_distinct(added.nodes, node->name);
        add_distinct(added.ops, node->op_name);
      }
    }
    KernelProfile& kernel = profile_.kernels[entry->second];
    ++kernel.calls;
    kernel.flops += timing.flops;
    kernel.bytes += timing.bytes;
    kernel.ms += static_cast<double>(timing.end_ns - timing.begin_ns) / 1e6;
    profile_.last_run.push_back({entry->second, timing.begin_ns, timing.end_ns});
  }

  void begin_run() {
    profile_.flops = 0;
    profile_.last_run.clear();
    for (KernelProfile& kernel : profile_.kernels) {
      kernel.calls = 0;
      kernel.flops = kernel.bytes = kernel.ms = 0;
    }
  }

  void keep_run() {
    times_.resize(profile_.kernels.size());
    for (size_t i = 0; i < times_.size(); ++i) times_[i].push_back(profile_.kernels[i].ms);
  }

  ModelProfile finish() {
    for (size_t i = 0; i < times_.size(); ++i) {
      std::ranges::sort(times_[i]);
      profile_.kernels[i].ms = times_[i][times_[i].size() / 2];
    }
    return std::move(profile_);
  }

 private:
  ModelProfile profile_;
  std::map<std::tuple<const sw_node*, std::string, std::string>, size_t> indices_;
  std::vector<std::vector<double>> times_;  // For each kernel, in each run.
};

std::string rate_text(double amount, double ms) {
  return amount > 0 && ms > 0 ? fmt::format("{:.1f}", amount / ms / 1e6) : "";
}

// The slowest first.
void print_kernels(std::vector<KernelProfile> kernels, double total_ms, size_t most,
                   bool with_nodes) {
  std::ranges::stable_sort(kernels, std::greater(), &KernelProfile::ms);
  std::vector<Row> rows = {
      {"MS", "SHARE", "CALLS", "GFLOP/S", "GB/S", "OF ROOF", "DEVICE", "KERNEL"}};
  if (with_nodes) rows[0].emplace_back("NODES");
  for (const KernelProfile& k : std::span(kernels).first(std::min(most, kernels.size()))) {
    const bool has_roof = k.roofline_ms.value_or(0) > 0 && k.ms > 0;
    Row& row = rows.emplace_back(
        Row{fmt::format("{:.3f}", k.ms), fmt::format("{:.1f}%", 100 * k.ms / total_ms),
            std::to_string(k.calls), rate_text(k.flops, k.ms), rate_text(k.bytes, k.ms),
            has_roof ? fmt::format("{:.0f}%", 100 * k.roofline_ms.value_or(0) / k.ms) : "",
            k.device.empty() ? "(core)" : k.device, k.kernel});
    if (!with_nodes || k.nodes.empty()) continue;
    row.push_back(k.nodes[0] +
                  (k.nodes.size() > 1 ? fmt::format(" and {} more", k.nodes.size() - 1) : ""));
  }
  print_line();
  print_table(rows);
  if (kernels.size() > most)
    print_line(fmt::format("and {} more, which --json lists", kernels.size() - most));
}

std::vector<KernelProfile> by_kind(const std::vector<KernelProfile>& kernels) {
  std::map<std::pair<std::string, std::string>, size_t> indices;
  std::vector<KernelProfile> kinds;
  for (const KernelProfile& k : kernels) {
    const auto [entry, is_new] = indices.try_emplace({k.device, k.kernel}, kinds.size());
    KernelProfile& kind = is_new ? kinds.emplace_back(k.device, k.kernel) : kinds[entry->second];
    kind.calls += k.calls;
    kind.flops += k.flops;
    kind.bytes += k.bytes;
    kind.ms += k.ms;
    if (k.roofline_ms) kind.roofline_ms = kind.roofline_ms.value_or(0) + *k.roofline_ms;
  }
  return kinds;
}

}  // namespace

ModelProfile profile_runs(uint32_t threads, size_t runs,
                          const std::function<void(const Stream&)>& run) {
  KernelLog log;
  const Stream stream(threads, {}, [&](const sw_timing& timing) { log.note(timing); });
  // A machine's speed varies, so the peak is measured next to each run. Its loop reads no
  // memory, and leaves the caches as they are.
  const int bursts = std::max(8, static_cast<int>(160 / (runs + 2)));
  double peak = measure_peak_gflops(threads, bursts);
  for (size_t i = 0; i <= runs; ++i) {
    log.begin_run();
    run(stream);
    if (i > 0) log.keep_run();
    peak = std::max(peak, measure_peak_gflops(threads, bursts));
  }
  ModelProfile profile = log.finish();
  profile.peak_gflops = peak;
  return profile;
}

void add_rooflines(ModelProfile& profile, const std::vector<std::string>& accelerators,
                   uint32_t threads) {
  profile.bandwidth = measure_bandwidth(threads);
  for (KernelProfile& k : profile.kernels) {
    if (std::ranges::count(accelerators, k.device) != 0 ||
        (k.device.empty() && !accelerators.empty()))
      continue;
    if (k.flops == 0 && k.bytes == 0) continue;
    k.roofline_ms = std::max(k.flops / profile.peak_gflops, k.bytes / profile.bandwidth) / 1e6;
  }
}

void print_profile(const ModelProfile& profile) {
  double total_ms = 0;
  for (const KernelProfile& kernel : profile.kernels) total_ms += kernel.ms;
  print_line(fmt::format(
      "\nThe host's peak is {:.1f} GFLOP/s in f32, and it reads memory at {:.1f} GB/s.\n"
      "A run has {:.4g} GFLOP of products, and its kernels take {:.3f} ms.",
      profile.peak_gflops, profile.bandwidth, profile.flops / 1e9, total_ms));
  if (total_ms == 0) return;
  print_kernels(by_kind(profile.kernels), total_ms, 20, false);
  print_kernels(profile.kernels, total_ms, 30, true);
}

}  // namespace samewise::cli
