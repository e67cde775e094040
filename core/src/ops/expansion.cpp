#include "ops/expansion.hpp"

#include <algorithm>

#include "base/literal.hpp"
#include "graph/graph.hpp"

namespace samewise::core {

const Type& Term::type() const { return value_->type; }

Term Term::filled(double number) const { return expansion_->filled(type(), number); }

Term Term::widened() const { return is_half(dtype()) ? cast(*this, SW_F32) : *this; }

Expansion::Expansion(const Node& node, Graph& graph) : Attributes(node.attrs), graph_(graph) {
  for (const Value* operand : node.operands) {
    operands_.emplace_back(*this, graph.add_input("", operand->type));
  }
}

void Expansion::define(const Node& node, Graph& definition) {
  Expansion expansion(node, definition);
  const Terms results = node.def->kind.decompose(expansion);
  for (size_t i = 0; i < node.results.size(); ++i) {
    if (results.at(i).type() != node.results[i]->type) {
      fail(SW_INTERNAL_ERROR, "the decomposition of ", node.op_name, " gives ",
           results[i].type().text(), ", not ", node.results[i]->type.text());
    }
    definition.add_output("", results[i].value());
  }
}

Terms Expansion::add_node(sw_op op, const Terms& operands, std::vector<Attribute> attributes) {
  Values values;
  for (const Term& operand : operands) values.push_back(&operand.value());
  Terms results;
  for (const Value* result : graph_.add_node(op, name_, values, {std::move(attributes)}).results) {
    results.emplace_back(*this, *result);
  }
  return results;
}

Term Expansion::add(sw_op op, const Terms& operands, std::vector<Attribute> attributes) {
  return add_node(op, operands, std::move(attributes))[0];
}

Term Expansion::literal(const Type& type, const Floats& numbers) {
  const auto tensor = Ref<Tensor>::make(type, nullptr);
  for (size_t i = 0; i < numbers.size(); ++i) {
    encode(type.dtype, numbers[i], tensor->origin() + i * element_size(type.dtype));
  }
  return {*this, graph_.add_constant(Ref<Constant>::make(tensor))};
}

Term Expansion::filled(const Type& type, double number) {
  return broadcast(literal({type.dtype, {}}, {number}), type.shape);
}

Term Expansion::iota(const Ints& shape, int64_t axis) {
  return add(SW_OP_IOTA, {}, {{"type", int64_t{SW_I64}}, {"shape", shape}, {"axis", axis}});
}

Terms Expansion::inline_graph(const Graph& body, const Terms& operands) {
  Values copies(body.values().size());
  for (size_t i = 0; i < operands.size(); ++i) copies[body.inputs()[i].id] = &operands[i].value();
  const auto copy_of = [&](const Value& value) {
    if (copies[value.id] == nullptr) copies[value.id] = &graph_.add_constant(value.elements);
    return copies[value.id];
  };
  const std::vector<bool> live = body.live_nodes();
  for (const Node& node : body.nodes()) {
    if (!live[node.index]) continue;
    Values in;
    for (const Value* operand : node.operands) in.push_back(copy_of(*operand));
    const Node& copy = graph_.add_copy(node, *node.name != '\0' ? node.name : name_.c_str(), in);
    for (size_t i = 0; i < copy.results.size(); ++i) copies[node.results[i]->id] = copy.results[i];
  }
  Terms outputs;
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    outputs.emplace_back(*this, *copy_of(body.outputs()[i]));
  }
  return outputs;
}

void check_table(int64_t rows, int64_t columns) {
  constexpr int64_t max_entries = int64_t{1} << 26;
  const int64_t entries = checked_mul(rows, columns);
  if (entries > max_entries) {
    invalid("it needs a table of ", entries, " entries; the limit is ", max_entries);
  }
}

Term apply(sw_op op, const Term& x) { return x.expansion().add(op, {x}); }
Term apply(sw_op op, const Term& a, const Term& b) { return a.expansion().add(op, {a, b}); }
Term operator+(const Term& a, const Term& b) { return apply(SW_OP_ADD, a, b); }
Term operator-(const Term& a, const Term& b) { return apply(SW_OP_SUB, a, b); }
Term operator*(const Term& a, const Term& b) { return apply(SW_OP_MUL, a, b); }

Term operator/(const Term& a, const Term& b) {
  return a.expansion().add(SW_OP_DIV, {a, b}, {{"division", SW_DIVISION_TRUE}});
}

Term compare(const Term& a, int64_t comparison, const Term& b) {
  return a.expansion().add(SW_OP_COMPARE, {a, b}, {{"comparison", comparison}});
}

Term compare(const Term& a, int64_t comparison, double b) {
  return compare(a, comparison, a.filled(b));
}

Term select(const Term& condition, const Term& a, const Term& b) {
  return a.expansion().add(SW_OP_SELECT, {condition, a, b});
}

Term cast(const Term& x, sw_dtype to) {
  if (x.dtype() == to) return x;
  return x.expansion().add(SW_OP_CAST, {x},
                           {{"to", int64_t{to}},
                            {"rounding", SW_ROUND_HALF_TO_EVEN},
                            {"overflow", is_float(to) ? SW_OVERFLOW_INFINITY : SW_OVERFLOW_WRAP}});
}

Term reshape(const Term& x, const Ints& shape) {
  if (shape == x.shape()) return x;
  return x.expansion().add(SW_OP_RESHAPE, {x}, {{"shape", shape}});
}

Term broadcast(const Term& x, const Ints& shape) {
  if (shape == x.shape()) return x;
  return x.expansion().add(SW_OP_BROADCAST, {x}, {{"shape", shape}});
}

Term slice(const Term& x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  Ints starts(x.rank(), 0);
  Ints sizes = x.shape();
  Ints steps(x.rank(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return x.expansion().add(SW_OP_SLICE, {x},
                           {{"starts", starts}, {"sizes", sizes}, {"steps", steps}});
}

Term transpose(const Term& x, const Ints& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  return x.expansion().add(SW_OP_TRANSPOSE, {x}, {{"permutation", permutation}});
}

Term gather(const Term& x, int64_t axis, const Term& indices) {
  return x.expansion().add(SW_OP_GATHER, {x, indices},
                           {{"axis", axis}, {"batch_dims", 0}, {"out_of_range", SW_INDEX_FILL}});
}

Term matmul(const Term& a, const Term& b) {
  return a.expansion().add(SW_OP_MATMUL, {a, b}, {{"result_type", int64_t{a.dtype()}}});
}

Term matrix_transpose(const Term& x) {
  Ints swapped = axes_from(0, x.rank());
  std::swap(swapped.back(), swapped.end()[-2]);
  return transpose(x, swapped);
}

Term reduce(const Term& x, int64_t reduction, const Ints& axes) {
  return x.expansion().add(
      SW_OP_REDUCE, {x},
      {{"reduction", reduction}, {"axes", axes}, {"result_type", int64_t{x.dtype()}}});
}

Term spread(const Term& x, int64_t reduction, const Ints& axes) {
  return unreduce(reduce(x, reduction, axes), axes, x.shape());
}

Term unreduce(const Term& x, const Ints& axes, const Ints& shape) {
  Ints kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  return broadcast(reshape(x, kept), shape);
}

Ints axes_from(int64_t first, int64_t rank, int64_t but) {
  Ints axes;
  for (int64_t axis = first; axis < rank; ++axis) {
    if (axis != but) axes.push_back(axis);
  }
  return axes;
}

double count_along(const Ints& shape, const Ints& axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(shape[axis]);
  return count;
}

}  // namespace samewise::core
