// The CPU time that Linux's control groups allow this process, as in a container.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace samewise::core {

// In cores, rounded up: the least quota of the process's groups and their parents, in cgroup v1 and
// v2. `process` is the process's folder in /proc.
std::optional<int64_t> cpu_quota(const std::string& process = "/proc/self");

}  // namespace samewise::core
