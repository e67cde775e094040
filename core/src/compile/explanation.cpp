#include "compile/explanation.hpp"

using namespace samewise::core;

sw_placement::sw_placement(const Graph& source, const PlacedGraph& placed,
                           const Schedule& schedule) {
  add_nodes(source, placed, &schedule, nullptr);
  add_copies(schedule, 0);
  list_.reserve(entries_.size());
  for (const sw_place& entry : entries_) list_.push_back(&entry);
}

void sw_placement::add_nodes(const Graph& source, const PlacedGraph& placed,
                             const Schedule* schedule, const sw_place* outer) {
  const Decision* previous = nullptr;
  for (const Decision& decision : placed.decisions) {
    const char* name = source.nodes()[decision.origin].name;
    const bool is_scheduled = decision.node >= 0 && schedule != nullptr;
    sw_place& entry = entries_.emplace_back(
        sw_place{.struct_size = sizeof(sw_place),
                 .kind = decision.kind,
                 .is_piece = decision.is_piece ? 1U : 0U,
                 .node = static_cast<int64_t>(decision.origin),
                 .node_name = keep(name),
                 .op_name = keep(decision.op_name),
                 .device = decision.device != nullptr ? keep(decision.device->name()) : "",
                 .source = "",
                 .part = is_scheduled ? schedule->part_of_node[decision.node] : -1,
                 .bytes = static_cast<uint64_t>(decision.bytes)});
    if (outer != nullptr) {
      entry.is_piece |= outer->is_piece;
      entry.node = outer->node;
      if (*name == 0) entry.node_name = outer->node_name;
      entry.depth = outer->depth + 1;
    }
    if (previous == nullptr || previous->origin != decision.origin) {
      add_refusals(placed.refusals[decision.origin], entry);
    }
    previous = &decision;
    if (decision.kind != SW_PLACE_CONTROL) continue;
    const ControlStep* step = is_scheduled && schedule->control_of_node.contains(decision.node)
                                  ? schedule->control_of_node.at(decision.node)
                                  : nullptr;
    for (size_t i = 0; const PlacedBody& body : placed.assignments[decision.node].control->bodies) {
      add_nodes(*body.source, body.placed, step != nullptr ? &step->bodies[i++] : nullptr, &entry);
    }
  }
}

void sw_placement::add_refusals(const std::vector<Refusal>& refusals, sw_place& entry) {
  if (refusals.empty()) return;
  auto& list = refusal_lists_.emplace_back();
  for (const Refusal& refusal : refusals) {
    refusals_.push_back({sizeof(sw_refusal), keep(refusal.device), keep(refusal.reason)});
    list.push_back(&refusals_.back());
  }
  entry.refusals = list.data();
  entry.refusal_count = list.size();
}

void sw_placement::add_copies(const Schedule& schedule, uint64_t depth) {
  for (const Transfer& transfer : schedule.transfers) {
    entries_.push_back({.struct_size = sizeof(sw_place),
                        .kind = SW_PLACE_COPY,
                        .node = -1,
                        .node_name = keep(transfer.name),
                        .op_name = "copy",
                        .device = keep(memory_name(transfer.to)),
                        .source = keep(memory_name(transfer.from)),
                        .part = -1,
                        .bytes = static_cast<uint64_t>(transfer.bytes),
                        .depth = depth});
  }
  for (const auto& [node, control] : schedule.control_of_node) {
    for (const Schedule& body : control->bodies) add_copies(body, depth + 1);
  }
}

namespace {

constexpr size_t most_shown = 5;

// `inside` names the control nodes around the graph.
void list_unplaced(const Graph& source, const PlacedGraph& placed, const std::string& inside,
                   std::string& text, size_t& count) {
  for (const Decision& decision : placed.decisions) {
    const Node& node = source.nodes()[decision.origin];
    if (decision.kind == SW_PLACE_CONTROL) {
      for (const PlacedBody& body : placed.assignments[decision.node].control->bodies) {
        list_unplaced(*body.source, body.placed, join(" in ", node.label(), inside), text, count);
      }
    }
    if (decision.kind != SW_PLACE_NOWHERE || ++count > most_shown) continue;
    const Value* typical = node.operands.empty() ? node.results[0] : node.operands[0];
    text += join(text.empty() ? "" : "\n", "no backend takes ", node.label(), " on ",
                 typical->type.text(), inside);
    for (const Refusal& refusal : placed.refusals[decision.origin]) {
      text += join("\n  ", refusal.device, ": ", refusal.reason);
    }
  }
}

}  // namespace

void samewise::core::need_all_placed(const Graph& source, const PlacedGraph& placed) {
  std::string text;
  size_t count = 0;
  list_unplaced(source, placed, "", text, count);
  if (count > most_shown) text += join("\nand ", count - most_shown, " more nodes");
  if (count > 0) throw Error(SW_DECLINED, text);
}
