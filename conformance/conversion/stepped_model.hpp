// A model on one sample, as steps that run one at a time.
#pragma once

#include <unordered_map>

#include "conformance/conversion/engine.hpp"
#include "conformance/diff/split_model.hpp"

namespace samewise::conformance::conversion {

// A node whose results depend on the values of the inputs. All that follows from weights and shapes
// alone is a constant to it.
struct Step {
  size_t node;
  onnx::Names inputs;   // Only those that vary, each once.
  onnx::Names outputs;  // Only those that are needed.
};

class SteppedModel {
 public:
  // Throws if the model cannot be imported, or cannot take these inputs.
  SteppedModel(const Engine& engine, const onnx::Model& model, const Tensors& inputs);

  const Engine& engine() const { return engine_; }
  // As it was given. `model` has the branch that was taken in the place of each If, and all
  // positions of nodes refer to that.
  const onnx::Model& file() const { return file_; }
  const onnx::Model& model() const { return split_.model(); }
  const SplitModel& split() const { return split_; }

  // In the model's order.
  const std::vector<Step>& steps() const { return steps_; }
  const onnx::Node& node_of(size_t step) const { return model().nodes()[steps_[step].node]; }
  // The step that makes the tensor. Nothing for an input or a constant.
  std::optional<size_t> producer(const std::string& tensor) const;
  // The steps that read it, in order.
  const std::vector<size_t>& readers(const std::string& tensor) const;
  bool is_output(const std::string& tensor) const;
  // The nodes that make the constants which these nodes read: DequantizeLinear or Cast of a weight,
  // Constant, and the arithmetic of shapes.
  NodeSet constant_nodes(const NodeSet& nodes) const;

  // A step stays compiled, with its packed weights, until it is released. Throws
  // SW_INVALID_ARGUMENT if an operand has another shape than in the trace.
  Tensors run(size_t step, const Tensors& operands);
  void release(size_t step) { executables_.erase(step); }
  void release_all() { executables_.clear(); }

  // Runs every step, and keeps each result in a temporary file.
  void record(const std::function<void(const std::string&, const Tensor&)>& on_result = {});
  // An input, a constant, or a result that was recorded.
  Tensor value(const std::string& tensor) const;

 private:
  const Engine& engine_;
  onnx::Model file_;
  SplitModel split_;
  std::vector<Step> steps_;
  std::unordered_map<std::string, size_t> makers_;  // Nodes, of every tensor.
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
  std::unordered_map<size_t, Executable> executables_;
};

}  // namespace samewise::conformance::conversion
