// A run of instructions that is compiled as one graph. A model has several if its shapes depend on
// data.
#pragma once

#include <samewise/cpp/shape_cache.hpp>

#include "run/graph_cost.hpp"

namespace samewise::onnx {

class StageCache;

// What the trace assumed about one of its inputs.
struct InputGuard {
  OnnxValue::Kind kind;
  size_t length;
  const Weight* weight;
  sw_dtype dtype = 0;
  Shape shape = {};
  const sw_device* device = nullptr;
  Tensor elements = {};  // Only if the trace read them.

  static InputGuard of(const TraceInput& source);
  bool holds_for(const OnnxValue& item) const;
};

// The sizes that a GroupQueryAttention was traced with.
struct CacheWrite {
  const Node* node;
  int64_t tokens;
  int64_t entries;  // In its present keys.
};

// Immutable: many threads may run it at once.
class Stage {
 public:
  // Traces from the instruction `start` for as long as it can. `slots` hold what came before.
  Stage(const StageCache& owner, const Block& block, size_t start, const OnnxValues& slots);
  // For a trace of all of the model that has its outputs. Its sources are the slots, in order.
  // `donors` has for each output the slot whose memory it takes, or -1. Those are on `home`.
  Stage(const StageCache& owner, Tracer& tracer, const Ints& donors, const Device& home);

  // The first instruction that it leaves undone. If that is `start`, the executor has to do it.
  size_t end() const { return end_; }
  // It does all of the model, and its outputs are the model's.
  bool covers_model() const { return covers_model_; }
  // Empty if it has nothing to compute.
  const Executable& executable() const { return executable_; }
  // These two are only for an exact trace, and the cost only for one that covers the model.
  const GraphCost& cost() const { return cost_; }
  const std::vector<CacheWrite>& cache_writes() const { return cache_writes_; }

  // Where it wants a source. Empty for the host.
  const Device& device_of(size_t source) const { return devices_[source]; }

  // Whether tracing would give the same again: only what the trace read has to be as it was.
  bool fits(const OnnxValues& slots) const;

  // For a stage that covers the model, as Executable::run. Both throw if an index was out of range.
  void run(const Stream& stream, const OnnxValues& slots, Tensors& outputs) const;
  // For any other. Fills the slots that later instructions read.
  void run(const Stream& stream, Frame& frame) const;

 private:
  // How to make a value after a run.
  struct ResultSpec {
    OnnxValue item;  // As it is, unless it is one of the following.
    size_t output = no_index;
    size_t source = no_index;
    std::vector<ResultSpec> elements = {};

    static ResultSpec of(const OnnxValue& item, const Graph& graph);
    OnnxValue make(const std::vector<const OnnxValue*>& sources, const Tensors& outputs) const;
  };

  void finish(const StageCache& owner, Tracer& tracer, const Ints& donors = {},
              const Device& home = {});
  std::vector<const OnnxValue*> sources_in(const OnnxValues& slots) const;
  void compute(const Stream& stream, const std::vector<const OnnxValue*>& sources,
               Tensors& outputs) const;

  size_t end_;
  bool covers_model_ = false;
  std::vector<size_t> read_slots_;
  // One for each slot that was read, and each of its elements.
  std::vector<InputGuard> input_guards_;
  std::vector<Device> devices_;  // Likewise.
  std::vector<size_t> fed_;      // The source of each input of the executable.
  std::vector<std::pair<size_t, ResultSpec>> results_;  // By slot.
  std::vector<IndexGuard> guards_;
  GraphCost cost_;
  std::vector<CacheWrite> cache_writes_;
  Executable executable_;
};
using Stages = std::vector<std::shared_ptr<const Stage>>;

// What a session compiles with, and a ShapeCache for each instruction at which a stage has started.
// Many threads may share it.
class StageCache {
 public:
  StageCache(Context given, CompileOptions chosen, const Block& main, size_t capacity)
      : context(std::move(given)), options(std::move(chosen)), model(main), capacity_(capacity) {}

  // `is_new`, if given, is set when it had to trace.
  std::shared_ptr<const Stage> find_or_make(const Block& block, size_t start,
                                            const OnnxValues& slots, bool* is_new = nullptr);
  std::vector<Executable> executables() const;

  const Context context;
  const CompileOptions options;
  const Block& model;
  const ReferenceEvaluator evaluator{1, options.progress};

 private:
  size_t capacity_;
  mutable std::mutex mutex_;
  std::map<std::pair<const Block*, size_t>, samewise::detail::ShapeCache<Stage>> caches_;
};

}  // namespace samewise::onnx
