// Graphs. Values and nodes extend the ABI's structs, so plugins and frontends read them in place.
#pragma once

#include <samewise/samewise.h>

#include <deque>
#include <memory>
#include <memory_resource>
#include <utility>

#include "memory/constant.hpp"
#include "ops/op.hpp"

namespace samewise::core {

using Graph = sw_graph;
struct Node;

struct Value : sw_value {
  explicit Value(Type of) : sw_value{}, type(std::move(of)) {}

  Type type;
  Ref<Constant> elements;
  const Node* producer = nullptr;  // Null for an input or a constant.
};

using Values = SmallVector<const Value*, 3>;

using Bodies = std::vector<std::shared_ptr<const Graph>>;

// What a frontend's own composite has in place of a record. Its definition is its one body.
struct Custom {
  std::string name;
  uint32_t version;
};

// A node's attributes, also in the ABI's form. Copies of the node share this.
class SharedAttributes : public Attributes {
 public:
  static std::shared_ptr<const SharedAttributes> of(Attributes attributes);

  explicit SharedAttributes(Attributes attributes);
  SharedAttributes(const SharedAttributes&) = delete;
  SharedAttributes& operator=(const SharedAttributes&) = delete;

  const sw_attribute* const* exposed() const { return pointers_.data(); }

 private:
  SmallVector<sw_attribute, 1> exposed_;
  SmallVector<const sw_attribute*, 1> pointers_;
};

// The graphs inside a control node or a custom composite. Copies of the node share this.
struct NodeBodies {
  Bodies bodies;
  size_t depth = 0;
  size_t expanded_nodes = 0;
  // Set on a copy of a scan that keeps further stacks for the gradient: the original's bodies. If
  // both are live, on equal operands, only the copy runs.
  std::shared_ptr<const NodeBodies> extends;
};

// What a node does, wherever it is.
struct Operation {
  const OpDef* def = nullptr;  // Null for a custom composite.
  std::shared_ptr<const SharedAttributes> shared_attrs;
  std::shared_ptr<const Custom> custom;
  std::shared_ptr<const NodeBodies> inner;
};

struct Node : sw_node, Operation {
  explicit Node(Operation operation)
      : sw_node{}, Operation(std::move(operation)), attrs(*shared_attrs) {}

  size_t index = 0;
  size_t expanded_count = 0;      // Of the graph's nodes up to here, with those in their bodies.
  uint64_t preferred_device = 0;  // See sw_graph_prefer_device.
  Values operands;
  Values results;
  const Attributes& attrs;

  bool is_view() const { return def != nullptr && def->kind.view != nullptr; }
  bool is_control() const { return def != nullptr && def->kind.is_control; }
  // It stands for an input of a body that is being traced.
  bool is_parameter() const { return op == SW_OP_BODY_INPUT; }
  bool is_composite() const { return def == nullptr || def->kind.decompose != nullptr; }
  bool blocks_gradients() const { return def != nullptr && def->gradient.is_blocked; }
  const Ints& shape(size_t operand) const { return operands[operand]->type.shape; }
  std::string label() const { return node_label(op_name, name); }

 private:
  friend struct ::sw_graph;
  SmallVector<const sw_value*, 4> exposed_values_;
};

// The graph that defines a composite node.
std::shared_ptr<const Graph> decomposition_of(const Node& node);

// The layout of a view's result, from that of its operand. Nothing if it needs a copy.
std::optional<StridedLayout> view_layout(const Node& view, const StridedLayout& from);

// A copy that ends with a NUL, and lives as long as the memory.
const char* copy_text(std::pmr::memory_resource& memory, std::string_view text);

// The inputs or the outputs of a graph.
class Ports {
 public:
  // The name must outlive this.
  void add(const char* name, const Value& value);
  size_t size() const { return values_.size(); }
  const Value& operator[](size_t index) const { return *values_[index]; }
  const Values& list() const { return values_; }
  const sw_value* const* exposed() const { return exposed_.data(); }
  const char* const* names() const { return names_.data(); }
  // `input "x"`, or `input 0`.
  std::string label(std::string_view role, size_t index) const;

