// Running shards side by side in one process. A runner's cases are small, so a subject and the
// search for causes take turns on one core, however many threads each may use.
#pragma once

#include "conformance/driver/driver.hpp"

namespace samewise::conformance {

// How many copies of the subjects to run. Only built-in runners with their default device are known
// to be safe beside a copy of themselves.
uint32_t lane_count(const Request& request, const Recipes& recipes);

using SuiteRun = std::function<void(const Judge&, Subjects&, Recipes, Report&, const Progress&)>;

// Gives each lane a shard of the recipes, and joins their reports. The first lane has these
// subjects, runs on this thread, and stands for all in the progress.
void run_in_lanes(const Context& context, const Request& request, const Judge& judge,
                  Subjects& subjects, const Recipes& recipes, Report& report, const SuiteRun& run);

}  // namespace samewise::conformance
