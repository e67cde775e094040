// Graphs and their values.
#pragma once

#include <array>
#include <samewise/cpp/attribute.hpp>

namespace samewise {

class Value;
using Values = std::vector<Value>;

inline Shape shape_of(const sw_value& value) { return {value.shape, value.shape + value.rank}; }

namespace detail {

// A list for one call of the C API, on the stack if it is short.
template <class T>
class SmallArray {
 public:
  explicit SmallArray(size_t count) : many_(count > few_.size() ? count : 0) {}
  T* data() { return many_.empty() ? few_.data() : many_.data(); }

 private:
  std::array<T, 4> few_{};
  std::vector<T> many_;
};

}  // namespace detail

class Graph : public detail::Handle<sw_graph, sw_graph_release> {
 public:
  Graph() {
    sw_graph* graph = nullptr;
    check(sw_graph_create(&graph));
    own(graph);
  }

  Value input(const std::string& name, sw_dtype dtype, const Shape& shape,
              const Where& where = Where::current()) const;
  void output(const std::string& name, const Value& value,
              const Where& where = Where::current()) const;
  Value constant(const Constant& constant, const Where& where = Where::current()) const;
  // Shares the tensor's memory, which nobody may change afterwards.
  Value constant(const Tensor& tensor, const Where& where = Where::current()) const;

  // Any op, exactly as the op reference spells it.
  Values add(sw_op op, const Values& inputs, const Attributes& attributes = {},
             const Where& where = Where::current()) const;

  // A control op, with the bodies that the op reference lists.
  Values add_control(sw_op op, const std::vector<Graph>& bodies, const Values& inputs,
                     const Attributes& attributes = {},
                     const Where& where = Where::current()) const;

  // A composite of your own, named "vendor.name". A backend that does not know it gets the graph
  // that defines it.
  Values add_custom(const std::string& name, uint32_t version, const Graph& definition,
                    const Values& inputs, const Attributes& attributes = {},
                    const Where& where = Where::current()) const;

  // What those three come to: `args` lacks the operands and attributes. With traces, the node is
  // added by sw_graph_add_traced.
  Values add_node(sw_node_args args, const Values& inputs, const Attributes& attributes,
                  const Where& where, std::span<const sw_trace* const> traces = {}) const;

  // Nodes that are added from now on get this name.
  void name_nodes(std::string name) const { *node_name_ = std::move(name); }
  const std::string& node_name() const { return *node_name_; }

  // Valid until the graph changes.
  const sw_graph_info& info() const { return *sw_graph_describe(get()); }
  std::span<const sw_node* const> nodes() const { return {info().nodes, info().node_count}; }

 private:
  friend class Value;
  explicit Graph(std::nullptr_t) : node_name_(nullptr) {}

  std::shared_ptr<std::string> node_name_ = std::make_shared<std::string>();
};

// An edge of a graph. It keeps the graph alive.
class Value {
 public:
  Value() = default;
  Value(Graph graph, const sw_value* value) : graph_(std::move(graph)), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  const sw_value* get() const { return value_; }
  const sw_value& info() const {
    if (value_ == nullptr) throw Error(SW_INVALID_ARGUMENT, "the value is empty");
    return *value_;
  }
  const Graph& graph() const { return info(), graph_; }
  sw_dtype dtype() const { return info().dtype; }
  int64_t rank() const { return info().rank; }
  Shape shape() const { return shape_of(info()); }
  // The shape, without a copy.
  std::span<const int64_t> sizes() const { return {info().shape, info().rank}; }
  bool has_shape(const Shape& shape) const { return std::ranges::equal(shape, sizes()); }

  // Counts a negative axis from the end. Core checks the range.
  int64_t axis(int64_t index) const {
    return index < 0 && index >= -rank() ? index + rank() : index;
  }

 private:
  Graph graph_{nullptr};
  const sw_value* value_ = nullptr;
};

inline Value Graph::input(const std::string& name, sw_dtype dtype, const Shape& shape,
                          const Where& where) const {
  const sw_value* value = nullptr;
  check(sw_graph_add_input(get(), name.c_str(), dtype, shape.data(), shape.size(), &value), where);
  return {*this, value};
}

inline void Graph::output(const std::string& name, const Value& value, const Where& where) const {
  check(sw_graph_add_output(get(), name.c_str(), value.get()), where);
}

inline Value Graph::constant(const Constant& constant, const Where& where) const {
  const sw_value* value = nullptr;
  check(sw_graph_add_constant(get(), constant.get(), &value), where);
  return {*this, value};
}

inline Value Graph::constant(const Tensor& tensor, const Where& where) const {
  return constant(Constant(tensor), where);
}

inline Values Graph::add_node(sw_node_args args, const Values& inputs, const Attributes& attributes,
                              const Where& where, std::span<const sw_trace* const> traces) const {
  detail::SmallArray<const sw_value*> operands(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) operands.data()[i] = inputs[i].get();
  detail::SmallArray<sw_attribute> exposed(attributes.size());
  detail::SmallArray<const sw_attribute*> list(attributes.size());
  for (size_t i = 0; i < attributes.size(); ++i) {
    list.data()[i] = &(exposed.data()[i] = attributes[i].exposed());
  }
  args.struct_size = sizeof args;
  if (args.name == nullptr) args.name = node_name_->c_str();
  args.inputs = operands.data();
  args.input_count = inputs.size();
  args.attributes = list.data();
  args.attribute_count = attributes.size();
  const sw_node* node = nullptr;
  check(traces.empty() ? sw_graph_add_node(get(), &args, &node)
                       : sw_graph_add_traced(get(), &args, traces.data(), traces.size(), &node),
        where);
  Values results;
  for (uint64_t i = 0; i < node->output_count; ++i) results.emplace_back(*this, node->outputs[i]);
  return results;
}

inline Values Graph::add(sw_op op, const Values& inputs, const Attributes& attributes,
                         const Where& where) const {
  return add_node({.op = op}, inputs, attributes, where);
}

inline Values Graph::add_control(sw_op op, const std::vector<Graph>& bodies, const Values& inputs,
                                 const Attributes& attributes, const Where& where) const {
  std::vector<const sw_graph*> list;
  list.reserve(bodies.size());
  for (const Graph& body : bodies) list.push_back(body.get());
  return add_node({.op = op, .bodies = list.data(), .body_count = list.size()}, inputs, attributes,
                  where);
}

inline Values Graph::add_custom(const std::string& name, uint32_t version, const Graph& definition,
                                const Values& inputs, const Attributes& attributes,
                                const Where& where) const {
  const sw_graph* const body = definition.get();
  const sw_node_args args{.op = SW_OP_CUSTOM,
                          .custom_version = version,
                          .custom_name = name.c_str(),
                          .bodies = &body,
                          .body_count = 1};
  return add_node(args, inputs, attributes, where);
}

// Adds a node to the graph of its first operand, and gives its first result.
inline Value apply(sw_op op, const Values& inputs, const Attributes& attributes = {},
                   const Where& where = Where::current()) {
  if (inputs.empty() || !inputs[0]) {
    throw Error(SW_INVALID_ARGUMENT, "the first operand is empty or missing", where);
  }
  return inputs[0].graph().add(op, inputs, attributes, where)[0];
}

}  // namespace samewise
