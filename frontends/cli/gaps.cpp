#include "gaps.hpp"

#include <samewise/plugin.h>

#include <algorithm>
#include <samewise/cpp/node_copy.hpp>

namespace samewise::cli {
namespace {

// A stub backend, since only a backend sees the pieces of a composite. It never runs anything: it
// keeps each node that it is offered as a graph of its own.
struct Collector {
  bool declines_next;
  std::vector<Graph> nodes = {};
  std::exception_ptr failure = {};
};
thread_local Collector* active_collector = nullptr;

Graph graph_of(const sw_node& node) {
  const Graph graph;
  std::vector<const sw_value*> operands;
  for (const sw_value* operand : std::span(node.inputs, node.input_count)) {
    operands.push_back((operand->constant != nullptr
                            ? graph.constant(Constant(*operand))
                            : graph.input("", operand->dtype, shape_of(*operand)))
                           .get());
  }
  const sw_node& copy = detail::add_copy(graph, node, operands);
  for (const sw_value* result : std::span(copy.outputs, copy.output_count)) {
    graph.output("", Value(graph, result));
  }
  return graph;
}

sw_status collect(void*, const sw_node* node, sw_allow) {
  Collector& collector = *active_collector;
  if (std::exchange(collector.declines_next, false) || node->op == SW_OP_CUSTOM) return SW_DECLINED;
  try {
    if ((sw_op_by_id(node->op)->traits & SW_TRAIT_VIEW) == 0) {
      collector.nodes.push_back(graph_of(*node));
    }
  } catch (...) {
    collector.failure = std::current_exception();
  }
  return SW_OK;
}

const sw_plugin* collector_entry(const sw_host*) {
  static const sw_plugin table{
      .struct_size = sizeof(sw_plugin),
      .abi_major = SW_ABI_MAJOR,
      .abi_minor = SW_ABI_MINOR,
      .opset = SW_OPSET,
      .name = "samewise-collector",
      .version = "",
      .accept = collect,
      .run = [](const sw_run_args*) -> sw_status { return SW_INTERNAL_ERROR; }};
  return &table;
}

}  // namespace

Gaps::Gaps(Context context, std::vector<Device> devices, sw_allow allow)
    : context_(std::move(context)),
      options_{.devices = std::move(devices), .allow = allow, .flags = SW_COMPILE_VERBATIM} {
  collector_context_.add_plugin(collector_entry);
}

std::vector<Graph> Gaps::offered_nodes(const Graph& graph, bool expands_first) const {
  Collector collector{expands_first};
  active_collector = &collector;
  const Placement placement(
      collector_context_, graph,
      {.devices = {collector_context_.open("samewise-collector")}, .flags = SW_COMPILE_VERBATIM});
  active_collector = nullptr;
  if (collector.failure) std::rethrow_exception(collector.failure);
  return collector.nodes;
}

void Gaps::add(const Graph& graph) {
  for (const Graph& single : offered_nodes(graph, false)) add_node(single, "");
}

void Gaps::add_node(const Graph& single, const std::string& composite) {
  const Placement placement(context_, single, options_);
  const auto entries = placement.entries();
  if (std::ranges::count(entries, sw_place_kind{SW_PLACE_NOWHERE}, &sw_place::kind) == 0) return;
  const sw_node& node = *single.nodes().back();
  if ((sw_op_by_id(node.op)->traits & SW_TRAIT_COMPOSITE) != 0) {
    for (const Graph& piece : offered_nodes(single, true)) {
      add_node(piece, composite.empty() ? node.op_name : composite);
    }
    return;
  }
  Gap& gap = gaps_[node.op_name];
  gap.op = node.op_name;
  ++gap.uses;
  gap.dtypes.insert(dtype_name((node.input_count > 0 ? node.inputs : node.outputs)[0]->dtype));
  if (!composite.empty()) gap.composites.insert(composite);
  for (const sw_place* entry : entries) {
    if (gap.reason.empty() && entry->refusal_count > 0) gap.reason = entry->refusals[0]->reason;
  }
}

std::vector<Gap> Gaps::ranked() const {
  std::vector<Gap> list;
  for (const auto& [op, gap] : gaps_) list.push_back(gap);
  std::ranges::stable_sort(list, std::greater{}, &Gap::uses);
  return list;
}

}  // namespace samewise::cli
