// The simulated cuDNN's descriptors, and the convolution that a graph of them describes.
#pragma once

#include <cudnn_graph.h>

#include <cstring>

#include "simulator/arithmetic.hpp"

namespace samewise::cuda::simulator {

struct Engine;

// What was set on a descriptor. One that is referred to is copied.
struct Attributes {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t kind;
  bool is_final = false;
  std::map<Name, std::string> bytes = {};
  std::map<Name, std::vector<std::shared_ptr<const Attributes>>> referred = {};
  const Engine* engine = nullptr;  // Of an engine or its configuration.

  template <class T>
  std::vector<T> list(Name name) const {
    require(bytes.contains(name), "a required attribute was not set");
    const std::string& given = bytes.at(name);
    require(!given.empty() && given.size() % sizeof(T) == 0, "an attribute has the wrong type");
    std::vector<T> values(given.size() / sizeof(T));
    std::memcpy(values.data(), given.data(), given.size());
    return values;
  }
  template <class T>
  T get(Name name) const {
    return list<T>(name)[0];
  }
  const std::vector<std::shared_ptr<const Attributes>>& others(Name name) const {
    require(referred.contains(name), "a required descriptor was not set");
    return referred.at(name);
  }
  const Attributes& other(Name name) const { return *others(name)[0]; }
};

// Checks an operation graph. With a variant pack it also fills in the addresses.
Convolution describe(const Attributes& graph, const Attributes* pack);

}  // namespace samewise::cuda::simulator
