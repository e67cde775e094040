// ONNX pins the distribution of a random op, and leaves its numbers open.
#pragma once

#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// The whole range of a node that draws random numbers.
Judge::Results any_draw(const Judge& judge, const Node& node, const Tensors& operands);

// For Expectation::sample_test. It compares the means and spreads of a case's outputs with those
// that the reference gives on other random numbers. A right subject fails it once in ten million.
SampleTest distribution_test(const Judge& judge, const Case& c);

}  // namespace samewise::conformance
