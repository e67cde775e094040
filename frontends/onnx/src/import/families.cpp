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

}  // namespace

const Lowering* find_lowering(const Node& node) {
  const auto found = all_lowerings().find({node.domain, node.op_type});
  return found != all_lowerings().end() ? &found->second : nullptr;
}

Names lowered_ops() {
  Names names;
  for (const auto& [key, lowering] : all_lowerings()) names.emplace_back(lowering.op_type);
  return names;
}

}  // namespace samewise::onnx
