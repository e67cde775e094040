#include "conformance/conversion/original_overflow.hpp"

#include "conformance/diff/distance.hpp"

namespace samewise::conformance::conversion {

bool is_prone_to_overflow(const SplitModel& original, const Tensors& outputs) {
  const auto gives_f16 = [](const sw_node* node) { return node->outputs[0]->dtype == SW_F16; };
  return !is_all_finite(outputs) || std::ranges::any_of(original.graph().nodes(), gives_f16);
}

std::optional<Overflow> harmful_overflow(const Judge& judge, const SteppedModel& original,
                                         double tolerance) {
  const SplitModel& split = original.split();
  const auto is_f16 = [&](const std::string& name) { return split.dtype_of(name) == SW_F16; };
  OverflowFinder finder(split, judge);
  for (const Step& step : original.steps()) {
    const Tensors results = split.recorded(step.outputs);
    if (std::ranges::none_of(step.inputs, is_f16) && is_all_finite(results)) continue;
    finder.watch(step.node, split.submodel({step.node}, {}, step.outputs).c, results);
  }
  return finder.find(tolerance).first_harmful;
}

}  // namespace samewise::conformance::conversion
