// All of a model as one executable for a range of lengths, and a session's cache of those.
#pragma once

#include "pad/length.hpp"
#include "run/length_patterns.hpp"
#include "run/stage.hpp"

namespace samewise::onnx {

// Immutable: many threads may run it at once.
class PaddedStage {
 public:
  // The inputs may be padded or not. If the model cannot be traced so, the stage remembers that.
  PaddedStage(const StageCache& owner, const Padding& padding, const Tensors& inputs);

  // For inputs of the same Padding::key.
  bool fits(const Tensors& inputs, const Ints& lengths) const;
  bool is_usable() const { return stage_.has_value(); }
  // Why it is not.
  const std::string& refusal() const { return refusal_; }

  // The rest is only for one that is usable.
  const Executable& executable() const { return stage_->executable(); }
  // Whether the output takes the memory of its donor.
  bool is_in_place(size_t output) const { return donors_[output] >= 0; }
  // Where an input must be. A Stateful's caches stay in the memory of the first device.
  const Device& device_of(size_t input) const { return stage_->device_of(input); }
  const Affines& lengths(size_t output) const { return lengths_[output]; }
  // The inputs are padded with zeros, and so is an output that is in place. An error may be the
  // padding's, and its text has the padded sizes.
  Tensors run(const Stream& stream, const Tensors& inputs, const Ints& lengths) const;
  // An output without its padding. One that is in place is copied.
  Tensor true_part(size_t output, const Tensor& padded, const Ints& lengths) const;

 private:
  void trace(const StageCache& owner, const Padding& padding, Tracer& tracer, OnnxValues inputs);

  LengthRange range_;
  std::vector<std::pair<size_t, InputGuard>> read_inputs_;  // Those whose elements the trace read.
  std::optional<Stage> stage_;
  std::string refusal_;
  Ints donors_;
  std::vector<Affines> lengths_;
};

// Many threads may share it.
class PaddedStages {
 public:
  PaddedStages(const Model& model, std::shared_ptr<const StageCache> owner, size_t capacity)
      : model_(model), owner_(std::move(owner)), patterns_(model), cache_(capacity) {}

  // Only tensors in host memory are padded.
  bool can_pad(const Tensors& inputs) const;
  std::shared_ptr<const PaddedStage> find_or_make(const Ints& key, const Padding& padding,
                                                  const Tensors& inputs);
  std::vector<Executable> executables() const;

  // For a session. The inputs are checked, and all of the model had to be compiled for them.
  void note_new_shapes(const Tensors& inputs, const GraphCost& cost);
  // Both give nothing if the inputs need an exact trace. So does one that fails, which words
  // errors.
  std::optional<Executable> prepare(const Tensors& inputs);
  bool run(const Stream& stream, const Tensors& inputs, Tensors& outputs);
  // As Session::explain_padding.
  std::string explain(const Tensors& inputs);

 private:
  std::optional<Padding> padding_for(const Tensors& inputs) const;

  Model model_;
  std::shared_ptr<const StageCache> owner_;
  LengthPatterns patterns_;
  samewise::detail::ShapeCache<PaddedStage> cache_;
  std::mutex mutex_;
  Tensors spare_;  // The last run's padded inputs, since new memory would fault its pages in.
};

}  // namespace samewise::onnx
