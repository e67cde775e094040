#include "conformance/subjects/runners/runner_name.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "conformance/subjects/workers/worker.hpp"

namespace samewise::conformance {
namespace {

bool is_key(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
  });
}

bool starts_option(std::string_view text) {
  const size_t equals = text.find('=');
  return equals != text.npos && is_key(text.substr(0, equals));
}

// The entry without its options. Empty if it names no runner.
std::string runner_in(const std::string& entry) {
  std::string word = entry.substr(0, entry.find(':'));
  if (is_key(word) && access(worker_file("runners/" + word + "_runner.py").c_str(), F_OK) == 0) {
    return word;
  }
  const size_t end = (entry + ":").find(".py:");
  return end == entry.npos ? "" : entry.substr(0, end + 3);
}

}  // namespace

bool names_runner(const std::string& entry) { return !runner_in(entry).empty(); }

RunnerName RunnerName::parse(const std::string& entry) {
  const auto mistake = [&](const std::string& what) {
    return Error(SW_INVALID_ARGUMENT, fmt::format("backend \"{}\": {}", entry, what));
  };
  RunnerName name{runner_in(entry)};
  for (std::string_view rest = std::string_view(entry).substr(name.runner.size()); !rest.empty();) {
    rest.remove_prefix(1);
    size_t end = rest.find(':');
    while (end != rest.npos && !starts_option(rest.substr(end + 1))) end = rest.find(':', end + 1);
    const std::string_view option = rest.substr(0, end);
    rest.remove_prefix(option.size());
    const size_t equals = option.find('=');
    if (!starts_option(option) || equals + 1 == option.size()) {
      throw mistake(fmt::format("the option \"{}\" is not KEY=VALUE", option));
    }
    const std::string key(option.substr(0, equals));
    if (!name.options.emplace(key, option.substr(equals + 1)).second) {
      throw mistake(fmt::format("it has the option \"{}\" twice", key));
    }
  }
  if (auto python = name.options.extract("python")) name.python = python.mapped();
  if (auto label = name.options.extract("name")) name.label = label.mapped();
  return name;
}

}  // namespace samewise::conformance
