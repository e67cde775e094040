#include "tests/robustness/properties/sample_nodes.hpp"

#include <map>

#include "conformance/cases/recipe.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {
namespace {

bool has_few_elements(const Value& value) {
  const int64_t count = element_count(value.shape());
  return count > 0 && count <= 3000;
}

bool are_alike(const Case& a, const Case& b) {
  const auto shape = [](const Source& source) { return source.tensor.shape(); };
  return a.nodes[0].attributes == b.nodes[0].attributes &&
         std::ranges::equal(a.sources, b.sources, {}, shape, shape);
}

std::vector<Case> find_samples(sw_op op) {
  constexpr size_t most = 12;
  static const Recipes recipes = all_recipes(Level::quick);
  static const Context context;
  const Judge judge(context, 0, 1);
  const sw_op_info& info = *sw_op_by_id(op);
  std::vector<Case> samples;
  for (const sw_dtype dtype : {sw_dtype{SW_F32}, info.dtypes[0]}) {
    for (const Recipe& recipe : recipes) {
      if (recipe.op != op || recipe.dtype != dtype || recipe.for_runners_only) continue;
      if (samples.size() == most) return samples;
      Case c = recipe.build(0);
      const BuiltGraph built = c.build();
      const Node node = c.nodes.back();
      const auto fits = [&](Ref ref) { return has_few_elements(built[ref]); };
      if (node.op != op || !std::ranges::all_of(node.inputs, fits) ||
          !has_few_elements(built.results.back()[0])) {
        continue;
      }
      c.outputs = node.inputs;
      const Case sample = Case::of(node, c.outputs.empty() ? Tensors() : judge.compute(c));
      const auto is_alike = [&](const Case& other) { return are_alike(sample, other); };
      if (std::ranges::none_of(samples, is_alike)) samples.push_back(sample);
    }
  }
  return samples;
}

}  // namespace

const std::vector<Case>& sample_nodes(sw_op op) {
  static std::map<sw_op, std::vector<Case>> known;
  const auto [entry, is_new] = known.try_emplace(op);
  if (is_new) entry->second = find_samples(op);
  return entry->second;
}

std::vector<const sw_op_info*> node_ops() {
  std::vector<const sw_op_info*> ops;
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    if (info->op != SW_OP_CONSTANT) ops.push_back(info);
  }
  return ops;
}

}  // namespace samewise::conformance
