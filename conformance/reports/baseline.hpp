// An earlier report, whose findings no longer fail a run.
#pragma once

#include <array>
#include <map>

#include "conformance/report.hpp"

namespace samewise::conformance {

class Baseline {
 public:
  // Reads a JSON report. Each error names the file.
  explicit Baseline(const std::string& path);

  // Marks the results and findings that it has too, puts the new findings first, and adds a note.
  void apply(Report& report) const;
  // Takes the marks and the note away again.
  static void remove_from(Report& report);

 private:
  // The backend, op, type and cause id. A failure with no cause has its verdict in that place.
  using Key = std::array<std::string, 4>;

  std::string path_;
  std::map<Key, bool> keys_;  // False if it was only `open`, which excuses nothing worse.
};

}  // namespace samewise::conformance
