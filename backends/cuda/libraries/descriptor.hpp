// An object of cuDNN's graph API.
#pragma once

#include <span>
#include <vector>

#include "libraries/calls.hpp"

namespace samewise::cuda {

// Whether the status is about what was asked for, and not about the machine.
inline bool is_refusal(cudnnStatus_t status) {
  const auto category = CUDNN_STATUS_CATEGORY(status);
  return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
}

// Copies share the object. It keeps those that it refers to alive, and goes before they do.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
    cudnnBackendDescriptor_t made = nullptr;
    SW_CHECKED(cudnnBackendCreateDescriptor, type, &made);
    state_->object.reset(made);
  }

  cudnnBackendDescriptor_t get() const { return state_->object.get(); }

  Descriptor& set(Name name, Type type, size_t count, const void* elements) {
    SW_CHECKED(cudnnBackendSetAttribute, get(), name, type, count, elements);
    return *this;
  }
  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set(name, type, 1, &value);
  }
  Descriptor& set(Name name, std::span<const int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  Descriptor& refer(Name name, const std::vector<Descriptor>& others) {
    for (const Descriptor& other : others) keep(other);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, others.size(), objects_of(others).data());
  }
  void keep(const Descriptor& other) { state_->referred.push_back(other.state_); }

  Descriptor& finalize() {
    SW_CHECKED(cudnnBackendFinalize, get());
    return *this;
  }
  // False if cuDNN does not support what is described. Any other failure says nothing of that.
  bool try_to_finalize() {
    const cudnnStatus_t status = cudnnBackendFinalize(get());
    if (!is_refusal(status)) check(status, "cudnnBackendFinalize");
    return status == CUDNN_STATUS_SUCCESS;
  }

  // Fills at most `room` elements, and gives how many there are.
  int64_t read(Name name, Type type, size_t room, void* elements) const {
    int64_t count = 0;
    SW_CHECKED(cudnnBackendGetAttribute, get(), name, type, room, &count, elements);
    return count;
  }
  // Descriptors are read into ones that the caller made.
  std::vector<Descriptor> read(Name name, cudnnBackendDescriptorType_t type, size_t room) const {
    std::vector<Descriptor> results;
    for (size_t i = 0; i < room; ++i) results.emplace_back(type).keep(*this);
    if (room == 0) return results;
    const size_t count =
        read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, objects_of(results).data());
    while (results.size() > count) results.pop_back();
    return results;
  }

 private:
  struct State {
    std::vector<std::shared_ptr<State>> referred;
    Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> object;
  };

  static std::vector<cudnnBackendDescriptor_t> objects_of(const std::vector<Descriptor>& list) {
    std::vector<cudnnBackendDescriptor_t> objects;
    for (const Descriptor& descriptor : list) objects.push_back(descriptor.get());
    return objects;
  }

  std::shared_ptr<State> state_;
};

}  // namespace samewise::cuda
