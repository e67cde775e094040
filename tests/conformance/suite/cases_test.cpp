#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>

#include "conformance/cases/op_cases.hpp"
#include "conformance/driver/suite.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

Report examined(std::unique_ptr<Subject> subject, const Context& context, const Recipes& recipes) {
  Report report;
  run_suite(Judge(context), {&subject, 1}, recipes, report);
  for (const Finding& finding : report.findings) {
    FAIL_CHECK(finding.case_ids[0] << ": " << cause_text(finding.cause) << "\n" << finding.example);
  }
  return report;
}

}  // namespace

TEST_CASE("ids are unique") {
  std::set<std::string> ids;
  for (const Recipe& recipe : all_recipes(Level::exhaustive)) {
    if (!ids.insert(recipe.id).second) FAIL_CHECK(recipe.id);
  }
  CHECK(ids.contains("round/f32/half_to_even/ties"));
}

TEST_CASE("quick has every op in every type, and every value of every attribute") {
  std::set<std::string> seen;
  for (const Recipe& recipe : all_recipes(Level::quick)) {
    const std::string op = op_name(recipe.op);
    if (recipe.op == 0 || recipe.for_runners_only || recipe.id.find("/large/") != std::string::npos)
      continue;
    seen.insert(op + " " + dtype_name(recipe.dtype));
    const Node node = recipe.build(0).nodes.back();
    for (const Attribute& a : node.attributes) {
      if (a.value.index() == 0) seen.insert(op + " " + a.name + " " + choice_name(node, a.name));
    }
  }
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    // A constant is a value, which cases of other ops hold.
    if (info->op == SW_OP_CONSTANT) continue;
    std::vector<std::string> wanted;
    for (const sw_dtype dtype : dtypes_of(info->op)) wanted.push_back(dtype_name(dtype));
    for (const auto* attribute : std::span(info->attributes, info->attribute_count)) {
      for (const sw_choice* choice : std::span(attribute->choices, attribute->choice_count)) {
        wanted.push_back(std::string(attribute->name) + " " + choice->name);
      }
    }
    for (const std::string& what : wanted) {
      CAPTURE(info->name, what);
      CHECK(seen.contains(info->name + (" " + what)));
    }
  }
}

TEST_CASE("quick has the gradient of every differentiable op") {
  const Recipes recipes = select_recipes({.ops = {"gradient"}});
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    if ((info->traits & SW_TRAIT_DIFFERENTIABLE) == 0) continue;
    CAPTURE(info->name);
    CHECK(std::ranges::any_of(recipes, [&](const Recipe& recipe) {
      const size_t op_start = recipe.id.find('/', recipe.id.find('/') + 1) + 1;
      return recipe.id.substr(op_start).starts_with(info->name + std::string("/"));
    }));
  }
}

TEST_CASE("an id and a seed rebuild a case") {
  const Recipe recipe = select_recipes({.case_id = "add/f32/random"}).at(0);
  const auto words = [&](uint64_t seed) { return words_of(recipe.build(seed).inputs()[1]); };
  CHECK(words(5) == words(5));
  CHECK(words(5) != words(6));
}

TEST_CASE("a case survives the way to a graph and back") {
  const Case c =
      select_recipes({.case_id = "fusion/f32/conv_bias_norm_add_relu/random"}).at(0).build(0);
  const Judge judge{Context()};
  const Case again = Case::from(c.graph(), c.inputs());
  CHECK(again.nodes.size() == c.nodes.size());
  CHECK(words_of(judge.compute(again)[0]) == words_of(judge.compute(c)[0]));
}

TEST_CASE("presentations change the order in memory, and not the elements") {
  Random random(0, "presentations");
  const Tensor x = random_tensor(SW_I16, {2, 3, 4}, random);
  for (const Storage way :
       {Storage::permuted, Storage::reversed, Storage::gapped, Storage::unaligned}) {
    CHECK_FALSE(with_storage(x, way).is_plain());
    CHECK(words_of(with_storage(x, way)) == words_of(x));
  }
}

TEST_CASE("only cases that say so divide an integer by zero") {
  for (const Recipe& recipe : select_recipes({.ops = {"div", "rem"}})) {
    if (!is_integer(recipe.dtype) || recipe.for_runners_only) continue;
    CAPTURE(recipe.id);
    const bool has_zero =
        std::ranges::count(words_of(recipe.build(0).sources.back().tensor), 0) != 0;
    CHECK(has_zero == recipe.id.ends_with("by_zero"));
  }
}

TEST_CASE("a contraction's cases include what is fused into it") {
  const Recipes recipes = select_recipes({.ops = {"matmul"}});
  CHECK(std::ranges::count(recipes, "fusion/f32/matmul_bias_relu/nan", &Recipe::id) == 1);
  CHECK(std::ranges::count(recipes, "fusion/f32/conv_relu/nan", &Recipe::id) == 0);
}

TEST_CASE("a selection that names nothing is an error") {
  using Catch::Matchers::ContainsSubstring;
  CHECK_THROWS_WITH(select_recipes({.ops = {"add", "ad"}}), ContainsSubstring("\"ad\""));
  CHECK_THROWS_WITH(select_recipes({.case_id = "round/f3"}), ContainsSubstring("round/f3"));
  CHECK_THROWS(select_recipes({.ops = {"add"}, .case_id = "round/f32"}));
  CHECK(select_recipes({.case_id = "exp/f32/every_value"}).at(0).parts == 1024);
}

TEST_CASE("each decomposition meets its composite's bound") {
  Recipes recipes = all_recipes(Level::quick);
  std::erase_if(recipes, [](const Recipe& recipe) {
    return recipe.op == 0 || (sw_op_by_id(recipe.op)->traits & SW_TRAIT_COMPOSITE) == 0 ||
           recipe.id.find("/large/") != std::string::npos;
  });
  const Context context;
  const Report report = examined(
      open_in_process(context, "reference", {}, SW_COMPILE_EXPAND_COMPOSITES), context, recipes);
  CHECK(report.exit_status() == 0);
  CHECK(std::ranges::count(report.results, Verdict::within_bound, &Result::verdict) > 100);
}

TEST_CASE("the reference's own results lie in the bands of graphs") {
  const Context context;
  const Recipes recipes = select_recipes({.ops = {"fusion", "graph", "gradient"}});
  CHECK(examined(open_in_process(context, "reference"), context, recipes).exit_status() == 0);
}

}  // namespace samewise::conformance
