// Among nodes that each pass alone, finds the few that go wrong together.
#pragma once

#include "conformance/diff/split_model.hpp"
#include "conformance/judge/judge.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

struct SubgraphResults {
  // Sets that are out of bounds, and from which no node can be left out.
  std::vector<NodeSet> faults;
  // Sets that are within their wide bounds, but do far worse together than one node at a time.
  std::vector<NodeSet> worse_together;
  // Sets that are within bounds, but whose last node makes allowed rounding visible.
  std::vector<NodeSet> amplifiers;
  bool is_complete = true;  // False if the search stopped with more to find.

  size_t count() const { return faults.size() + worse_together.size() + amplifiers.size(); }
};

// A subset of `nodes`, for which `holds` is true, and false once any one node is left out.
NodeSet minimised(NodeSet nodes, const std::function<bool(const NodeSet&)>& holds);

// `close` are the nodes whose results alone are near the reference's, and `passing` those that are
// within bounds. Each probe runs a sub-model as it is, so the subject fuses as it would anyway.
// `whole_distance` is that of the whole model's outputs.
SubgraphResults search_subgraphs(const SplitModel& split, const Judge& judge, Subject& subject,
                                 NodeSet close, NodeSet passing, double whole_distance);

}  // namespace samewise::conformance
