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

}  // namespace

void write_json(const std::string& path, const std::vector<BackendListing>& backends) {
  Json list = Json::array();
  for (const BackendListing& backend : backends) {
    list.push_back({{"name", backend.name},
                    {"available", backend.reason.empty()},
                    {"reason", backend.reason.empty() ? Json() : Json(backend.reason)},
                    {"version", backend.version},
                    {"path", backend.path},
                    {"devices", backend.devices},
                    {"default", backend.is_default}});
  }
  write_document(path, {{"backends", list}});
}

void write_json(const std::string& path, const BenchFigures& figures) {
  write_document(path, {{"compile_ms", figures.compile_ms},
                        {"median_ms", figures.median_ms},
                        {"min_ms", figures.min_ms},
                        {"max_ms", figures.max_ms},
                        {"first_run_ms", figures.first_run_ms},
                        {"runs", figures.runs},
                        {"peak_memory_mib", figures.peak_memory_mib},
                        {"backends", figures.backends}});
}

}  // namespace samewise::cli
