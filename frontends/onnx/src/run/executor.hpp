// One run of a model that is not a single graph: its stages in turn, and the instructions between
// them.
#pragma once

#include "run/stage.hpp"

namespace samewise::onnx {

class Executor final : public Interpreter {
 public:
  // `used`, if given, gets each stage once.
  Executor(StageCache& cache, const Stream& stream, Stages* used = nullptr)
      : cache_(cache), stream_(stream), used_(used) {}

  // Without `finishes`, a stage that ends the block is only compiled.
  void run(Frame& frame, bool finishes = true);

  OnnxValues call(const Block& body, OnnxValues arguments, Frame& outer) override;
  Tensor elements_of(OnnxValue& item) override;
  OnnxValue adopt(const Tensor& tensor) override { return OnnxValue::of(tensor); }
  OnnxValue part(OnnxValue& item, int64_t axis, int64_t start, int64_t size,
                 bool drops_axis) override;
  OnnxValue join(std::span<OnnxValue> parts, int64_t axis, bool adds_axis) override;
  void check_iterations(int64_t count) override;

 private:
  void note(const std::shared_ptr<const Stage>& stage);
  void interpret(const Instruction& instruction, Frame& frame);

  StageCache& cache_;
  const Stream& stream_;
  Stages* used_;
  std::set<const Stage*> noted_;
};

}  // namespace samewise::onnx
