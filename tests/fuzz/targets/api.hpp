// A C program whose calls follow from the input. Its handles are live or NULL, and its pointers
// lead to as much memory as it says. All else may be wrong.
#pragma once

#include <samewise/array.h>
#include <samewise/transforms.h>

#include <cstring>
#include <memory>

#include "target.hpp"

namespace samewise::fuzz {

using Sizes = std::vector<int64_t>;
using ValueList = std::vector<const sw_value*>;

struct ValueType {
  sw_dtype dtype;
  Sizes shape = {};

  static ValueType of(const sw_value& v) { return {v.dtype, {v.shape, v.shape + v.rank}}; }
  bool operator==(const ValueType&) const = default;
};

// Makes up arguments, and releases what it was given when the input ends.
class Caller {
 public:
  explicit Caller(Choices& source) : choices(source) { is_faulty(); }

  // True at one in some hundred calls, so that most of a program is right.
  bool is_faulty();
  template <class T>
  T* or_null(T* pointer) {
    return is_faulty() ? nullptr : pointer;
  }
  // A copy with its `struct_size`. If that is another release's, so is the size of the copy.
  template <class T>
  T* sized(const T& fields) {
    return static_cast<T*>(sized_copy(&fields, sizeof fields));
  }
  // Checks a failure's status and message.
  static bool ok(sw_status status);
  template <class T>
  T* own(T* handle, void (*release)(T*)) {
    owned_.emplace_back(handle, release);
    return handle;
  }
  // Nothing may use the handles afterwards.
  void release_in_any_order();

  sw_dtype some_dtype();
  int64_t some_size();
  Sizes some_shape(int64_t least_rank = 0, int64_t most_rank = SW_MAX_RANK + 1);
  // Null if core refuses the form. The first is dense, and the second may have any strides.
  sw_tensor* dense_tensor(const ValueType& form);
  sw_tensor* any_tensor(const ValueType& form);
  sw_constant* some_constant(const ValueType& form);

  Choices& choices;

 private:
  void* sized_copy(const void* fields, size_t size);
  void fill(sw_dtype dtype, std::byte* elements, int64_t count);

  size_t calls_to_fault_ = 1;
  std::vector<std::shared_ptr<void>> owned_;
};

// An attribute that owns its lists.
struct OwnedAttribute {
  sw_attribute fields;
  Sizes ints = {};
  std::vector<double> floats = {};
};

struct NodeArguments {
  sw_op op;
  ValueList operands = {};
  std::vector<OwnedAttribute> settings = {};

  // Null if there is none.
  OwnedAttribute* find(std::string_view name);
};

class GraphBuilder {
 public:
  // `depth` counts the bodies around it.
  explicit GraphBuilder(Caller& caller, int depth = 0);

  sw_graph* graph() const { return graph_; }
  // A node, a node with bodies, a function's nodes, gradients, or an output.
  void add_something();
  void add_output();

 private:
  // A value that is there, or a new one. Null if core refuses the form.
  const sw_value* operand(const ValueType& form);
  const sw_value* add_input(const ValueType& form, bool is_traced = false);
  const sw_value* recent_value();
  ValueType main_form(const sw_op_info& op);
  NodeArguments plan_node(const sw_op_info& op);

  struct Body {
    std::vector<ValueType> inputs;
    std::vector<ValueType> outputs;
    bool is_open = false;  // It gives one more value of any form, which is added to `outputs`.
  };
  ValueList fill_body(Body& body);
  void add_node(const NodeArguments& plan, std::vector<Body> bodies = {});
  void add_node_with_bodies();
  void add_gradients();
  void call_function();
  void inspect(const sw_node& node);
  void split_batch();

  Caller& caller_;
  Choices& choices_;
  int depth_;
  sw_graph* graph_ = nullptr;
  ValueList values_;
  bool has_all_inputs_ = false;
};

}  // namespace samewise::fuzz
