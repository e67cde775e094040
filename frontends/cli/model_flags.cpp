#include "model_flags.hpp"

#include <filesystem>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/inputs.hpp>

#include "conformance/runners/runner.hpp"
#include "places.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

[[noreturn]] void refuse(const std::string& message) { throw Error(SW_INVALID_ARGUMENT, message); }

class InputReader {
 public:
  explicit InputReader(const onnx::Model& model) : model_(model), inputs_(model.inputs().size()) {}

  void read(const std::string& argument) {
    // Names and paths may both hold '=', so the longest name of an input decides where it splits.
    for (size_t at = argument.rfind('='); at != argument.npos && at > 0;
         at = argument.rfind('=', at - 1)) {
      if (index_of(argument.substr(0, at))) {
        return read_named(argument.substr(0, at), argument.substr(at + 1));
      }
    }
    std::error_code unreadable;
    if (argument.find('=') != argument.npos && !std::filesystem::exists(argument, unreadable)) {
      refuse_name(argument.substr(0, argument.find('=')), "--input");
    }
    onnx::Names names;
    for (const onnx::Port& port : model_.inputs()) names.push_back(port.name);
    const onnx::NamedTensors tensors = onnx::read_tensors(argument, names);
    for (const auto& [name, tensor] : tensors) {
      const bool is_only_choice = tensors.size() == 1 && inputs_.size() == 1;
      if (name.empty() && !is_only_choice) {
        refuse(argument + " holds a tensor with no name; give it as --input NAME=FILE. " +
               listing());
      }
      set(is_only_choice ? model_.inputs()[0].name : name, tensor, argument);
    }
  }

  const Tensors& inputs() const { return inputs_; }

 private:
  std::optional<size_t> index_of(const std::string& name) const {
    const auto found = std::ranges::find(model_.inputs(), name, &onnx::Port::name);
    if (found == model_.inputs().end()) return {};
    return found - model_.inputs().begin();
  }

  std::string listing() const {
    std::string text = inputs_.empty() ? "It takes none" : "The model's inputs are:";
    for (const onnx::Port& port : model_.inputs()) {
      text += "\n  " + printable(port.name) + "  " + port.type_text();
    }
    return text;
  }

  [[noreturn]] void refuse_name(const std::string& name, const std::string& source) const {
    const bool is_weight = model_.definition().weights.contains(name);
    refuse(source + ": \"" + name + "\" is " + (is_weight ? "a weight, and " : "") +
           "no input of " + model_.label() + ". " + listing());
  }

  void read_named(const std::string& name, const std::string& path) {
    const onnx::NamedTensors tensors = onnx::read_tensors(path, {name});
    const auto chosen = tensors.size() == 1
                            ? tensors.begin()
                            : std::ranges::find(tensors, name, &onnx::NamedTensor::name);
    if (chosen == tensors.end()) {
      refuse(path + " holds " + counted(tensors.size(), "tensor") + ", and none is called \"" +
             name + '"');
    }
    set(name, chosen->tensor, path);
  }

  void set(const std::string& name, const Tensor& tensor, const std::string& path) {
    const std::optional<size_t> index = index_of(name);
    if (!index) refuse_name(name, path);
    if (inputs_[*index]) refuse(path + ": the input \"" + name + "\" is given twice");
    inputs_[*index] = tensor;
  }

  const onnx::Model& model_;
  Tensors inputs_;
};

}  // namespace

Tensors given_inputs(const onnx::Model& model, const Options& options) {
  model.require_supported();
  InputReader reader(model);
  for (const std::string& argument : options.inputs) reader.read(argument);
  return reader.inputs();
}

Tensors given_or_made_inputs(const onnx::Model& model, const Options& options) {
  Tensors inputs = given_inputs(model, options);
  onnx::make_missing_inputs(model, options.dims, options.seed, inputs);
  return inputs;
}

CompileOptions compile_options(const Context& context, const Options& options) {
  for (const std::string& name : options.backends) {
    if (!conformance::names_runner(name)) continue;
    throw Error(SW_INVALID_ARGUMENT, name + " is a runner, which only `conform` and `diff` take");
  }
  return {.devices = context.open_all(options.backends),
          .allow = options.allow,
          .max_threads = options.threads};
}

onnx::CompiledModel compile_model(const onnx::Model& model, const Tensors& inputs,
                                  const Options& options) {
  const Context context;
  ProgressBar bar("compiling");
  CompileOptions chosen = compile_options(context, options);
  chosen.progress = bar.callback();
  onnx::CompiledModel compiled(context, model, inputs, chosen);
  bar.clear();
  if (options.backends.empty()) {
    print_note(places_summary(node_places(compiled.trace(), compiled.executable().placement())));
  }
  return compiled;
}

}  // namespace samewise::cli
