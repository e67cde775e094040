#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

const PaddingRule* find_padding_rule(const Node& node) {
  static const auto table = [] {
    std::map<std::string_view, PaddingRule> rows;
    for (const auto family : {arithmetic_padding_rules, attention_padding_rules,
                              indexing_padding_rules, product_padding_rules, sequence_padding_rules,
                              shape_padding_rules, window_padding_rules}) {
      for (const PaddingRule& rule : family()) {
        for (const std::string_view name : rule.op_types) rows.emplace(name, rule);
      }
    }
    return rows;
  }();
  const auto found =
      table.find(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type);
  return found != table.end() ? &found->second : nullptr;
}

bool has_padding(const OnnxValue& item) { return item.dependence && !item.literal; }
bool has_varying_numbers(const OnnxValue& item) { return item.dependence && item.literal; }

bool meets_length(const Instruction& instruction, Frame& frame) {
  for (const auto& body : instruction.bodies) {
    for (const Block::Capture& capture : body->captures) {
      if (frame[capture.outer_slot].dependence) return true;
    }
  }
  return std::ranges::any_of(instruction.operands, [&](size_t slot) {
    return slot != no_index && frame[slot].dependence;
  });
}

// Whether an interpreted op only hands its values on, to a result or to nodes that are traced.
bool hands_values_on(Tracer& tracer, const Instruction& instruction, Frame& frame) {
  if (instruction.interpreted == nullptr) return false;
  if (instruction.interpreted->kind != InterpretedOp::Kind::branch) {
    return instruction.interpreted == &function_call_op || instruction.node->op_type == "Identity";
  }
  const OnnxValue& condition = OpContext(instruction, frame)[0];
  return !condition.dependence && (condition.data || tracer.is_known(condition));
}

// Zeros, the limits of a type for infinities, and 1.
Value filler(const Value& x, double number) {
  if (x.dtype() == SW_BOOL) return full(x.graph(), SW_BOOL, {}, number > 0 ? 1 : 0);
  if (is_float(x.dtype())) return full(x.graph(), x.dtype(), {}, number);
  return cast(full(x.graph(), SW_F32, {}, number), x.dtype());
}

}  // namespace

bool Padded::varies_beside(int64_t axis) const {
  return std::ranges::count_if(axes, &PaddedAxis::varies) > (axes[axis].varies() ? 1 : 0);
}

PaddedAxes axes_of(const OnnxValue& item) {
  if (has_padding(item)) return item.dependence->axes;
  PaddedAxes axes;
  for (const int64_t size : item.packed != nullptr ? item.packed->shape : item.shape()) {
    axes.push_back({{size}});
  }
  return axes;
}

Affines lengths_of(const PaddedAxes& axes) {
  Affines lengths;
  for (const PaddedAxis& axis : axes) lengths.push_back(axis.length);
  return lengths;
}

PaddedAxes with_lengths(const Affines& lengths) {
  PaddedAxes axes;
  for (const Affine& length : lengths) axes.push_back({length});
  return axes;
}

Affines numbers_of(const OnnxValue& literal) {
  if (literal.dependence) return literal.dependence->numbers;
  Affines numbers;
  for (const int64_t number : literal.literal->numbers) numbers.push_back({number});
  return numbers;
}

OnnxValue literal_of(Literal type, Affines numbers) {
  type.numbers.clear();
  for (const Affine& number : numbers) type.numbers.push_back(number.offset);
  OnnxValue item = OnnxValue::of(std::make_shared<const Literal>(std::move(type)));
  if (any_varies(numbers)) {
    item.dependence = std::make_shared<LengthDependence>(LengthDependence{{}, std::move(numbers)});
  }
  return item;
}

PaddedTracer::PaddedTracer(Tracer& tracer, LengthRange& range, Values lengths, bool has_cache)
    : tracer_(tracer),
      range_(range),
      lengths_(std::move(lengths)),
      capacities_(range.most()),
      has_cache_(has_cache) {
  tracer.intercept([this](const Instruction& at, Frame& frame) { return trace(at, frame); });
}

