// The tensors of a trial, on the card's own stream.
#pragma once

#include "device/card.hpp"

namespace samewise::cuda {

// Each is known by its role: its number among the engine's operands.
class TrialTensors {
 public:
  // No line that is filled or read is longer than `longest_line`.
  TrialTensors(Card& card, int64_t longest_line);
  ~TrialTensors();

  // It has no gaps. With no strides, it is a vector.
  void allocate(int role, sw_dtype dtype, const Ints& shape, const Ints& strides = {1});
  char* const* addresses() const { return addresses_.data(); }

  // These do nothing to a role that has no tensor. The second has a value for each place along the
  // axis.
  void fill(int role, float value) { fill(role, 0, {value}); }
  void fill(int role, int64_t axis, const std::vector<float>& values);
  // The line along that axis that starts at `start`.
  std::vector<float> read(int role, int64_t axis, const Ints& start);

 private:
  static constexpr int line = max_operands - 1;

  void convert(const View& from, const View& to);
  void copy(void* to, const void* from, size_t count, cudaMemcpyKind kind);

  Card& card_;
  std::vector<Block> blocks_;
  std::array<View, max_operands> views_;
  std::array<char*, max_operands> addresses_{};
};

}  // namespace samewise::cuda
