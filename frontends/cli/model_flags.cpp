#include "model_flags.hpp"

#include <samewise/onnx/explain.hpp>
#include <samewise/onnx/inputs.hpp>
#include <samewise/onnx/opsets.hpp>

#include "conformance/subjects/runners/runner_name.hpp"
#include "input_files.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

[[noreturn]] void refuse(const std::string& message) { throw Error(SW_INVALID_ARGUMENT, message); }

}  // namespace

onnx::Model load_supported(const std::string& path) {
  onnx::Model file = onnx::Model::load(path);
  file.require_supported();
  if (const std::string assumed = onnx::opset_assumption(file.definition()); !assumed.empty()) {
    print_note("note: " + file.label() + ": " + assumed);
  }
  return file;
}

LoadedModel with_given_inputs(const onnx::Model& model, const Options& options) {
  const GivenSamples given = read_inputs(model, options, false);
  return {given.model, given.samples[0].inputs};
}

LoadedModel with_all_inputs(const onnx::Model& model, const Options& options) {
  LoadedModel loaded = with_given_inputs(model, options);
  onnx::make_missing_inputs(loaded.model, options.dims, options.seed, loaded.inputs);
  return loaded;
}

CompileOptions compile_options(const Context& context, const Options& options) {
  for (const std::string& name : options.backends) {
    if (!conformance::names_runner(name)) continue;
    refuse(name + " is a runner, which only `conform` and `diff` take");
  }
  const std::vector<Device> devices = context.open_all(options.backends);
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string name = devices[i].info().name;
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (name != devices[earlier].info().name) continue;
      refuse(options.backends[earlier] + " and " + options.backends[i] + " are both called " +
             name + "; leave one out, or rename one of the files");
    }
  }
  return {.devices = devices, .allow = options.allow, .max_threads = options.threads};
}

std::vector<std::string> left_out_backends(const Context& context, const Options& options) {
  if (!options.backends.empty()) return {};
  std::vector<std::string> lines;
  for (const sw_backend_info* backend : context.backends()) {
    if (backend->reason == nullptr) continue;
    lines.push_back(std::string(backend->name) + " was left out: " + backend->reason);
  }
  return lines;
}

void note_backends(const Context& context, const std::vector<Executable>& executables,
                   const Options& options) {
  if (!options.backends.empty()) return;
  print_note(onnx::places_summary(onnx::computed_places(executables)));
  for (const std::string& line : left_out_backends(context, options)) print_note(line);
}

}  // namespace samewise::cli
