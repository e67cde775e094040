// What the lowering of one ONNX op is given.
#pragma once

#include <any>
#include <mutex>
#include <set>

#include "import/axes.hpp"
#include "proto/proto.hpp"

namespace samewise::onnx {

class Tracer;
struct OnnxValue;
using Choices = std::initializer_list<std::pair<std::string_view, int64_t>>;

// The attributes of one node. Each function throws if its attribute is missing or of another kind.
class NodeReader {
 public:
  NodeReader(const Node& node, const Schema& schema) : node_(node), schema_(schema) {}

  const Node& node() const { return node_; }
  // The opset that brought this form of the op; 1 for an op that has no schema.
  int64_t version() const { return schema_.version; }
  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }
  bool has(size_t operand) const {
    return operand < node_.inputs.size() && !node_.inputs[operand].empty();
  }

  // Whether the node, or else its schema, gives the attribute a value.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  const AttributeValue& attribute(std::string_view name);
  int64_t integer(std::string_view name) { return get<int64_t>(name, "an integer"); }
  double real(std::string_view name) { return get<double>(name, "a float"); }
  std::string text(std::string_view name) { return get<std::string>(name, "a string"); }
  Ints ints(std::string_view name) { return get<Ints>(name, "a list of integers"); }
  Reals reals(std::string_view name) { return get<Reals>(name, "a list of floats"); }
  Names texts(std::string_view name) { return get<Names>(name, "a list of strings"); }
  sw_dtype dtype(std::string_view name);
  // For a count, such as that of the heads. The limit keeps products of two from overflowing.
  int64_t positive_integer(std::string_view name, std::optional<int64_t> absent = {});
  // The value that goes with the attribute's text.
  int64_t choice(std::string_view name, Choices choices, std::optional<int64_t> absent = {});

  // For attributes without a default, as are all of an op that libonnx has no schema for.
  int64_t integer(std::string_view name, int64_t absent) {
    return has(name) ? integer(name) : absent;
  }
  bool flag(std::string_view name) { return integer(name, 0) != 0; }
  double real(std::string_view name, double absent) { return has(name) ? real(name) : absent; }
  Ints ints(std::string_view name, const Ints& absent) { return has(name) ? ints(name) : absent; }
  Reals reals_if_any(std::string_view name) { return has(name) ? reals(name) : Reals(); }

  // Says that the attribute has no effect on this node.
  void ignore(std::string_view name) { read_.push_back(find(name)); }
  void ignore_starting_with(std::initializer_list<std::string_view> prefixes);
  // For an attribute whose other values ask for something that is not imported.
  void require_integer(std::string_view name, int64_t usual);
  // An attribute that the lowering did not read must have its default.
  void refuse_unread_attributes() const;

 private:
  const AttributeValue* find(std::string_view name) const;

  template <class T>
  const T& get(std::string_view name, std::string_view kind) {
    const T* value = std::get_if<T>(&attribute(name));
    if (value == nullptr) invalid("the attribute \"{}\" must be {}", name, kind);
    return *value;
  }

  const Node& node_;
  const Schema& schema_;
  std::vector<const AttributeValue*> read_;
};

// What a lowering works out from a node's attributes alone, and all traces of the node share.
struct Memo {
  std::mutex mutex;
  std::any value;
};

// A list of integers at the first and the last trip of a loop. Each changes in equal steps.
struct Progression {
  Ints first, last;

  bool moves(size_t i) const { return first[i] != last[i]; }
};

// One node, as it is traced. Its schema, if it has one, has checked the counts of operands and the
// attributes' names and kinds; core checks types and shapes.
class Call : public NodeReader {
 public:
  // An operand that is left out is null.
  Call(Tracer& tracer, const Node& node, const Schema& schema, std::span<OnnxValue* const> operands,
       Memo* memo = nullptr, Value true_length = {})
      : NodeReader(node, schema),
        tracer_(tracer),
        operands_(operands),
        memo_(memo),
        true_length_(std::move(true_length)) {}