bool PaddedTracer::trace(const Instruction& instruction, Frame& frame) {
  const bool meets = meets_length(instruction, frame);
  if (instruction.lowering == nullptr) {
    assume(!meets || hands_values_on(tracer_, instruction, frame));
    return false;
  }
  const PaddingRule* rule = find_padding_rule(*instruction.node);
  if (!meets && (rule == nullptr || !rule->updates_cache)) return false;
  assume(!instruction.schema->is_obsolete);
  if (std::optional<OnnxValue> folded = fold_lengths(*this, instruction, frame)) {
    frame.store(instruction, {std::move(*folded)});
    return true;
  }
  tracer_.graph().name_nodes(instruction.node->name);
  PaddedCall call(*this, instruction, frame);
  if (rule == nullptr) call.pads_only({});
  frame.store(instruction, rule != nullptr ? rule->apply(call) : call.lower_to({}));
  return true;
}

int64_t PaddedTracer::size_for(const Affine& length) const {
  assume(length.slope >= 0);
  return (has_cache_ && length.varies() ? length - Affine{length.offset} : length).at(capacities_);
}

Shape PaddedTracer::sizes_for(const Affines& lengths) const {
  Shape sizes;
  for (const Affine& length : lengths) sizes.push_back(size_for(length));
  return sizes;
}

OnnxValue PaddedTracer::item_of(const Padded& x) {
  OnnxValue item = OnnxValue::of(x.value);
  if (!x.varies()) return item;
  assume(x.rank() == x.value.rank());
  PaddedAxes axes = x.axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Affine size{x.value.sizes()[axis]};
    Affine& length = axes[axis].length;
    if (!length.varies()) length = size;
    assume(!length.varies() || (size.offset == size_for(length) && range_.at_least(length, {1}) &&
                                range_.at_least(size, length)));
  }
  item.dependence = std::make_shared<LengthDependence>(LengthDependence{std::move(axes)});
  return item;
}

Value PaddedTracer::value_of(OnnxValue& item) {
  if (!has_varying_numbers(item) || item.value) return tracer_.value_of(item);
  return item.value = cast(reshape(list(numbers_of(item)), item.shape()), item.dtype());
}

Value PaddedTracer::list(const Affines& numbers) {
  Value& made = lists_[numbers];
  if (made) return made;
  Ints offsets;
  std::map<Quotient, Ints> slopes;
  for (const Affine& number : numbers) {
    if (number.varies()) {
      slopes.try_emplace(number.term, numbers.size(), 0).first->second[offsets.size()] =
          number.slope;
    }
    offsets.push_back(number.offset);
  }
  made = integer_list(tracer_.graph(), offsets);
  for (const auto& [term, own] : slopes) {
    const Value& length = lengths_[term.length];
    made = integer_list(tracer_.graph(), own) *
               (term.divisor == 1 ? length : (length + term.shift) / term.divisor) +
           made;
  }
  return made;
}

Value PaddedTracer::is_true_entry(const Affine& length) {
  Value& made = true_entries_[length];
  if (!made) made = positions(tracer_.graph(), size_for(length)) < list({length});
  return made;
}

Padded PaddedTracer::filled(Padded x, const Ints& axes, double number) {
  // A zero fill says nothing of the corner in which two paddings meet.
  const bool has_corner =
      std::ranges::count_if(axes, [&](int64_t axis) { return x.axes[axis].varies(); }) > 1;
  for (const int64_t axis : axes) {
    PaddedAxis& own = x.axes[axis];
    if (!own.varies() || (number == 0 && own.fill == Fill::zero && !has_corner)) continue;
    const Value is_true =
        reshape(is_true_entry(own.length), joined({-1}, Shape(x.rank() - 1 - axis, 1)));
    x.value = select(is_true, x.value, filler(x.value, number));
    own.fill = number == 0 ? Fill::zero : Fill::any;
  }
  return x;
}

const sw_value* PaddedTracer::origin_of(const Value& value) const {
  const auto found = origins_.find(value.get());
  return found != origins_.end() ? found->second : value.get();
}

PaddedCall::PaddedCall(PaddedTracer& owner, const Instruction& instruction, Frame& frame)
    : NodeReader(*instruction.node, *instruction.schema),
      pad(owner),
      instruction_(instruction),
      block_(frame.block()) {
  for (const size_t slot : instruction.operands) {
    operands_.push_back(slot != no_index ? &frame[slot] : nullptr);
  }
  lowered_ = operands_;
}

