#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>

// A temporary folder that is removed at the end.
struct ScratchFolder {
  ScratchFolder() : path(std::filesystem::temp_directory_path() / "samewise-XXXXXX") {
    if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("no temporary folder");
  }
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::string write(const std::string& name, std::string_view bytes) const {
    std::ofstream(path + "/" + name, std::ios::binary) << bytes;
    return path + "/" + name;
  }

  std::string path;
};
