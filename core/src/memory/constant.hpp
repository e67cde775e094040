// Constants take memory only while something reads them, unless a tensor already holds them.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "memory/file.hpp"
#include "memory/tensor.hpp"

namespace samewise::core {

using Constant = sw_constant;

// The folded constants that are alive, by id, so that executables share them.
class FoldedConstants : public std::enable_shared_from_this<FoldedConstants> {
 public:
  Ref<Constant> find(uint64_t id);
  // Gives the constant, or an equal one that came first.
  Ref<Constant> share(Ref<Constant> constant);
  // Lets `find` give a small result after its last holder is gone, since it was costly to compute.
  void remember(uint64_t id, Ref<Tensor> elements);

 private:
  friend struct ::sw_constant;
  std::mutex mutex_;
  std::unordered_map<uint64_t, Constant*> alive_;
  std::unordered_map<uint64_t, Ref<Tensor>> remembered_;
  int64_t remembered_bytes_ = 0;
};

}  // namespace samewise::core

struct sw_constant : samewise::core::RefCounted {
  template <class T>
  using Ref = samewise::core::Ref<T>;
  using Type = samewise::core::Type;

  // With no id, it gets a new one; or, if it is tiny, one that follows from its contents.
  explicit sw_constant(Ref<sw_tensor> tensor, uint64_t id = 0);
  sw_constant(Ref<sw_file> file, uint64_t offset, Type type);
  // A view of the dense elements of `source`.
  sw_constant(Ref<sw_constant> source, Type type, samewise::core::StridedLayout layout,
              uint64_t id);
  // Gives the dense elements in host memory.
  using Formula = std::function<Ref<sw_tensor>()>;
  // It is computed when it is pinned, from constants whose greatest depth is below `depth`.
  sw_constant(Formula formula, Type type, int depth, uint64_t id);
  ~sw_constant();

  uint64_t id() const { return id_; }
  const Type& type() const { return type_; }
  // How many views and formulas lie between this and real elements.
  int depth() const { return depth_; }
  // The matrix that this is the transpose of, if it is one; else null.
  sw_constant* transposed_source() const;

  // The dense, aligned elements, which stay until the matching unpin.
  const std::byte* pin();
  void unpin() noexcept;

 private:
  friend class samewise::core::FoldedConstants;
  const std::byte* acquire_origin();
  void release_origin() noexcept;

  Type type_;
  uint64_t id_ = 0;
  int depth_ = 0;
  samewise::core::StridedLayout layout_;
  // One of these three holds the elements.
  Ref<sw_tensor> tensor_;
  Ref<sw_file> file_;
  Ref<sw_constant> source_;
  const std::byte* origin_ = nullptr;  // For a tensor or a file.
  Formula formula_;                    // Fills `tensor_` while it is needed.
  int computations_ = 0;
  std::shared_ptr<samewise::core::FoldedConstants> registry_;

  std::mutex mutex_;
  int64_t pins_ = 0;
  const std::byte* pinned_ = nullptr;
  Ref<sw_tensor> copy_;  // While it is pinned, if the origin is not dense and aligned.
};

namespace samewise::core {

// A dense host tensor for elements that may be dropped once they are packed. A large one is
// mapped, since on the heap the compile's later small blocks would fragment the freed space.
Ref<Tensor> transient_tensor(const Type& type);

// The constant's elements, pinned for as long as the tensor lives.
Ref<Tensor> read_constant(Constant& constant);

}  // namespace samewise::core
