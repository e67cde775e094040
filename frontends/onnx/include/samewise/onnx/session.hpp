// Running an ONNX model on inputs of any shape.
#pragma once

#include <samewise/cpp/function.hpp>
#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

// A model that is compiled for one set of input shapes. Many threads may run it at once.
class CompiledModel {
 public:
  CompiledModel(const Context& context, Model model, const Tensors& inputs,
                const CompileOptions& options = {});

  const Trace& trace() const { return trace_; }
  const Executable& executable() const { return executable_; }

  // As Executable::run, with the model's outputs. Throws if an index was out of range.
  void run(const Stream& stream, const Tensors& inputs, Tensors& outputs) const;

 private:
  Model model_;
  Trace trace_;
  Executable executable_;
};

// Compiles once for each set of shapes, and of the values that decide shapes. Many threads may
// share it, each with its own stream.
class Session {
 public:
  Session(Context context, Model model, CompileOptions options = {}, size_t cached_shapes = 16);

  std::shared_ptr<const CompiledModel> compiled_for(const Tensors& inputs) const;
  Tensors run(const Stream& stream, const Tensors& inputs) const;

 private:
  Context context_;
  Model model_;
  CompileOptions options_;
  std::shared_ptr<TraceCache<CompiledModel>> cache_;
};

}  // namespace samewise::onnx
