#include <samewise/onnx/signature.hpp>
#include <sstream>

#include "proto/messages.hpp"

namespace samewise::onnx {
namespace {

// Words with spaces between. An optional operand ends in "?", and a float default has a point.
struct ContribSignature {
  std::string_view op_types;
  const char* operands;
  const char* results = "Y";
  const char* defaults = "";
};

constexpr ContribSignature contrib_signatures[] = {
    {"Attention", "input weights bias? mask_index? past? attention_bias?", "output present",
     "unidirectional=0 mask_filter_value=-10000."},
    {"QAttention",
     "input weight bias input_scale weight_scale mask_index? input_zero_point? weight_zero_point? "
     "past?",
     "output present", "unidirectional=0 mask_filter_value=-10000."},
    {"MultiHeadAttention",
     "query key? value? bias? key_padding_mask? attention_bias? past_key? past_value?",
     "output present_key present_value qk", "unidirectional=0 mask_filter_value=-10000."},
    {"GroupQueryAttention",
     "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? "
     "sin_cache? position_ids? attention_bias? head_sink?",
     "output present_key present_value",
     "do_rotary=0 rotary_interleaved=0 local_window_size=-1 softcap=0."},
    {"RotaryEmbedding", "input position_ids cos_cache sin_cache", "output",
     "interleaved=0 rotary_embedding_dim=0"},
    {"Gelu", "X"},
    {"BiasGelu", "A B", "C"},
    {"FastGelu", "X bias?"},
    {"QuickGelu", "X", "Y", "alpha=1.702"},
    {"FusedMatMul TransposeMatMul", "A B", "Y",
     "alpha=1. transA=0 transB=0 transBatchA=0 transBatchB=0"},
    {"FusedConv", "X W B? Z?", "Y", "group=1"},
    {"FusedGemm", "A B C?", "Y", "alpha=1. beta=1. transA=0 transB=0"},
    {"SimplifiedLayerNormalization", "X scale", "Y inv_std_var", "axis=-1 epsilon=1.e-5"},
    {"SkipLayerNormalization", "input skip gamma beta? bias?",
     "output mean inv_std_var input_skip_bias_sum", "epsilon=1.e-12"},
    {"SkipSimplifiedLayerNormalization", "input skip gamma bias?",
     "output mean inv_std_var input_skip_bias_sum", "epsilon=1.e-12"},
    {"EmbedLayerNormalization",
     "input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta mask? "
     "position_ids?",
     "output mask_index embedding_sum", "epsilon=1.e-12"},
    {"QEmbedLayerNormalization",
     "input_ids segment_ids? word_embedding_quant position_embedding_quant segment_embedding? "
     "gamma_quant beta_quant mask? word_embedding_scale position_embedding_scale "
     "segment_embedding_scale? gamma_scale beta_scale word_embedding_zero_point "
     "position_embedding_zero_point segment_embedding_zero_point? gamma_zero_point "
     "beta_zero_point",
     "layernorm_out mask_index_out", "epsilon=1.e-12"},
    {"QuantizeLinear", "x y_scale y_zero_point?", "y", "axis=1"},
    {"DequantizeLinear", "x x_scale x_zero_point?", "y", "axis=1"},
    {"DynamicQuantizeMatMul", "A B b_scale b_zero_point? bias?"},
    {"MatMulIntegerToFloat", "A B a_scale b_scale a_zero_point? b_zero_point? bias?"},
    {"MatMulNBits", "A B scales zero_points? g_idx? bias?", "Y", "bits=4"},
    {"GatherBlockQuantized", "data indices scales zero_points?", "output",
     "bits=4 block_size=128 gather_axis=0 quantize_axis=1"},
    {"DynamicQuantizeLSTM",
     "X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero_point R_scale R_zero_point",
     "Y Y_h Y_c", "input_forget=0"},
    {"QGemm", "A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point?", "Y",
     "alpha=1. transA=0 transB=0"},
    {"QLinearAdd QLinearMul",
     "A A_scale A_zero_point? B B_scale B_zero_point? C_scale C_zero_point?", "C"},
    {"QLinearSigmoid QLinearLeakyRelu", "X X_scale X_zero_point? Y_scale Y_zero_point?"},
    {"QLinearSoftmax", "X X_scale x_zero_point? y_scale y_zero_point", "Y", "axis=-1"},
    {"QLinearGlobalAveragePool", "X x_scale x_zero_point y_scale y_zero_point", "Y",
     "channels_last=0"},
    {"QLinearAveragePool", "X x_scale x_zero_point? y_scale y_zero_point?", "Y",
     "ceil_mode=0 channels_last=0 count_include_pad=0"},
    {"QLinearConv", "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?", "y",
     "channels_last=0 group=1"},
    {"QLinearConcat", "Y_scale Y_zero_point"},
    {"QLinearWhere", "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point",
     "Z"},
};

Names words_in(std::string_view text) {
  std::istringstream stream{std::string(text)};
  Names words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

Signature contrib_signature(const ContribSignature& row) {
  Signature signature{.version = 1, .results = words_in(row.results)};
  for (const std::string& word : words_in(row.operands)) {
    signature.operands.push_back({word.substr(0, word.find('?')), word.ends_with('?')});
  }
  for (const std::string& word : words_in(row.defaults)) {
    const size_t sign = word.find('=');
    std::istringstream stream(word.substr(sign + 1));
    stream.imbue(std::locale::classic());
    float number = 0;
    stream >> number;
    signature.attributes[word.substr(0, sign)].default_value =
        word.find('.') != word.npos ? AttributeValue(double{number})
                                    : AttributeValue(static_cast<int64_t>(number));
  }
  return signature;
}

Signature standard_signature(const pb::OpSchema& schema, const AttributeMap& defaults) {
  Signature signature{schema.SinceVersion()};
  for (const auto& operand : schema.inputs()) {
    signature.operands.push_back(
        {operand.GetName(), operand.GetOption() == pb::OpSchema::Optional});
    signature.is_variadic = operand.GetOption() == pb::OpSchema::Variadic;
  }
  for (const auto& result : schema.outputs()) signature.results.push_back(result.GetName());
  for (const auto& [name, attribute] : schema.attributes()) {
    signature.attributes[name].is_required = attribute.required;
  }
  for (const auto& [name, value] : defaults) signature.attributes[name].default_value = value;
  return signature;
}

// Our schemas of the newest forms do not name their operands, so an earlier form's names stand in.
void take_names_from(const pb::OpSchema* earlier, Signature& signature) {
  if (earlier == nullptr) return;
  for (size_t i = 0; i < std::min(earlier->inputs().size(), signature.operands.size()); ++i) {
    signature.operands[i].name = earlier->inputs()[i].GetName();
  }
  for (size_t i = 0; i < std::min(earlier->outputs().size(), signature.results.size()); ++i) {
    signature.results[i] = earlier->outputs()[i].GetName();
  }
}

}  // namespace

bool Signature::admits(const Node& node) const {
  if (version == 0 || (node.inputs.size() > operands.size() && !is_variadic)) return false;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_optional && (i >= node.inputs.size() || node.inputs[i].empty()))
      return false;
  }
  return std::ranges::all_of(attributes, [&](const auto& entry) {
    return !entry.second.is_required || node.attributes.contains(entry.first);
  });
}

