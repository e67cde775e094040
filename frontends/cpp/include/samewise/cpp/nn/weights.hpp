// A model's parameters, running statistics and optimiser state, by name.
#pragma once

#include <samewise/cpp/nn/store.hpp>

namespace samewise::nn {
namespace detail {

// Gives any error of `work` the user's line, in place of a line of these headers.
template <class Work>
auto with_line(const Where& where, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.status(), std::string(error.message()), where);
  }
}

}  // namespace detail

struct Loading {
  // For a model that is only a part of what was saved, such as the generator of a GAN.
  bool allow_unused = false;
};

// A shared handle, which any number of threads may use. It starts empty: a model adds each weight
// when it first asks for it. Readers see the values between two steps, never a mixture.
class Weights {
 public:
  // The seed decides the first values, and all random draws.
  explicit Weights(uint64_t seed = 0) : store_(std::make_shared<detail::WeightStore>(seed)) {}

  std::vector<std::string> names() const {
    std::vector<std::string> list;
    for (const detail::WeightAccess& access : store_->all()) list.push_back(access.slot->name);
    return list;
  }

  bool contains(const std::string& name) const { return store_->find(name) != nullptr; }

  // A copy, on the host.
  Tensor get(const std::string& name, const Where& where = Where::current()) const {
    detail::StoredWeight* slot = store_->find(name);
    if (slot == nullptr) {
      throw Error(SW_INVALID_ARGUMENT, "there is no weight \"" + name + "\"", where);
    }
    return store_->acquire({{slot, false}}, {})[0].copy();
  }

  // Copies the tensor. A weight that exists keeps its type and shape.
  void set(const std::string& name, const Tensor& tensor,
           const Where& where = Where::current()) const {
    detail::with_line(where, [&] { store_->replace({{name, tensor.copy()}}, false); });
  }

  // As `set`, without the copy. The tensor may have any strides. Training does not write to it, and
  // neither may the caller.
  void borrow(const std::string& name, const Tensor& tensor,
              const Where& where = Where::current()) const {
    detail::with_line(where, [&] { store_->replace({{name, tensor}}, true); });
  }

  // Writes a safetensors file, atomically. Training resumes from it exactly.
  void save(const std::string& path, const Where& where = Where::current()) const {
    write(path, true, where);
  }

  // Without the optimiser's state.
  void save_model(const std::string& path, const Where& where = Where::current()) const {
    write(path, false, where);
  }

  // A weight that a model uses, now or later, and that the file lacks, is an error. So is one in
  // the file that no model has used: now, or if none has been traced, when the first runs. After a
  // failure of this call nothing has changed.
  void load(const std::string& path, const Loading& loading = {},
            const Where& where = Where::current()) const {
    const detail::LoadPolicy policy{path, true, !loading.allow_unused};
    detail::with_line(where, [&] { store_->replace(load_safetensors(path), false, policy); });
  }

  // Weights that the file lacks keep their values, or get their first ones. It may have others.
  void load_partly(const std::string& path, const Where& where = Where::current()) const {
    detail::with_line(where, [&] { store_->replace(load_safetensors(path), false, {path}); });
  }

  detail::WeightStore& store() const { return *store_; }

 private:
  void write(const std::string& path, bool with_optimiser, const Where& where) const {
    std::vector<detail::WeightAccess> accesses = store_->all();
    std::erase_if(accesses, [&](const detail::WeightAccess& access) {
      return !with_optimiser && detail::is_within(access.slot->name, detail::optimiser_scope);
    });
    detail::with_line(where, [&] {
      const Tensors values = store_->acquire(accesses, {});
      TensorMap tensors;
      for (size_t i = 0; i < accesses.size(); ++i) tensors[accesses[i].slot->name] = values[i];
      save_safetensors(path, tensors);
    });
  }

  std::shared_ptr<detail::WeightStore> store_;
};

}  // namespace samewise::nn
