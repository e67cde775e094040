// samewise bench
#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <samewise/onnx/explain.hpp>

#include "model_flags.hpp"
#include "profile.hpp"
#include "report_paths.hpp"
#include "signals.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

constexpr double budget_ms = 2000;
constexpr size_t fewest_runs = 3;
constexpr size_t most_runs = 100'000;

struct BenchFigures {
  std::vector<std::string> backends;
  double compile_ms = 0;  // Loading the model and the backends included.
  double first_run_ms = 0;
  double median_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  size_t runs = 0;
  double peak_memory_mib = 0;
  ModelProfile profile;
};

template <class Work>
double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

// getrusage would also count the parent's memory from before the exec.
double peak_memory_mib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kib = 0; word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  return 0;
}

void time_runs(const onnx::Session& session, const Tensors& inputs, const Options& options,
               BenchFigures& figures) {
  const Stream stream(options.threads);
  Tensors outputs;
  const auto run = [&] {
    session.run(stream, inputs, outputs);
    stream.wait();
  };
  figures.first_run_ms = milliseconds_of(run);

  // Ctrl-C then waits for the end of a run. Where that would take long, it ends the process.
  if (figures.first_run_ms < budget_ms) catch_interruptions();
  ProgressBar bar("timing");
  std::vector<double> times;
  double spent = 0;
  const auto is_done = [&] {
    if (was_interrupted() && !times.empty()) return true;
    if (options.runs > 0) return times.size() == options.runs;
    return times.size() == most_runs || (times.size() >= fewest_runs && spent >= budget_ms);
  };
  while (!is_done()) {
    spent += times.emplace_back(milliseconds_of(run));
    const double expected = budget_ms / std::max(spent, 1e-3) * static_cast<double>(times.size());
    bar.update(times.size(), options.runs > 0 ? options.runs
                                              : std::clamp(static_cast<size_t>(expected),
                                                           fewest_runs, most_runs));
  }
  std::ranges::sort(times);
  figures.runs = times.size();
  figures.min_ms = times.front();
  figures.max_ms = times.back();
  figures.median_ms = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
}

// After the timed runs, on a stream of its own, so that it changes none of their figures.
ModelProfile profile_of(const std::function<void(const Stream&)>& run, const Options& options,
                        const BenchFigures& figures) {
  constexpr size_t most_profiled_runs = 15;
  const size_t runs = options.profile         ? std::min(figures.runs, most_profiled_runs)
                      : options.trace.empty() ? 0
                                              : 1;
  ModelProfile profile = profile_runs(options.threads, runs, run);
  if (!options.profile) return profile;
  const Context context;
  std::vector<std::string> accelerators;
  std::vector<Device> devices = compile_options(context, options).devices;
  for (size_t i = 0; options.backends.empty() && i < figures.backends.size(); ++i) {
    devices.push_back(context.open(figures.backends[i]));
  }
  for (const Device& device : devices) {
    if (device.info().has_own_memory != 0) accelerators.emplace_back(device.info().name);
  }
  add_rooflines(profile, accelerators, options.threads);
  return profile;
}

Json json_of(const KernelProfile& kernel) {
  return {{"device", kernel.device},
          {"kernel", kernel.kernel},
          {"nodes", kernel.nodes},
          {"ops", kernel.ops},
          {"calls", kernel.calls},
          {"flops", kernel.flops},
          {"bytes", kernel.bytes > 0 ? Json(kernel.bytes) : Json()},
          {"ms", kernel.ms},
          {"roofline_ms", kernel.roofline_ms ? Json(*kernel.roofline_ms) : Json()}};
}

