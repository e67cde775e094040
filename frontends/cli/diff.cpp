// samewise diff
#include "conformance/diff/diff.hpp"

#include "judging.hpp"
#include "model_flags.hpp"
#include "terminal.hpp"

namespace samewise::cli {

int diff_command(const Options& options) {
  Reporter reporter(options);
  const onnx::Model model = onnx::Model::load(options.model);
  model.require_supported();
  const Tensors inputs = given_or_made_inputs(model, options);
  const Context context;
  // An index that is out of range is the input's fault, and would be laid on a backend.
  if (!model.trace(inputs).guards.empty()) {
    onnx::Session(context, model, {.devices = {context.open("reference")}})
        .run(Stream(options.threads), inputs);
  }
  const Subjects subjects = open_subjects(context, options);
  const conformance::Judge judge(context, options.allow, options.threads);
  ProgressBar bar("diff");
  conformance::run_diff(judge, subjects, model, inputs, reporter.report, bar.callback());
  bar.clear();
  return reporter.finish();
}

}  // namespace samewise::cli
