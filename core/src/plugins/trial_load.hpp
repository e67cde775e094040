// Loading a plugin in another process first, so that one that crashes there is only unavailable.
#pragma once

#include <string>

namespace samewise::core {

// How long a plugin that the user did not name may take to load.
inline constexpr int unnamed_load_seconds = 10;

// Why the plugin's file must not be loaded, or nothing. With 0 `seconds` there is no time limit.
// Samewise's own plugins are not tried, so they cost no time.
std::string trial_load_failure(const std::string& path, int seconds);

}  // namespace samewise::core
