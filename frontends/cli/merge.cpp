// samewise merge
#include "conformance/driver/shards.hpp"
#include "conformance/reports/json_reader.hpp"
#include "reporting.hpp"

namespace samewise::cli {

int merge_command(const Options& options) {
  std::vector<conformance::LabelledReport> parts;
  parts.reserve(options.reports.size());
  for (const std::string& path : options.reports) {
    parts.push_back({path, conformance::read_report(path)});
  }
  return write_reports(merge(std::move(parts), options.strict, options.baseline), options);
}

}  // namespace samewise::cli
