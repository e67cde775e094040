// A run of steps that is compiled as one graph. A model has several if its shapes depend on data.
#pragma once

#include "trace/tracer.hpp"

namespace samewise::onnx {

// What a session compiles with.
struct Workshop {
  Context context;
  CompileOptions options;
  Calculator calculator;
};

// Immutable: many threads may run it at once.
class Stage {
 public:
  // Traces from the step `start` for as long as it can. `slots` hold what came before, and
  // `is_model` says that the plan's outputs are the model's.
  Stage(const Workshop& workshop, const Plan& plan, size_t start, const Items& slots,
        bool is_model);

  // The first step that it leaves undone. If that is `start`, the driver has to do it.
  size_t end() const { return end_; }
  // It does all of the model, and its outputs are the model's.
  bool is_whole() const { return is_whole_; }
  // Empty if it has nothing to compute.
  const Executable& executable() const { return executable_; }

  // Whether tracing would give the same again: only what the trace read has to be as it was.
  bool fits(const Items& slots) const;

  // For a whole stage, as Executable::run. Both throw if an index was out of range.
  void run(const Stream& stream, const Items& slots, Tensors& outputs) const;
  // For any other. Fills the slots that later steps read.
  void run(const Stream& stream, Frame& frame) const;

 private:
  // What one source of the trace was.
  struct Premise {
    Item::Kind kind;
    size_t length;
    const Weight* weight;
    sw_dtype dtype = 0;
    Shape shape = {};
    const sw_device* device = nullptr;
    Tensor elements = {};  // Only if the trace read them.

    static Premise of(const Source& source);
    bool holds_for(const Item& item) const;
  };

  // How to make an item after a run.
  struct Recipe {
    Item item;  // As it is, unless it is one of the following.
    size_t output = no_index;
    size_t source = no_index;
    std::vector<Recipe> elements = {};

    static Recipe of(const Item& item, const Graph& graph);
    Item make(const std::vector<const Item*>& sources, const Tensors& outputs) const;
  };

  void compile(const Workshop& workshop, const Tracer& tracer);
  std::vector<const Item*> sources_in(const Items& slots) const;
  void compute(const Stream& stream, const std::vector<const Item*>& sources,
               Tensors& outputs) const;

  size_t end_;
  bool is_whole_ = false;
  std::vector<size_t> read_slots_;
  std::vector<Premise> premises_;  // One for each slot that was read, and each of its elements.
  std::vector<size_t> fed_;        // The source of each input of the executable.
  std::vector<std::pair<size_t, Recipe>> results_;  // By slot.
  std::vector<IndexGuard> guards_;
  Executable executable_;
};

}  // namespace samewise::onnx
