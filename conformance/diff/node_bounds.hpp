// What an ONNX node allows a runner. A plugin gets our lowering of the node, and is held to the
// bounds of that; a runner may use any formula for the node.
#pragma once

#include "conformance/diff/split_model.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

struct NodeBounds {
  Expectation expectation;
  // Rivals are tried on our lowering, which says nothing of a runner with another algorithm.
  bool can_use_rivals = true;
  // The reference's results, but with other numbers in the elements that mean nothing. Only for
  // the results that have any.
  TensorsByName scrambled = {};
};

// `lowered` is the expectation of the part, which is this node alone. Nothing if the node means
// just what it is lowered to.
std::optional<NodeBounds> bounds_of_node(const SplitModel& split, const Judge& judge, size_t node,
                                         const Submodel& part, const Expectation& lowered);

}  // namespace samewise::conformance
