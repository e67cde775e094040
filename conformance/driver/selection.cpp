#include "conformance/driver/selection.hpp"

#include <fmt/format.h>

namespace samewise::conformance {

std::string family_of(const std::string& id) { return id.substr(0, id.find('/')); }

Recipes select_recipes(const Selection& selection) {
  const std::string& id = selection.case_id;
  Recipes recipes = all_recipes(id.empty() ? selection.level : Level::exhaustive);
  const auto is_of = [](const Recipe& recipe, const std::string& name) {
    if (family_of(recipe.id) == name || (recipe.op != 0 && op_name(recipe.op) == name)) return true;
    // What a backend fuses into a contraction is part of that kernel. No seed changes the nodes.
    const sw_op_info* op = sw_op_by_name(name.c_str());
    return family_of(recipe.id) == "fusion" && op != nullptr &&
           op->group == std::string_view("contraction") &&
           std::ranges::count(recipe.build(0).nodes, op->op, &Node::op) != 0;
  };
  for (const std::string& name : selection.ops) {
    if (std::ranges::any_of(recipes, [&](const Recipe& r) { return is_of(r, name); })) continue;
    throw Error(SW_INVALID_ARGUMENT,
                sw_op_by_name(name.c_str()) != nullptr
                    ? fmt::format("the op \"{}\" has no cases of its own", name)
                    : fmt::format("there is no op \"{}\"; `samewise ops` lists them", name));
  }
  const bool is_whole_id = std::ranges::count(recipes, id, &Recipe::id) != 0;
  std::erase_if(recipes, [&](const Recipe& r) {
    const auto names_it = [&](const std::string& name) { return is_of(r, name); };
    if (!selection.ops.empty() && std::ranges::none_of(selection.ops, names_it)) return true;
    if (id.empty()) return false;
    return is_whole_id ? r.id != id : r.level > selection.level || !r.id.starts_with(id + "/");
  });
  if (recipes.empty()) {
    throw Error(SW_INVALID_ARGUMENT,
                fmt::format("there is no case \"{}\"{}; `samewise conform --list` lists them", id,
                            selection.ops.empty() ? "" : " among those of --ops"));
  }
  return recipes;
}

}  // namespace samewise::conformance
