// Reading nodes, values, views and subgraphs. Nothing here owns anything.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <samewise/sdk/host.hpp>
#include <span>
#include <string_view>
#include <vector>

namespace samewise::sdk {

using Sizes = std::span<const int64_t>;
using Values = std::span<const sw_value* const>;

inline int64_t element_size(sw_dtype dtype) { return sw_dtype_bits(dtype) / 8; }

inline Sizes shape(const sw_value& value) { return {value.shape, value.rank}; }
inline Sizes shape(const sw_view& view) { return {view.shape, view.rank}; }
inline Sizes strides(const sw_view& view) { return {view.strides, view.rank}; }

inline int64_t element_count(Sizes sizes) { return sw_element_count(sizes.data(), sizes.size()); }
inline int64_t element_count(const sw_value& value) { return element_count(shape(value)); }
inline int64_t element_count(const sw_view& view) { return element_count(shape(view)); }

inline int64_t byte_size(const sw_value& value) {
  return element_count(value) * element_size(value.dtype);
}

template <class T>
T* origin(const sw_view& view) {
  return static_cast<T*>(sw_view_origin(&view));
}

inline std::vector<int64_t> dense_strides(Sizes sizes) {
  std::vector<int64_t> result(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis > 1; --axis) {
    result[axis - 2] = result[axis - 1] * sizes[axis - 1];
  }
  return result;
}

// Whether the elements are row-major with no gaps. The stride of an axis of size 1 is free.
inline bool is_dense(const sw_view& view) {
  int64_t expected = 1;
  for (uint32_t axis = view.rank; axis-- > 0;) {
    if (view.shape[axis] != 1 && view.strides[axis] != expected) return element_count(view) == 0;
    expected *= view.shape[axis];
  }
  return true;
}

// Core has checked the node, so each attribute of its op is there, with the right kind.
class Node {
 public:
  Node(const sw_node* node) : node_(node) {}

  sw_op op() const { return node_->op; }
  std::string_view op_name() const { return node_->op_name; }
  std::string_view name() const { return node_->name; }
  Values inputs() const { return {node_->inputs, node_->input_count}; }
  Values outputs() const { return {node_->outputs, node_->output_count}; }
  const sw_value& input(size_t index) const { return *node_->inputs[index]; }
  const sw_value& output(size_t index = 0) const { return *node_->outputs[index]; }
  // Of a node with two operands, the one beside `value`.
  const sw_value& other_input(const sw_value& value) const {
    return input(input(0).id == value.id ? 1 : 0);
  }
  const sw_node* get() const { return node_; }

  // Ids follow no order, so list the ops that you have kernels for. A trait is no proof of one.
  bool is_any_of(std::initializer_list<sw_op> ops) const { return std::ranges::count(ops, op()); }
  // The op's row of the op table. Null for a custom composite, and if the host has ABI 1.0.
  const sw_op_info* info() const {
    return host().struct_size > offsetof(sw_host, op_by_id) ? host().op_by_id(op()) : nullptr;
  }
  // Whether the op is known to have that SW_TRAIT_; false if there is no `info`.
  bool has_trait(uint32_t trait) const {
    return info() != nullptr && (info()->traits & trait) != 0;
  }

  bool has(const char* name) const { return sw_node_attribute(node_, name) != nullptr; }
  int64_t integer(const char* name) const { return attribute(name).int_value; }
  bool flag(const char* name) const { return integer(name) != 0; }
  sw_dtype dtype(const char* name) const { return static_cast<sw_dtype>(integer(name)); }
  double real(const char* name) const { return attribute(name).float_value; }
  std::string_view text(const char* name) const { return attribute(name).string; }
  Sizes ints(const char* name) const { return {attribute(name).ints, attribute(name).count}; }
  std::span<const double> floats(const char* name) const {
    return {attribute(name).floats, attribute(name).count};
  }

 private:
  const sw_attribute& attribute(const char* name) const {
    const sw_attribute* found = sw_node_attribute(node_, name);
    if (found == nullptr) lacks(name);
    return *found;
  }
  [[noreturn, gnu::noinline]] void lacks(const char* name) const {
    throw Error(SW_BACKEND_ERROR, std::string(op_name()) + " has no attribute \"" + name + "\"");
  }

  const sw_node* node_;
};

inline std::span<const sw_node* const> nodes(const sw_subgraph& subgraph) {
  return {subgraph.nodes, subgraph.node_count};
}
inline Values inputs(const sw_subgraph& subgraph) {
  return {subgraph.inputs, subgraph.input_count};
}
inline Values outputs(const sw_subgraph& subgraph) {
  return {subgraph.outputs, subgraph.output_count};
}

}  // namespace samewise::sdk
