#include "ops/attributes.hpp"

#include "base/abi_arguments.hpp"

namespace samewise::core {

Attribute Attribute::from(const sw_attribute& a) {
  const std::string name = &need(a.name, "an attribute's name");
  const auto need_value = [&](const void* pointer, uint64_t count) {
    if (pointer == nullptr && count > 0) invalid("the value of \"", name, "\" is null");
  };
  switch (a.kind) {
    case SW_ATTRIBUTE_INT: return {name, a.int_value};
    case SW_ATTRIBUTE_FLOAT: return {name, a.float_value};
    case SW_ATTRIBUTE_STRING: need_value(a.string, 1); return {name, std::string(a.string)};
    case SW_ATTRIBUTE_INTS:
      need_value(a.ints, a.count);
      return {name, Ints(a.ints, a.ints + a.count)};
    case SW_ATTRIBUTE_FLOATS:
      need_value(a.floats, a.count);
      return {name, Floats(a.floats, a.floats + a.count)};
    default: invalid("the attribute \"", name, "\" has the unknown kind ", a.kind);
  }
}

sw_attribute Attribute::exposed() const {
  sw_attribute a{.struct_size = sizeof a, .name = name.c_str(), .kind = kind()};
  if (const auto* number = std::get_if<int64_t>(&value)) a.int_value = *number;
  if (const auto* number = std::get_if<double>(&value)) a.float_value = *number;
  if (const auto* text = std::get_if<std::string>(&value)) a.string = text->c_str();
  if (const auto* list = std::get_if<Ints>(&value)) {
    a.ints = list->data();
    a.count = list->size();
  }
  if (const auto* list = std::get_if<Floats>(&value)) {
    a.floats = list->data();
    a.count = list->size();
  }
  return a;
}

const Attribute* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(list, name, &Attribute::name);
  return found != list.end() ? &*found : nullptr;
}

}  // namespace samewise::core