Signature signature_of(const Node& node, int64_t opset) {
  const pb::OpSchema* schema = node.domain.empty()
                                   ? standard_schema(node.op_type, opset)
                                   : pb::OpSchemaRegistry::Schema(node.op_type, node.domain);
  if (schema != nullptr) {
    Signature signature = standard_signature(*schema, schema_of(node, opset).defaults);
    if (!signature.results.empty() && signature.results[0] == "result") {
      take_names_from(pb::OpSchemaRegistry::Schema(node.op_type, signature.version), signature);
    }
    return signature;
  }
  if (node.domain != "com.microsoft" && node.op_type != "SimplifiedLayerNormalization") return {};
  static const auto contrib = [] {
    std::map<std::string, Signature> table;
    for (const ContribSignature& row : contrib_signatures) {
      for (const std::string& name : words_in(row.op_types)) table[name] = contrib_signature(row);
    }
    return table;
  }();
  const auto found = contrib.find(node.op_type);
  return found != contrib.end() ? found->second : Signature();
}

std::optional<Definition> defining_function(const Node& node, int64_t opset,
                                            const std::vector<Port>& operands) {
  if (!schema_of(node, opset).has_body) return std::nullopt;
  try {
    return function_body(node, opset, operands);
  } catch (const Error& error) {
    if (error.status() != SW_DECLINED) throw;
    return std::nullopt;
  }
}

}  // namespace samewise::onnx
