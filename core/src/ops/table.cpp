// Gathers the families' records into the op table, and shows it through the ABI.
#include <algorithm>
#include <deque>
#include <map>

#include "ops/family.hpp"

namespace samewise::core {

OpDefs activation_ops(), arithmetic_ops(), attention_ops(), contraction_ops(), control_ops(),
    conversion_ops(), function_ops(), indexing_ops(), logic_ops(), movement_ops(),
    normalisation_ops(), packed_matmul_ops(), pooling_ops(), random_ops(), recurrent_ops(),
    reduction_ops(), resize_ops(), view_ops();

namespace {

uint32_t traits_of(const OpDef& def) {
  const auto bit = [](bool is_set, uint32_t trait) { return is_set ? trait : 0; };
  return bit(def.kind.decompose != nullptr, SW_TRAIT_COMPOSITE) |
         bit(def.kind.view != nullptr, SW_TRAIT_VIEW) | bit(def.kind.is_control, SW_TRAIT_CONTROL) |
         bit(def.axes.is_elementwise, SW_TRAIT_ELEMENTWISE) |
         bit(def.accuracy.any_zero_sign, SW_TRAIT_ANY_ZERO_SIGN) |
         bit(def.gradient.error == nullptr && !def.gradient.is_blocked, SW_TRAIT_DIFFERENTIABLE);
}

class Table {
 public:
  // Never destroyed, since another thread may still run while the process exits.
  static const Table& get() {
    static const Table* const table = new Table;
    return *table;
  }

  std::map<sw_op, OpDef> defs;
  std::vector<sw_op_info> infos;  // In the order of their ids.

 private:
  Table() {
    add("activation", activation_ops());
    add("arithmetic", arithmetic_ops());
    add("contraction", attention_ops() + contraction_ops() + packed_matmul_ops());
    add("control", control_ops());
    add("conversion", conversion_ops());
    add("functions", function_ops());
    add("logic", logic_ops());
    add("movement", indexing_ops() + movement_ops() + view_ops());
    add("normalisation", normalisation_ops());
    add("random", random_ops());
    add("recurrent", recurrent_ops());
    add("reduction", reduction_ops());
    add("windows", pooling_ops() + resize_ops());
    std::ranges::sort(infos, {}, &sw_op_info::op);
  }

  // The op reference lists the families' ops under `group`.
  void add(const char* group, OpDefs records) {
    for (OpDef& def : records) {
      check_record(def);
      const auto [entry, is_new] = defs.emplace(def.id.op, std::move(def));
      if (!is_new) fail(SW_INTERNAL_ERROR, "two records have the id ", entry->first);
      infos.push_back(expose(entry->second, group));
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

  sw_op_info expose(const OpDef& def, const char* group) {
    auto& list = attribute_lists_.emplace_back();
    for (const AttributeDef& attribute : def.attributes) list.push_back(expose(attribute));
    return {.struct_size = sizeof(sw_op_info),
            .op = def.id.op,
            .since = def.id.since,
            .name = def.id.name,
            .group = group,
            .signature = def.signature.text,
            .meaning = def.meaning,
            .attributes = list.data(),
            .attribute_count = list.size(),
            .dtypes = def.dtypes.data(),
            .dtype_count = def.dtypes.size(),
            .traits = traits_of(def),
            .accuracy = def.accuracy.level,
            .ulps = def.accuracy.ulps,
            .tiny_floor = def.accuracy.tiny_floor,
            .input_floor = def.accuracy.input_floor,
            .constant_floor = def.accuracy.constant_floor,
            .min_operands = def.signature.least,
            .max_operands = def.signature.most};
  }

  std::deque<sw_choice> choices_;
  std::deque<std::vector<const sw_choice*>> choice_lists_;
  std::deque<sw_attribute_info> attributes_;
  std::deque<std::vector<const sw_attribute_info*>> attribute_lists_;
};

}  // namespace

void check_record(const OpDef& def) {
  const auto need = [&](bool holds, const char* what) {
    if (!holds) fail(SW_INTERNAL_ERROR, "the record of ", def.id.name, " needs ", what);
  };
  need(def.meaning != nullptr, "a meaning");
  need(!def.dtypes.empty(), "its types");
  need(def.check != nullptr, "a check");
  const Gradient& g = def.gradient;
  need(g.rule || g.formula || g.by_decomposition || g.is_blocked || g.error, "a gradient");
  need(def.axes.from_operand != nullptr, "an axis rule");
  need(def.id.since >= 1 && def.id.since <= SW_OPSET, "an op set up to SW_OPSET; raise that");
  need(def.kind.decompose != nullptr ||
           !(g.by_decomposition || def.axes.from_operand == decomposition_axes),
       "a decomposition");
  // A split graph holds the pieces, so it has their gradients.
  need(def.axes.from_operand != decomposition_axes || g.by_decomposition || g.error != nullptr,
       "an axis rule of its own, since it has a gradient of its own");
}

const OpDef* find_op(sw_op op) {
  const auto& defs = Table::get().defs;
  const auto found = defs.find(op);
  return found != defs.end() ? &found->second : nullptr;
}

std::span<const sw_op_info> op_infos() { return Table::get().infos; }

}  // namespace samewise::core
