#include "compile/explanation.hpp"

using namespace samewise::core;

sw_placement::sw_placement(const Graph& source, const PlacedGraph& placed,
                           const Schedule& schedule) {
  for (const Decision& decision : placed.decisions) {
    const auto origin = static_cast<int64_t>(decision.origin);
    sw_place entry{.struct_size = sizeof entry,
                   .kind = decision.kind,
                   .is_piece = decision.is_piece ? 1U : 0U,
                   .node = origin,
                   .node_name = keep(source.nodes()[origin].name),
                   .op_name = keep(decision.op_name),
                   .device = decision.device != nullptr ? keep(decision.device->name()) : "",
                   .source = "",
                   .part = decision.node >= 0 ? schedule.part_of_node[decision.node] : -1,
                   .bytes = static_cast<uint64_t>(decision.bytes)};
    if (!placed.refusals[origin].empty() && (entries_.empty() || entries_.back().node != origin)) {
      auto& list = refusal_lists_.emplace_back();
      for (const Refusal& refusal : placed.refusals[origin]) {
        refusals_.push_back({sizeof(sw_refusal), keep(refusal.device), keep(refusal.reason)});
        list.push_back(&refusals_.back());
      }
      entry.refusals = list.data();
      entry.refusal_count = list.size();
    }
    entries_.push_back(entry);
  }
  for (const Transfer& transfer : schedule.transfers) {
    entries_.push_back({.struct_size = sizeof(sw_place),
                        .kind = SW_PLACE_COPY,
                        .node = -1,
                        .node_name = keep(transfer.name),
                        .op_name = "copy",
                        .device = keep(memory_name(transfer.to)),
                        .source = keep(memory_name(transfer.from)),
                        .part = -1,
                        .bytes = static_cast<uint64_t>(transfer.bytes)});
  }
  for (const sw_place& entry : entries_) list_.push_back(&entry);
}

void samewise::core::need_all_placed(const Graph& source, const PlacedGraph& placed) {
  constexpr size_t most_shown = 5;
  std::string text;
  size_t count = 0;
  for (const Decision& decision : placed.decisions) {
    if (decision.kind != SW_PLACE_NOWHERE || ++count > most_shown) continue;
    const Node& node = source.nodes()[decision.origin];
    const Value* typical = node.operands.empty() ? node.results[0] : node.operands[0];
    text += join(text.empty() ? "" : "\n", "no backend takes ", node.label(), " on ",
                 typical->type.text());
    for (const Refusal& refusal : placed.refusals[decision.origin]) {
      text += join("\n  ", refusal.device, ": ", refusal.reason);
    }
  }
  if (count > most_shown) text += join("\nand ", count - most_shown, " more nodes");
  if (count > 0) throw Error(SW_DECLINED, text);
}
