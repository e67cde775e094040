#include "model_flags.hpp"

#include <filesystem>
#include <samewise/onnx/explain.hpp>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/inputs.hpp>
#include <samewise/onnx/opsets.hpp>

#include "conformance/subjects/runners/runner_name.hpp"
#include "report_paths.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

[[noreturn]] void refuse(const std::string& message) { throw Error(SW_INVALID_ARGUMENT, message); }

class InputReader {
 public:
  InputReader(const onnx::Model& model, const Options& options)
      : model_(model), options_(options), ports_(model.inputs()) {
    const std::vector<onnx::Port>& weights = model.definition().replaceable;
    ports_.insert(ports_.end(), weights.begin(), weights.end());
    inputs_.resize(ports_.size());
  }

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
      const bool is_only_choice =
          tensors.size() == 1 && model_.inputs().size() == 1 && !index_of(name);
      if (name.empty() && !is_only_choice) {
        refuse(argument + " holds a tensor with no name; give it as --input NAME=FILE. " +
               listing());
      }
      set(is_only_choice ? model_.inputs()[0].name : name, tensor, argument);
    }
  }

  LoadedModel loaded() const {
    Tensors inputs(inputs_.begin(), inputs_.begin() + std::ssize(model_.inputs()));
    onnx::Names weights;
    for (size_t i = inputs.size(); i < ports_.size(); ++i) {
      if (!inputs_[i]) continue;
      weights.push_back(ports_[i].name);
      inputs.push_back(inputs_[i]);
    }
    return {model_.with_inputs(weights), inputs};
  }

 private:
  std::optional<size_t> index_of(const std::string& name) const {
    const auto found = std::ranges::find(ports_, name, &onnx::Port::name);
    if (found == ports_.end()) return {};
    return found - ports_.begin();
  }

  std::string listing() const {
    std::string text = model_.inputs().empty() ? "It takes none" : "The model's inputs are:";
    for (const onnx::Port& port : model_.inputs()) {
      text += "\n  " + printable(port.name) + "  " + printable(port.type_text());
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
    protect_input(options_, path, "the input");
    const std::optional<size_t> index = index_of(name);
    if (!index) refuse_name(name, path);
    if (inputs_[*index]) refuse(path + ": the input \"" + name + "\" is given twice");
    inputs_[*index] = tensor;
  }

  const onnx::Model& model_;
  const Options& options_;
  std::vector<onnx::Port> ports_;  // The inputs, and then the weights that may be replaced.
  Tensors inputs_;
};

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
  model.require_supported_inputs();
  for (const auto& [location, bytes] : model.files()) {
    const auto path = std::filesystem::path(model.label()).parent_path() / location;
    protect_input(options, path, "the model's weights");
  }
  InputReader reader(model, options);
  for (const std::string& argument : options.inputs) reader.read(argument);
  return reader.loaded();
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
