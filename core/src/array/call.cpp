// Reads the arguments of a call, and gives its numbers their types.
#include <algorithm>

#include "array/function.hpp"
#include "base/abi_arguments.hpp"
#include "base/literal.hpp"

namespace samewise::core::array {
namespace {

bool is_number(sw_argument_kind kind) {
  return kind == SW_ARGUMENT_BOOL || kind == SW_ARGUMENT_INT || kind == SW_ARGUMENT_UINT ||
         kind == SW_ARGUMENT_FLOAT;
}

// The type of numbers that have no value beside them: f32, u64, i64 or bool, the first that one of
// them needs. `others` is the type that the earlier numbers need.
sw_dtype own_type(const sw_argument& number, sw_dtype others = SW_BOOL) {
  if (number.kind == SW_ARGUMENT_FLOAT || others == SW_F32) return SW_F32;
  if (number.kind == SW_ARGUMENT_UINT || others == SW_U64) return SW_U64;
  return number.kind == SW_ARGUMENT_INT ? sw_dtype{SW_I64} : others;
}

void check_argument(const sw_parameter_info& parameter, const sw_argument& given) {
  const sw_argument_kind wanted = parameter.kind;
  if (given.kind == SW_ARGUMENT_NONE) {
    if ((parameter.flags & SW_PARAMETER_OPTIONAL) != 0) return;
    refuse("\"", parameter.name, "\" is empty or missing");
  }
  const bool takes_int = wanted == SW_ARGUMENT_INTS || wanted == SW_ARGUMENT_PAIRS;
  const bool fits = wanted == SW_ARGUMENT_TYPE
                        ? given.kind == SW_ARGUMENT_INT
                        : given.kind == wanted ||
                              (wanted == SW_ARGUMENT_VALUE && is_number(given.kind)) ||
                              (takes_int && given.kind == SW_ARGUMENT_INT) ||
                              (wanted == SW_ARGUMENT_PAIRS && given.kind == SW_ARGUMENT_INTS);
  if (!fits || (given.kind == SW_ARGUMENT_PAIRS && given.count % 2 != 0)) {
    refuse("\"", parameter.name, "\" got an argument of the wrong kind");
  }
  if (wanted == SW_ARGUMENT_TYPE) check_dtype(given.int_value);
  std::string names;
  for (const sw_choice* choice : std::span(parameter.choices, parameter.choice_count)) {
    if (choice->value == given.int_value) return;
    names += join(names.empty() ? "" : ", ", choice->name, " (", choice->value, ")");
  }
  if (names.empty()) return;
  refuse("\"", parameter.name, "\" is ", given.int_value, ", but must be one of ", names);
}

Attribute as_attribute(const sw_parameter_info& parameter, const sw_argument& given) {
  const bool is_list = parameter.kind == SW_ARGUMENT_INTS || parameter.kind == SW_ARGUMENT_PAIRS;
  if (is_list && given.kind == SW_ARGUMENT_INT) return {parameter.name, Ints{given.int_value}};
  sw_attribute_kind kind = is_list ? sw_attribute_kind{SW_ATTRIBUTE_INTS} : given.kind;
  if (given.kind == SW_ARGUMENT_BOOL) kind = SW_ATTRIBUTE_INT;
  return Attribute::from({sizeof(sw_attribute), parameter.name, kind, given.count, given.int_value,
                          given.float_value, given.string, given.ints, given.floats});
}

}  // namespace

FunctionCall::FunctionCall(Graph& graph, const Function& function, const sw_call_args& args)
    : Expansion(graph, std::string(text_or_empty(args.name))), function_(function) {
  const std::span parameters(function.parameters, function.parameter_count);
  auto rest = need_list(args.arguments, args.argument_count, "arguments");
  SmallVector<std::pair<sw_argument, bool>, 4> values;  // Each with a flag: it has its own type.
  for (const sw_parameter_info* parameter : parameters) {
    const bool is_list = (parameter->flags & SW_PARAMETER_LIST) != 0;
    const size_t count = is_list ? args.argument_count + 1 - parameters.size() : 1;
    if (count > rest.size()) refuse(args.argument_count, " arguments are too few");
    arguments_.emplace_back();
    for (const sw_argument* pointer : rest.first(count)) {
      const sw_argument& given = arguments_.back() = read_struct(pointer, "an argument");
      check_argument(*parameter, given);
      if (given.kind == SW_ARGUMENT_NONE) continue;
      if (parameter->kind != SW_ARGUMENT_VALUE) {
        list.push_back(as_attribute(*parameter, given));
      } else {
        values.emplace_back(given, (parameter->flags & SW_PARAMETER_OWN_TYPE) != 0);
      }
    }
    rest = rest.subspan(count);
  }
  if (!rest.empty()) refuse(args.argument_count, " arguments are too many");

  sw_dtype of_values = 0;
  sw_dtype of_numbers = SW_BOOL;
  for (const auto& [given, is_own] : values) {
    if (is_own) continue;
    if (is_number(given.kind)) of_numbers = own_type(given, of_numbers);
    if (!is_number(given.kind)) of_values = need(given.value, "a value").dtype;
  }
  const sw_dtype shared = of_values != 0 ? of_values : of_numbers;
  operands_.reserve(values.size());
  for (const auto& [given, is_own] : values) {
    operands_.push_back(is_number(given.kind) ? constant(is_own ? own_type(given) : shared, given)
                                              : Term(*this, graph.own(given.value, "an operand")));
  }
}

// A float may round, but an integer must fit.
Term FunctionCall::constant(sw_dtype dtype, const sw_argument& number) {
  const bool is_whole = number.kind != SW_ARGUMENT_FLOAT;
  const bool is_huge = number.kind == SW_ARGUMENT_UINT;
  const auto bits = static_cast<uint64_t>(number.int_value);
  const double real = !is_whole ? number.float_value
                      : is_huge ? static_cast<double>(bits)
                                : static_cast<double>(number.int_value);
  const auto tensor = Ref<Tensor>::make(Type{dtype, {}}, nullptr);
  encode(dtype, real, tensor->origin());
  // As doubles, 2^63 and the largest i64 are one number.
  bool fits = is_floating(dtype) || (decode(dtype, tensor->origin()) == real &&
                                     real < (dtype == SW_I64 ? 0x1p63 : 0x1p64));
  if (is_whole && (dtype == SW_I64 || dtype == SW_U64)) {
    std::memcpy(tensor->origin(), &bits, sizeof bits);
    fits = is_huge ? dtype == SW_U64 : dtype == SW_I64 || number.int_value >= 0;
  }
  if (!fits) {
    refuse("the number ",
           !is_whole ? join(real)
           : is_huge ? join(bits)
                     : join(number.int_value),
           " is no ", dtype_text(dtype));
  }
  return {*this, graph().add_constant(Ref<Constant>::make(tensor))};
}

Term FunctionCall::i64(int64_t number) {
  return constant(SW_I64, {.kind = SW_ARGUMENT_INT, .int_value = number});
}

const sw_argument& FunctionCall::argument(std::string_view name) const {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (function_.parameters[i]->name == name) return arguments_[i];
  }
  fail(SW_INTERNAL_ERROR, function_.name, " has no parameter \"", name, "\"");
}

