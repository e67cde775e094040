// samewise diff
#include "judging.hpp"
#include "model_flags.hpp"
#include "report_paths.hpp"

namespace samewise::cli {

int diff_command(const Options& options) {
  check_report_paths(options);
  const auto [model, inputs] = with_all_inputs(onnx::Model::load(options.model), options);
  ProgressBar bar("diff");
  const auto report = diff(Context(), begin_judging(options, bar), model, inputs);
  bar.clear();
  return deliver(report, options);
}

}  // namespace samewise::cli
