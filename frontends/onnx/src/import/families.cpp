#include "import/families.hpp"

namespace samewise::onnx {
namespace {

struct Family {
  Lowerings (*rows)();
  std::string_view domain = {};
};

constexpr Family families[] = {
    {activation_lowerings},
    {attention_lowerings},
    {contraction_lowerings},
    {convolution_lowerings},
    {elementwise_lowerings},
    {encoding_lowerings},
    {gguf_lowerings},
    {indexing_lowerings},
    {linear_attention_lowerings},
    {loss_lowerings},
    {movement_lowerings},
    {normalisation_lowerings},
    {packing_lowerings},
    {pooling_lowerings},
    {quantisation_lowerings},
    {random_lowerings},
    {recurrent_lowerings},  //
    {reduction_lowerings},
    {resize_lowerings},
    {sampling_lowerings},
    {shape_lowerings},
    {signal_lowerings},
    {microsoft_attention_lowerings, "com.microsoft"},
    {microsoft_fused_lowerings, "com.microsoft"},
    {microsoft_quantised_lowerings, "com.microsoft"},
    {microsoft_twin_lowerings, "com.microsoft"},
    {classical_lowerings, "ai.onnx.ml"},
    {optimiser_lowerings, "ai.onnx.preview.training"},
};

using DomainAndType = std::pair<std::string_view, std::string_view>;

const std::map<DomainAndType, Lowering>& all_lowerings() {
  static const auto table = [] {
    std::map<DomainAndType, Lowering> rows;
    for (const Family& family : families) {
      for (const Lowering& row : family.rows()) rows[{family.domain, row.op_type}] = row;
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
  for (const auto& [key, lowering] : all_lowerings()) {
    const auto& [domain, op_type] = key;
    names.push_back(std::string(domain) + (domain.empty() ? "" : ".") + std::string(op_type));
  }
  return names;
}

}  // namespace samewise::onnx
