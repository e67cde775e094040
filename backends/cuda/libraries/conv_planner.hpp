// Choosing a cuDNN engine that keeps a convolution's meaning.
#pragma once

#include <array>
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
  // What SW_OP_CONV goes on to do. The other two need `bias`.
  bool bias = false;
  bool addend = false;
  bool relu = false;

  auto operator<=>(const ConvProblem&) const = default;
};

class ConvEngine {
 public:
  using Notes = std::vector<cudnnBackendNumericalNote_t>;

  ConvEngine(Descriptor plan, Notes notes);

  bool has(cudnnBackendNumericalNote_t note) const;
  int64_t workspace_size() const { return workspace_size_; }
  // `operands` is indexed by ConvOperand, and null where the problem has none.
  void enqueue(cudnnHandle_t handle, char* const* operands) const;

 private:
  Descriptor plan_;
  Notes notes_;
  int64_t workspace_size_ = 0;
  // cuDNN does not promise that two threads may execute one plan at once.
  mutable std::mutex mutex_;
};

// Many threads may share it.
class ConvPlanner {
 public:
  // For the current device. It must be current for each later call, and for the destructor.
  ConvPlanner() = default;
  // For a card that need not be there, from cuDNN's own JSON description of one.
  explicit ConvPlanner(std::string_view profile);

  // The first engine in cuDNN's order that keeps the meaning. Null if there is none.
  std::shared_ptr<const ConvEngine> plan(const ConvProblem& problem);

 private:
  std::shared_ptr<const ConvEngine> search(const ConvProblem& problem);
  std::vector<Descriptor> candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) const;

  std::mutex mutex_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::optional<Descriptor> profile_;
  std::map<ConvProblem, std::shared_ptr<const ConvEngine>> known_;
};

// The problem as a list of cuDNN operations, or nothing if cuDNN rejects one. A tensor's id is
// its ConvOperand plus 1.
std::optional<std::vector<Descriptor>> operations_of(const ConvProblem& problem);

}  // namespace samewise::cuda
