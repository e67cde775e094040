// The matching can cut one fault into several regions. These join them again.
#pragma once

#include "conformance/conversion/alignment.hpp"

namespace samewise::conformance::conversion::causes {

// A node next to a fault can seem inserted, and is then a region of its own: one that the fault
// makes idle, as a zeroed bias is, or one whose operand was matched in place of its result.
MatchedRegion with_inserted_neighbours(const Alignment& alignment, MatchedRegion region);

// A product with the weight of its sibling gives the sibling's result, so that its reader seems to
// have the wrong operand. This adds, on both sides, what makes the region's inputs.
MatchedRegion with_makers_of_inputs(const Alignment& alignment, const MatchedRegion& region,
                                    int depth = 3);

// Where noise dwarfs what a node does, it can be matched into the next region, and so seem added in
// one and dropped in the other. This joins the neighbour that has what the region lacks, or the
// reverse.
MatchedRegion with_balancing_neighbour(const Alignment& alignment, MatchedRegion region);

// An error in small elements alone, such as an epsilon's, only shows after the root and the
// division that follow. This adds the next two regions.
MatchedRegion with_readers(const Alignment& alignment, MatchedRegion region);

}  // namespace samewise::conformance::conversion::causes
