#include "conformance/driver/selection.hpp"

#include <fmt/format.h>

#include <cctype>
#include <numeric>
#include <samewise/onnx/model.hpp>

#include "conformance/cases/onnx/recipes.hpp"

namespace samewise::conformance {
namespace {

using onnx::Names;

const Names own_families = {"fusion", "graph", "gradient"};
const Names onnx_families = {"onnx", "pattern"};

bool is_among(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) != 0;
}

bool is_own_name(const std::string& name) {
  return is_among(own_families, name) || sw_op_by_name(name.c_str()) != nullptr;
}

// Whatever the case of the letters.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const bool is_same = std::tolower(letter) == std::tolower(static_cast<uint8_t>(b[i - 1]));
      const size_t least = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (is_same ? 0 : 1)});
      diagonal = std::exchange(row[i], least);
    }
  }
  return row.back();
}

// ONNX's ops, with and without their domains.
Names onnx_names() {
  Names names = onnx::imported_ops();
  names.emplace_back("CenterCropPad");  // It is imported as its function body.
  for (size_t i = names.size(); i-- > 0;) names.push_back(names[i].substr(names[i].rfind('.') + 1));
  return names;
}

[[noreturn]] void refuse_op_name(const std::string& name) {
  Names known;
  for (uint64_t i = 0; const sw_op_info* op = sw_op_at(i); ++i) known.emplace_back(op->name);
  for (const Names& more : {own_families, onnx_families, onnx_names()}) {
    known.insert(known.end(), more.begin(), more.end());
  }
  const auto distance = [&](const std::string& other) {
    // Of two names that are as near, the one that starts alike: "Conv" for "Cnv", and not "conv".
    return std::pair(edit_distance(name, other), !name.starts_with(other[0]));
  };
  const std::string nearest = std::ranges::min(known, {}, distance);
  const bool is_near = distance(nearest).first <= 1 + name.size() / 4;
  throw Error(SW_INVALID_ARGUMENT,
              fmt::format("there is no op \"{}\"; {}`samewise ops` lists ours, and "
                          "docs/onnx-ops.md those of ONNX",
                          name, is_near ? fmt::format("did you mean \"{}\"? ", nearest) : ""));
}

bool is_of(const Recipe& recipe, const std::string& name) {
  if (family_of(recipe.id) == name || (recipe.op != 0 && op_name(recipe.op) == name)) return true;
  // What a backend fuses into a contraction is part of that kernel. No seed changes the nodes.
  const sw_op_info* op = sw_op_by_name(name.c_str());
  return family_of(recipe.id) == "fusion" && op != nullptr &&
         op->group == std::string_view("contraction") &&
         std::ranges::count(recipe.build(0).nodes, op->op, &Node::op) != 0;
}

// The cases that are graphs of our own ops: all, or those that the names select.
Recipes own_recipes(Level level, const Names& names, const std::string& id) {
  Recipes recipes = all_recipes(level, names.empty() && !id.empty() ? Names{family_of(id)} : names);
  if (names.empty()) return recipes;
  for (const std::string& name : names) {
    if (std::ranges::any_of(recipes, [&](const Recipe& r) { return is_of(r, name); })) continue;
    throw Error(SW_INVALID_ARGUMENT, fmt::format("the op \"{}\" has no cases of its own", name));
  }
  std::erase_if(recipes, [&](const Recipe& r) {
    return std::ranges::none_of(names, [&](const std::string& name) { return is_of(r, name); });
  });
  return recipes;
}

// ONNX has no gradients, so a runner gets each as a long run of ops that have their own cases. And
// it treats 16-bit integers as it does those of 8 and 32 bits.
bool tells_little_of_a_runner(const Recipe& recipe) {
  const std::string family = family_of(recipe.id);
  return family == "gradient" || family.ends_with("_grad") ||
         (recipe.op != SW_OP_CAST && (recipe.dtype == SW_I16 || recipe.dtype == SW_U16));
}

Recipes recipes_of_ops(const Selection& selection, Level level) {
  Names own;
  Names of_onnx;
  for (const std::string& name : selection.ops) {
    const bool is_own = is_own_name(name);
    if (!is_own && !is_among(onnx_families, name) && !is_among(onnx_names(), name)) {
      refuse_op_name(name);
    }
    (is_own ? own : of_onnx).push_back(name);
  }
  const std::string& id = selection.case_id;
  const bool is_onnx_id = is_among(onnx_families, family_of(id));
  Recipes recipes;
  if (selection.ops.empty() ? !is_onnx_id : !own.empty()) recipes = own_recipes(level, own, id);
  if (level == Level::quick && selection.ops.empty() && id.empty()) {
    for (Recipe& recipe : recipes) recipe.for_plugins_only = tells_little_of_a_runner(recipe);
  }
  if (selection.ops.empty() ? id.empty() || is_onnx_id : !of_onnx.empty()) {
    // A plugin gets them too if they are asked for.
    const bool is_named = is_onnx_id || !of_onnx.empty();
    for (Recipe& recipe : onnx_recipes({level, selection.has_runner || is_named, of_onnx, id})) {
      recipe.for_runners_only = recipe.for_runners_only && !is_named;
      recipes.push_back(std::move(recipe));
    }
  }
  return recipes;
}

}  // namespace

std::string family_of(const std::string& id) { return id.substr(0, id.find('/')); }

Recipes select_recipes(const Selection& selection) {
  const std::string& id = selection.case_id;
  const bool may_be_whole_id = std::ranges::count(id, '/') >= 2;
  Recipes recipes =
      recipes_of_ops(selection, may_be_whole_id ? Level::exhaustive : selection.level);
  const bool is_whole_id = std::ranges::count(recipes, id, &Recipe::id) != 0;
  std::erase_if(recipes, [&](const Recipe& r) {
    if (id.empty()) return false;
    return is_whole_id ? r.id != id : r.level > selection.level || !r.id.starts_with(id + "/");
  });
  if (recipes.empty()) {
    throw Error(SW_INVALID_ARGUMENT,
                fmt::format("there is no case \"{}\"{}; `samewise conform --list` lists them", id,
                            selection.ops.empty() ? "" : " among those of --ops"));
  }
  // A variant that is asked for by its id must not just be passed over.
  if (is_whole_id && is_among(onnx_families, family_of(id))) recipes[0].build(0);
  return recipes;
}

}  // namespace samewise::conformance