OnnxValue& PaddedCall::item(size_t operand) const {
  assume(has(operand));
  return *operands_[operand];
}

Padded PaddedCall::operator[](size_t operand) const {
  return {pad.value_of(item(operand)), axes(operand)};
}

bool PaddedCall::is_padded(size_t operand) const {
  return has(operand) && has_padding(item(operand));
}

bool PaddedCall::is_read(size_t result) const {
  const auto own = static_cast<size_t>(&instruction_ - block_.instructions.data());
  return wants(result) && block_.last_readers[instruction_.results[result]] > own;
}

void PaddedCall::pads_only(std::initializer_list<size_t> operands) const {
  for (size_t i = 0; i < operands_.size(); ++i) {
    assume(!is_padded(i) || std::ranges::count(operands, i) > 0);
  }
}

void PaddedCall::has_single(std::initializer_list<size_t> operands) const {
  for (const size_t i : operands) assume(!has(i) || element_count(item(i).shape()) == 1);
}

Affines PaddedCall::numbers(size_t operand) const {
  assume(!is_padded(operand) && Literal::can_hold(item(operand).dtype(), item(operand).shape()));
  if (item(operand).literal) return numbers_of(item(operand));
  return numbers_of(OnnxValue::of(Literal::of(pad.tracer().elements_of(item(operand)))));
}

std::optional<Ints> PaddedCall::list(std::string_view name, size_t operand) {
  if (!has(operand)) return has(name) ? std::optional(ints(name)) : std::nullopt;
  Ints fixed;
  for (const Affine& number : numbers(operand)) {
    assume(!number.varies());
    fixed.push_back(number.offset);
  }
  return fixed;
}

Node& PaddedCall::edited_node() { return edited_ ? *edited_ : edited_.emplace(node()); }

void PaddedCall::put(size_t operand, OnnxValue item) {
  const bool is_there = item.kind == OnnxValue::Kind::tensor;
  if (is_there != has(operand)) {
    lowered_.resize(std::max(lowered_.size(), operand + 1));
    edited_node().inputs.resize(lowered_.size());
    edited_node().inputs[operand] = is_there ? "padding" : "";
  }
  if (operand >= lowered_.size()) return;
  lowered_[operand] = is_there ? &replacements_.emplace_back(std::move(item)) : nullptr;
}

void PaddedCall::replace(size_t operand, const Value& value, bool is_donated) {
  OnnxValue item = value ? OnnxValue::of(value) : OnnxValue();
  item.is_donated = is_donated;
  put(operand, std::move(item));
}

void PaddedCall::replace(size_t operand, const Ints& numbers) {
  put(operand, OnnxValue::of(std::make_shared<const Literal>(
                   Literal{SW_I64, item(operand).shape(), numbers})));
}

void PaddedCall::set_attribute(const std::string& name, int64_t number) {
  edited_node().attributes[name] = number;
}

Values PaddedCall::lower(const Value& true_length) {
  for (size_t i = 0; i < lowered_.size(); ++i) {
    if (lowered_[i] == nullptr || !lowered_[i]->dependence) continue;
    assume(!instruction_.lowering->is_structural(i));
    lowered_[i] = &replacements_.emplace_back(OnnxValue::of(pad.value_of(*lowered_[i])));
  }
  return pad.tracer().lower(instruction_, edited_ ? *edited_ : node(), lowered_, true_length);
}

OnnxValues PaddedCall::results(const Values& values, const PaddedAxes& axes) const {
  OnnxValues items;
  for (const Value& value : values)
    items.push_back(value ? pad.item_of({value, axes}) : OnnxValue());
  return items;
}

OnnxValues pad_first_only(PaddedCall& call) {
  call.pads_only({0});
  return call.lower_to(with_lengths(lengths_of(call.axes(0))));
}

PaddedAxes broadcast_axes(const PaddedAxes& a, const PaddedAxes& b) {
  if (a.size() < b.size()) return broadcast_axes(b, a);
  Affines lengths = lengths_of(a);
  auto own = lengths.end() - std::ssize(b);
  for (const PaddedAxis& axis : b) {
    if (*own == Affine{1}) *own = axis.length;
    assume(axis.length == *own++ || axis.length == Affine{1});
  }
  return with_lengths(lengths);
}

}  // namespace samewise::onnx
