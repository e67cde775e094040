// A region and its counterpart, both in plain form.
#pragma once

#include "conformance/conversion/alignment.hpp"
#include "conformance/conversion/causes/counterparts.hpp"

namespace samewise::conformance::conversion::causes {

// The larger of a Gap's typical and root mean square errors. It is finite.
double distance(const Tensors& expected, const Tensors& actual);

// With the file's own types, and the nodes that widen or dequantise its weights.
Part converted_part(const Alignment& alignment, const MatchedRegion& region);
// That part's inputs as real numbers.
TensorsByName plain_inputs(const Alignment& alignment, const MatchedRegion& region,
                           const Part& part);
PlainForm plain_original(const Alignment& alignment, const MatchedRegion& region);

struct PlainPair {
  // Throws if either cannot run. `expected` saves a run of an original that is plain already.
  PlainPair(PlainForm converted_form, const PlainForm& original_form, Tensors expected = {});

  Part original;  // Without Identity nodes.
  PlainForm converted;
  PairedWeights weights;
  // The converted part, with the original's weights in place of their roundings.
  Part restored;

  Tensors ideal;   // The outputs of `original`,
  Tensors result;  // and of `restored`.
  double apart;    // Their distance.
  // How much of that the weights that are no roundings of known ones can honestly account for.
  double noise = 0;
};

}  // namespace samewise::conformance::conversion::causes
