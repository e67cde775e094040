// Diagnoses, and the user's numbers as a report may show them.
#pragma once

#include "conformance/conversion/causes/diagnosis.hpp"
#include "conformance/conversion/causes/part.hpp"

namespace samewise::conformance::conversion::causes {

// `cause` is a key of sentences.cpp. `fault` is the same in each region that shows this fault.
Diagnosis named(std::string_view cause, std::array<std::string, 4> arguments, onnx::Names nodes,
                onnx::Names original_nodes = {}, const std::string& fault = {});

std::string three_digits(double x);
// For a constant that is one number: "0.5", or "about 0.7".
std::string first_digit(double x);
// Of such a constant and the original's: "is 0.5, where the original has 2".
std::string constants_text(double own, double right);
std::string range_text(const Range& range);
std::string percent_text(double share);
// "`B`", or "operand 2" if the schema has no name for it.
std::string operand_text(const Part& part, const onnx::Node& node, size_t operand);

// The values at `place` leave the type's range.
Diagnosis overflowing(sw_dtype dtype, const std::string& place, const Range& values,
                      const std::string& node);
// `what` is cut to `range`.
Diagnosis clipping(const std::string& what, const Range& range, const Numbers& values,
                   const std::string& node);

}  // namespace samewise::conformance::conversion::causes
