// samewise new
#include <fmt/format.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <samewise/onnx/files.hpp>

#include "commands.hpp"
#include "conformance/subjects/runners/runner_name.hpp"
#include "conformance/subjects/workers/listing.hpp"
#include "conformance/subjects/workers/worker.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

namespace fs = std::filesystem;

// It must do for a backend, a CMake target and a Python distribution.
bool is_project_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  return !name.empty() && name.size() <= 64 && is_plain(name.front()) && is_plain(name.back()) &&
         std::ranges::all_of(name, [&](char c) { return is_plain(c) || c == '_' || c == '-'; });
}

void check_project_name(const std::string& name) {
  const auto reject = [&](const std::string& why) {
    throw Error(SW_INVALID_ARGUMENT, fmt::format("cannot make the backend \"{}\": {}", name, why));
  };
  if (!is_project_name(name)) {
    reject("a name has up to 64 letters, digits, '_' and '-', and no '_' or '-' at either end");
  }
  if (conformance::names_runner(name)) reject("a runner has that name");
  std::error_code unreadable;
  if (fs::exists(fs::symlink_status(name, unreadable))) reject("./" + name + " already exists");
  for (const conformance::PluginListing& plugin : conformance::plugin_files()) {
    if (plugin.name == name) reject(plugin.path + " has that name");
  }
}

// For use inside CMake's double quotes.
std::string cmake_escaped(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("\\\"$;").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string expand_template(const fs::path& file, const std::string& name) {
  const fs::path package = fs::weakly_canonical(conformance::worker_file("../cmake/samewise"));
  const File source(file);
  std::string text(reinterpret_cast<const char*>(source.bytes().data()), source.bytes().size());
  boost::replace_all(text, "@NAME@", name);
  boost::replace_all(text, "@IDENTIFIER@", boost::replace_all_copy(name, "-", "_"));
  boost::replace_all(text, "@PACKAGE_FOLDER@", cmake_escaped(package));
  return text;
}

// The folder appears whole, or not at all.
void write_project(const std::string& name) {
  const fs::path draft = fmt::format(".{}.{}", name, getpid());
  std::error_code problem;
  if (!fs::create_directory(draft, problem)) {
    throw Error(SW_IO_ERROR, fmt::format("cannot make ./{}: {}", name,
                                         problem ? problem.message() : "its draft is in the way"));
  }
  try {
    for (const fs::path& file : fs::directory_iterator(conformance::worker_file("template"))) {
      onnx::write_file(draft / (file.extension() == ".in" ? file.stem() : file.filename()),
                       expand_template(file, name));
    }
    fs::rename(draft, name);
  } catch (...) {
    fs::remove_all(draft, problem);
    throw;
  }
}

}  // namespace

int new_command(const Options& options) {
  check_project_name(options.project);
  write_project(options.project);
  print_line(fmt::format(
      "Wrote ./{0}. The backend is {0}/backend.c. Build it, judge it, and see what to add:\n"
      "  cd {0}\n"
      "  cmake -B build && cmake --build build\n"
      "  samewise conform --backends build/libsamewise_{0}.so\n"
      "  samewise ops --backends build/libsamewise_{0}.so",
      options.project));
  return exit_success;
}

}  // namespace samewise::cli
