// samewise merge
#include "conformance/driver/shards.hpp"
#include "conformance/reports/baseline.hpp"
#include "conformance/reports/json_reader.hpp"
#include "reporting.hpp"

namespace samewise::cli {

int merge_command(const Options& options) {
  std::vector<conformance::LabelledReport> parts;
  parts.reserve(options.reports.size());
  for (const std::string& path : options.reports) {
    parts.push_back({path, conformance::read_report(path)});
  }
  conformance::Report report = merge(std::move(parts));
  report.strict = report.strict || options.strict;
  if (!options.baseline.empty()) conformance::Baseline(options.baseline).apply(report);
  return write_reports(report, options);
}

}  // namespace samewise::cli
