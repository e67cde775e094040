// One run of a model that is no single graph: its stages in turn, and the steps between them.
#pragma once

#include "run/stage_cache.hpp"

namespace samewise::onnx {

class Driver final : public Machine {
 public:
  // `used`, if given, gets each executable once.
  Driver(StageCache& cache, const Stream& stream, std::vector<Executable>* used = nullptr)
      : cache_(cache), stream_(stream), used_(used) {}

  // Without `finishes`, a stage that ends the plan is only compiled.
  void run(Frame& frame, bool finishes = true);

  Items call(const Plan& body, Items arguments, Frame& outer) override;
  Tensor elements_of(Item& item) override;
  Item adopt(const Tensor& tensor) override { return Item::of(tensor); }
  Item part(Item& item, int64_t axis, int64_t start, int64_t size, bool drops_axis) override;
  Item join(std::span<Item> parts, int64_t axis, bool adds_axis) override;
  void expect_trips(int64_t count) override;

 private:
  void note(const Executable& executable);
  void do_step(const Step& step, Frame& frame);

  StageCache& cache_;
  const Stream& stream_;
  std::vector<Executable>* used_;
  std::set<const sw_executable*> noted_;
};

}  // namespace samewise::onnx
