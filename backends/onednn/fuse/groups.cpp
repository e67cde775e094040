// Which nodes run as one step.
#include "fuse/fuse.hpp"

namespace samewise::onednn {
namespace {

void group_pattern(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index) {
  if (const auto attention = sdk::match_attention(flow, plan.constants, index)) {
    grouping.add(attention->members, [found = *attention](Plan& plan, const Nodes& nodes) {
      plan.define(nodes.back().output(), lower_unfused_attention(plan, found));
      return true;
    });
  } else if (const auto norm = sdk::match_norm(flow, plan.constants, index)) {
    grouping.add(norm->members, [found = *norm](Plan& plan, const Nodes& nodes) {
      plan.define(nodes.back().output(), lower_unfused_norm(plan, found));
      return true;
    });
  } else {
    group_channel_norm(plan, flow, grouping, index);
    group_integer_matmul(flow, grouping, index);
  }
}

}  // namespace

std::vector<sdk::Group<LowerGroup>> group_nodes(const sw_subgraph& subgraph, Plan& plan) {
  const sdk::Dataflow flow(subgraph);
  Grouping grouping(flow);
  // Later nodes choose first: of two batch norms that are added, the second takes the sum.
  for (size_t i = flow.size(); i-- > 0;) group_batch_norm(plan, flow, grouping, i);
  for (size_t i = 0; i < flow.size(); ++i) group_quantised(plan, flow, grouping, i);
  for (size_t i = 0; i < flow.size(); ++i) group_pattern(plan, flow, grouping, i);
  for (size_t i = 0; i < flow.size(); ++i) group_epilogue(plan, flow, grouping, i);
  // A longer chain gains nothing, and its registers would leave the first-level cache.
  constexpr size_t max_chain_nodes = 32;
  grouping.add_chains(is_elementwise, max_chain_nodes, Chain::max_operands);
  return std::move(grouping).finish();
}

std::string name_of(const Nodes& nodes) {
  std::string name;
  for (const Node& node : nodes) name.append(name.empty() ? "" : "+").append(node.op_name());
  return name;
}

}  // namespace samewise::onednn
