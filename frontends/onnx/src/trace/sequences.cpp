// Sequences and optionals. No graph has either: they only say which tensor goes where.
#include "trace/interpreter.hpp"

namespace samewise::onnx {
namespace {

// `past_end` is 1 where the place after the last element counts too.
size_t position_in(Interpreter& interpreter, OpContext& op, size_t operand, int64_t past_end) {
  const int64_t length = std::ssize(op[0].elements());
  const int64_t position =
      op.has(operand) ? interpreter.integer_of(op[operand], "the position") : length + past_end - 1;
  if (position < -length || position >= length + past_end) {
    invalid("the position {} is out of range for a sequence of {}", position, length);
  }
  return position < 0 ? position + length : position;
}

void require_one_type(const OnnxValue& first, const OnnxValue& other) {
  if (first.dtype() != other.dtype()) {
    invalid("a sequence of {} cannot hold {}", dtype_name(first.dtype()),
            dtype_name(other.dtype()));
  }
}

OnnxValues sequence_empty(Interpreter&, OpContext&) { return {OnnxValue::sequence_of({})}; }

OnnxValues sequence_construct(Interpreter&, OpContext& op) {
  OnnxValues elements = op.operands();
  for (const OnnxValue& element : elements) require_one_type(elements[0], element);
  return {OnnxValue::sequence_of(std::move(elements))};
}

OnnxValues sequence_at(Interpreter& interpreter, OpContext& op) {
  return {op[0].elements()[position_in(interpreter, op, 1, 0)]};
}

OnnxValues sequence_length(Interpreter& interpreter, OpContext& op) {
  return {interpreter.adopt(Tensor::of({}, Ints{std::ssize(op[0].elements())}))};
}

OnnxValues sequence_insert(Interpreter& interpreter, OpContext& op) {
  const size_t position = position_in(interpreter, op, 2, 1);
  OnnxValue sequence = op[0];
  const std::span<OnnxValue> elements = sequence.elements();
  require_one_type(elements.empty() ? op[1] : elements[0], op[1]);
  if (position != sequence.storage->size() || position != sequence.length) {
    sequence = OnnxValue::sequence_of({elements.begin(), elements.end()});
  }
  sequence.storage->insert(sequence.storage->begin() + position, op[1]);
  ++sequence.length;
  return {sequence};
}

OnnxValues sequence_erase(Interpreter& interpreter, OpContext& op) {
  const size_t position = position_in(interpreter, op, 1, 0);
  const std::span<OnnxValue> elements = op[0].elements();
  OnnxValues rest(elements.begin(), elements.end());
  rest.erase(rest.begin() + position);
  return {OnnxValue::sequence_of(std::move(rest))};
}

// Each part takes a node and some memory, even if it has no elements.
void check_part_count(int64_t count) {
  constexpr int64_t most = 1 << 20;
  if (count > most) unsupported("the sequence would have {} tensors; the limit is {}", count, most);
}

Ints split_sizes(Interpreter& interpreter, OpContext& op, int64_t total) {
  if (op.has(1) && !op[1].shape().empty()) {
    check_part_count(element_count(op[1].shape()));
    Ints sizes = integers_of(interpreter.elements_of(op[1]));
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) ||
        std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, checked_add) != total) {
      invalid("an axis of size {} does not split as {}", total, list_text(sizes));
    }
    return sizes;
  }
  const int64_t each = op.has(1) ? interpreter.integer_of(op[1], "the split") : 1;
  if (each < 1) invalid("the size of each part is {}", each);
  check_part_count(count_steps(0, total, each));
  Ints sizes(total / each, each);
  if (total % each != 0) sizes.push_back(total % each);
  return sizes;
}

OnnxValues split_to_sequence(Interpreter& interpreter, OpContext& op) {
  const Shape shape = op[0].shape();
  const int64_t axis = resolve_axis(op.integer("axis"), std::ssize(shape));
  const bool drops_axis = !op.has(1) && !op.flag("keepdims");
  OnnxValues parts;
  int64_t start = 0;
  for (const int64_t size : split_sizes(interpreter, op, shape[axis])) {
    parts.push_back(interpreter.part(op[0], axis, start, size, drops_axis));
    start += size;
  }
  return {OnnxValue::sequence_of(std::move(parts))};
}

OnnxValues concat_from_sequence(Interpreter& interpreter, OpContext& op) {
  return {interpreter.checked_join(op[0].elements(), op.integer("axis"), op.flag("new_axis"))};
}

OnnxValues sequence_map(Interpreter& interpreter, OpContext& op) {
  const OnnxValues operands = op.operands();
  const size_t length = operands[0].elements().size();
  interpreter.check_iterations(static_cast<int64_t>(length));
  std::vector<OnnxValues> columns(op.body().outputs.size());
  for (size_t i = 0; i < length; ++i) {
    OnnxValues arguments = operands;
    for (OnnxValue& argument : arguments) {
      if (argument.kind != OnnxValue::Kind::sequence) continue;
      if (argument.length != length) {
        invalid("the sequences have {} and {} tensors", length, argument.length);
      }
      argument = OnnxValue(argument.elements()[i]);
    }
    op.begin_iteration(interpreter, static_cast<int64_t>(i));
    const OnnxValues results = interpreter.call(op.body(), std::move(arguments), op.frame);
    for (size_t k = 0; k < results.size(); ++k) {
      results[k].require_tensor();
      columns[k].push_back(results[k]);
    }
  }
  OnnxValues sequences;
  for (OnnxValues& column : columns) sequences.push_back(OnnxValue::sequence_of(std::move(column)));
  return sequences;
}

OnnxValues same_value(Interpreter&, OpContext& op) {
  if (op[0].kind == OnnxValue::Kind::foreign) op[0].require_tensor();
  return {op[0]};
}

OnnxValues make_optional(Interpreter& interpreter, OpContext& op) {
  if (op.has(0)) return same_value(interpreter, op);
  return {OnnxValue{OnnxValue::Kind::none}};
}

OnnxValues optional_has_element(Interpreter& interpreter, OpContext& op) {
  const bool has_element = make_optional(interpreter, op)[0].kind != OnnxValue::Kind::none;
  return {interpreter.adopt(Tensor::of({}, std::vector{has_element}))};
}

OnnxValues optional_get_element(Interpreter& interpreter, OpContext& op) {
  if (op[0].kind == OnnxValue::Kind::none) invalid("the optional is empty");
  return same_value(interpreter, op);
}

}  // namespace

std::vector<InterpretedOp> sequence_ops() {
  return {
      {"SequenceEmpty", sequence_empty},
      {"SequenceConstruct", sequence_construct},
      {"SequenceAt", sequence_at},
      {"SequenceLength", sequence_length},
      {"SequenceInsert", sequence_insert},
      {"SequenceErase", sequence_erase},
      {"SplitToSequence", split_to_sequence},
      {"ConcatFromSequence", concat_from_sequence},
      {"SequenceMap", sequence_map, InterpretedOp::Kind::call},
      {"Identity", same_value},
      {"Optional", make_optional},
      {"OptionalHasElement", optional_has_element},
      {"OptionalGetElement", optional_get_element},
  };
}

}  // namespace samewise::onnx
