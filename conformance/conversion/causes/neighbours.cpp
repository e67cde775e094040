#include "conformance/conversion/causes/neighbours.hpp"

#include "conformance/conversion/causes/part.hpp"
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

MatchedRegion with_makers_of_inputs(const Alignment& alignment, const MatchedRegion& region,
                                    int depth) {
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
      for (const size_t node : maker.original_nodes) {
        if (is_product(alignment.original().model().nodes()[node])) original_order.push_back(node);
      }
    }
    if (is_wanted && (is_suspect || !is_read)) {
      unite(wider.original_nodes, maker.original_nodes);
      unite(wider.original_inputs, maker.original_inputs);
    }
  }
  if (depth > 1) {
    MatchedRegion widest = with_makers_of_inputs(alignment, wider, depth - 1);
    if (widest.nodes != wider.nodes) return widest;
  }
  // Swapped weights and swapped readers make the same graph, but for the order of its nodes.
  if (!has_foreign_input && std::ranges::is_sorted(original_order)) return region;
  return wider;
}

MatchedRegion with_balancing_neighbour(const Alignment& alignment, MatchedRegion region) {
  const auto surplus_of = [&](const MatchedRegion& x) {
    std::map<std::string, int> surplus;
    for (const size_t i : x.nodes) ++surplus[alignment.converted().model().nodes()[i].op_type];
    for (const size_t i : x.original_nodes)
      --surplus[alignment.original().model().nodes()[i].op_type];
    return surplus;
  };
  std::map<std::string, int> own = surplus_of(region);
  const auto balances = [&](const auto& op) { return op.second * own[op.first] < 0; };
  for (const MatchedRegion& other : alignment.regions()) {
    const bool follows = feeds(region, other);
    if ((!follows && !feeds(other, region)) || std::ranges::none_of(surplus_of(other), balances))
      continue;
    unite(region.nodes, other.nodes);
    unite(region.inputs, other.inputs);
    unite(region.original_nodes, other.original_nodes);
    unite(region.original_inputs, other.original_inputs);
    if (follows) region.outputs = other.outputs;
    break;
  }
  return region;
}

MatchedRegion with_readers(const Alignment& alignment, MatchedRegion region) {
  const std::vector<onnx::Node>& nodes = alignment.converted().model().nodes();
  const auto is_cheap = [&](const MatchedRegion& x) {
    return !x.is_quantised &&
           std::ranges::none_of(x.nodes, [&](size_t i) { return is_product(nodes[i]); });
  };
  int readers_left = is_cheap(region) ? 2 : 0;
  for (const MatchedRegion& next : alignment.regions()) {
    if (readers_left == 0 || !feeds(region, next) || !is_cheap(next)) continue;
    --readers_left;
    unite(region.nodes, next.nodes);
    unite(region.original_nodes, next.original_nodes);
    region.outputs = next.outputs;
  }
  return region;
}

}  // namespace samewise::conformance::conversion::causes
