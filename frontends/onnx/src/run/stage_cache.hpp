#pragma once

#include <list>

#include "run/stage.hpp"

namespace samewise::onnx {

// For each step that a stage has started at, the stages that were used last. Many threads may
// share it.
class StageCache {
 public:
  StageCache(Context context, CompileOptions options, const Plan& model, size_t capacity);

  std::shared_ptr<const Stage> find_or_make(const Plan& plan, size_t start, const Items& slots);
  std::vector<Executable> executables() const;
  const CompileOptions& options() const { return workshop_.options; }

 private:
  struct Shelf {
    std::list<std::shared_ptr<const Stage>> stages;  // The latest first.
    std::mutex first_making;
  };

  // Under the lock.
  static std::shared_ptr<const Stage> find(Shelf& shelf, const Items& slots);

  Workshop workshop_;
  const Plan& model_;
  size_t capacity_;
  mutable std::mutex mutex_;
  std::map<std::pair<const Plan*, size_t>, Shelf> shelves_;
};

}  // namespace samewise::onnx
