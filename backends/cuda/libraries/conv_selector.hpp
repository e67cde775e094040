// Choosing a cuDNN engine that keeps a convolution's meaning.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>

#include "libraries/descriptor.hpp"
#include "plan/view.hpp"

namespace samewise::cuda {

enum ConvOperand { conv_x, conv_w, conv_y, conv_bias, conv_addend, conv_workspace };

// A correlation. Each tensor is without gaps, and aligned to `library_alignment`.
struct ConvProblem {
  sw_op op = 0;
  sw_dtype dtype = 0;
  sw_allow allow = 0;
  Ints strides = {};
  Ints dilations = {};
  Ints pads = {};                  // On each side.
  std::array<Ints, 3> sizes = {};  // Of x, w and y: outer, channel, and 2 or 3 spatial sizes.
  bool channels_last = false;
  // The epilogue of SW_OP_CONV. The other two need `bias`.
  bool bias = false;
  bool addend = false;
  bool relu = false;

  int64_t groups() const { return sizes[conv_x][1] / sizes[conv_w][1]; }
  // Of a tensor of that shape, in the problem's layout.
  Ints strides_of(const Ints& shape) const;
  auto operator<=>(const ConvProblem&) const = default;
};

class ConvEngine {
 public:
  using Notes = std::vector<cudnnBackendNumericalNote_t>;

  ConvEngine(Descriptor plan, Notes notes, int rank);

  bool has(cudnnBackendNumericalNote_t note) const;
  bool transforms() const;
  // How many engines that the modes permit come before it in cuDNN's order.
  int rank() const { return rank_; }
  int64_t workspace_size() const { return workspace_size_; }
  // `operands` is indexed by ConvOperand, and null where the problem has none.
  void enqueue(cudnnHandle_t handle, char* const* operands) const;
  // False if cuDNN refuses the call, or cannot launch the engine's kernel.
  bool try_to_enqueue(cudnnHandle_t handle, char* const* operands) const;

 private:
  cudnnStatus_t execute(cudnnHandle_t handle, char* const* operands) const;

  Descriptor plan_;
  Notes notes_;
  int rank_;
  int64_t workspace_size_ = 0;
  // cuDNN does not promise that two threads may execute one plan at once.
  mutable std::mutex mutex_;
};

// Many threads may share it.
class ConvSelector {
 public:
  // Whether the engine does what the problem means, on the card.
  using Trial = std::function<bool(cudnnHandle_t, const ConvProblem&, const ConvEngine&)>;

  // For the current device. It must be current for each later call, and for the destructor.
  explicit ConvSelector(Trial trial) : trial_(std::move(trial)) {}
  // For a card that need not be there, from cuDNN's own JSON description of one. With no
  // trial, a relu is fused only in an engine that promises to keep NaN.
  explicit ConvSelector(std::string_view profile);

  // The first engine in cuDNN's order that keeps the meaning. Null if there is none. A problem with
  // a bias gets cuDNN's first choice or nothing: a later one would lose more than the fusion gains.
  std::shared_ptr<const ConvEngine> select(const ConvProblem& problem);

 private:
  std::shared_ptr<const ConvEngine> search(const ConvProblem& problem);
  std::vector<Descriptor> candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) const;

  Trial trial_;
  std::mutex mutex_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::optional<Descriptor> profile_;
  std::map<ConvProblem, std::shared_ptr<const ConvEngine>> known_;
};

// The problem as a list of cuDNN operations, or nothing if cuDNN rejects one. A tensor's id is
// its ConvOperand plus 1.
std::optional<std::vector<Descriptor>> operations_of(const ConvProblem& problem);

}  // namespace samewise::cuda
