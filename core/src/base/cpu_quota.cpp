#include "base/cpu_quota.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <vector>

namespace samewise::core {
namespace {

using Fields = std::vector<std::string>;

Fields split_at(char separator, const std::string& text) {
  Fields fields(1);
  for (const char c : text) c == separator ? void(fields.emplace_back()) : void(fields.back() += c);
  return fields;
}

// None if the file cannot be read.
Fields lines_in(const std::string& path) {
  std::ifstream file(path);
  Fields lines;
  try {
    file.exceptions(std::ios::badbit);  // Else a failed allocation looks like EOF.
    for (std::string line; std::getline(file, line);) lines.push_back(line);
  } catch (const std::ios::failure&) {
    return {};
  }
  return lines;
}

bool lists_cpu(const std::string& controllers) {
  return std::ranges::count(split_at(',', controllers), "cpu") != 0;
}

// mountinfo writes a space as \040.
std::string without_octal_escapes(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    const long code = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

// From lines of "ID:CONTROLLERS:PATH". The line of v2 lists no controller.
std::optional<std::string> own_group(const Fields& groups, bool is_v2) {
  for (const std::string& line : groups) {
    const Fields fields = split_at(':', line);
    if (fields.size() >= 3 && (is_v2 ? fields[1].empty() : lists_cpu(fields[1]))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

// The group's path below the one that is mounted, which in a container is often the group itself.
std::optional<std::string> path_below(std::string mounted, const std::string& group) {
  if (mounted == "/") mounted.clear();
  if (group.starts_with("/..") || !(group + "/").starts_with(mounted + "/")) return std::nullopt;
  return group.substr(mounted.size());
}

// A group without a quota has "max" or -1 in its place.
std::optional<int64_t> quota_of_group(const std::string& folder, bool is_v2) {
  const auto first_line = [&](const char* name) {
    const Fields lines = lines_in(folder + name);
    return lines.empty() ? "" : lines[0];
  };
  const Fields numbers =
      is_v2 ? split_at(' ', first_line("/cpu.max"))
            : Fields{first_line("/cpu.cfs_quota_us"), first_line("/cpu.cfs_period_us")};
  const int64_t quota = std::strtoll(numbers.front().c_str(), nullptr, 10);
  const int64_t period = std::strtoll(numbers.back().c_str(), nullptr, 10);
  if (numbers.size() != 2 || quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::optional<int64_t> cpu_quota(const std::string& process) {
  const Fields groups = lines_in(process + "/cgroup");
  std::optional<int64_t> least;
  // "ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS"
  for (const std::string& line : lines_in(process + "/mountinfo")) {
    if (line.find(" - cgroup") == std::string::npos) continue;
    const Fields mount = split_at(' ', line);
    const bool is_v2 = line.find(" - cgroup2 ") != std::string::npos;
    if (mount.size() < 10 || !(is_v2 || lists_cpu(mount.back()))) continue;
    const auto group = own_group(groups, is_v2);
    const auto path = group ? path_below(without_octal_escapes(mount[3]), *group) : std::nullopt;
    if (!path) continue;
    std::string folder = without_octal_escapes(mount[4]);
    for (const std::string& name : split_at('/', *path)) {
      folder += "/" + name;
      const auto quota = quota_of_group(folder, is_v2);
      if (quota && (!least || *quota < *least)) least = quota;
    }
  }
  return least;
}

}  // namespace samewise::core
