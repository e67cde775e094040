// Where a repaired model may be written.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <samewise/cpp/files.hpp>

#include "conformance/conversion/repair/repair.hpp"

namespace samewise::conformance::conversion {
namespace {

bool has_content(const std::string& path, const Constant& content) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return false;
  const Tensor bytes = content.read();
  if (std::filesystem::file_size(path, missing) != static_cast<uint64_t>(bytes.bytes()))
    return false;
  std::ifstream file(path, std::ios::binary);
  const auto* first = static_cast<const char*>(bytes.data());
  return std::equal(first, first + bytes.bytes(), std::istreambuf_iterator<char>(file),
                    std::istreambuf_iterator<char>());
}

void refuse_files_of(const onnx::Model& model, const char* role, const std::string& path,
                     bool is_written_back) {
  const auto refuse = [&](const std::string& location) {
    throw Error(SW_INVALID_ARGUMENT,
                fmt::format("the repair would overwrite {}the {} model; give it another path",
                            location.empty() ? "" : "the external data of ", role));
  };
  const std::filesystem::path file = model.label();
  std::error_code missing;
  if (std::filesystem::equivalent(path, file, missing)) refuse("");
  // After a change of folder or a rename, or if the model came as bytes, its label leads nowhere.
  const bool is_at_label = model.is_file();
  for (const auto& [location, bytes] : model.files()) {
    if (!location.empty() &&
        std::filesystem::equivalent(path, file.parent_path() / location, missing))
      refuse(location);
    if (!is_at_label && !is_written_back && has_content(path, bytes)) refuse(location);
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
                       const onnx::Model& converted, bool is_changed) {
  samewise::detail::within(path, [&] {
    // An earlier run may have written that very file.
    const bool is_written_back = !is_changed && converted.files().size() == 1 &&
                                 !converted.is_file() &&
                                 has_content(path, converted.files().at(""));
    refuse_files_of(original, "original", path, is_written_back);
    refuse_files_of(converted, "converted", path, is_written_back);
    try_opening(path);
  });
}

}  // namespace samewise::conformance::conversion
