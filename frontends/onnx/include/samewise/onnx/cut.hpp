// Taking some nodes out of a model, as a model of their own.
#pragma once

#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

// For one thread at a time. The trace must outlive it, and may still grow.
class Cutter {
 public:
  Cutter(Model model, const Trace& trace);

  // The nodes at these places, exactly as the model has them, in its order and its opset. What they
  // read from elsewhere becomes a weight if it follows from constants and shapes alone, and else an
  // input with its traced shape; if it is no tensor, its node comes along. Tensors keep their
  // names, but nodes lose their metadata, which holds paths. With no `outputs`, those are the
  // tensors that the rest of the model needs, and the first result of each node that nothing reads.
  Definition cut(const std::vector<size_t>& nodes, const Names& outputs = {}) const;

  // Whether the tensor follows from constants and shapes alone, and its elements if it does.
  bool is_constant(const std::string& tensor) const;
  Tensor constant(const std::string& tensor) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// For a repro that may be shared: each weight becomes what `replace` gives for it, but for the few
// numbers that decide a shape. Nothing if a weight would have to stay, as strings do.
std::optional<Definition> with_other_weights(Definition definition,
                                             const std::function<Tensor(const Tensor&)>& replace);

}  // namespace samewise::onnx
