// The converted model's graph, with the original's nodes in the place of some regions.
#pragma once

#include <set>

#include "conformance/conversion/repair/graph_pair.hpp"

namespace samewise::conformance::conversion {

// Places in `Alignment::regions`.
using RegionSet = std::set<size_t>;

class Splicer {
 public:
  // The original's outputs at the places `whole_outputs` are put back in every splice, from the
  // last tensors that match.
  Splicer(const Alignment& alignment, const OpenSizes& sizes, std::vector<size_t> whole_outputs);

  // The regions that read the outputs of this one.
  const RegionSet& readers(size_t region) const { return readers_[region]; }
  // These, and the readers of each output that cannot be given the converted form.
  RegionSet with_neighbours(RegionSet regions) const;

  // Restored regions pass values to each other in the original's form. What no output needs is left
  // out. Throws SW_DECLINED if the graph would mean less than the two models do.
  onnx::Definition splice(const RegionSet& regions) const;

 private:
  const Alignment& alignment_;
  GraphPair graphs_;
  std::vector<RegionSet> readers_;
  std::vector<size_t> whole_outputs_;
};

}  // namespace samewise::conformance::conversion
