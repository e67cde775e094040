// samewise diff
#include "judging.hpp"
#include "model_flags.hpp"

namespace samewise::cli {

int diff_command(const Options& options) {
  check_report_paths(options);
  const onnx::Model model = onnx::Model::load(options.model);
  const Tensors inputs = given_or_made_inputs(model, options);
  ProgressBar bar("diff");
  const auto report = diff(Context(), begin_judging(options, bar), model, inputs);
  bar.clear();
  return deliver(report, options);
}

}  // namespace samewise::cli
