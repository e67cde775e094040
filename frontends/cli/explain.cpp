// samewise explain
#include <fmt/format.h>

#include "model_flags.hpp"
#include "places.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

std::string place_text(const NodePlace& place) {
  if (place.is_nowhere) return "NOWHERE";
  if (!place.devices.empty()) {
    return joined(place.devices) +
           (place.pieces.empty() ? "" : ", as " + joined(place.pieces, " "));
  }
  if (place.is_view) return "a view";
  return place.is_folded ? "folded into a constant" : "needs no work in a run";
}

}  // namespace

int explain_command(const Options& options) {
  const onnx::Model model = onnx::Model::load(options.model);
  const onnx::Trace trace = model.trace(given_or_made_inputs(model, options));
  const Context context;
  const Placement placement(context, trace.graph, compile_options(context, options));
  const std::vector<NodePlace> places = node_places(trace, placement);

  std::vector<Row> rows = {{"NODE", "OP", "RESULT", "PLACE"}};
  for (size_t i = 0; i < places.size(); ++i) {
    const onnx::Node& node = model.nodes()[i];
    const auto result = trace.values.find(node.outputs[0]);
    const std::string type =
        result == trace.values.end()
            ? ""
            : dtype_name(result->second.dtype()) + " " + shape_text(result->second.shape());
    rows.push_back({node.name, node.op_type, type, place_text(places[i])});
    for (const std::string& refusal : places[i].refusals) rows.push_back({"    " + refusal});
  }
  for (const sw_place* entry : placement.entries()) {
    if (entry->kind != SW_PLACE_COPY) continue;
    rows.push_back({entry->node_name, "(copy)", counted(entry->bytes, "byte"),
                    fmt::format("from {} to {}", entry->source, entry->device)});
  }
  print_table(rows);
  print_line("\n" + places_summary(places));

  if (options.backends.empty()) {
    for (const sw_backend_info* backend : context.backends()) {
      if (backend->reason == nullptr) continue;
      print_line(fmt::format("{} was left out: {}", backend->name, backend->reason));
    }
  }

  const auto stranded = std::ranges::count(places, true, &NodePlace::is_nowhere);
  if (stranded == 0) return exit_success;
  print_error(
      fmt::format("{} cannot run: no backend takes {}", model.label(), counted(stranded, "node")));
  return exit_bad_input;
}

}  // namespace samewise::cli
