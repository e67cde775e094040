// An earlier report, whose findings no longer fail a run.
#pragma once

#include <array>
#include <map>

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// A finding that fails nothing is neither new nor known.
inline bool is_new(const Finding& f) { return !f.in_baseline && !passed(f.verdict); }

class Baseline {
 public:
  // Reads a JSON report. Each error names the file.
  explicit Baseline(const std::string& path);

  // Marks the results and findings that it has too, puts the new findings first, lists those that
  // are fixed, and adds a note.
  void apply(Report& report) const;
  // Takes all of that away again, but for the order.
  static void remove_from(Report& report);

 private:
  // The backend, op, type and cause id. A failure with no cause has its verdict in that place.
  using Key = std::array<std::string, 4>;

  static Key key_of(const Result& result);
  bool excuses(const Result& result) const;
  void apply_to_whole_runs(Report& report) const;
  bool has_same_inputs(const Report& report) const;
  std::vector<Finding> fixed_in(const Report& report) const;

  std::string path_;
  Report known_;
  // Places in the known results: by key, and by backend and case.
  std::multimap<Key, size_t> failures_;
  std::map<std::pair<std::string, std::string>, size_t> failed_cases_;
};

}  // namespace samewise::conformance
