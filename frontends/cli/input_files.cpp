#include "input_files.hpp"

#include <fmt/format.h>

#include <cstring>
#include <filesystem>
#include <ranges>
#include <samewise/onnx/files.hpp>

#include "report_paths.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

using Path = std::filesystem::path;
using Paths = std::vector<Path>;

[[noreturn]] void refuse_input(const std::string& message) {
  throw Error(SW_INVALID_ARGUMENT, message);
}

bool is_folder(const Path& path) {
  std::error_code unreadable;
  return is_directory(path, unreadable);
}

// By name, with 2 before 10. Hidden ones are left out.
Paths entries_of(const Path& folder, bool (*is_wanted)(const Path&)) {
  std::error_code problem;
  Paths paths;
  for (const Path& path : std::filesystem::directory_iterator(folder, problem)) {
    if (!path.filename().string().starts_with('.') && is_wanted(path)) paths.push_back(path);
  }
  if (problem) throw Error(SW_IO_ERROR, folder.string() + ": cannot read: " + problem.message());
  std::ranges::sort(
      paths, [](const Path& a, const Path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return paths;
}

Paths data_sets_in(const Path& folder) {
  return entries_of(folder, [](const Path& path) {
    return path.filename().string().starts_with("test_data_set_") && is_folder(path);
  });
}

// Without the expected outputs of ONNX's test data.
Paths tensor_files_in(const Path& folder) {
  Paths files = entries_of(folder, [](const Path& path) {
    return is_named_as_tensor_file(path) &&
           !(path.extension() == ".pb" && path.filename().string().starts_with("output_"));
  });
  if (files.empty())
    refuse_input(folder.string() + ": it is a folder with no input as .npz, .npy or .pb");
  return files;
}

// What one file gives, or one folder with a file for each input.
struct InputSet {
  std::string path;
  std::map<size_t, Tensor> tensors = {};  // By the input's place.
};

// Sets that give the same inputs: one for each sample, or one for all.
using InputSeries = std::vector<InputSet>;

class InputReader {
 public:
  InputReader(const onnx::Model& model, const Options& options, bool takes_several)
      : model_(model), options_(options), takes_several_(takes_several), ports_(model.inputs()) {
    const std::vector<onnx::Port>& weights = model.definition().replaceable;
    ports_.insert(ports_.end(), weights.begin(), weights.end());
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
    is_folder(argument) ? read_folder(argument) : read_file(argument);
  }

  GivenSamples samples() const {
    std::vector<conformance::Sample> samples(sample_count());
    onnx::Names weights;
    for (size_t i = 0; i < ports_.size(); ++i) {
      const auto series = std::ranges::find_if(
          series_, [&](const InputSeries& sets) { return sets[0].tensors.contains(i); });
      const bool is_given = series != series_.end();
      if (i >= model_.inputs().size()) {
        if (!is_given) continue;
        weights.push_back(ports_[i].name);
      }
      for (size_t k = 0; k < samples.size(); ++k) {
        samples[k].inputs.push_back(is_given ? (*series)[k % series->size()].tensors.at(i)
                                             : Tensor());
      }
    }
    for (size_t k = 0; k < samples.size(); ++k) {
      std::vector<std::string> paths;
      for (const InputSeries& sets : series_) {
        if (sets.size() > 1) paths.push_back(sets[k].path);
      }
      samples[k].label = joined(paths, " + ");
    }
    return {model_.with_inputs(weights), samples};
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

  std::string names_in(const InputSet& set) const {
    std::vector<std::string> names;
    for (const auto& [index, tensor] : set.tensors) names.push_back('"' + ports_[index].name + '"');
    return joined(names);
  }

  [[noreturn]] void refuse_name(const std::string& name, const std::string& source) const {
    const bool is_weight = model_.definition().weights.contains(name);
    refuse_input(source + ": \"" + name + "\" is " + (is_weight ? "a weight, and " : "") +
                 "no input of " + model_.label() + ". " + listing());
  }

  [[noreturn]] void refuse_repeat(size_t index, const std::string& path) const {
    refuse_input(path + ": the input \"" + ports_[index].name + "\" is given twice");
  }

  size_t sample_count() const {
    if (series_.empty()) return 1;
    const InputSeries& longest =
        *std::ranges::max_element(series_, {}, [](const InputSeries& sets) { return sets.size(); });
    for (const InputSeries& sets : series_) {
      if (sets.size() == 1 || sets.size() == longest.size()) continue;
      refuse_input(fmt::format(
          "there are {} samples of {}, but {} of {}; give an input once for each sample, or once "
          "for all",
          longest.size(), names_in(longest[0]), sets.size(), names_in(sets[0])));
    }
    return longest.size();
  }

  void read_file(const std::string& path) {
    onnx::Names names;
    for (const onnx::Port& port : model_.inputs()) names.push_back(port.name);
    const onnx::NamedTensors tensors = onnx::read_tensors(path, names);
    InputSet set{path};
    for (const auto& [name, tensor] : tensors) {
      const bool is_only_choice =
          tensors.size() == 1 && model_.inputs().size() == 1 && !index_of(name);
      if (name.empty() && !is_only_choice) {
        refuse_input(path + " holds a tensor with no name; give it as --input NAME=FILE. " +
                     listing());
      }
      put(set, is_only_choice ? model_.inputs()[0].name : name, tensor, path);
    }
    add(std::move(set));
  }

  void read_named(const std::string& name, const std::string& source) {
    for (const Path& file : is_folder(source) ? tensor_files_in(source) : Paths{source}) {
      const std::string path = file;
      const onnx::NamedTensors tensors = onnx::read_tensors(path, {name});
      const auto chosen = tensors.size() == 1
                              ? tensors.begin()
                              : std::ranges::find(tensors, name, &onnx::NamedTensor::name);
      if (chosen == tensors.end()) {
        refuse_input(path + " holds " + counted(tensors.size(), "tensor") +
                     ", and none is called \"" + name + '"');
      }
      InputSet set{path};
      put(set, name, chosen->tensor, path);
      add(std::move(set));
    }
  }

  void read_folder(const Path& folder) {
    if (const Paths data_sets = data_sets_in(folder); !data_sets.empty()) {
      for (const Path& data_set : data_sets) read_data_set(data_set);
      return;
    }
    const Paths files = tensor_files_in(folder);
    if (std::ranges::all_of(files, [&](const Path& file) { return !input_of(file).empty(); }))
      return read_data_set(folder);
    for (const Path& file : files) read_file(file);
  }

  // The input that a file such as mask.npy or input_1.pb is named after, or "".
  std::string input_of(const Path& file) const {
    if (file.extension() == ".npz") return "";
    if (index_of(file.stem())) return file.stem();
    for (size_t i = 0; i < model_.inputs().size(); ++i) {
      if (file.filename() == fmt::format("input_{}.pb", i)) return ports_[i].name;
    }
    return "";
  }

  void read_data_set(const Path& folder) {
    InputSet set{folder};
    for (const Path& file : tensor_files_in(folder)) {
      for (const auto& [own_name, tensor] : onnx::read_tensors(file)) {
        const std::string name = index_of(own_name) ? own_name : input_of(file);
        if (name.empty()) refuse_name(own_name.empty() ? file.stem().string() : own_name, file);
        put(set, name, tensor, file);
      }
    }
    add(std::move(set));
  }

  void put(InputSet& set, const std::string& name, const Tensor& tensor,
           const std::string& path) const {
    protect_input(options_, path, "the input");
    const std::optional<size_t> index = index_of(name);
    if (!index) refuse_name(name, path);
    if (!set.tensors.emplace(*index, tensor).second) refuse_repeat(*index, path);
  }

  void add(InputSet set) {
    const auto indices = std::views::keys(set.tensors);
    for (InputSeries& sets : series_) {
      const auto earlier = std::views::keys(sets[0].tensors);
      const auto shared = std::ranges::find_first_of(indices, earlier);
      if (shared == indices.end()) continue;
      if (!takes_several_) refuse_repeat(*shared, set.path);
      if (!std::ranges::equal(indices, earlier)) {
        refuse_input(fmt::format("{} gives {}, but {} gives {}; each sample needs the same inputs",
                                 sets[0].path, names_in(sets[0]), set.path, names_in(set)));
      }
      return sets.push_back(std::move(set));
    }
    series_.push_back({std::move(set)});
  }

  const onnx::Model& model_;
  const Options& options_;
  bool takes_several_;
  std::vector<onnx::Port> ports_;    // The inputs, and then the weights that may be replaced.
  std::vector<InputSeries> series_;  // No two have an input in common.
};

}  // namespace

GivenSamples read_inputs(const onnx::Model& model, const Options& options, bool takes_several) {
  model.require_supported_inputs();
  protect_weights(options, model);
  InputReader reader(model, options, takes_several);
  for (const std::string& argument : options.inputs) reader.read(argument);
  return reader.samples();
}

bool is_named_as_tensor_file(const std::string& path) {
  return path.ends_with(".npz") || path.ends_with(".npy") || path.ends_with(".pb");
}

}  // namespace samewise::cli