  const Graph& graph() const;
  Value operand(size_t index) const;
  Value optional_operand(size_t index) const { return has(index) ? operand(index) : Value(); }
  Values operands() const;
  // Null unless the operand is a weight of 2- or 4-bit integers.
  const Weight* packed(size_t operand) const;
  // Whether the operand follows from constants and shapes alone.
  bool is_known(size_t operand) const;
  // Whether the operand is a cache that the run updates in place, and whose unused entries are
  // finite and shown to no user.
  bool is_donated(size_t operand) const;
  // Empty unless a rule for padding gives it: as an i64 scalar, how many entries are in use on the
  // axis that the op steps along or appends to.
  const Value& true_length() const { return true_length_; }
  // The elements of an operand. If they depend on data, the graph is cut before this node, and the
  // lowering is called again once they are there.
  Tensor known(size_t operand) const;
  int64_t known_integer(size_t operand) const;
  double known_real(size_t operand) const;
  // The sizes of an operand that holds a shape. Their product does not overflow.
  Shape known_shape(size_t operand) const;
  // A list that older opsets give as an attribute, and newer ones as a structural operand.
  std::optional<Ints> list(std::string_view name, size_t operand);
  // Likewise, but it may also follow from the counter of a loop that is not unrolled.
  Progression progression(std::string_view name, size_t operand);
  // Indices into an axis, with the negative ones counted from its end. One that is out of range
  // is an error: now if it is known, and else after the run.
  Value checked_indices(const Value& indices, int64_t size) const;
  // For indices that do not count from the end: one outside 0 to size - 1 is an error. Gives i64.
  Value checked_positions(const Value& indices, int64_t size) const;
  // A Philox key that is new for each node and each run.
  Value random_key() const;
  // What the nodes of one trace have noted under this name for these values; at first it is empty.
  // A node inside a body always gets an empty one, since its values may not outlive it.
  std::any& shared(const std::string& name, const Values& values) const;
  // Calls `make` in the node's first trace only. Not for the standard domain.
  template <class Make>
  const auto& memoised(const Make& make) {
    const std::lock_guard lock(memo_->mutex);
    if (!memo_->value.has_value()) memo_->value = make();
    return std::any_cast<const decltype(make())&>(memo_->value);
  }

 private:
  OnnxValue& item(size_t operand) const;
  // Gives whether an index may be negative.
  bool check_range(const Value& indices, int64_t size, bool counts_from_end) const;

  Tracer& tracer_;
  std::span<OnnxValue* const> operands_;
  Memo* memo_;
  Value true_length_;
};

struct Lowering {
  std::string_view op_type;  // After its domain, if it has one: "com.microsoft.Gelu".
  std::variant<Value (*)(Call&), Values (*)(Call&)> lower;
  // The operands whose elements must be known while tracing.
  std::vector<size_t> structural = {};
  // From this operand on, only the type and the shape count.
  size_t first_unread = SIZE_MAX;
  // ONNX Runtime has this op of the standard domain in every opset, also where ONNX has no schema.
  bool is_in_every_opset = false;
  // It gets one more operand: an i64 that is made of the iterations of the loops around it.
  bool is_random = false;

  bool is_structural(size_t operand) const { return std::ranges::count(structural, operand) > 0; }
};
using Lowerings = std::vector<Lowering>;

// An op that takes the node's operands as they are, after broadcasting.
template <sw_op Op>
Values lower_directly(Call& call) {
  const Values operands = call.operands();
  return {elementwise(Op, {operands.begin(), operands.end()})};
}

// ONNX Runtime adds operands to its ops without a new version. One that we do not know of must not
// be ignored.
template <Values (*Lower)(Call&), size_t Count>
Values taking(Call& call) {
  for (size_t i = Count; i < call.node().inputs.size(); ++i) {
    if (call.has(i)) unsupported("operand {} (\"{}\") is not supported", i, call.node().inputs[i]);
  }
  return Lower(call);
}

// The same node in the terms of opset 7, which the lowerings read.
struct Upgraded {
  Node node;
  Value second_operand = {};  // If it changes. It is then the last.
};
Upgraded upgrade(Call call);

}  // namespace samewise::onnx
