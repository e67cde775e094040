// Where a repaired model may be written.
#include <fmt/format.h>

#include <filesystem>
#include <samewise/cpp/files.hpp>

#include "conformance/conversion/repair/repair.hpp"

namespace samewise::conformance::conversion {
namespace {

void refuse_files_of(const onnx::Model& model, const char* role, const std::string& path) {
  const auto refuse = [&](const std::filesystem::path& input, const char* part) {
    std::error_code missing;
    if (!std::filesystem::equivalent(path, input, missing)) return;
    throw Error(
        SW_INVALID_ARGUMENT,
        fmt::format("the repair would overwrite {}the {} model; give it another path", part, role));
  };
  const std::filesystem::path file = model.label();
  refuse(file, "");
  for (const auto& [location, bytes] : model.files()) {
    if (!location.empty()) refuse(file.parent_path() / location, "the external data of ");
  }
}

// A file that is not committed leaves no trace.
void try_opening(const std::string& path) {
  std::error_code missing;
  // A pipe would wait for its reader.
  if (std::filesystem::is_other(path, missing)) return;
  sw_output_file* file = nullptr;
  check(sw_output_file_open(samewise::detail::c_path(path), &file));
  sw_output_file_release(file);
}

}  // namespace

void check_repair_path(const std::string& path, const onnx::Model& original,
                       const onnx::Model& converted) {
  samewise::detail::within(path, [&] {
    refuse_files_of(original, "original", path);
    refuse_files_of(converted, "converted", path);
    try_opening(path);
  });
}

}  // namespace samewise::conformance::conversion
