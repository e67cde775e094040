// The files that a command writes at its end.
#pragma once

#include "commands.hpp"

namespace samewise::cli {

// Throws now if a report could not be written later, or would replace the model.
void check_report_paths(const Options& options);

}  // namespace samewise::cli
