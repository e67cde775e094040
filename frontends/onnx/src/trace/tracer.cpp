#include "trace/tracer.hpp"

#include <unistd.h>

namespace samewise::onnx {
namespace {

// A longer loop is left to core or to the executor, which compile its body once.
constexpr int64_t most_unrolled_iterations = 512;

// Only a short list may be read while tracing: token ids would make a new trace at each call.
bool looks_like_a_shape(const OnnxValue& item) {
  return item.data.rank() <= 1 && item.data.count() <= 2 * SW_MAX_RANK &&
         Literal::can_hold(item.data.dtype(), item.data.shape());
}

// Zero outside any loop. The odd factor keeps the iterations of nested ones apart.
OnnxValue mixed_iterations(Tracer& tracer, std::span<OnnxValue* const> iterations) {
  if (iterations.empty()) return OnnxValue::of(Literal::of(Tensor::of({}, Ints{0})));
  Value mixed = reshape(tracer.value_of(*iterations[0]), {});
  for (OnnxValue* iteration : iterations.subspan(1)) {
    const Value factor = integer_in(tracer.graph(), 0x2545f4914f6cdd1d);
    mixed = mixed * factor + reshape(tracer.value_of(*iteration), {});
  }
  return OnnxValue::of(mixed);
}

}  // namespace

Tensor fresh_random_key() {
  Tensor key = Tensor::empty(SW_U32, {2});
  if (getentropy(key.data(), key.bytes()) != 0) {
    throw Error(SW_IO_ERROR, "the operating system gave no random seed");
  }
  return key;
}

void check_index(int64_t index, int64_t size, bool counts_from_end) {
  if (index < -size || index >= size) {
    invalid("the index {} is out of range for an axis of size {}", index, size);
  }
  if (index < 0 && !counts_from_end) {
    invalid("the index {} is out of range for an axis of size {}; this op takes no negative ones",
            index, size);
  }
}

void check_output(const Port& port, const OnnxValue& item) {
  const sw_dtype dtype = within("the output \"" + port.name + "\"", [&] { return item.dtype(); });
  if (port.dtype != 0 && port.dtype != dtype) {
    invalid("the output \"{}\" is declared as {}, but its node gives {}", port.name,
            dtype_name(port.dtype), dtype_name(dtype));
  }
}

Tracer::Tracer(const ReferenceEvaluator& evaluator, const TraceOptions* options)
    : options_(options), folder_(graph_, evaluator) {}

OnnxValue Tracer::take(const OnnxValue& item) {
  sources_.push_back({item});
  OnnxValue taken = item;
  if (item.data) taken.source = sources_.size() - 1;
  if (item.kind != OnnxValue::Kind::sequence) return taken;
  OnnxValues elements;
  for (const OnnxValue& element : item.elements()) elements.push_back(take(element));
  return OnnxValue::sequence_of(std::move(elements));
}

const Value& Tracer::input_for(const OnnxValue& item, const std::string& name) {
  TraceInput& source = sources_[item.source];
  if (!source.input) {
    source.input = graph_.input(name, item.dtype(), item.shape());
    fed_.push_back(item.source);
    if (options_ != nullptr) folder_.bind(source.input, item.data.plain());
  }
  return source.input;
}

const Value& Tracer::value_of(OnnxValue& item) {
  if (item.value) return item.value;
  item.require_tensor();
  if (item.weight != nullptr) return item.value = graph_.constant(item.weight->constant);
  return item.value = item.literal ? graph_.constant(item.literal->tensor()) : input_for(item);
}

std::any& Tracer::shared(const std::string& name, const Values& values) {
  if (nodes_.size() > 1) return unshared_ = {};
  std::vector<const sw_value*> key;
  for (const Value& value : values) key.push_back(value.get());
  return shared_[{name, std::move(key)}];
}

// A trace with options is compared across backends, so its key is a constant.
Value Tracer::random_key() {
  Value own = graph_.constant(Tensor::of({2}, std::vector<uint32_t>{++keys_given_, 1}));
  if (options_ != nullptr) return own;
  if (!run_key_) {
    run_key_ = graph_.input("", SW_U32, {2});
    fed_.push_back(no_index);
  }
  return run_key_ ^ own;
}

bool Tracer::is_known(const OnnxValue& item) {
  item.require_tensor();
  return item.literal || item.weight != nullptr || (item.value && folder_.is_known(item.value));
}

std::optional<Progression> Tracer::progression_of(const OnnxValue& item) {
  return counter_ && item.value ? counter_->progression_of(item.value, folder_) : std::nullopt;
}

Tensor Tracer::elements_of(OnnxValue& item) {
  item.require_tensor();
  if (item.weight != nullptr) return item.weight->constant.read();
  if (item.literal) return item.literal->tensor();
  if (item.source != no_index) {
    Tensor& elements = sources_[item.source].elements;
    if (!elements) elements = item.data.copy();
    return elements;
  }
  if (!folder_.is_known(item.value)) {
    if (!may_read_data()) throw NeedsData();
    ++data_reads_;
  }
  return folder_.evaluate(item.value);
}

OnnxValue Tracer::adopt(const Tensor& tensor) {
  if (makes_inputs_) return take(OnnxValue::of(tensor));
  auto literal = Literal::of(tensor);
  return literal ? OnnxValue::of(std::move(literal)) : OnnxValue::of(graph_.constant(tensor));
}

OnnxValue Tracer::part(OnnxValue& item, int64_t axis, int64_t start, int64_t size,
                       bool drops_axis) {
  const Value cut = slice(value_of(item), axis, start, size);
  return OnnxValue::of(drops_axis ? squeeze(cut, axis) : cut);
}

OnnxValue Tracer::join(std::span<OnnxValue> parts, int64_t axis, bool adds_axis) {
  Values values;
  for (OnnxValue& item : parts) {
    values.push_back(adds_axis ? expand_dims(value_of(item), axis) : value_of(item));
  }
  return OnnxValue::of(values.size() == 1 ? values[0] : concat(values, axis));
}

void Tracer::check_iterations(int64_t count) {
  if (!may_read_data()) {
    if (count > most_unrolled_iterations || unrolled_nodes_ > most_nodes_unrolled_by_choice)
      throw NeedsData();
  } else {
    check_unrolling(0, 0);
  }
}

void Tracer::check_unrolling(int64_t iterations, size_t nodes_each) const {
  const double total = static_cast<double>(unrolled_nodes_) +
                       static_cast<double>(iterations) * static_cast<double>(nodes_each);
  if (total > most_unrolled_nodes) {
    unsupported("its loops unroll to at least {:.0f} nodes; the limit for one graph is {}", total,
                most_unrolled_nodes);
  }
}

OnnxValues Tracer::call(const Block& body, OnnxValues arguments, Frame& outer) {
  unrolled_nodes_ += body.instructions.size() + 1;
  Frame frame(body, std::move(arguments), &outer);
  for (const Instruction& instruction : body.instructions) trace(instruction, frame);
  graph_.name_nodes(nodes_.back()->name);
  return frame.outputs();
}

void Tracer::make_literal(const Instruction& instruction, OnnxValue& item) {
  if (!item.literal && instruction.decides_shapes && item.data && looks_like_a_shape(item)) {
    item.literal = Literal::of(elements_of(item));
  }
}

bool Tracer::fold_shape_op(const Instruction& instruction, Frame& frame) {
  Literal type;
  literals_.clear();
  for (const size_t slot : instruction.operands) {
    if (slot == no_index) {
      literals_.push_back(nullptr);
      continue;
    }
    // Most such operands are constants, and reading the block's own saves a copy.
    if (const auto& fixed = frame.block().constants[slot].literal) {
      literals_.push_back(fixed.get());
      continue;
    }
    OnnxValue& item = frame[slot];
    if (item.packed != nullptr) return false;
    if (literals_.size() >= instruction.lowering->first_unread) {
      type = {item.dtype(), item.shape()};
      literals_.push_back(&type);
      continue;
    }
    make_literal(instruction, item);
    if (!item.literal) return false;
    literals_.push_back(item.literal.get());
  }
  NodeReader reader(*instruction.node, *instruction.schema);
  std::optional<Literal> result = instruction.shape_op(reader, literals_);
  if (!result || std::ssize(result->numbers) > Literal::most_elements) return false;
  if (instruction.results[0] != no_index) {
    frame.set(instruction.results[0],
              OnnxValue::of(std::make_shared<const Literal>(std::move(*result))));
  }
  return true;
}

OnnxValues Tracer::lower(const Instruction& instruction, Frame& frame) {
  std::vector<OnnxValue*> operands;
  operands.reserve(instruction.operands.size());
  for (const size_t slot : instruction.operands)
    operands.push_back(slot != no_index ? &frame[slot] : nullptr);
  OnnxValues results;
  for (Value& value : lower(instruction, *instruction.node, std::move(operands)))
    results.push_back(value ? OnnxValue::of(std::move(value)) : OnnxValue());
  return results;
}

Values Tracer::lower(const Instruction& instruction, const Node& node,
                     std::vector<OnnxValue*> operands, const Value& true_length) {
  OnnxValue iteration;
  if (instruction.lowering->is_random) {
    iteration = mixed_iterations(*this, std::span(operands).subspan(node.inputs.size()));
    operands.resize(node.inputs.size());
    operands.push_back(&iteration);
  }
  std::optional<Upgraded> upgraded;
  OnnxValue second;
  if (instruction.schema->is_obsolete) {
    upgraded = upgrade(Call(*this, node, *instruction.schema, operands));
    if (upgraded->second_operand) {
      operands.resize(2);
      operands[1] = &(second = OnnxValue::of(upgraded->second_operand));
    }
  }
  Call call(*this, upgraded ? upgraded->node : node, *instruction.schema, operands,
            instruction.memo.get(), true_length);
  Values values =
      std::visit([&](auto lower) { return Values{lower(call)}; }, instruction.lowering->lower);
  call.refuse_unread_attributes();
  return values;
}

// A stage ends before such an op: to guard all the elements of its operands would retrace each
// call.
OnnxValues Tracer::run_data_dependent(OpContext& op) {
  bool reads_data = false;
  for (size_t i = 0; i < op.instruction.operands.size(); ++i) {
    reads_data = reads_data || (op.has(i) && !is_known(op[i]));
  }
  if (reads_data && !may_read_data()) throw NeedsData();
  if (reads_data) ++data_reads_;
  makes_inputs_ = reads_data;
  OnnxValues results = op.instruction.interpreted->run(*this, op);
  makes_inputs_ = false;
  return results;
}

OnnxValues Tracer::interpret(OpContext& op) {
  using Kind = InterpretedOp::Kind;
  const InterpretedOp* interpreted = op.instruction.interpreted;
  if (interpreted == nullptr) unsupported("the op is not supported");
  if (interpreted->kind == Kind::data_dependent) return run_data_dependent(op);
  if (interpreted->kind == Kind::branch) return branch(op);
  if (interpreted->kind == Kind::loop || interpreted->kind == Kind::scan) return repeat(op);
  return interpreted->run(*this, op);
}

void Tracer::trace(const Instruction& instruction, Frame& frame) {
  if (nodes_.empty()) branch_taken_.reset();
  if (instruction.is_constant) return;
  const size_t guard_count = guards_.size();
  const auto undo = [&] {
    nodes_.pop_back();
    guards_.resize(guard_count);
    makes_inputs_ = false;
  };
  nodes_.push_back(instruction.node);
  try {
    if (!(first_ && first_(instruction, frame)) &&
        (instruction.shape_op == nullptr || !fold_shape_op(instruction, frame))) {
      graph_.name_nodes(instruction.node->name);
      OpContext op(instruction, frame);
      frame.store(instruction,
                  instruction.lowering != nullptr ? lower(instruction, frame) : interpret(op));
    }
  } catch (const NeedsData&) {
    undo();
    throw;
  } catch (const Error& error) {
    undo();
    throw Error(error.status(), describe(*instruction.node) + ": " + std::string(error.message()));
  }
  nodes_.pop_back();
}

void Tracer::guard(const Node& node, const Value& indices, int64_t size, bool counts_from_end) {
  if (element_count(indices.shape()) == 0) return;
  if (may_read_data() && options_->check_indices_now) {
    for (const int64_t index : integers_of(folder_.evaluate(indices))) {
      check_index(index, size, counts_from_end);
    }
  }
  if (options_ != nullptr && !options_->guard_indices) return;
  const auto extreme = [&](int64_t which) {
    const bool is_single = element_count(indices.shape()) == 1;
    return cast(is_single ? reshape(indices, {}) : reduce(indices, which, all_axes(indices)),
                SW_I64);
  };
  guards_.push_back(
      {{describe(node), size, counts_from_end}, extreme(SW_REDUCE_MIN), extreme(SW_REDUCE_MAX)});
}

std::vector<IndexGuard> Tracer::finish_guards() {
  std::vector<IndexGuard> list;
  for (const TracedIndexGuard& guard : guards_) {
    graph_.output("", guard.least);
    graph_.output("", guard.greatest);
    list.push_back(guard.index);
  }
  return list;
}

}  // namespace samewise::onnx
