// The JSON files of `backends` and `bench`. The library is slow to compile, so it is in one file.
#pragma once

#include <string>
#include <vector>

#include "conformance/subjects/workers/listing.hpp"
#include "profile.hpp"

namespace samewise::cli {

struct BenchFigures {
  std::vector<std::string> backends;
  double compile_ms = 0;  // Loading the model and the backends included.
  double first_run_ms = 0;
  double median_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  size_t runs = 0;
  double peak_memory_mib = 0;
  ModelProfile profile;
};

void write_json(const std::string& path, const std::vector<conformance::PluginListing>& backends);
void write_json(const std::string& path, const BenchFigures& figures);
// The last run, in the Trace Event Format.
void write_trace(const std::string& path, const ModelProfile& profile);

}  // namespace samewise::cli
