#include "report_paths.hpp"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <samewise/cpp/error.hpp>
#include <set>

namespace samewise::cli {
namespace {

void need_writable_folder(const std::string& file) {
  std::error_code ignored;
  // A pipe or a device is written in place.
  if (file == "/dev/stdout" || file == "/dev/stderr" || std::filesystem::is_other(file, ignored)) {
    return;
  }
  if (std::filesystem::is_directory(file, ignored)) {
    throw Error(SW_IO_ERROR, "cannot write " + file + ": it is a folder");
  }
  const size_t slash = file.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : file.substr(0, slash + 1);
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw Error(SW_IO_ERROR, "cannot write " + file + ": " + std::strerror(errno));
  }
}

}  // namespace

void check_report_paths(const Options& options) {
  std::set<std::string> files;
  for (const std::string& file : {options.json, options.junit, options.html, options.trace}) {
    if (file.empty()) continue;
    need_writable_folder(file);
    if (!files.insert(file).second)
      throw Error(SW_INVALID_ARGUMENT, "two reports would go to " + file);
    std::error_code is_missing;
    if (std::filesystem::equivalent(file, options.model, is_missing))
      throw Error(SW_INVALID_ARGUMENT, "a report would overwrite the model " + file);
  }
}

}  // namespace samewise::cli
