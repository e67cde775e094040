// Loading a plugin's file. This is the one file that includes Boost.DLL.
#include <dlfcn.h>
#include <link.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <cstring>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "memory/file.hpp"
#include "plugins/backend.hpp"

namespace samewise::core {
namespace {

// The dynamic loader maps segments without a look at the file's size, and then dies of SIGBUS.
void check_is_whole_library(const std::string& path) {
  const File file(path);
  const auto bytes = file.bytes();
  ElfW(Ehdr) header{};
  if (bytes.size() < SELFMAG || std::memcmp(bytes.data(), ELFMAG, SELFMAG) != 0) {
    invalid(path, " is no shared library");
  }
  const auto need_bytes = [&](uint64_t offset, uint64_t size) {
    if (offset > bytes.size() || size > bytes.size() - offset) {
      invalid(path, " is a shared library that was cut short");
    }
    return bytes.data() + offset;
  };
  std::memcpy(&header, need_bytes(0, sizeof header), sizeof header);
  if (header.e_phentsize != sizeof(ElfW(Phdr))) return;  // The loader's own message is clear.
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    std::memcpy(&segment, need_bytes(header.e_phoff + i * sizeof segment, sizeof segment),
                sizeof segment);
    if (segment.p_type == PT_LOAD) need_bytes(segment.p_offset, segment.p_filesz);
  }
}

// The loader says what went wrong, but not what to do.
const char* advice_for(const std::string& cause) {
  const auto says = [&](const char* words) { return cause.find(words) != std::string::npos; };
  if (says("cannot open shared object")) {
    return "; install that library, or put its folder in the plugin's rpath";
  }
  if (says("undefined symbol")) return "; link the plugin with the library that defines it";
  if (says("version `")) return "; the plugin was built against a newer release of that library";
  return "";
}

}  // namespace

PluginEntry load_plugin_file(const std::string& path) {
  namespace dll = boost::dll;
  check_is_whole_library(path);
  bind_openmp();
  // Binding now finds a missing symbol before a run does. Unloading a library that has run an
  // OpenMP region crashes, so none is ever unloaded.
  const auto mode = dll::load_mode::rtld_now | dll::load_mode::rtld_local |
                    static_cast<dll::load_mode::type>(RTLD_NODELETE);
  std::error_code error;
  const dll::shared_library library(std::filesystem::path(path), error, mode);
  if (error) {
    const char* cause = dlerror();
    const std::string text = cause != nullptr ? cause : error.message();
    invalid(path, " cannot be loaded: ", text, advice_for(text));
  }
  if (!library.has("sw_plugin_entry")) {
    invalid(path, " is a shared library, but no plugin: it does not export sw_plugin_entry");
  }
  return &library.get<const sw_plugin*(const sw_host*)>("sw_plugin_entry");
}

std::string library_folder() {
  static const char here = 0;
  return std::filesystem::absolute(boost::dll::symbol_location(here)).parent_path();
}

}  // namespace samewise::core
