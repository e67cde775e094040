// When a session pads its inputs, and to what capacity.
#pragma once

#include <atomic>
#include <mutex>

#include "run/padding.hpp"

namespace samewise::onnx {

// Learns which sizes of the inputs change together. Whether inputs of some shapes are padded, and
// how, never changes once they have been run, so they keep their last bits. Many threads may share
// it.
class LengthPatterns {
 public:
  explicit LengthPatterns(Model model) : model_(std::move(model)) {}

  bool empty() const { return !has_patterns_; }
  // These inputs were traced exactly.
  void note(const Tensors& inputs);
  std::optional<Padding> padding_for(const Tensors& inputs) const;

 private:
  // Needs the lock.
  std::optional<Padding> match(const InputSizes& sizes) const;

  const Model model_;
  std::atomic<bool> has_patterns_ = false;
  mutable std::mutex mutex_;
  std::vector<InputSizes> exact_;     // The calls that came before a pattern fitted them.
  std::vector<InputSizes> patterns_;  // As Padding::offsets.
  Ints cache_inputs_;                 // For each output, or -1.
};

}  // namespace samewise::onnx
