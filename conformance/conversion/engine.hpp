// Runs models and their parts in this process.
#pragma once

#include <samewise/cpp/executable.hpp>
#include <samewise/onnx/model.hpp>

namespace samewise::conformance::conversion {

// Verdicts rest on the reference. The many runs that look for a cause go to onednn if it is there,
// since they would take ten times as long.
class Engine {
 public:
  Engine(Context context, uint32_t threads);

  Tensors run_on_reference(const onnx::Model& model, const Tensors& inputs) const;
  Tensors run(const onnx::Model& model, const Tensors& inputs) const;

  Executable compile(const Graph& graph) const;
  Tensors run(const Executable& executable, const Tensors& inputs) const;

  uint32_t threads() const { return fast_.max_threads; }

 private:
  Context context_;
  CompileOptions reference_;
  CompileOptions fast_;
  Stream stream_;
};

}  // namespace samewise::conformance::conversion
