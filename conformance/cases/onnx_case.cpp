#include "conformance/cases/onnx_case.hpp"

#include <samewise/onnx/export.hpp>

namespace samewise::conformance {

onnx::TraceOptions as_one_case(onnx::TraceOptions options) {
  options.guard_indices = false;
  options.unroll = true;
  return options;
}

Case traced_case(const onnx::Trace& trace, const Tensors& inputs) {
  Tensors all = inputs;
  all.insert(all.end(), trace.measured.begin(), trace.measured.end());
  Case c = Case::from(trace.graph, all);
  for (size_t i = inputs.size(); i < all.size(); ++i) c.sources[i].is_constant = true;
  const size_t output_count = c.outputs.size();
  for (int i = 0; i < std::ssize(inputs); ++i) c.outputs.push_back({Ref::no_node, i});
  c = c.pruned();
  c.outputs.resize(output_count);
  // Its nodes may all be folded.
  if (c.dtype == 0 && output_count > 0) c.dtype = trace.graph.info().outputs[0]->dtype;
  return c;
}

Case case_of(const onnx::Model& model, const Tensors& inputs, const onnx::TraceOptions& options) {
  return traced_case(model.trace(inputs, as_one_case(options)), inputs);
}

Case onnx_case(onnx::Definition definition, const Tensors& inputs) {
  const onnx::Trace trace =
      onnx::Model::parse(serialize(definition), "case").trace(inputs, as_one_case({}));
  for (onnx::Port& port : definition.outputs) {
    const auto value = trace.values.find(port.name);
    if (port.dtype != 0 || value == trace.values.end()) continue;
    port = onnx::Port::fixed(port.name, value->second.dtype(), value->second.shape());
  }
  Case c = traced_case(trace, inputs);
  c.onnx_model = serialize(definition);
  return c;
}

std::string onnx_model_of(const Case& c) {
  if (!c.onnx_model.empty()) return c.onnx_model;
  return onnx::serialize(onnx::export_graph(c.graph(), c.inputs(), onnx::Composites::refuse));
}

std::optional<onnx::Model> parsed_model_of(const Case& c) {
  try {
    return onnx::Model::parse(onnx_model_of(c), c.id);
  } catch (const Error& error) {
    if (error.status() != SW_DECLINED) throw;
    return std::nullopt;
  }
}

}  // namespace samewise::conformance
