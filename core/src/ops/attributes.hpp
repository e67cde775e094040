// A node's attributes, owned.
#pragma once

#include <samewise/node.h>

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/type.hpp"

namespace samewise::core {

using Floats = std::vector<double>;

struct Attribute {
  std::string name;
  // In the order of sw_attribute_kind.
  std::variant<int64_t, double, std::string, Ints, Floats> value;

  static Attribute from(const sw_attribute& attribute);
  // Points into this object.
  sw_attribute exposed() const;
  sw_attribute_kind kind() const { return value.index() + 1; }
};

// The getters are for attributes that are known to be there, with that kind.
struct Attributes {
  std::vector<Attribute> list;

  const Attribute* find(std::string_view name) const;
  int64_t integer(std::string_view name) const { return get<int64_t>(name); }
  sw_dtype dtype(std::string_view name) const { return integer(name); }
  double real(std::string_view name) const { return get<double>(name); }
  const std::string& text(std::string_view name) const { return get<std::string>(name); }
  const Ints& ints(std::string_view name) const { return get<Ints>(name); }
  const Floats& floats(std::string_view name) const { return get<Floats>(name); }

 private:
  template <class T>
  const T& get(std::string_view name) const {
    const Attribute* attribute = find(name);
    if (attribute == nullptr) fail(SW_INTERNAL_ERROR, "the op has no attribute \"", name, "\"");
    return std::get<T>(attribute->value);
  }
};

}  // namespace samewise::core
