#include "real/pip_folders.hpp"

#include <dlfcn.h>

#include <cerrno>
#include <filesystem>
#include <sstream>

namespace samewise::cuda::platform {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> python_prefixes() {
  std::vector<fs::path> prefixes = {fs::path(program_invocation_name).parent_path() / ".."};
  const auto variable = [](const char* name) {
    const char* value = secure_getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  std::istringstream path(variable("PATH"));
  for (std::string entry; std::getline(path, entry, ':');) {
    prefixes.push_back(fs::path(entry) / "..");
  }
  prefixes.push_back(fs::path(variable("HOME")) / ".local");
  // Code is never loaded from wherever the process happens to be.
  std::erase_if(prefixes, [](const fs::path& prefix) { return prefix.is_relative(); });
  return prefixes;
}

}  // namespace

std::vector<std::string> files_of_pip(const std::string& relative) {
  std::vector<std::string> files;
  std::error_code ignored;
  const auto look_in = [&](const fs::path& folder) {
    const bool is_site =
        folder.filename() == "site-packages" || folder.filename() == "dist-packages";
    if (is_site && fs::exists(folder / relative, ignored)) files.push_back(folder / relative);
  };
  if (Dl_info plugin{}; dladdr(reinterpret_cast<void*>(&files_of_pip), &plugin) != 0) {
    fs::path folder;
    for (const fs::path& part : fs::absolute(plugin.dli_fname, ignored)) look_in(folder /= part);
  }
  for (const fs::path& prefix : python_prefixes()) {
    for (const fs::path& entry : fs::directory_iterator(prefix / "lib", ignored)) {
      if (!entry.filename().string().starts_with("python3")) continue;
      look_in(entry / "site-packages");
      look_in(entry / "dist-packages");
    }
  }
  return files;
}

}  // namespace samewise::cuda::platform
