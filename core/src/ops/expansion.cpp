#include "ops/expansion.hpp"

#include "base/literal.hpp"
#include "graph/graph.hpp"

namespace samewise::core {

const Type& Term::type() const { return value_->type; }

Term Term::filled(double number) const {
  return broadcast(expansion_->literal({dtype(), {}}, {number}), shape());
}

Term Term::widened() const { return is_half(dtype()) ? cast(*this, SW_F32) : *this; }

Expansion::Expansion(const Node& node, Graph& graph) : Attributes(node.settings), graph_(graph) {
  for (const Value* operand : node.operands) {
    operands_.emplace_back(*this, graph.add_input("", operand->type));
  }
}

void Expansion::define(const Node& node, Graph& definition) {
  Expansion expansion(node, definition);
  const Terms results = node.def->decompose(expansion);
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
  for (const Value* result : graph_.add_node(op, "", values, {std::move(attributes)}).results) {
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

Term apply(sw_op op, const Term& x) { return x.expansion().add(op, {x}); }
Term apply(sw_op op, const Term& a, const Term& b) { return a.expansion().add(op, {a, b}); }
Term operator+(const Term& a, const Term& b) { return apply(SW_OP_ADD, a, b); }
Term operator-(const Term& a, const Term& b) { return apply(SW_OP_SUB, a, b); }
Term operator*(const Term& a, const Term& b) { return apply(SW_OP_MUL, a, b); }

Term operator/(const Term& a, const Term& b) {
  return a.expansion().add(SW_OP_DIV, {a, b}, {{"division", SW_DIVISION_TRUE}});
}

Term compare(const Term& a, int64_t comparison, double b) {
  return a.expansion().add(SW_OP_COMPARE, {a, a.filled(b)}, {{"comparison", comparison}});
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

Term reduce(const Term& x, int64_t reduction, const Ints& axes) {
  return x.expansion().add(
      SW_OP_REDUCE, {x},
      {{"reduction", reduction}, {"axes", axes}, {"result_type", int64_t{x.dtype()}}});
}

Term unreduce(const Term& x, const Ints& axes, const Ints& shape) {
  Ints kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  return broadcast(reshape(x, kept), shape);
}

}  // namespace samewise::core
