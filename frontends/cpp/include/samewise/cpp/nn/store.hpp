// What is behind `Weights`: named tensors that threads read while steps update them in place.
#pragma once

#include <condition_variable>
#include <mutex>
#include <samewise/cpp/nn/initialisers.hpp>
#include <samewise/cpp/safetensors.hpp>
#include <set>

namespace samewise::nn::detail {

inline constexpr std::string_view optimiser_scope = "optimiser";

// Whether `name` is `scope`, or lies inside it.
inline bool is_within(std::string_view name, std::string_view scope) {
  return scope.empty() ||
         (name.starts_with(scope) && (name.size() == scope.size() || name[scope.size()] == '.'));
}

// Copies of a Tensor count as one holder in core. This adds a second holder, which stops runs from
// updating the tensor in place.
inline Tensor pinned(const Tensor& tensor) { return Tensor::share(tensor.get()); }

struct StoredWeight {
  const std::string name;
  const sw_dtype dtype;
  const Shape shape;
  const Initialiser initialiser = {};
  Tensors copies = {};  // The value, in each memory where it was needed. Empty until it is.
  Tensor pin = {};      // Keeps a borrowed tensor from being written.
  bool is_being_written = false;
  bool is_declared = false;  // A model has asked for it.
  int64_t references = 0;  // Pointers to it that were given out, and not taken back by `undeclare`.
};

inline void require_type(const StoredWeight& slot, sw_dtype dtype, const Shape& shape) {
  if (slot.dtype == dtype && slot.shape == shape) return;
  throw Error(SW_INVALID_ARGUMENT, "\"" + slot.name + "\" is " + dtype_name(slot.dtype) + " " +
                                       shape_text(slot.shape) + ", so it cannot be " +
                                       dtype_name(dtype) + " " + shape_text(shape));
}

struct WeightAccess {
  StoredWeight* slot;
  bool writes;
};

// Which file is being loaded, and how strictly its names must match those that the models use.
struct LoadPolicy {
  std::string file = {};
  bool must_have_all = false;
  bool must_all_be_used = false;
};

class WeightStore {
 public:
  explicit WeightStore(uint64_t seed) : seed_(seed) {}

  uint64_t seed() const { return seed_; }

  // The result stays valid until the caller passes it to `undeclare`.
  StoredWeight& declare(const std::string& name, sw_dtype dtype, const Shape& shape,
                        const Initialiser& initialiser) {
    const std::lock_guard lock(mutex_);
    if (!slots_.contains(name) && !strict_file_.empty() && !is_within(name, optimiser_scope)) {
      throw Error(SW_INVALID_ARGUMENT, lacks(strict_file_, name));
    }
    StoredWeight& slot =
        slots_.try_emplace(name, StoredWeight{name, dtype, shape, initialiser}).first->second;
    require_type(slot, dtype, shape);
    ++slot.references;
    slot.is_declared = true;
    unused_.erase(name);
    return slot;
  }

  // Throws if a file was to hold only what the models use, and they have not asked for all of it.
  void require_all_used() {
    const std::lock_guard lock(mutex_);
    refuse_unused(strict_file_, unused_);
  }

  // After a failed trace, so that the shapes of a wrong input do not stay behind.
  void undeclare(StoredWeight& slot) {
    const std::lock_guard lock(mutex_);
    if (--slot.references == 0 && slot.copies.empty()) slots_.erase(slots_.find(slot.name));
  }

  // Read access to each weight, in the order of the names.
  std::vector<WeightAccess> all() {
    const std::lock_guard lock(mutex_);
    std::vector<WeightAccess> accesses;
    for (auto& [name, slot] : slots_) {
      ++slot.references;
      accesses.push_back({&slot, false});
    }
    return accesses;
  }

  StoredWeight* find(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto found = slots_.find(name);
    if (found == slots_.end()) return nullptr;
    ++found->second.references;
    return &found->second;
  }

  // A consistent snapshot, taken between steps. A writer must call `release`.
  Tensors acquire(const std::vector<WeightAccess>& accesses, const Device& memory) {
    const auto lock = lock_in_order([&] {
      return std::ranges::none_of(
          accesses, [](const WeightAccess& access) { return access.slot->is_being_written; });
    });
    Tensors tensors;
    for (const auto& [slot, writes] : accesses) {
      const Tensor& tensor = copy_in(*slot, memory);
      tensors.push_back(writes ? tensor : pinned(tensor));
    }
    for (const auto& [slot, writes] : accesses) slot->is_being_written = writes;
    return tensors;
  }

