#include "report_paths.hpp"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <samewise/onnx/files.hpp>

#include "conformance/reports/repro.hpp"
#include "conformance/subjects/runners/runner_name.hpp"

namespace samewise::cli {
namespace {

// A pipe or a device is written in place.
bool is_stream(const std::string& file) {
  std::error_code ignored;
  return file == "/dev/stdout" || file == "/dev/stderr" || std::filesystem::is_other(file, ignored);
}

void need_writable_folder(const std::string& file) {
  if (is_stream(file)) return;
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) {
    throw Error(SW_IO_ERROR, "cannot write " + file + ": it is a folder");
  }
  const size_t slash = file.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : file.substr(0, slash + 1);
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw Error(SW_IO_ERROR, "cannot write " + file + ": " + std::strerror(errno));
  }
}

// Also if it does not exist yet, or one of the paths leads through a link.
bool are_one_file(const std::string& a, const std::string& b) {
  using conformance::real_path;
  if (is_stream(a) || is_stream(b)) return a == b;
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored) ||
         (!real_path(a).empty() && real_path(a) == real_path(b));
}

std::vector<std::string> output_files(const Options& options) {
  std::vector<std::string> files = {options.json,  options.junit,  options.html,
                                    options.trace, options.output, options.fix};
  std::erase(files, "");
  return files;
}

}  // namespace

void protect_input(const Options& options, const std::string& file, const std::string& role) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return;
  conformance::keep_repros_off(file, options.repro);
  for (const std::string& output : output_files(options)) {
    if (!are_one_file(output, file)) continue;
    throw Error(SW_INVALID_ARGUMENT, "writing " + output + " would overwrite " + role + " " + file);
  }
}

void protect_weights(const Options& options, const onnx::Model& model) {
  for (const auto& [location, bytes] : model.files()) {
    const auto path = std::filesystem::path(model.label()).parent_path() / location;
    protect_input(options, path, "the model's weights");
  }
}

void check_output_paths(const Options& options) {
  const std::vector<std::string> files = output_files(options);
  for (auto file = files.begin(); file != files.end(); ++file) {
    need_writable_folder(*file);
    conformance::keep_repros_off(*file, options.repro);
    const auto is_same = [&](const std::string& other) { return are_one_file(*file, other); };
    if (std::any_of(files.begin(), file, is_same) || is_same(options.repro)) {
      throw Error(
          SW_INVALID_ARGUMENT,
          (are_one_file(*file, options.fix) ? "the fixed model and a report" : "two reports") +
              (" would go to " + *file));
    }
  }
  protect_input(options, options.model, "the model");
  protect_input(options, options.converted, "the converted model");
  protect_input(options, options.baseline, "the baseline");
  for (const std::string& report : options.reports) protect_input(options, report, "the report");
  for (const std::string& name : options.backends) {
    const bool is_path = name.find_first_of("./") != name.npos;
    if (!is_path) continue;
    const bool is_runner = conformance::names_runner(name);
    protect_input(options, is_runner ? conformance::RunnerName::parse(name).runner : name,
                  "the backend");
  }
}

// A path need not be UTF-8.
void write_json(const std::string& path, const Json& document) {
  onnx::write_file(path, document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace samewise::cli
