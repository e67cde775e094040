// Calls of a model besides the user's, which show what a subject keeps from one to the next.
#pragma once

#include "conformance/diff/split_model.hpp"

namespace samewise::conformance {

struct OtherCall {
  Tensors inputs;
  // Of the model's tensors whose shape is not that of the user's call.
  std::map<std::string, Shape> shapes = {};
};

// One with other values, and for a runner those with other sizes that the model allows. They are
// made of the user's inputs, so that indices stay in range, and are as private as those.
std::vector<OtherCall> other_calls(const SplitModel& split, bool is_for_runner);

// The nodes as a model that leaves open the sizes which differ in that call.
Submodel open_submodel(const SplitModel& split, const NodeSet& nodes, const OtherCall& call);

// Likewise, and with such a call before its own. Nothing if the nodes alone cannot take that call.
std::optional<Submodel> submodel_after(const SplitModel& split, const NodeSet& nodes,
                                       const OtherCall& call);

}  // namespace samewise::conformance
