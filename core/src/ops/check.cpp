// The part of the shape and type check that all ops share.
#include <algorithm>

#include "ops/op.hpp"

namespace samewise::core {
namespace {

void check_attribute(const AttributeDef& def, const Attribute& given) {
  constexpr const char* kinds[] = {"an integer", "a float", "a string", "a list of integers",
                                   "a list of floats"};
  if (given.kind() != def.kind) {
    invalid("\"", def.name, "\" must be ", kinds[def.kind - 1], ", not ", kinds[given.kind() - 1]);
  }
  if (def.choices.empty()) return;
  const int64_t value = std::get<int64_t>(given.value);
  const auto describe = [](const Choice& c) { return join(c.name, " (", c.value, ")"); };
  if (std::ranges::count(def.choices, value, &Choice::value) == 0) {
    invalid("\"", def.name, "\" is ", value, ", but must be one of ",
            separated(def.choices, ", ", describe));
  }
}

void order_attributes(const OpDef& def, Call& call) {
  for (const Attribute& given : call.list) {
    if (std::ranges::find(def.attributes, given.name, &AttributeDef::name) ==
        def.attributes.end()) {
      invalid(
          "\"", given.name, "\" is not one of its attributes, which are: ",
          def.attributes.empty() ? "none" : separated(def.attributes, ", ", &AttributeDef::name));
    }
    if (call.find(given.name) != &given) invalid("\"", given.name, "\" is given twice");
  }
  auto next = call.list.begin();
  for (const AttributeDef& known : def.attributes) {
    const auto given = std::ranges::find(next, call.list.end(), known.name, &Attribute::name);
    if (given == call.list.end()) {
      invalid("\"", known.name, "\" is missing; no attribute has a default");
    }
    check_attribute(known, *given);
    if (given != next) std::iter_swap(given, next);
    ++next;
  }
}

void check_operands(const OpDef& def, const Call& call) {
  const size_t count = call.operands.size();
  if (count < def.signature.least || count > def.signature.most) {
    invalid("it got ", counted(count, "operand"), ", but is ", def.signature.text);
  }
  if (def.typed_operand < count) {
    call.need_dtype(def.typed_operand, join("operand ", def.typed_operand), def.dtypes);
  }
  if (!def.axes.is_elementwise) return;
  for (const Type& operand : call.operands) {
    if (operand.shape != call.operands[0].shape) {
      invalid("the operands' shapes differ; nothing broadcasts by itself, so add a broadcast");
    }
  }
}

std::string operand_lines(const Types& operands) {
  constexpr size_t most = 8;
  std::string text;
  for (size_t i = 0; i < std::min(operands.size(), most); ++i) {
    text += join("\n  operand ", i, "  ", operands[i].text());
  }
  if (operands.size() > most) text += join("\n  and ", operands.size() - most, " more");
  return text;
}

}  // namespace

std::string node_label(std::string_view op_name, std::string_view name) {
  return name.empty() ? std::string(op_name) : join(op_name, " \"", name, "\"");
}

Types check_node(const OpDef& def, std::string_view name, Call& call) {
  try {
    order_attributes(def, call);
    check_operands(def, call);
    Types results = def.check(call);
    for (const Type& result : results) result.check();
    return results;
  } catch (const DetailedError& error) {
    invalid(node_label(def.id.name, name), ": ", error.what());
  } catch (const Error& error) {
    fail(error.status(), node_label(def.id.name, name), ": ", error.what(),
         operand_lines(call.operands));
  }
}

void Call::need_operands(size_t count, std::string_view when) const {
  if (operands.size() != count) {
    invalid("it got ", operands.size(), " operands, but takes ", count, " for ", when);
  }
}

void Call::need_dtype(size_t operand, std::string_view role, const Dtypes& allowed) const {
  if (std::ranges::find(allowed, operands[operand].dtype) == allowed.end()) {
    invalid(role, " is ", dtype_text(operands[operand].dtype), ", but must be ",
            allowed.size() > 1 ? "one of " : "", separated(allowed, ", ", dtype_text));
  }
}

void Call::need_shape(size_t operand, std::string_view role, const Ints& shape) const {
  need_type(operand, role, {operands[operand].dtype, shape});
}

void Call::need_type(size_t operand, std::string_view role, const Type& type) const {
  if (operands[operand] != type) {
    invalid(role, " is ", operands[operand].text(), ", but must be ", type.text());
  }
}

int64_t Call::axis(std::string_view name) const {
  const int64_t axis = integer(name);
  if (axis < 0 || axis >= operands[0].rank()) {
    invalid("\"", name, "\" is ", axis, ", but must be at least 0 and below the rank, ",
            operands[0].rank());
  }
  return axis;
}

const Ints& Call::sized(std::string_view name, int64_t count, int64_t least) const {
  const Ints& values = ints(name);
  if (std::ssize(values) != count) {
    invalid("\"", name, "\" has ", values.size(), " entries, but needs ", count);
  }
  if (count > 0 && std::ranges::min(values) < least) {
    invalid("\"", name, "\" is ", list_text(values), ", but no entry may be below ", least);
  }
  return values;
}

int64_t Call::at_least(std::string_view name, int64_t least) const {
  const int64_t value = integer(name);
  if (value < least) invalid("\"", name, "\" is ", value, ", but must be at least ", least);
  return value;
}

sw_dtype Call::sum_type() const {
  const sw_dtype from = operands[0].dtype;
  const sw_dtype to = dtype("result_type");
  if (to != from && !(is_half(from) && to == SW_F32)) {
    invalid("\"result_type\" is ", dtype_text(to), ", but must be ", dtype_text(from),
            is_half(from) ? " or f32" : "");
  }
  return to;
}

}  // namespace samewise::core
