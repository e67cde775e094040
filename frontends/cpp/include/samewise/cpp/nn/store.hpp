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

// A copy of a Tensor shares its one reference. This is another, which core counts: while it lives,
// no run updates the tensor in place.
inline Tensor pinned(const Tensor& tensor) { return Tensor::share(tensor.get()); }

struct Slot {
  const std::string name;
  const sw_dtype dtype;
  const Shape shape;
  const Initialiser initialiser = {};
  Tensors copies = {};  // The value, in each memory where it was needed. Empty until it is.
  Tensor pin = {};      // Keeps a borrowed tensor from being written.
  bool is_busy = false;
  bool is_declared = false;  // A model has asked for it.
  int64_t claims = 0;        // How often its address was given out, and not withdrawn.
};

inline void need_type(const Slot& slot, sw_dtype dtype, const Shape& shape) {
  if (slot.dtype == dtype && slot.shape == shape) return;
  throw Error(SW_INVALID_ARGUMENT, "\"" + slot.name + "\" is " + dtype_name(slot.dtype) + " " +
                                       shape_text(slot.shape) + ", so it cannot be " +
                                       dtype_name(dtype) + " " + shape_text(shape));
}

struct Use {
  Slot* slot;
  bool writes;
};

// Where tensors came from, and how exactly they must be those that the models use.
struct Origin {
  std::string file = {};
  bool must_have_all = false;
  bool must_all_be_used = false;
};

class Store {
 public:
  explicit Store(uint64_t seed) : seed_(seed) {}

  uint64_t seed() const { return seed_; }

  // The result stays valid until the caller withdraws it.
  Slot& declare(const std::string& name, sw_dtype dtype, const Shape& shape,
                const Initialiser& initialiser) {
    const std::lock_guard lock(mutex_);
    if (!slots_.contains(name) && !complete_file_.empty() && !is_within(name, optimiser_scope)) {
      throw Error(SW_INVALID_ARGUMENT, lacks(complete_file_, name));
    }
    Slot& slot = slots_.try_emplace(name, Slot{name, dtype, shape, initialiser}).first->second;
    need_type(slot, dtype, shape);
    ++slot.claims;
    slot.is_declared = true;
    unused_.erase(name);
    return slot;
  }

  // Throws if a file was to hold only what the models use, and they have not asked for all of it.
  void need_all_used() {
    const std::lock_guard lock(mutex_);
    refuse_unused(complete_file_, unused_);
  }

  // After a failed trace, so that the shapes of a wrong input do not stay behind.
  void withdraw(Slot& slot) {
    const std::lock_guard lock(mutex_);
    if (--slot.claims == 0 && slot.copies.empty()) slots_.erase(slots_.find(slot.name));
  }

  // A reader of each slot, in the order of the names.
  std::vector<Use> all() {
    const std::lock_guard lock(mutex_);
    std::vector<Use> uses;
    for (auto& [name, slot] : slots_) {
      ++slot.claims;
      uses.push_back({&slot, false});
    }
    return uses;
  }

  Slot* find(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto found = slots_.find(name);
    if (found == slots_.end()) return nullptr;
    ++found->second.claims;
    return &found->second;
  }

  // The values of one moment between steps. A writer must call `release`.
  Tensors acquire(const std::vector<Use>& uses, const Device& memory) {
    const auto lock = take_turn([&] {
      return std::ranges::none_of(uses, [](const Use& use) { return use.slot->is_busy; });
    });
    Tensors tensors;
    for (const auto& [slot, writes] : uses) {
      const Tensor& tensor = copy_in(*slot, memory);
      tensors.push_back(writes ? tensor : pinned(tensor));
    }
    for (const auto& [slot, writes] : uses) slot->is_busy = writes;
    return tensors;
  }

  // `updated` has a tensor for each writer, or none after a failure.
  void release(const std::vector<Use>& uses, std::span<const Tensor> updated) {
    const std::lock_guard lock(mutex_);
    auto next = updated.begin();
    for (const auto& [slot, writes] : uses) {
      if (!writes) continue;
      slot->is_busy = false;
      if (next == updated.end()) continue;
      slot->copies = {*next++};
      slot->pin = {};
    }
    changed_.notify_all();
  }

  // Takes all of the tensors, or none.
  void replace(const TensorMap& tensors, bool borrowed, const Origin& origin = {}) {
    const auto lock = take_turn([&] {
      return std::ranges::none_of(tensors, [&](const auto& entry) {
        return slots_.contains(entry.first) && slots_.at(entry.first).is_busy;
      });
    });
    for (const auto& [name, tensor] : tensors) {
      if (slots_.contains(name)) need_type(slots_.at(name), tensor.dtype(), tensor.shape());
    }
    if (origin.must_have_all) {
      for (const auto& [name, slot] : slots_) {
        if (tensors.contains(name) || is_within(name, optimiser_scope)) continue;
        throw Error(SW_INVALID_ARGUMENT, lacks(origin.file, name));
      }
      std::set<std::string> unused;
      if (origin.must_all_be_used) unused = undeclared_among(tensors);
      const auto is_declared = [](const auto& entry) { return entry.second.is_declared; };
      if (std::ranges::any_of(slots_, is_declared)) refuse_unused(origin.file, unused);
      complete_file_ = origin.file;
      unused_ = std::move(unused);
    } else if (origin.file == complete_file_) {
      complete_file_.clear();
      unused_.clear();
    }
    for (const auto& [name, tensor] : tensors) {
      Slot& slot =
          slots_.try_emplace(name, Slot{name, tensor.dtype(), tensor.shape()}).first->second;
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

  // In the order of arrival, so that a tight training loop cannot starve a reader.
  std::unique_lock<std::mutex> take_turn(const std::function<bool()>& is_free) {
    std::unique_lock lock(mutex_);
    const uint64_t ticket = tickets_++;
    changed_.wait(lock, [&] { return served_ == ticket && is_free(); });
    ++served_;
    changed_.notify_all();
    return lock;
  }

  const Tensor& copy_in(Slot& slot, const Device& memory) const {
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
  std::map<std::string, Slot> slots_;
  std::string complete_file_;
  std::set<std::string> unused_;  // Of that file.
};

}  // namespace samewise::nn::detail
