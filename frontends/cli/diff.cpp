// samewise diff
#include "model_flags.hpp"
#include "reporting.hpp"

namespace samewise::cli {

int diff_command(const Options& options) {
  const auto [model, inputs] = with_all_inputs(onnx::Model::load(options.model), options);
  ProgressBar bar("diff");
  const auto report = diff(Context(), start_request(options, bar), model, inputs,
                           {options.tolerance, options.include_data});
  bar.clear();
  return write_reports(report, options);
}

}  // namespace samewise::cli
