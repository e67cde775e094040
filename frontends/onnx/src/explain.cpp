#include <fmt/ranges.h>

#include <samewise/onnx/explain.hpp>

namespace samewise::onnx {
namespace {

void add_once(Names& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

std::string count_text(int64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

void add_entry(NodePlace& place, const sw_place& entry, const char* op_name) {
  if (entry.kind == SW_PLACE_COMPUTED) add_once(place.devices, entry.device);
  if (entry.is_piece != 0) add_once(place.pieces, entry.op_name);
  place.is_folded |= entry.kind == SW_PLACE_FOLDED;
  place.is_view |= entry.kind == SW_PLACE_VIEW;
  place.is_nowhere |= entry.kind == SW_PLACE_NOWHERE;
  place.is_control |= entry.kind == SW_PLACE_CONTROL;
  for (const sw_refusal* refusal : std::span(entry.refusals, entry.refusal_count)) {
    add_once(place.refusals,
             std::string(refusal->device) + " declined " + op_name + ": " + refusal->reason);
  }
}

NodePlace named_place(const Node& node, const Trace& trace) {
  NodePlace place{node.name, node.op_type};
  const auto result = trace.values.find(node.outputs.empty() ? "" : node.outputs[0]);
  if (result != trace.values.end()) {
    place.result = dtype_name(result->second.dtype()) + " " + shape_text(result->second.shape());
  }
  return place;
}

}  // namespace

std::string NodePlace::text() const {
  if (is_nowhere) return "NOWHERE";
  if (devices.empty() && is_cut) return "the host; the graph is cut here";
  if (devices.empty() && !is_control) {
    return is_view ? "a view" : is_folded ? "folded into a constant" : "needs no work in a run";
  }
  return (devices.empty() ? "core" : fmt::to_string(fmt::join(devices, ", "))) +
         (pieces.empty() ? "" : fmt::format(", as {}", fmt::join(pieces, " "))) +
         (is_control ? "; core runs its bodies" : "") + (is_cut ? "; the graph is cut here" : "");
}

Explanation explain(const Context& context, const Model& given, const Tensors& inputs,
                    const CompileOptions& options) {
  const auto [model, trace] = specialise(given, inputs, {.threads = options.max_threads});
  Explanation explanation;
  for (const Node& node : model.nodes()) explanation.nodes.push_back(named_place(node, trace));
  for (const size_t index : trace.cuts) {
    explanation.nodes[index].is_cut = true;
    // In the trace nothing reads these, but a session computes them.
    for (const std::string& name : tensors_read_by(model.nodes()[index])) {
      if (trace.values.contains(name)) trace.graph.output("", trace.values.at(name));
    }
  }
  CompileOptions widened = options;
  widened.input_devices.resize(trace.graph.info().input_count);
  widened.output_devices.resize(trace.graph.info().output_count);
  const Placement placement(context, trace.graph, widened);
  for (const sw_place* entry : placement.entries()) {
    if (entry->kind == SW_PLACE_COPY) {
      explanation.copies.push_back({entry->node_name, entry->bytes, entry->source, entry->device});
    } else {
      add_entry(explanation.nodes[trace.origin_of(entry->node)], *entry,
                entry->depth > 0 ? entry->op_name : trace.graph.nodes()[entry->node]->op_name);
    }
  }
  return explanation;
}

std::vector<NodePlace> computed_places(const std::vector<Executable>& executables) {
  std::vector<NodePlace> places;
  std::unordered_map<std::string, size_t> indices;
  for (const Executable& executable : executables) {
    const Placement placement = executable.placement();
    for (const sw_place* entry : placement.entries()) {
      if (entry->kind != SW_PLACE_COMPUTED) continue;
      const auto [found, is_new] = indices.try_emplace(entry->node_name, places.size());
      if (is_new) places.push_back({entry->node_name});
      add_once(places[found->second].devices, entry->device);
    }
  }
  return places;
}

Names devices_used(const std::vector<NodePlace>& places) {
  Names devices;
  for (const NodePlace& place : places) {
    for (const std::string& device : place.devices) add_once(devices, device);
  }
  return devices;
}

std::string places_summary(const std::vector<NodePlace>& places) {
  const auto count_on = [&](const std::string& device) {
    return std::ranges::count_if(places, [&](const NodePlace& place) {
      return std::ranges::count(place.devices, device) > 0;
    });
  };
  const auto computed =
      std::ranges::count_if(places, [](const NodePlace& place) { return !place.devices.empty(); });
  if (computed == 0) return "backends: none computes a node during a run";
  Names shares;
  for (const std::string& device : devices_used(places)) {
    shares.push_back(device + " (" + count_text(count_on(device), "node") + ")");
  }
  return fmt::format("backends: {}; {} of {} fell to the reference", fmt::join(shares, ", "),
                     count_on("reference"), count_text(computed, "computed node"));
}

}  // namespace samewise::onnx
