#include "conformance/conversion/causes/neighbours.hpp"

#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

template <class List>
void unite(List& list, const List& more) {
  list.insert(list.end(), more.begin(), more.end());
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

bool feeds(const MatchedRegion& first, const MatchedRegion& second) {
  return std::ranges::find_first_of(first.outputs, second.inputs) != first.outputs.end();
}

}  // namespace

MatchedRegion with_inserted_neighbours(const Alignment& alignment, MatchedRegion region) {
  const std::vector<MatchedRegion>& all = alignment.regions();
  const auto maker =
      std::ranges::find_if(all, [&](const MatchedRegion& x) { return feeds(x, region); });
  if (region.original_nodes.empty() && maker != all.end()) region = *maker;
  for (auto other = all.rbegin(); other != all.rend(); ++other) {
    if (!other->original_nodes.empty() || !feeds(*other, region)) continue;
    unite(region.nodes, other->nodes);
    unite(region.inputs, other->inputs);
  }
  for (const MatchedRegion& other : all) {
    const bool computes = !only_converts(alignment.converted().model().nodes()[other.principal]);
    if (!other.original_nodes.empty() || !computes || other.inputs.size() != 1 ||
        region.outputs != other.inputs)
      continue;
    unite(region.nodes, other.nodes);
    region.outputs = other.outputs;
  }
  return region;
}

MatchedRegion with_makers_of_inputs(const Alignment& alignment, const MatchedRegion& region) {
  const auto origin = [&](const std::string& name) {
    return alignment.matches().at(name).original;
  };
  MatchedRegion wider = region;
  bool has_foreign_input = false;
  NodeSet original_order;
  for (const MatchedRegion& maker : alignment.regions()) {
    const std::string& result = maker.outputs[0];
    const bool is_read = std::ranges::count(region.inputs, origin(result), origin) > 0;
    const bool is_wanted = std::ranges::count(region.original_inputs, origin(result)) > 0;
    // A result that has its rightful reader too was made rightly.
    const bool is_suspect =
        feeds(maker, region) && alignment.converted().readers(result).size() == 1;
    if (is_suspect) {
      unite(wider.nodes, maker.nodes);
      unite(wider.inputs, maker.inputs);
      has_foreign_input = has_foreign_input || !is_wanted;
      if (!maker.original_nodes.empty()) original_order.push_back(maker.original_nodes.back());
    }
    if (is_wanted && (is_suspect || !is_read)) {
      unite(wider.original_nodes, maker.original_nodes);
      unite(wider.original_inputs, maker.original_inputs);
    }
  }
  // Swapped weights and swapped readers make the same graph, but for the order of its nodes.
  if (!has_foreign_input && std::ranges::is_sorted(original_order)) return region;
  return wider;
}

}  // namespace samewise::conformance::conversion::causes
