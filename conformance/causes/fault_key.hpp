// What tells two faults of one op apart, where their causes have one id or none.
#pragma once

#include "conformance/causes/cause.hpp"

namespace samewise::conformance {

// The first words of a message, without the names, numbers, shapes and types of any one case.
std::string fixed_words(std::string_view message);

// Of a run that gave no outputs. Equal for two runs that end in the same way.
std::string failure_key(const Cause& cause);

}  // namespace samewise::conformance
