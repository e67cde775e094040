#include "trace/interpreter.hpp"

#include <cstring>

namespace samewise::onnx {
namespace {

const std::map<std::string_view, InterpretedOp>& all_interpreted_ops() {
  static const auto table = [] {
    std::map<std::string_view, InterpretedOp> rows;
    for (const auto family : {control_ops, data_dependent_ops, sequence_ops}) {
      for (const InterpretedOp& row : family()) rows.emplace(row.op_type, row);
    }
    return rows;
  }();
  return table;
}

OnnxValues call_function(Interpreter& interpreter, OpContext& op) {
  OnnxValues arguments;
  std::vector<Port> types;
  for (size_t i = 0; i < op.instruction.operands.size(); ++i) {
    const OnnxValue& item =
        arguments.emplace_back(op.has(i) ? op[i] : OnnxValue{OnnxValue::Kind::none});
    Port& type = types.emplace_back();
    if (op.has(i)) type = {"", item.dtype(), std::vector<Dimension>(item.shape().size())};
  }
  const Block& body = op.frame.block().function_for(op.instruction, types);
  OnnxValues named = interpreter.call(body, std::move(arguments), op.frame);
  OnnxValues results(op.output_count());
  for (size_t i = 0, next = 0; i < results.size(); ++i) {
    if (op.wants(i)) results[i] = std::move(named[next++]);
  }
  return results;
}

}  // namespace

const InterpretedOp function_call_op{"", call_function, InterpretedOp::Kind::call};

const InterpretedOp* find_interpreted_op(const Node& node) {
  const auto found = all_interpreted_ops().find(node.op_type);
  return node.domain.empty() && found != all_interpreted_ops().end() ? &found->second : nullptr;
}

Names interpreted_op_names() {
  Names names;
  for (const auto& [name, interpreted] : all_interpreted_ops()) names.emplace_back(name);
  return names;
}

Tensor zeros(sw_dtype dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty(dtype, shape);
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

int64_t Interpreter::integer_of(OnnxValue& item, std::string_view role) {
  if (!is_signed(item.dtype()) || element_count(item.shape()) != 1) {
    invalid("{} must be one integer, but is {} {}", role, dtype_name(item.dtype()),
            list_text(item.shape()));
  }
  return integers_of(elements_of(item))[0];
}

bool Interpreter::truth_of(OnnxValue& item) {
  if (item.dtype() != SW_BOOL || element_count(item.shape()) != 1) {
    invalid("the condition must be one bool, but is {} {}", dtype_name(item.dtype()),
            list_text(item.shape()));
  }
  return elements_of(item).to_doubles()[0] != 0;
}

OnnxValue Interpreter::checked_join(std::span<OnnxValue> parts, int64_t axis, bool adds_axis) {
  if (parts.empty()) invalid("there is no tensor to join");
  const Shape first = parts[0].shape();
  axis = resolve_axis(axis, std::ssize(first) + (adds_axis ? 1 : 0));
  for (const OnnxValue& part : parts) {
    Shape shape = part.shape();
    if (!adds_axis && shape.size() == first.size()) shape[axis] = first[axis];
    if (shape != first || part.dtype() != parts[0].dtype()) {
      invalid("{} {} and {} {} cannot be joined along axis {}", dtype_name(parts[0].dtype()),
              list_text(first), dtype_name(part.dtype()), list_text(part.shape()), axis);
    }
  }
  return join(parts, axis, adds_axis);
}

OnnxValue& OpContext::operator[](size_t operand) const {
  if (!has(operand)) invalid("operand {} is missing", operand);
  return frame[instruction.operands[operand]];
}

void OpContext::begin_iteration(Interpreter& interpreter, int64_t iteration) const {
  if (instruction.iteration != no_index)
    frame.set(instruction.iteration, interpreter.adopt(Tensor::of({}, Ints{iteration})));
}

void OpContext::begin_iteration(const Value& iteration) const {
  if (instruction.iteration != no_index) frame.set(instruction.iteration, OnnxValue::of(iteration));
}

OnnxValues OpContext::operands(size_t first, size_t end) const {
  OnnxValues items;
  for (size_t i = first; i < std::min(end, instruction.operands.size()); ++i)
    items.push_back((*this)[i]);
  return items;
}

}  // namespace samewise::onnx
