// The commands, and the flags as main.cpp has parsed and checked them.
#pragma once

#include <samewise/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace samewise::cli {

enum ExitStatus : int {
  exit_success = 0,
  exit_fault = 1,     // A subject drifts, fails, crashes or hangs; or outputs differ.
  exit_bad_input = 2  // Also bad usage, an unavailable backend, and a run that compared nothing.
};

struct Options {
  std::vector<std::string> backends;
  uint32_t threads = 0;  // 0: every core.
  uint64_t seed = 0;
  sw_allow allow = 0;
  std::string json;

  // For the commands that take a model.
  std::string model;
  std::vector<std::string> inputs;
  std::map<std::string, int64_t> dims;

  // For the commands that judge.
  std::optional<double> timeout;
  bool strict = false;
  std::string junit;
  std::string html;
  std::string baseline;
  std::string repro;
  bool all = false;

  // diff
  std::string converted;
  std::string fix;
  uint32_t samples = 0;  // 0: as many as --input gives.
  std::optional<double> tolerance;
  bool include_data = false;

  // conform
  std::string level = "quick";
  std::vector<std::string> ops;
  std::string case_id;
  std::string shard;
  bool list = false;

  std::vector<std::string> reports;  // merge, findings

  std::string output;  // run
  uint32_t runs = 0;   // bench; 0: as many as fit in a few seconds.
  bool profile = false;
  std::string trace;
  std::string op;       // ops; or a model
  std::string cause;    // causes
  std::string project;  // new
  bool markdown = false;
};

// Each gives its exit status, or throws.
int backends_command(const Options& options);
int bench_command(const Options& options);
int causes_command(const Options& options);
int conform_command(const Options& options);
int diff_command(const Options& options);
int explain_command(const Options& options);
int findings_command(const Options& options);
int merge_command(const Options& options);
int new_command(const Options& options);
int ops_command(const Options& options);
int run_command(const Options& options);

}  // namespace samewise::cli
