#include "json_files.hpp"

#include <nlohmann/json.hpp>
#include <samewise/onnx/files.hpp>

namespace samewise::cli {
namespace {

using Json = nlohmann::ordered_json;

// A path need not be UTF-8.
void write_document(const std::string& path, const Json& document) {
  onnx::write_file(path, document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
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

}  // namespace

void write_json(const std::string& path, const std::vector<conformance::PluginListing>& backends) {
  Json list = Json::array();
  for (const conformance::PluginListing& backend : backends) {
    list.push_back({{"name", backend.name},
                    {"available", backend.reason.empty()},
                    {"reason", backend.reason.empty() ? Json() : Json(backend.reason)},
                    {"version", backend.version},
                    {"path", backend.path},
                    {"devices", backend.devices},
                    {"default", backend.is_default()}});
  }
  write_document(path, {{"backends", list}});
}

void write_json(const std::string& path, const BenchFigures& figures) {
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
  write_document(path, document);
}

void write_trace(const std::string& path, const ModelProfile& profile) {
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
  write_document(path, {{"traceEvents", events}, {"displayTimeUnit", "ns"}});
}

}  // namespace samewise::cli
