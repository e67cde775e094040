#include "places.hpp"

#include <fmt/format.h>

#include "terminal.hpp"

namespace samewise::cli {
namespace {

void add_once(onnx::Names& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

}  // namespace

std::vector<NodePlace> node_places(const onnx::Trace& trace, const Placement& placement) {
  std::vector<NodePlace> places(trace.first_nodes.size() - 1);
  for (const sw_place* entry : placement.entries()) {
    if (entry->kind == SW_PLACE_COPY) continue;
    NodePlace& place = places[trace.origin_of(entry->node)];
    if (entry->kind == SW_PLACE_COMPUTED) add_once(place.devices, entry->device);
    if (entry->is_piece != 0) add_once(place.pieces, entry->op_name);
    place.is_folded |= entry->kind == SW_PLACE_FOLDED;
    place.is_view |= entry->kind == SW_PLACE_VIEW;
    place.is_nowhere |= entry->kind == SW_PLACE_NOWHERE;
    for (const sw_refusal* refusal : std::span(entry->refusals, entry->refusal_count)) {
      add_once(place.refusals,
               fmt::format("{} declined {}: {}", refusal->device,
                           trace.graph.nodes()[entry->node]->op_name, refusal->reason));
    }
  }
  return places;
}

onnx::Names devices_used(const std::vector<NodePlace>& places) {
  onnx::Names devices;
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
  onnx::Names shares;
  for (const std::string& device : devices_used(places)) {
    shares.push_back(fmt::format("{} ({})", device, counted(count_on(device), "node")));
  }
  return fmt::format("backends: {}; {} of {} fell to the reference", joined(shares),
                     count_on("reference"), counted(computed, "computed node"));
}

}  // namespace samewise::cli
