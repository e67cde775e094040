// samewise explain
#include <fmt/format.h>

#include <samewise/onnx/explain.hpp>

#include "model_flags.hpp"
#include "terminal.hpp"

namespace samewise::cli {

int explain_command(const Options& options) {
  const auto [model, inputs] = with_all_inputs(load_supported(options.model), options);
  const Context context;
  const auto [places, copies] =
      onnx::explain(context, model, inputs, compile_options(context, options));

  std::vector<Row> rows = {{"NODE", "OP", "RESULT", "PLACE"}};
  for (const onnx::NodePlace& place : places) {
    rows.push_back({place.name, place.op_type, place.result, place.text()});
    for (const std::string& refusal : place.refusals) rows.push_back({"    " + refusal});
  }
  for (const onnx::CopyPlace& copy : copies) {
    rows.push_back({copy.made_by, "(copy)", counted(copy.bytes, "byte"),
                    fmt::format("from {} to {}", copy.from, copy.to)});
  }
  print_table(rows);
  print_line("\n" + onnx::places_summary(places));
  for (const std::string& line : left_out_backends(context, options)) print_line(printable(line));

  const auto stranded = std::ranges::count(places, true, &onnx::NodePlace::is_nowhere);
  if (stranded == 0) return exit_success;
  print_error(
      fmt::format("{} cannot run: no backend takes {}", model.label(), counted(stranded, "node")));
  return exit_bad_input;
}

}  // namespace samewise::cli
