// What `conform`, `diff` and `merge` share: their flags, Ctrl-C, and their reports.
#pragma once

#include "commands.hpp"
#include "conformance/driver/driver.hpp"
#include "terminal.hpp"

namespace samewise::cli {

// From now on SIGINT and SIGTERM interrupt the request's work, instead of ending the process.
conformance::Request start_request(const Options& options, ProgressBar& bar);

// Shows the report, writes the files that were asked for, and gives the exit status. If a signal
// interrupted the work, it then ends the process.
int write_reports(const conformance::Report& report, const Options& options);

}  // namespace samewise::cli
