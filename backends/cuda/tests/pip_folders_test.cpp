#include "real/pip_folders.hpp"

#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <fstream>

TEST_CASE(
    "pip's libraries are found beside a Python on the PATH, but never in the working folder") {
  namespace fs = std::filesystem;
  const fs::path prefix = fs::temp_directory_path() / ("samewise-pip-" + std::to_string(getpid()));
  const fs::path library = prefix / "lib/python3.12/site-packages/nvidia/made-up/library.so";
  fs::create_directories(library.parent_path());
  fs::create_directories(prefix / "bin");
  std::ofstream(library) << "";
  const std::string path = std::getenv("PATH");
  const auto found_with = [](const fs::path& entry) {
    setenv("PATH", ("/absent::" + entry.string()).c_str(), 1);
    return samewise::cuda::platform::files_of_pip("nvidia/made-up/library.so");
  };
  const std::vector<std::string> found = found_with(prefix / "bin");
  CHECK((found.size() == 1 && fs::equivalent(found[0], library)));
  CHECK(found_with(fs::relative(prefix / "bin")).empty());
  setenv("PATH", path.c_str(), 1);
  fs::remove_all(prefix);
}
