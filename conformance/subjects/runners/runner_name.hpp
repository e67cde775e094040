// An entry of --backends that names a runner, such as "onnxruntime:level=basic:python=old/python".
#pragma once

#include <map>
#include <string>

namespace samewise::conformance {

// Whether it starts with a built-in runner or optimiser, or with the path of a .py file.
bool names_runner(const std::string& entry);

struct RunnerName {
  std::string runner;       // A built-in one, or a path.
  std::string python = {};  // These two options are the suite's own,
  std::string label = {};   // and this one is spelt "name".
  std::map<std::string, std::string> options = {};

  // A colon starts an option only before "KEY=", so a value may hold others, as "AUTO:GPU" does.
  // Throws if an option is malformed or repeated.
  static RunnerName parse(const std::string& entry);
};

}  // namespace samewise::conformance
