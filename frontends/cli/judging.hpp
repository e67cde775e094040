// What `conform` and `diff` share: their subjects, and their reports.
#pragma once

#include "commands.hpp"
#include "conformance/reports/baseline.hpp"

namespace samewise::cli {

using Subjects = std::vector<std::unique_ptr<conformance::Subject>>;

// Those of --backends, or every available plugin. Throws if one is unavailable.
Subjects open_subjects(const Context& context, const Options& options);

class Reporter {
 public:
  // Reads the baseline and looks at the paths now, so that a slip does not cost a whole run.
  explicit Reporter(const Options& options);

  // Shows the report, writes the files that were asked for, and gives the exit status.
  int finish();

  conformance::Report report;

 private:
  const Options& options_;
  std::optional<conformance::Baseline> baseline_;
};

}  // namespace samewise::cli
