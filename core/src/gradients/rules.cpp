// Gathers the families' rules.
#include <algorithm>

#include "gradients/gradients.hpp"
#include "gradients/rule.hpp"

namespace samewise::core {
namespace {

Rules sorted_rules() {
  Rules all;
  for (const auto family :
       {activation_rules, arithmetic_rules, contraction_rules, control_rules, function_rules,
        movement_rules, normalisation_rules, reduction_rules, window_rules}) {
    for (const Rule& rule : family()) all.push_back(rule);
  }
  std::ranges::sort(all, {}, &Rule::op);
  return all;
}

}  // namespace

const Rule* find_rule(sw_op op) {
  // Never destroyed, like the op table.
  static const Rules* const rules = new Rules(sorted_rules());
  const auto found = std::ranges::lower_bound(*rules, op, {}, &Rule::op);
  return found != rules->end() && found->op == op ? &*found : nullptr;
}

bool is_differentiable(const OpDef& def) {
  switch (def.op) {
    case SW_OP_STOP_GRADIENT:
    case SW_OP_QUANTIZE:  // It gives no float,
    case SW_OP_UNIFORM:   // and these two take none.
    case SW_OP_NORMAL: return false;
    default: return def.decompose != nullptr || find_rule(def.op) != nullptr;
  }
}

}  // namespace samewise::core