  // `updated` has a tensor for each writer, or none after a failure.
  void release(const std::vector<WeightAccess>& accesses, std::span<const Tensor> updated) {
    const std::lock_guard lock(mutex_);
    auto next = updated.begin();
    for (const auto& [slot, writes] : accesses) {
      if (!writes) continue;
      slot->is_being_written = false;
      if (next == updated.end()) continue;
      slot->copies = {*next++};
      slot->pin = {};
    }
    changed_.notify_all();
  }

  // Takes all of the tensors, or none.
  void replace(const TensorMap& tensors, bool borrowed, const LoadPolicy& policy = {}) {
    const auto lock = lock_in_order([&] {
      return std::ranges::none_of(tensors, [&](const auto& entry) {
        return slots_.contains(entry.first) && slots_.at(entry.first).is_being_written;
      });
    });
    for (const auto& [name, tensor] : tensors) {
      if (slots_.contains(name)) require_type(slots_.at(name), tensor.dtype(), tensor.shape());
    }
    if (policy.must_have_all) {
      for (const auto& [name, slot] : slots_) {
        if (tensors.contains(name) || is_within(name, optimiser_scope)) continue;
        throw Error(SW_INVALID_ARGUMENT, lacks(policy.file, name));
      }
      std::set<std::string> unused;
      if (policy.must_all_be_used) unused = undeclared_among(tensors);
      const auto is_declared = [](const auto& entry) { return entry.second.is_declared; };
      if (std::ranges::any_of(slots_, is_declared)) refuse_unused(policy.file, unused);
      strict_file_ = policy.file;
      unused_ = std::move(unused);
    } else if (policy.file == strict_file_) {
      strict_file_.clear();
      unused_.clear();
    }
    for (const auto& [name, tensor] : tensors) {
      StoredWeight& slot =
          slots_.try_emplace(name, StoredWeight{name, tensor.dtype(), tensor.shape()})
              .first->second;
      slot.copies = {tensor};
      slot.pin = borrowed ? pinned(tensor) : Tensor();
    }
  }

 private:
  static std::string lacks(const std::string& file, const std::string& name) {
    return file + " has no \"" + name + "\"; use load_partly if the model is to add weights";
  }

  static void refuse_unused(const std::string& file, const std::set<std::string>& names) {
    if (names.empty()) return;
    const std::string more =
        names.size() > 1 ? " and " + std::to_string(names.size() - 1) + " more" : "";
    throw Error(SW_INVALID_ARGUMENT,
                file + " has \"" + *names.begin() + "\"" + more +
                    ", which no model has used; if that is meant, load it with "
                    "{.allow_unused = true}");
  }

  std::set<std::string> undeclared_among(const TensorMap& tensors) const {
    std::set<std::string> names;
    for (const auto& [name, tensor] : tensors) {
      const bool is_declared = slots_.contains(name) && slots_.at(name).is_declared;
      if (!is_declared && !is_within(name, optimiser_scope)) names.insert(name);
    }
    return names;
  }

  // A ticket lock: callers go in the order of arrival, so that a tight training loop cannot starve
  // a reader.
  std::unique_lock<std::mutex> lock_in_order(const std::function<bool()>& is_free) {
    std::unique_lock lock(mutex_);
    const uint64_t ticket = tickets_++;
    changed_.wait(lock, [&] { return served_ == ticket && is_free(); });
    ++served_;
    changed_.notify_all();
    return lock;
  }

  const Tensor& copy_in(StoredWeight& slot, const Device& memory) const {
    if (slot.copies.empty()) {
      slot.copies = {
          initial_tensor(slot.initialiser, slot.dtype, slot.shape, seed_for(seed_, slot.name))};
    }
    for (const Tensor& copy : slot.copies) {
      if (copy.view().device == memory.get()) return copy;
    }
    return slot.copies.emplace_back(slot.copies[0].copy(memory));
  }

  const uint64_t seed_;
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t tickets_ = 0;
  uint64_t served_ = 0;
  std::map<std::string, StoredWeight> slots_;
  std::string strict_file_;
  std::set<std::string> unused_;  // Of that file.
};

}  // namespace samewise::nn::detail
