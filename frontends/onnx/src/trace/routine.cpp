#include "trace/routine.hpp"

#include <cstring>

namespace samewise::onnx {
namespace {

const std::map<std::string_view, Routine>& all_routines() {
  static const auto table = [] {
    std::map<std::string_view, Routine> rows;
    for (const auto family : {control_routines, selection_routines, sequence_routines}) {
      for (const Routine& row : family()) rows.emplace(row.op_type, row);
    }
    return rows;
  }();
  return table;
}

Items call_function(Machine& machine, Site& site) {
  Items arguments;
  std::vector<Port> types;
  for (size_t i = 0; i < site.step.operands.size(); ++i) {
    const Item& item = arguments.emplace_back(site.has(i) ? site[i] : Item{Item::Kind::none});
    Port& type = types.emplace_back();
    if (site.has(i)) type = {"", item.dtype(), std::vector<Dimension>(item.shape().size())};
  }
  const Plan& body = site.frame.plan().function_for(site.step, types);
  Items named = machine.call(body, std::move(arguments), site.frame);
  Items results(site.output_count());
  for (size_t i = 0, next = 0; i < results.size(); ++i) {
    if (site.wants(i)) results[i] = std::move(named[next++]);
  }
  return results;
}

}  // namespace

const Routine function_routine{"", call_function, Routine::Kind::calls};

const Routine* find_routine(const Node& node) {
  const auto found = all_routines().find(node.op_type);
  return node.domain.empty() && found != all_routines().end() ? &found->second : nullptr;
}

Names routine_names() {
  Names names;
  for (const auto& [name, routine] : all_routines()) names.emplace_back(name);
  return names;
}

Tensor zeros(sw_dtype dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty(dtype, shape);
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

int64_t Machine::integer_of(Item& item, std::string_view role) {
  if (!is_signed(item.dtype()) || element_count(item.shape()) != 1) {
    invalid("{} must be one integer, but is {} {}", role, dtype_name(item.dtype()),
            list_text(item.shape()));
  }
  return integers_of(elements_of(item))[0];
}

bool Machine::truth_of(Item& item) {
  if (item.dtype() != SW_BOOL || element_count(item.shape()) != 1) {
    invalid("the condition must be one bool, but is {} {}", dtype_name(item.dtype()),
            list_text(item.shape()));
  }
  return elements_of(item).to_doubles()[0] != 0;
}

Item Machine::checked_join(std::span<Item> parts, int64_t axis, bool adds_axis) {
  if (parts.empty()) invalid("there is no tensor to join");
  const Shape first = parts[0].shape();
  axis = resolve_axis(axis, std::ssize(first) + (adds_axis ? 1 : 0));
  for (const Item& part : parts) {
    Shape shape = part.shape();
    if (!adds_axis && shape.size() == first.size()) shape[axis] = first[axis];
    if (shape != first || part.dtype() != parts[0].dtype()) {
      invalid("{} {} and {} {} cannot be joined along axis {}", dtype_name(parts[0].dtype()),
              list_text(first), dtype_name(part.dtype()), list_text(part.shape()), axis);
    }
  }
  return join(parts, axis, adds_axis);
}

Item& Site::operator[](size_t operand) const {
  if (!has(operand)) invalid("operand {} is missing", operand);
  return frame[step.operands[operand]];
}

void Site::begin_trip(Machine& machine, int64_t trip) const {
  if (step.trip != no_index) frame.set(step.trip, machine.adopt(Tensor::of({}, Ints{trip})));
}

void Site::begin_trip(const Value& trip) const {
  if (step.trip != no_index) frame.set(step.trip, Item::of(trip));
}

Items Site::operands(size_t first, size_t end) const {
  Items items;
  for (size_t i = first; i < std::min(end, step.operands.size()); ++i) items.push_back((*this)[i]);
  return items;
}

}  // namespace samewise::onnx
