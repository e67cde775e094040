// Short runs of nodes, made from a pool of steps.
#pragma once

#include "conformance/cases/onnx/entry.hpp"

namespace samewise::conformance::onnx_text {

// The choices that a line `steps` makes. Each also names its result.
inline const Names chain_places = {"first", "second", "third"};

// The text as it reads in that place: `@` is the operand, and `&` the result.
std::string at_place(std::string_view text, size_t place);

// Each step before and after each kind of step, and the entry's sandwiches. A step's kind is its
// label up to the first underscore.
std::vector<Picks> chains_of(const Entry& entry);

}  // namespace samewise::conformance::onnx_text
