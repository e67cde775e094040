// The causes that the edits of this folder name.
#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {

void add_nearby(Registry& r) {
  r.cause("attribute-ignored", "ignores {}");
  r.cause("attribute-misread", "takes {} as {} instead of {}");
  r.cause("attribute-misread/list", "reads {} {}");
  r.cause("attributes-swapped", "swaps {} and {}");
  r.cause("attributes-swapped/one", "uses {} for {} too");
  r.cause("constant-misread", "computes as if {} were {} instead of {}");
  r.cause("wrong-axis/value", "works along the wrong axis: it takes {} as {} instead of {}");
  r.cause("wrong-opset", "gives {} the meaning that it has {}");
  r.cause("wrong-op/sibling", "computes {} in place of {}");

  r.cause("operand-ignored", "ignores {}");
  r.cause("operand-misread", "takes {} {}");
  r.cause("operand-reordered", "reads {} {}");
  r.cause("operand-replaced", "uses {} in place of {}");
  r.cause("operands-swapped/named", "swaps {} and {}");
  r.cause("mask-inverted", "reads {} inverted{}");
  r.cause("mask-misread", "reads {} {}");
  r.cause("signedness-misread/operand", "reads {} {}");
  r.cause("nibbles-swapped", "swaps the two 4-bit numbers in each byte of {}");
  r.cause("integers-narrowed/operand", "narrows {} to 32 bits");
  r.cause("negative-index-mishandled/operand",
          "does not count negative entries of {} from the end: it {}");
  r.cause("nan-replaced", "takes a NaN in {} as {}");
  r.cause("first-reused", "reads only the first {1} of {0}, and uses it for all");
  r.cause("first-reused/last", "reads only the last element of {}, and uses it for all");
  r.cause("operand-misplaced", "applies {} to {} {}, and not at its own stage");
  r.cause("terms-lost", "computes as if {} were all zeros{}");
  r.cause("terms-lost/slice", "leaves out the terms of the {} index along axis {} of {}");
  r.cause("broadcast-misaligned/operand", "broadcasts {} wrongly, laying it along axis {}");
  r.cause("applied-twice/operand", "applies {} twice");
  r.cause("factor-misplaced", "{} {} by {}, which does not apply to it");
  r.cause("results-swapped", "swaps {} and {}");
  r.cause("result-misread", "gives {} as {}");

  r.cause("blocks-misordered", "reads {} in the order {} instead of {}");
  r.cause("directions-mixed", "mixes up the directions: it {}");
  r.cause("tiled-not-repeated", "tiles {} instead of repeating each, so that {}");
  r.cause("tiled-not-repeated/reverse", "repeats each element instead of tiling the whole");
  r.cause("causal-mask-misaligned/how", "aligns the causal mask {}");
  r.cause("slice-start-off-by-one",
          "starts the slice off by one: it reads each element from an index one {} along axis {}");
  r.cause("accumulates-in-f16/squares", "sums the squares in f16, where they overflow",
          blames_precision);
  r.cause("loop-misrun", "runs the loop wrongly: it {}");
  r.cause("scope-confused", "takes {} for a constant of {}");
  r.cause("body-changed", "{} inside {}");
  r.cause("wrong-branch", "runs {} where the condition asks for the other");
  r.cause(
      "label-threshold",
      "picks the second of two labels where its score is above {}, which is the wrong threshold");
  r.cause("axes-flattened", "works on flattened axes: it merges {} with all the axes after it");
  r.cause("step-narrowed", "keeps intermediate results in {}, where its {} {}", blames_precision);
  r.cause("wrong-elements-read", "reads the wrong elements of {}{}: {}");
  r.cause("same-padding-miscounted", "works out the padding of {} as if {}");
  r.cause("window-off-centre",
          "puts the longer side of an even window before its centre, not after");
  r.cause("indices-per-channel", "counts {} within each channel, not within the whole tensor");
  r.cause("split-uneven", "splits an axis that does not divide evenly so that {}");
  r.cause("step-changed", "{} in the function by which ONNX defines the op");
  r.cause("step-changed/softcap", "adds the mask before it applies `softcap`, not after");

  r.cause("op-skipped/alone", "does nothing, and passes {} on unchanged");
  r.cause("op-skipped/node", "drops {}");
  r.cause("op-skipped/pair", "drops both {} and {}, as if they cancelled");
  r.cause("casts-elided/onnx",
          "drops both {} and {}, so the value never passes through the narrower type");
  r.cause("casts-elided/one", "drops {}, so its readers get the value unrounded");
  r.cause("input-quantised", "quantises {} to 8 bits, though only the weights are quantised");
  r.cause("input-quantised/weights", "quantises {} to 8 bits, though it is given as floats");
  r.cause("applied-twice", "applies {} twice");
  r.cause("nodes-reordered", "applies {} before {}");
  r.cause("nodes-reordered/after", "applies {} after {}");
  r.cause("nodes-reordered/merged",
          "merges two {} nodes in the wrong order, the second before the first");
  r.cause("merged-wrongly", "merges two {} nodes wrongly: it {}");
  r.cause(
      "merged-wrongly/reshapes",
      "merges reshapes into one Reshape without `allowzero`, so a size of 0 copies the input's");
  r.cause("merged-wrongly/ranges",
          "merges two pairs of QuantizeLinear and DequantizeLinear into one, with a new scale for "
          "the range that they share");
  r.cause("padded-too-early",
          "pads before {}, as a fold into {} does, so the padding is no longer zero");
  r.cause("nodes-confused", "gives {} the {} of {}, as if the two were equal");
  r.cause("bias-not-folded/onnx", "adds {} only after {}, as a fold does that leaves the bias out");
  r.cause("live-value-overwritten/onnx",
          "overlooks a second reader: it gives {} {} in place of {}");
  r.cause("wrong-source", "gives {} {} in place of {}");
  r.cause("pad-folded-into-pool/onnx",
          "folds the Pad into the `pads` of {}, which treats its own padding otherwise");
  r.cause("narrowed-to-f16/group",
          "drops the Cast to f32 and computes in f16, where values overflow", blames_precision);
  r.cause("partly-wrong", "{}, but only {}");
  r.cause("two-faults", "has two faults: it {}, and it {}");
  r.cause("unknown/located", "no rival fits, and the wrong elements {}",
          names_no_mechanism | describes_errors);
}

}  // namespace samewise::conformance::rivals
