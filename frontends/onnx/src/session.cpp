#include <cstring>
#include <samewise/onnx/session.hpp>

#include "errors.hpp"
#include "import/tracer.hpp"

namespace samewise::onnx {

CompiledModel::CompiledModel(const Context& context, Model model, const Tensors& inputs,
                             const CompileOptions& options)
    : model_(std::move(model)), trace_(model_.trace(inputs)) {
  CompileOptions with_guards = options;
  if (options.output_devices.size() == model_.outputs().size()) {
    with_guards.output_devices.resize(trace_.graph.info().output_count);
  }
  executable_ =
      within(model_.label(), [&] { return Executable(context, trace_.graph, with_guards); });
}

void CompiledModel::run(const Stream& stream, const Tensors& inputs, Tensors& outputs) const {
  executable_.run(stream, inputs, outputs);
  if (trace_.guards.empty()) return;
  const Tensors extremes(outputs.begin() + std::ssize(model_.outputs()), outputs.end());
  outputs.resize(model_.outputs().size());
  for (size_t i = 0; i < extremes.size(); ++i) {
    const IndexGuard& guard = trace_.guards[i / 2];
    within(model_.label() + ": " + guard.node,
           [&] { check_index(integers_of(extremes[i])[0], guard.size); });
  }
}

Session::Session(Context context, Model model, CompileOptions options, size_t cached_shapes)
    : context_(std::move(context)),
      model_(std::move(model)),
      options_(std::move(options)),
      cache_(std::make_shared<TraceCache<CompiledModel>>(cached_shapes)) {
  model_.require_supported();
}

std::shared_ptr<const CompiledModel> Session::compiled_for(const Tensors& inputs) const {
  model_.check_inputs(inputs);
  Ints key = signature_of(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!model_.decides_shapes(i) || inputs[i].count() == 0) continue;
    const size_t start = key.size();
    key.resize(start + (inputs[i].bytes() + 7) / 8);
    std::memcpy(&key[start], inputs[i].plain().data(), inputs[i].bytes());
  }
  return cache_->find_or_make(key,
                              [&] { return CompiledModel(context_, model_, inputs, options_); });
}

Tensors Session::run(const Stream& stream, const Tensors& inputs) const {
  Tensors outputs;
  compiled_for(inputs)->run(stream, inputs, outputs);
  return outputs;
}

}  // namespace samewise::onnx