int64_t FunctionCall::integer_or(std::string_view name, int64_t absent) const {
  return has(name) ? integer(name) : absent;
}

Ints FunctionCall::axes(int64_t rank) const {
  if (!has("axis")) return axes_from(0, rank);
  Ints axes = ints("axis");
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  std::sort(axes.begin(), axes.end());
  if (std::ranges::adjacent_find(axes) != axes.end()) {
    refuse("an axis is repeated in ", list_text(ints("axis")));
  }
  return axes;
}

Terms FunctionCall::add_op(Terms operands, std::vector<Attribute> given) {
  const sw_op_info& op = need(function_.op, "the function's op");
  given.insert(given.end(), function_.fixed_attributes.begin(), function_.fixed_attributes.end());
  for (const sw_attribute_info* wanted : std::span(op.attributes, op.attribute_count)) {
    const Attribute* passed = find(wanted->name);
    if (passed == nullptr || std::ranges::count(given, passed->name, &Attribute::name) > 0)
      continue;
    given.push_back(*passed);
    if (passed->name != "axis" || operands.empty()) continue;
    given.back().value = resolve_axis(integer("axis"), operands[0].rank());
  }
  if ((op.traits & SW_TRAIT_ELEMENTWISE) != 0) operands = broadcast_all(std::move(operands));
  return add_node(op.op, operands, std::move(given));
}

}  // namespace samewise::core::array