 private:
  Values values_;
  std::vector<const sw_value*> exposed_;
  std::vector<const char*> names_;
};

}  // namespace samewise::core

struct sw_graph {
  using Attributes = samewise::core::Attributes;
  using Node = samewise::core::Node;
  using Operation = samewise::core::Operation;
  using Ports = samewise::core::Ports;
  using Type = samewise::core::Type;
  using Value = samewise::core::Value;
  using Values = samewise::core::Values;

  sw_graph() { refresh(); }

  const Value& add_input(std::string_view name, const Type& type);
  const Value& add_constant(samewise::core::Ref<sw_constant> constant);
  void add_output(std::string_view name, const Value& value);
  const Node& add_node(sw_op op, std::string_view name, const Values& operands,
                       Attributes attributes);
  const Node& add_custom(std::string_view op_name, uint32_t version, const sw_graph& definition,
                         std::string_view name, const Values& operands, Attributes attributes);

  const Node& add_control(sw_op op, std::string_view name, const Values& operands,
                          Attributes attributes, samewise::core::Bodies bodies,
                          std::shared_ptr<const samewise::core::NodeBodies> extends = {});
  const Value& add_parameter(const Type& type);

  // Adds a node that is like `node` of another graph, on operands of the same types.
  const Node& add_copy(const Node& node, std::string_view name, const Values& operands);
  // Adds inputs like those of `other`, and the nodes that its outputs need. Gives those outputs.
  Values add_copy_of(const sw_graph& other);
  // A value that nothing in this graph makes, and that is no input either.
  Value& add_value(const Type& type);

  // For the nodes that are added from now on. Gives the index from before.
  uint64_t prefer_device(uint64_t index) { return std::exchange(info_.preferred_device, index); }
  uint64_t preferred_device() const { return info_.preferred_device; }

  // Rolls back the nodes and values that were added after a mark. None of them may be a port.
  struct Mark {
    size_t values, nodes;
  };
  Mark mark() const { return {values_.size(), nodes_.size()}; }
  void rewind(const Mark& mark);
  // If `work` throws, the graph is as it was.
  template <class Work>
  decltype(auto) all_or_nothing(Work work) {
    const Mark before = mark();
    const uint64_t preferred = preferred_device();
    try {
      return work();
    } catch (...) {
      prefer_device(preferred);
      rewind(before);
      throw;
    }
  }

  // Lets go of a constant's elements, but keeps its value.
  void forget_elements(const Value& value);

  // Has the same ports, and the nodes that the outputs need.
  std::unique_ptr<sw_graph> clone() const;

  // The value behind a caller's pointer, which must be of this graph.
  const Value& own(const sw_value* value, std::string_view what) const;
  // Errors speak of `role` and an index.
  Values own_all(std::span<const sw_value* const> values, std::string_view role) const;
  // For each node, whether one of these values needs it; or one of the outputs.
  std::vector<bool> live_nodes(const Values& results) const;
  std::vector<bool> live_nodes() const { return live_nodes(outputs_.list()); }

  const std::pmr::deque<Value>& values() const { return values_; }
  const std::pmr::deque<Node>& nodes() const { return nodes_; }
  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }
  const sw_graph_info& info() const { return info_; }

 private:
  const Node& append(Operation operation, std::string_view name, const Values& operands,
                     const samewise::core::Types& results);
  const char* keep_name(std::string_view name);
  void refresh();

  // Values, nodes and their names lie side by side, and are freed at once.
  std::pmr::monotonic_buffer_resource memory_{2048};
  std::pmr::deque<Value> values_{&memory_};
  std::pmr::deque<Node> nodes_{&memory_};
  std::string_view last_name_ = "";
  std::vector<const sw_node*> node_list_;
  Ports inputs_;
  Ports outputs_;
  sw_graph_info info_{};
};
