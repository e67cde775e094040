// Attributes that own their values.
#pragma once

#include <concepts>
#include <samewise/cpp/tensor.hpp>
#include <variant>

namespace samewise {

struct Attribute {
  std::string name;
  std::variant<int64_t, double, std::string, Ints, std::vector<double>> value;

  template <class T>
    requires std::integral<T> || std::is_enum_v<T>
  Attribute(std::string key, T number)
      : name(std::move(key)), value(static_cast<int64_t>(number)) {}
  Attribute(std::string key, double number) : name(std::move(key)), value(number) {}
  Attribute(std::string key, std::string text) : name(std::move(key)), value(std::move(text)) {}
  Attribute(std::string key, Ints list) : name(std::move(key)), value(std::move(list)) {}
  template <std::integral T>
  Attribute(std::string key, std::initializer_list<T> list)
      : name(std::move(key)), value(Ints(list.begin(), list.end())) {}
  template <std::floating_point T>
  Attribute(std::string key, std::initializer_list<T> list)
      : name(std::move(key)), value(std::vector<double>(list.begin(), list.end())) {}
  Attribute(std::string key, std::vector<double> list)
      : name(std::move(key)), value(std::move(list)) {}

  explicit Attribute(const sw_attribute& a) : name(a.name) {
    switch (a.kind) {
      case SW_ATTRIBUTE_INT: value = a.int_value; break;
      case SW_ATTRIBUTE_FLOAT: value = a.float_value; break;
      case SW_ATTRIBUTE_STRING: value = std::string(a.string); break;
      case SW_ATTRIBUTE_INTS: value = Ints(a.ints, a.ints + a.count); break;
      case SW_ATTRIBUTE_FLOATS: value = std::vector<double>(a.floats, a.floats + a.count); break;
      default: throw Error(SW_INVALID_ARGUMENT, "the attribute \"" + name + "\" has a newer kind");
    }
  }

  // Points into this object.
  sw_attribute exposed() const {
    sw_attribute a{};
    a.struct_size = sizeof a;
    a.name = name.c_str();
    a.kind = static_cast<sw_attribute_kind>(value.index() + 1);
    if (const auto* number = std::get_if<int64_t>(&value)) a.int_value = *number;
    if (const auto* number = std::get_if<double>(&value)) a.float_value = *number;
    if (const auto* text = std::get_if<std::string>(&value)) a.string = text->c_str();
    if (const auto* list = std::get_if<Ints>(&value)) {
      a.ints = list->data();
      a.count = static_cast<uint32_t>(list->size());
    }
    if (const auto* list = std::get_if<std::vector<double>>(&value)) {
      a.floats = list->data();
      a.count = static_cast<uint32_t>(list->size());
    }
    return a;
  }

  bool operator==(const Attribute&) const = default;
};

using Attributes = std::vector<Attribute>;

inline Attributes attributes_of(const sw_node& node) {
  Attributes list;
  for (uint64_t i = 0; i < node.attribute_count; ++i) list.emplace_back(*node.attributes[i]);
  return list;
}

}  // namespace samewise
