// samewise run
#include <fmt/format.h>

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

std::string preview(const Tensor& tensor) {
  constexpr int64_t most_elements = 6;
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(tensor.count(), most_elements); ++i) {
    elements.push_back(element_text(tensor, i));
  }
  if (tensor.count() > most_elements) elements.emplace_back("...");
  return "[" + joined(elements) + "]";
}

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
  const onnx::Model file = onnx::Model::load(options.model);
  file.require_supported();
  const auto [model, inputs] = with_given_inputs(file, options);
  require_all_inputs(model, inputs);
  if (!options.output.empty()) onnx::check_tensor_path(options.output, model.outputs().size());

  const Context context;
  ProgressBar compiling("compiling");
  ProgressBar running("running");
  CompileOptions chosen = compile_options(context, options);
  chosen.progress = compiling.callback();
  const onnx::Session session(context, model, chosen);
  const Tensors outputs = session.run(Stream(options.threads, running.callback()), inputs);
  compiling.clear();
  running.clear();
  note_backends(context, session.executables(), options);

  onnx::NamedTensors named;
  std::vector<Row> rows;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, tensor] = named.emplace_back(model.outputs()[i].name, outputs[i].plain());
    rows.push_back({name, dtype_name(tensor.dtype()), shape_text(tensor.shape()), preview(tensor)});
  }
  if (!options.output.empty()) onnx::write_tensors(options.output, named);
  print_table(rows);
  return exit_success;
}

}  // namespace samewise::cli
