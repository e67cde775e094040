#include "conformance/cases/onnx/recipes.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "conformance/cases/onnx/contexts.hpp"
#include "conformance/cases/onnx/draft.hpp"
#include "conformance/cases/onnx/embedded_files.hpp"
#include "conformance/cases/onnx/generator.hpp"
#include "conformance/cases/onnx/model.hpp"

namespace samewise::conformance {
namespace onnx_text {
namespace {

// The text of each, by name.
std::map<std::string, std::string> case_files() {
  std::map<std::string, std::string> files;
  const char* folder = std::getenv("SAMEWISE_CASES");
  if (folder == nullptr || *folder == 0) {
    for (const EmbeddedFile* file = embedded_files; file->name != nullptr; ++file) {
      files[file->name] = file->text;
    }
    return files;
  }
  std::error_code problem;
  for (const auto& item : std::filesystem::recursive_directory_iterator(folder, problem)) {
    const std::filesystem::path& path = item.path();
    if (path.extension() != ".txt" || path.filename() == "CMakeLists.txt") continue;
    const std::ifstream file(path);
    if (!file) refuse("{} cannot be read", path.string());
    files[path.string()] = (std::ostringstream() << file.rdbuf()).str();
  }
  if (problem) refuse("SAMEWISE_CASES names \"{}\": {}", folder, problem.message());
  return files;
}

// Whether a node of the text, or of a subgraph in it, is of an op that one of the names means.
bool holds_op(std::string_view text, const Names& names) {
  for (size_t start = text.find('='); start != std::string_view::npos; start = text.find('=')) {
    text.remove_prefix(start + 1);
    const std::string op = trimmed(text.substr(0, text.find_first_of("(<=\n")));
    if (std::ranges::any_of(names, [&](const auto& name) { return names_onnx_op(name, op); })) {
      return true;
    }
  }
  return false;
}

// The third part of an id names a pattern, or an op and its version.
bool may_have_id(const Entry& entry, const Names& parts) {
  if (parts.empty()) return true;
  if (parts[0] != (entry.is_seed() ? "onnx" : "pattern")) return false;
  if (parts.size() < 3) return true;
  return entry.is_seed() ? parts[2].starts_with(entry.op() + "-") : parts[2] == entry.name;
}

Recipe recipe_for(Variant variant) {
  Recipe recipe{.id = variant.id,
                .dtype = type_named(variant, "T").dtype,
                .level = variant.level,
                .for_runners_only = !variant.entry->is_for_plugins || variant.is_mix};
  recipe.fill = [variant = std::move(variant)](Case& c, Random& random, int64_t) {
    try {
      Case made = case_for(variant, random);
      made.id = c.id;
      made.dtype = c.dtype;
      made.as_deployed = true;
      c = std::move(made);
    } catch (const Error& error) {
      throw InvalidCase(fmt::format("{} ({}): {}", c.id, variant.entry->where, error.message()),
                        variant.is_written);
    }
  };
  return recipe;
}

bool is_valid_model(const Variant& variant) {
  return recipe_for(variant).build_if_valid(0).has_value();
}

void add_recipes(Entry entry, const OnnxFilter& filter, Recipes& recipes) {
  const auto means_op = [&](const std::string& name) { return names_onnx_op(name, entry.op()); };
  const bool is_whole = filter.names.empty() ||
                        has(filter.names, entry.is_seed() ? "onnx" : "pattern") ||
                        (entry.is_seed() && std::ranges::any_of(filter.names, means_op));
  if (!is_whole && (entry.is_seed() || filter.names == Names{"onnx"})) return;
  const auto complete =
      std::make_shared<const Entry>(with_contexts(with_generated_choices(std::move(entry))));
  const auto holds_named_op = [&](const Variant& variant) {
    return std::ranges::any_of(complete->lines, [&](const Line& line) {
      return variant.meets(line.conditions) &&
             holds_op(substituted(variant, line.text), filter.names);
    });
  };
  for (Variant& variant : variants_of(complete, filter.level, is_valid_model)) {
    if (variant.is_mix && !filter.has_runner) continue;
    if (is_whole || holds_named_op(variant)) recipes.push_back(recipe_for(std::move(variant)));
  }
}

}  // namespace
}  // namespace onnx_text

bool names_onnx_op(std::string_view name, std::string_view op) {
  return name == op || name == op.substr(op.rfind('.') + 1);
}

Recipes onnx_recipes(const OnnxFilter& filter) {
  using namespace onnx_text;
  const Names id_parts = items(filter.id, "/");
  Recipes recipes;
  for (const auto& [name, text] : case_files()) {
    // At `quick`, only a file that says so has anything for plugins.
    const bool is_quick = filter.level == Level::quick;
    if (!filter.has_runner && is_quick && text.find("plugins") == std::string::npos) continue;
    for (Entry& entry : parse_entries(name, text)) {
      if (entry.level > filter.level || !may_have_id(entry, id_parts)) continue;
      entry.is_for_plugins = entry.is_for_plugins || (!entry.is_seed() && !is_quick);
      if (!filter.has_runner && !entry.is_for_plugins) continue;
      const std::string where = entry.where;
      detail::within(where, [&] { add_recipes(std::move(entry), filter, recipes); });
    }
  }
  return recipes;
}

}  // namespace samewise::conformance
