#include "conformance/subjects/runners/rewritten.hpp"

#include "conformance/cases/onnx_case.hpp"

namespace samewise::conformance {
namespace {

onnx::Model original_model(const Case& c) {
  return c.onnx_path.empty() ? onnx::Model::parse(onnx_model_of(c), "the model")
                             : onnx::Model::load(c.onnx_path);
}

// Inputs and outputs hold a string as its index among all of the model's.
onnx::Names strings_at_ports(const onnx::Model& model) {
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const onnx::Port& port : *ports) {
      if (!port.strings.empty()) return port.strings;
    }
  }
  return {};
}

Outcome on_reference(const Judge& judge, const onnx::Model& model, const Tensors& inputs) {
  const onnx::Trace trace = onnx::specialise(model, inputs, as_one_case({})).trace;
  return {.outputs = judge.compute(traced_case(trace, inputs))};
}

Outcome not_run(Outcome::Status status, std::string message) {
  return {status, {}, {.message = std::move(message)}};
}

}  // namespace

Outcome run_rewritten(const Judge& judge, const Case& c, const std::string& rewritten) {
  using Status = Outcome::Status;
  // The whole model of `diff` comes as its file and inputs alone.
  if (rewritten.empty() && !c.outputs.empty()) return {.outputs = judge.compute(c)};
  try {
    if (rewritten.empty()) return on_reference(judge, original_model(c), c.inputs());
    const onnx::Model model = onnx::Model::parse(rewritten, "its rewritten model");
    const onnx::Names strings = strings_at_ports(model);
    if (!strings.empty() && strings != strings_at_ports(original_model(c))) {
      return not_run(Status::declined, "its rewritten model has other strings");
    }
    return on_reference(judge, model, c.inputs());
  } catch (const Error& error) {
    const bool is_invalid = error.status() == SW_INVALID_ARGUMENT && !rewritten.empty();
    return not_run(is_invalid ? Status::error : Status::declined, std::string(error.message()));
  }
}

}  // namespace samewise::conformance
