#include "import/families.hpp"

namespace samewise::onnx {
namespace {

constexpr Lowerings (*families[])() = {activation_lowerings,      attention_lowerings,
                                       classical_lowerings,       contraction_lowerings,
                                       convolution_lowerings,     elementwise_lowerings,
                                       encoding_lowerings,        gguf_lowerings,
                                       indexing_lowerings,        linear_attention_lowerings,
                                       linear_model_lowerings,    microsoft_attention_lowerings,
                                       microsoft_fused_lowerings, microsoft_quantised_lowerings,
                                       movement_lowerings,        normalisation_lowerings,
                                       packing_lowerings,         pooling_lowerings,
                                       quantisation_lowerings,    random_lowerings,
                                       recurrent_lowerings,       reduction_lowerings,
                                       resize_lowerings,          sampling_lowerings,
                                       shape_lowerings,           signal_lowerings,
                                       training_lowerings,        tree_lowerings};

using DomainAndType = std::pair<std::string_view, std::string_view>;

const std::map<DomainAndType, Lowering>& all_lowerings() {
  static const auto table = [] {
    std::map<DomainAndType, Lowering> rows;
    for (const auto family : families) {
      for (const Lowering& row : family()) {
        const size_t type = row.op_type.rfind('.') + 1;  // 0 if there is no domain.
        rows[{row.op_type.substr(0, type > 0 ? type - 1 : 0), row.op_type.substr(type)}] = row;
      }
    }
    return rows;
  }();
  return table;
}

// A node of the domain "samewise" is the op of that name, with the attributes of the op table.
Values lower_own_op(Call& call) {
  const sw_op_info& op = *sw_op_by_name(call.node().op_type.c_str());
  Attributes attributes;
  for (const sw_attribute_info* wanted : std::span(op.attributes, op.attribute_count)) {
    const std::string name = wanted->name;
    switch (wanted->kind) {
      case SW_ATTRIBUTE_INT: attributes.emplace_back(name, call.integer(name)); break;
      case SW_ATTRIBUTE_FLOAT: attributes.emplace_back(name, call.real(name)); break;
      case SW_ATTRIBUTE_STRING: attributes.emplace_back(name, call.text(name)); break;
      case SW_ATTRIBUTE_INTS: attributes.emplace_back(name, call.ints(name)); break;
      default: attributes.emplace_back(name, call.reals(name));
    }
  }
  return call.graph().add(op.op, call.operands(), attributes);
}

}  // namespace

const Lowering* find_lowering(const Node& node) {
  if (node.domain == "samewise") {
    static const Lowering own_op{"samewise", lower_own_op};
    const sw_op_info* op = sw_op_by_name(node.op_type.c_str());
    return op != nullptr && (op->traits & SW_TRAIT_CONTROL) == 0 ? &own_op : nullptr;
  }
  const auto found = all_lowerings().find({node.domain, node.op_type});
  return found != all_lowerings().end() ? &found->second : nullptr;
}

Names lowered_ops() {
  Names names;
  for (const auto& [key, lowering] : all_lowerings()) names.emplace_back(lowering.op_type);
  return names;
}

}  // namespace samewise::onnx
