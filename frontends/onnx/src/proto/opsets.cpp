// The opsets that a model imports, and the forms of ops that are newer than libonnx 1.22.
#include <onnx/defs/attr_proto_util.h>

#include <samewise/onnx/opsets.hpp>

#include "proto/messages.hpp"

namespace samewise::onnx {
namespace {

using Kind = pb::AttributeProto::AttributeType;

struct NewAttribute {
  const char* name;
  std::variant<Kind, int64_t, float, std::string> default_value;  // Its kind, if it has no default.
  bool is_required = false;
};

// An op that only gained types, or values of an attribute, needs no entry.
struct NewForm {
  const char* op_type;
  int since;
  // One letter for each: required or optional.
  std::string_view operands;
  std::string_view results;
  std::vector<NewAttribute> attributes = {};  // Besides those of the form before it.
};

std::vector<NewForm> new_forms() {
  constexpr Kind integer = pb::AttributeProto::INT;
  const auto packing = [&](std::vector<NewAttribute> more) {
    more.insert(
        more.end(),
        {{"axis", int64_t{-1}}, {"bits", integer}, {"radix", integer}, {"group_size", integer}});
    return more;
  };
  return {
      {"Attention",
       25,
       "rrroooo",
       "rooo",
       {{"left_window_size", int64_t{-1}}, {"right_window_size", int64_t{-1}}}},
      {"SpaceToDepth", 28, "r", "r", {{"mode", "DCR"}}},
      {"SwiGLU", 28, "rr", "r", {{"alpha", 1.0F}}},
      {"CausalConvWithState", 29, "rroo", "rr", {{"dilation", int64_t{1}}}},
      {"DequantizePacked",
       29,
       "r",
       "r",
       {{"format", pb::AttributeProto::STRING, true},
        {"shape", pb::AttributeProto::INTS, true},
        {"output_dtype", int64_t{1}}}},
      {"Expm1", 29, "r", "r"},
      {"GeGLU", 29, "rr", "r", {{"approximate", "none"}}},
      {"Gemm", 29, "rro", "r"},
      {"GroupedMatMul", 29, "rrro", "r", {{"transB", int64_t{0}}}},
      {"HammingWindow", 29, "r", "r", {{"alpha", 0.54F}, {"beta", 0.46F}}},
      {"LinearAttention", 29, "rrrooo", "rro", {{"v_num_heads", int64_t{0}}}},
      {"Log1p", 29, "r", "r"},
      {"LogCumSumExp", 29, "r", "r", {{"axis", int64_t{0}}}},
      {"MeanVarianceNormalization", 29, "r", "r", {{"epsilon", 1e-9F}}},
      {"Pack", 29, "r", "r", packing({{"output_type", int64_t{pb::TensorProto::UINT8}}})},
      {"Unpack", 29, "rr", "r", packing({})},
  };
}

pb::OpSchema::Attribute declared(const NewAttribute& attribute) {
  const auto declare = [&]<class T>(const T& value) -> pb::OpSchema::Attribute {
    if constexpr (std::is_same_v<T, Kind>) {
      return {attribute.name, "", value, attribute.is_required};
    } else {
      return {attribute.name, "", pb::MakeAttribute(attribute.name, value)};
    }
  };
  return std::visit(declare, attribute.default_value);
}

// The types are placeholders: core checks those.
pb::OpSchema schema_for(const NewForm& form) {
  pb::OpSchema schema;
  schema.SetName(form.op_type).SinceVersion(form.since);
  const auto option = [](char letter) {
    return letter == 'r' ? pb::OpSchema::Single : pb::OpSchema::Optional;
  };
  for (int i = 0; i < std::ssize(form.operands); ++i) {
    schema.Input(i, "operand", "", "tensor(float)", option(form.operands[i]));
  }
  for (int i = 0; i < std::ssize(form.results); ++i) {
    schema.Output(i, "result", "", "tensor(float)", option(form.results[i]));
  }
  if (const pb::OpSchema* before = pb::OpSchemaRegistry::Schema(form.op_type, form.since - 1)) {
    for (const auto& [name, attribute] : before->attributes()) schema.Attr(attribute);
  }
  for (const NewAttribute& attribute : form.attributes) schema.Attr(declared(attribute));
  schema.Finalize();
  return schema;
}

}  // namespace

// Ours stay out of libonnx's registry, which other users in the process share.
const pb::OpSchema* standard_schema(const std::string& op_type, int64_t opset) {
  static const auto newer = [] {
    std::multimap<std::string, pb::OpSchema> schemas;
    for (const NewForm& form : new_forms()) schemas.emplace(form.op_type, schema_for(form));
    return schemas;
  }();
  const int known = static_cast<int>(std::min(opset, newest_opset));
  const pb::OpSchema* found = pb::OpSchemaRegistry::Schema(op_type, known);
  for (auto [entry, end] = newer.equal_range(op_type); entry != end; ++entry) {
    const int since = entry->second.SinceVersion();
    if (since <= known && (found == nullptr || since > found->SinceVersion())) {
      found = &entry->second;
    }
  }
  return found;
}

std::map<std::string, int64_t> opsets_of(const OpsetImports& imports) {
  std::map<std::string, int64_t> opsets = {{"", 0}};
  for (const auto& import : imports) {
    int64_t& highest = opsets[is_standard(import.domain()) ? "" : import.domain()];
    highest = std::max(highest, std::min<int64_t>(import.version(), INT32_MAX));
  }
  return opsets;
}

std::string opset_assumption(const Definition& definition) {
  const std::map<std::string, int64_t> newest = {{"", newest_opset},
                                                 {"ai.onnx.ml", 5},
                                                 {"ai.onnx.preview", 1},
                                                 {"ai.onnx.preview.training", 1},
                                                 {"com.microsoft", 1}};
  std::map<std::string, int64_t> used = definition.domains;
  used[""] = definition.opset;
  std::string later;
  for (const auto& [domain, known] : newest) {
    if (used[domain] <= known) continue;
    if (!later.empty()) later += "; it uses ";
    later += "opset " + std::to_string(used[domain]) + (domain.empty() ? "" : " of " + domain) +
             ", and the newest known one is " + std::to_string(known);
  }
  if (later.empty()) return "";
  return "the model uses " + later +
         ". Its ops are assumed to mean what they did then; an op, operand or attribute that is "
         "new is refused";
}

}  // namespace samewise::onnx