Json json_of(const BenchFigures& figures) {
  const ModelProfile& profile = figures.profile;
  Json document = {{"compile_ms", figures.compile_ms},
                   {"median_ms", figures.median_ms},
                   {"min_ms", figures.min_ms},
                   {"max_ms", figures.max_ms},
                   {"first_run_ms", figures.first_run_ms},
                   {"runs", figures.runs},
                   {"peak_memory_mib", figures.peak_memory_mib},
                   {"backends", figures.backends},
                   {"flops", profile.flops},
                   {"peak_gflops", profile.peak_gflops}};
  if (profile.bandwidth > 0) {
    document["bandwidth_gb_per_s"] = profile.bandwidth;
    Json& kernels = document["kernels"] = Json::array();
    for (const KernelProfile& kernel : profile.kernels) kernels.push_back(json_of(kernel));
  }
  return document;
}

// The last run, in the Trace Event Format.
Json trace_of(const ModelProfile& profile) {
  const auto microseconds = [](uint64_t ns) { return static_cast<double>(ns) / 1e3; };
  Json events = Json::array();
  for (const KernelCall& call : profile.last_run) {
    const KernelProfile& kernel = profile.kernels[call.kernel];
    events.push_back({{"name", kernel.kernel},
                      {"cat", kernel.device.empty() ? "core" : kernel.device},
                      {"ph", "X"},
                      {"ts", microseconds(call.begin_ns - profile.last_run[0].begin_ns)},
                      {"dur", microseconds(call.end_ns - call.begin_ns)},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", {{"nodes", kernel.nodes}, {"ops", kernel.ops}}}});
  }
  return {{"traceEvents", events}, {"displayTimeUnit", "ns"}};
}

}  // namespace

int bench_command(const Options& options) {
  BenchFigures figures;
  std::optional<onnx::Model> file;
  figures.compile_ms = milliseconds_of([&] { file = onnx::Model::load(options.model); });
  file->require_supported();
  const LoadedModel loaded = with_all_inputs(*file, options);
  const auto& [model, inputs] = loaded;
  const Context context;
  ProgressBar bar("compiling");
  std::optional<onnx::Session> session;
  std::vector<Executable> executables;
  figures.compile_ms += milliseconds_of([&] {
    CompileOptions chosen = compile_options(context, options);
    chosen.progress = bar.callback();
    session.emplace(context, loaded.model, chosen);
    executables = session->prepare(Stream(options.threads), loaded.inputs);
  });
  bar.clear();
  note_backends(context, executables, options);
  time_runs(*session, inputs, options, figures);
  figures.peak_memory_mib = peak_memory_mib();
  figures.backends = onnx::devices_used(onnx::computed_places(executables));

  std::vector<Row> rows = {{"backends", joined(figures.backends)}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    rows.push_back(
        {"input", fmt::format("{} {} {}", model.inputs()[i].name, dtype_name(inputs[i].dtype()),
                              shape_text(inputs[i].shape()))});
  }
  rows.push_back({"load and compile", fmt::format("{:.1f} ms", figures.compile_ms)});
  rows.push_back({"first run", fmt::format("{:.3f} ms", figures.first_run_ms)});
  rows.push_back(
      {"median", fmt::format("{:.3f} ms ({}, from {:.3f} to {:.3f})", figures.median_ms,
                             counted(figures.runs, "run"), figures.min_ms, figures.max_ms)});
  rows.push_back({"peak memory", fmt::format("{:.0f} MiB", figures.peak_memory_mib)});
  print_table(rows);
  if (was_interrupted()) {
    print_note("The timing was interrupted: these are the runs so far, and no file is written.");
    finish_output();
    die_of_interruption();
  }
  stop_catching_interruptions();
  if (options.profile || !options.trace.empty() || !options.json.empty()) {
    Tensors outputs;
    const auto run = [&](const Stream& stream) { session->run(stream, loaded.inputs, outputs); };
    figures.profile = profile_of(run, options, figures);
  }
  if (!options.trace.empty()) write_json(options.trace, trace_of(figures.profile));
  if (!options.json.empty()) write_json(options.json, json_of(figures));
  if (options.profile) print_profile(figures.profile);
  return exit_success;
}

}  // namespace samewise::cli
