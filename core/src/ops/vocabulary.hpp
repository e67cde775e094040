// Sets of types, attributes and checks that several op families share.
#pragma once

#include "ops/op.hpp"

namespace samewise::core {

Dtypes floats();
Dtypes integers();
Dtypes numbers();
Dtypes every_dtype();
Dtypes operator+(Dtypes set, const Dtypes& more);

AttributeDef int_attribute(const char* name, const char* meaning);
AttributeDef ints_attribute(const char* name, const char* meaning);
AttributeDef float_attribute(const char* name, const char* meaning);
AttributeDef flag_attribute(const char* name, const char* meaning);
AttributeDef choice_attribute(const char* name, const char* meaning, std::vector<Choice> choices);
AttributeDef type_attribute(const char* name, const char* meaning, const Dtypes& dtypes);
AttributeDef axis_attribute();
AttributeDef rounding_attribute(const char* meaning);
AttributeDef data_layout_attribute(const char* name);

// All operands have one type, which is also the result's.
Types same_type(const Call& call);

}  // namespace samewise::core
