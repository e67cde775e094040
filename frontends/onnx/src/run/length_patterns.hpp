// When a session pads its inputs, and to what capacities.
#pragma once

#include <atomic>
#include <mutex>

#include "run/cache_ports.hpp"
#include "run/graph_cost.hpp"
#include "run/padding.hpp"

namespace samewise::onnx {

// Guesses which sizes of a call follow which length, from those that differ from an earlier call's.
// A wrong guess only costs time. Beside a cache that holds `past` entries there is one length, the
// cache's. Without one, the sizes that changed by the same count have a length of their own.
std::vector<InputSizes> sizes_by_length(const Model& model, const InputSizes& before,
                                        const InputSizes& now, std::optional<int64_t> past);

// A padding, or else why there is none.
struct PaddingChoice {
  std::optional<Padding> padding;
  std::string_view refusal = {};
};

// Learns the lengths from a session's calls. Whether inputs of some shapes are padded, and how,
// never changes once they have been run, so they keep their last bits. Many threads may share it.
class LengthPatterns {
 public:
  explicit LengthPatterns(Model model) : model_(std::move(model)) {}

  bool empty() const { return !has_patterns_; }
  // These inputs were traced exactly, into a graph of that cost. `can_trace` tries a padding.
  void note(const Tensors& inputs, const GraphCost& cost,
            const std::function<bool(const Padding&)>& can_trace);
  PaddingChoice choose(const Tensors& inputs) const;

 private:
  using Offsets = std::vector<InputSizes>;  // OpenLength::offsets, for each length.
  struct Pattern {
    Offsets offsets;
    // Of the call that completed it.
    GraphCost cost;
    double elements;  // In its padded inputs.
  };

  // All need the lock.
  std::optional<int64_t> changed_past(const InputSizes& before, const InputSizes& now) const;
  void learn(const Offsets& offsets, const InputSizes& sizes, const Tensors& inputs,
             const GraphCost& cost, const std::function<bool(const Padding&)>& can_trace);
  PaddingChoice with_capacities(Padding padding, const Pattern& pattern,
                                const Tensors& inputs) const;

  const Model model_;
  std::atomic<bool> has_patterns_ = false;
  mutable std::mutex mutex_;
  std::vector<InputSizes> exact_;  // The calls that came before a pattern fitted them.
  std::vector<Pattern> patterns_;
  std::set<Offsets> tried_;
  std::vector<CachePorts> caches_;
};

}  // namespace samewise::onnx
