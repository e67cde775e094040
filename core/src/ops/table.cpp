// Gathers the families' rows into the op table, and shows it through the ABI.
#include <algorithm>
#include <deque>

#include "gradients/gradients.hpp"
#include "ops/op.hpp"

namespace samewise::core {
namespace {

class Table {
 public:
  // Never destroyed, since another thread may still run while the process exits.
  static const Table& get() {
    static const Table* const table = new Table;
    return *table;
  }

  OpDefs defs;                    // In the order of their ids.
  std::vector<sw_op_info> infos;  // Likewise.

 private:
  Table() {
    add("arithmetic", arithmetic_ops());
    add("logic", logic_ops());
    add("conversion", conversion_ops());
    add("functions", function_ops());
    add("movement", movement_ops());
    add("reduction", reduction_ops());
    add("contraction", contraction_ops());
    add("windows", window_ops());
    add("random", random_ops());
    add("control", control_ops());
    add("activation", activation_ops());
    add("normalisation", normalisation_ops());
    add("contraction", attention_ops());
    add("recurrent", recurrent_ops());
    add("windows", resize_ops());
    add("conversion", quantisation_ops());
    std::ranges::sort(defs, {}, &OpDef::op);
    for (const OpDef& def : defs) infos.push_back(expose(def));
  }

  void add(const char* group, OpDefs family) {
    for (OpDef& def : family) {
      def.group = group;
      if (def.decompose != nullptr) def.traits |= SW_TRAIT_COMPOSITE;
      if (is_differentiable(def)) def.traits |= SW_TRAIT_DIFFERENTIABLE;
      defs.push_back(std::move(def));
    }
  }

  const sw_attribute_info* expose(const AttributeDef& def) {
    auto& list = choice_lists_.emplace_back();
    for (const Choice& c : def.choices) {
      list.push_back(
          &choices_.emplace_back(sw_choice{sizeof(sw_choice), c.name, c.value, c.since}));
    }
    return &attributes_.emplace_back(sw_attribute_info{sizeof(sw_attribute_info), def.name,
                                                       def.kind, static_cast<uint32_t>(list.size()),
                                                       list.data(), def.meaning});
  }

  sw_op_info expose(const OpDef& def) {
    auto& list = attribute_lists_.emplace_back();
    for (const AttributeDef& attribute : def.attributes) list.push_back(expose(attribute));
    return {.struct_size = sizeof(sw_op_info),
            .op = def.op,
            .since = def.since,
            .name = def.name,
            .group = def.group,
            .signature = def.signature,
            .meaning = def.meaning,
            .attributes = list.data(),
            .attribute_count = list.size(),
            .dtypes = def.dtypes.data(),
            .dtype_count = def.dtypes.size(),
            .traits = def.traits,
            .accuracy = def.accuracy,
            .ulps = def.bound.ulps,
            .tiny_floor = def.bound.tiny_floor,
            .input_floor = def.bound.input_floor,
            .constant_floor = def.bound.constant_floor,
            .min_operands = def.operands.least,
            .max_operands = def.operands.most};
  }

  std::deque<sw_choice> choices_;
  std::deque<std::vector<const sw_choice*>> choice_lists_;
  std::deque<sw_attribute_info> attributes_;
  std::deque<std::vector<const sw_attribute_info*>> attribute_lists_;
};

}  // namespace

const OpDef* find_op(sw_op op) {
  const OpDefs& defs = Table::get().defs;
  const auto found = std::ranges::lower_bound(defs, op, {}, &OpDef::op);
  return found != defs.end() && found->op == op ? &*found : nullptr;
}

std::span<const sw_op_info> op_infos() { return Table::get().infos; }

sw_accuracy node_accuracy(const sw_node& node) {
  const OpDef* def = find_op(node.op);
  if (def == nullptr || (def->traits & SW_TRAIT_CONTROL) != 0) return 0;
  if (def->accuracy != SW_ACCURACY_SUM) return def->accuracy;
  const auto has = [&](const char* name, int64_t value) {
    const sw_attribute* attribute = sw_node_attribute(&node, name);
    return attribute != nullptr && attribute->int_value == value;
  };
  const bool only_picks = has("reduction", SW_REDUCE_MAX) || has("reduction", SW_REDUCE_MIN) ||
                          has("reduction", SW_REDUCE_REPLACE) ||
                          has("interpolation", SW_INTERPOLATE_NEAREST);
  return only_picks || !is_float(node.outputs[0]->dtype) ? SW_ACCURACY_EXACT : SW_ACCURACY_SUM;
}

}  // namespace samewise::core
