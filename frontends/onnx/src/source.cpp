#include <samewise/onnx/source.hpp>

namespace samewise::onnx {
namespace {

std::vector<std::string_view> split_at(std::string_view text, std::string_view mark) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(mark)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + mark.size());
  }
  parts.push_back(text);
  return parts;
}

// The items of a list of strings as Python prints it.
std::vector<std::string_view> python_strings(std::string_view list) {
  if (list.size() < 4 || !list.starts_with("['") || !list.ends_with("']")) return {};
  return split_at(list.substr(2, list.size() - 4), "', '");
}

// A user's own folder may be called "torch" too.
bool is_pytorchs_file(const std::string& path) {
  constexpr std::string_view marks[] = {
      "-packages/torch/", "/torch/nn/",    "/torch/fx/", "/torch/export/",       "/torch/onnx/",
      "/torch/utils/_",   "/torch/ao/nn/", "/torch/_",   "/torch/functional.py", "<eval_with_key>"};
  return std::ranges::any_of(
      marks, [&](std::string_view mark) { return path.find(mark) != std::string::npos; });
}

// Each frame is `File "PATH", line N, in NAME`, and then its code if Python could read that.
std::string innermost_user_line(std::string_view stack_trace) {
  constexpr std::string_view opening = "File \"";
  constexpr std::string_view closing = "\", line ";
  std::string found;
  bool wants_code = false;
  for (std::string_view line : split_at(stack_trace, "\n")) {
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    line = line.substr(0, line.find_last_not_of(" \r") + 1);
    const size_t end = line.rfind(closing);
    if (!line.starts_with(opening) || end == std::string_view::npos || end < opening.size()) {
      if (wants_code && !line.empty()) found += ": " + std::string(line);
      wants_code = false;
      continue;
    }
    std::string path(line.substr(opening.size(), end - opening.size()));
    std::ranges::replace(path, '\\', '/');
    wants_code = !is_pytorchs_file(path);
    if (!wants_code) continue;
    const std::string_view rest = line.substr(end + closing.size());
    found = path.substr(path.rfind('/') + 1) + ":" + std::string(rest.substr(0, rest.find(',')));
  }
  return found;
}

// An item of a Sequential repeats its container's name: "/layer1/layer1.0/conv1/Conv".
std::string module_in_name(std::string_view name) {
  if (!name.starts_with('/')) return {};
  std::vector<std::string_view> scopes = split_at(name.substr(1), "/");
  scopes.pop_back();
  std::string path;
  std::string previous;
  for (const std::string_view scope : scopes) {
    if (!previous.empty() && scope.starts_with(previous + ".")) {
      path += scope.substr(previous.size());
    } else {
      path += (path.empty() ? "" : ".") + std::string(scope);
    }
    previous = scope;
  }
  return path;
}

}  // namespace

NodeSource source_of(const Node& node) {
  const auto entry = [&](const std::string& key) {
    const auto found = node.metadata.find("pkg.torch.onnx." + key);
    return found == node.metadata.end() ? std::string_view() : std::string_view(found->second);
  };
  // Both lists end with the ATen node, after the modules around it.
  const std::vector<std::string_view> scopes = python_strings(entry("name_scopes"));
  const std::vector<std::string_view> classes = python_strings(entry("class_hierarchy"));
  return {scopes.size() > 1 ? std::string(scopes[scopes.size() - 2]) : module_in_name(node.name),
          innermost_user_line(entry("stack_trace")),
          classes.empty() ? std::string() : std::string(classes.back())};
}

}  // namespace samewise::onnx
