// samewise run
#include <fmt/format.h>

#include <numeric>
#include <samewise/onnx/files.hpp>

#include "model_flags.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == SW_I64) return std::to_string(tensor.elements<const int64_t>()[index]);
  if (tensor.dtype() == SW_U64) return std::to_string(tensor.elements<const uint64_t>()[index]);
  double number = 0;
  const char* element =
      static_cast<const char*>(tensor.data()) + index * element_size(tensor.dtype());
  check(sw_dtype_decode(tensor.dtype(), element, 1, &number));
  if (tensor.dtype() == SW_BOOL) return number != 0 ? "true" : "false";
  if (tensor.dtype() == SW_F64 || is_integer(tensor.dtype())) return fmt::to_string(number);
  return fmt::to_string(static_cast<float>(number));
}

// Of the first `count` elements. `text` gives the one at an index.
std::string preview(int64_t count, const std::function<std::string(int64_t)>& text) {
  constexpr int64_t most_elements = 6;
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(count, most_elements); ++i) elements.push_back(text(i));
  if (count > most_elements) elements.emplace_back("...");
  return joined(elements);
}

// The outputs, as they are printed and as they are written.
struct RunOutputs {
  std::vector<Row> rows;
  onnx::NamedTensors tensors;
  onnx::StringTables tables;

  void add_numbers(const std::string& name, const Tensor& tensor) {
    const auto text = [&](int64_t i) { return element_text(tensor, i); };
    tensors.push_back({name, tensor});
    rows.push_back({name, dtype_name(tensor.dtype()), shape_text(tensor.shape()),
                    "[" + preview(tensor.count(), text) + "]"});
  }

  void add_strings(const std::string& name, const Tensor& indices, const onnx::Names& strings) {
    const auto text = [&](int64_t i) {
      const uint64_t index = indices.elements<const int64_t>()[i];
      return index < strings.size() ? '"' + strings[index] + '"' : "?";
    };
    tensors.push_back({name, indices});
    tables[name] = strings;
    rows.push_back(
        {name, "string", shape_text(indices.shape()), "[" + preview(indices.count(), text) + "]"});
  }

  void add_keys(const std::string& name, const onnx::Port& port) {
    if (const auto* numbers = std::get_if<Ints>(&port.keys)) {
      add_numbers(name, Tensor::of({std::ssize(*numbers)}, *numbers));
    } else if (const auto* strings = std::get_if<onnx::Names>(&port.keys)) {
      Ints indices(strings->size());
      std::iota(indices.begin(), indices.end(), 0);
      add_strings(name, Tensor::of({std::ssize(indices)}, indices), *strings);
    }
  }

  void add(const onnx::Port& port, const Tensors& list) {
    if (list.empty()) rows.push_back({port.name, "sequence", "0", "[]"});
    for (size_t i = 0; i < list.size(); ++i) {
      const std::string name = port.is_sequence() ? fmt::format("{}[{}]", port.name, i) : port.name;
      port.strings.empty() ? add_numbers(name, list[i].plain())
                           : add_strings(name, list[i].plain(), port.strings);
    }
    add_keys(port.name + ".keys", port);
  }
};

void require_all_inputs(const onnx::Model& model, const Tensors& inputs) {
  std::string missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const onnx::Port& port = model.inputs()[i];
    if (!inputs[i]) missing += "\n  " + printable(port.name) + "  " + printable(port.type_text());
  }
  if (missing.empty()) return;
  throw Error(
      SW_INVALID_ARGUMENT,
      model.label() + ": these inputs are missing; give each as --input NAME=FILE:" + missing);
}

}  // namespace

int run_command(const Options& options) {
  const auto [model, inputs] = with_given_inputs(load_supported(options.model), options);
  require_all_inputs(model, inputs);
  if (!options.output.empty()) onnx::check_tensor_path(options.output, model.outputs().size());

  const Context context;
  ProgressBar compiling("compiling");
  ProgressBar running("running");
  CompileOptions chosen = compile_options(context, options);
  chosen.progress = compiling.callback();
  const onnx::Session session(context, model, chosen);
  const auto outputs = session.run_sequences(Stream(options.threads, running.callback()), inputs);
  compiling.clear();
  running.clear();
  note_backends(context, session.executables(), options);

  RunOutputs listing;
  for (size_t i = 0; i < outputs.size(); ++i) listing.add(model.outputs()[i], outputs[i]);
  if (!options.output.empty()) onnx::write_tensors(options.output, listing.tensors, listing.tables);
  print_table(listing.rows);
  return exit_success;
}

}  // namespace samewise::cli
