#include "run/stage_cache.hpp"

namespace samewise::onnx {

StageCache::StageCache(Context context, CompileOptions options, const Plan& model, size_t capacity)
    : workshop_{std::move(context), options, Calculator(1, std::move(options.progress))},
      model_(model),
      capacity_(std::max<size_t>(capacity, 1)) {}

std::shared_ptr<const Stage> StageCache::find(Shelf& shelf, const Items& slots) {
  const auto found =
      std::ranges::find_if(shelf.stages, [&](const auto& stage) { return stage->fits(slots); });
  if (found == shelf.stages.end()) return nullptr;
  shelf.stages.splice(shelf.stages.begin(), shelf.stages, found);
  return *found;
}

std::shared_ptr<const Stage> StageCache::find_or_make(const Plan& plan, size_t start,
                                                      const Items& slots) {
  std::unique_lock lock(mutex_);
  Shelf& shelf = shelves_[{&plan, start}];
  if (auto stage = find(shelf, slots)) return stage;
  // The first stage packs the weights, so threads wait for it. Later ones are made side by side.
  std::unique_lock first(shelf.first_making, std::defer_lock);
  if (shelf.stages.empty()) {
    lock.unlock();
    first.lock();
    lock.lock();
    if (auto stage = find(shelf, slots)) return stage;
    if (!shelf.stages.empty()) first.unlock();
  }
  lock.unlock();
  auto made = std::make_shared<const Stage>(workshop_, plan, start, slots, &plan == &model_);
  // Evicting only now lets the new stage share the packed weights of the old ones.
  std::shared_ptr<const Stage> evicted;
  lock.lock();
  if (!find(shelf, slots)) shelf.stages.push_front(made);
  if (shelf.stages.size() > capacity_) {
    evicted = std::move(shelf.stages.back());
    shelf.stages.pop_back();
  }
  lock.unlock();
  return made;
}

std::vector<Executable> StageCache::executables() const {
  const std::lock_guard lock(mutex_);
  std::vector<Executable> list;
  for (const auto& [place, shelf] : shelves_) {
    for (const auto& stage : shelf.stages) {
      if (stage->executable()) list.push_back(stage->executable());
    }
  }
  return list;
}

}  // namespace samewise::onnx
