#include "conformance/conversion/causes/sentences.hpp"

#include "conformance/causes/registry.hpp"
#include "conformance/conversion/verdicts.hpp"

namespace samewise::conformance {

void add_conversion_causes(Registry& r) {
  r.cause("overflow", "overflows {0} at {1}, which reaches {2}, and {0} ends at {3}");
  r.cause("overflow/inside",
          "overflows {0} inside {1}, where a value reaches {2}, and {0} ends at {3}");
  r.cause("overflow/constant", "overflows {0} in {1}: {2}, and {0} ends at {3}");
  r.cause("underflow",
          "underflows {0} at {1}, where values are about {2}, and {0} loses digits below {3}");
  r.cause("underflow/constant", "underflows {0} in {1}: {2}, and {0} loses digits below {3}");
  r.cause("clipped-range",
          "clips {} to the range {}, but the values span {}, so {} of them are clipped");
  r.cause("clipped-range/weight",
          "quantises the weight \"{}\" of {} with too small a scale: it {}");
  r.cause("coarse-step", "quantises {} with a step of {}, which is too coarse: outliers {}; {}");
  r.cause("coarse-step/range",
          "quantises {} with a step of {}, which is too coarse: its scale covers {}, but the "
          "values only span {}");
  r.cause("coarse-step/weight",
          "quantises the weight \"{}\" of {} with a step that is too coarse: it {}");
  r.cause("quantisation-noise", "loses what quantising {} has to lose, mostly in its {}");
  r.cause("narrow-rounding", "loses what rounding {} to {} has to lose, mostly in its {}");
  r.cause("narrow-rounding/order", "computes {} in another way, which only rounds otherwise");

  r.cause("changed-attribute", "changes an attribute of {}: {}");
  r.cause("changed-attribute/opset",
          "gives {} the meaning of opset {}, where the original has that of opset {}");
  r.cause("changed-operand", "changes an operand of {}: {}");
  r.cause("changed-operand/swapped", "swaps two operands of {}: {} and {}");
  r.cause("changed-operand/tensor",
          "gives {} the wrong operand: it reads \"{}\" in place of the original's \"{}\"");
  r.cause("changed-operand/missing",
          "leaves out the operand {} of {}, which the original has as {}");
  r.cause("changed-operand/extra", "gives {} the operand {}, which the original lacks");
  r.cause("changed-operand/quantisation", "has a wrong {}: {} quantises with {}, but {}");
  r.cause("changed-operand/dequantisation", "has a wrong {} at {}, so that the weight \"{}\" {}");
  r.cause("changed-operand/range",
          "has a wrong {} at {}, whose range so drops the original's {}, for which it stands");
  r.cause("changed-weight", "changes the weight \"{}\" of {}: it {}");
  r.cause("changed-weight/folded", "changes the weight \"{}\" of {}: with {} folded in, it {}");
  r.cause("changed-weight/folding",
          "changes the weight \"{}\" of {}: it folds the original's {} into it {}");
  r.cause("dropped-node", "drops the original's {}");
  r.cause("dropped-node/step", "drops a {} where it writes out the original's {}");
  r.cause("added-node", "adds {}, which the original lacks");
  r.cause("changed-op", "computes {} at {}, where the original has {}");
  r.cause("unknown/conversion", "differs at {}, and no single change explains it{}",
          names_no_mechanism);

  for (const CauseEntry& entry : conversion::verdict_causes)
    r.cause(entry.key, entry.text, entry.traits);
}

}  // namespace samewise::conformance
