// Running an ONNX model on inputs of any shape.
#pragma once

#include <samewise/cpp/executable.hpp>
#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

class PaddedStages;
class Stage;
class StageCache;

// Compiles once for each set of shapes, and of the values that decide shapes. Where a shape depends
// on data, the model is cut into stages, and each is compiled once the one before it has run. Once
// it has met three lengths, such as of a sentence or a cache, it pads new ones to a capacity, and
// compiles once for each capacity. Many threads may share a session, each with its own stream.
class Session {
 public:
  // Of each stage, it keeps the `cached_shapes` forms that were used last. It keeps four times
  // as many capacities.
  Session(Context context, Model model, CompileOptions options = {}, size_t cached_shapes = 16);

  // Throws if an index is out of range.
  Tensors run(const Stream& stream, const Tensors& inputs) const;
  // A model of one stage fills the tensors in `outputs`, as Executable::run does. Any other
  // replaces them.
  void run(const Stream& stream, const Tensors& inputs, Tensors& outputs) const;
  // For a model with sequences among its outputs. Any other output is a list of one tensor.
  std::vector<Tensors> run_sequences(const Stream& stream, const Tensors& inputs) const;

  // Compiles all that a run on these inputs needs, and gives it. Every stage but the last is run.
  std::vector<Executable> prepare(const Stream& stream, const Tensors& inputs) const;
  // All that it holds now.
  std::vector<Executable> executables() const;
  // A line that says how a run on these inputs would be padded now, or why it would not. That may
  // compile their capacity.
  std::string explain_padding(const Tensors& inputs) const;

 private:
  friend class Stateful;

  // Without `used` it may pad. With it, it gives the stages that ran.
  void run(const Stream& stream, const Tensors& inputs, Tensors& outputs,
           std::vector<std::shared_ptr<const Stage>>* used) const;

  Model model_;
  std::shared_ptr<StageCache> cache_;
  std::shared_ptr<PaddedStages> padded_;
};

}  // namespace samewise::onnx
