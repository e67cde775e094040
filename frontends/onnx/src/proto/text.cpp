#include <onnx/checker.h>
#include <onnx/defs/parser.h>

#include <samewise/onnx/opsets.hpp>
#include <samewise/onnx/text.hpp>

#include "errors.hpp"
#include "proto/messages.hpp"

namespace samewise::onnx {
namespace {

// libonnx passes over the nodes of a domain that it does not know.
constexpr const char* unchecked_domain = "unchecked";

// Inference through an op's function does not find the defaults of its attributes.
void spell_out_defaults(const pb::OpSchema& schema, pb::NodeProto& node) {
  for (const auto& [name, attribute] : schema.attributes()) {
    const auto is_it = [&](const pb::AttributeProto& given) { return given.name() == name; };
    if (attribute.default_value.has_type() && std::ranges::none_of(node.attribute(), is_it)) {
      *node.add_attribute() = attribute.default_value;
    }
  }
}

void suit_to_libonnx(pb::GraphProto& graph, int opset) {
  for (pb::NodeProto& node : *graph.mutable_node()) {
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) suit_to_libonnx(*attribute.mutable_g(), opset);
    }
    if (!is_standard(node.domain())) continue;
    const pb::OpSchema* schema = standard_schema(node.op_type(), opset);
    if (schema == nullptr || schema != pb::OpSchemaRegistry::Schema(node.op_type(), opset)) {
      node.set_domain(unchecked_domain);
    } else if (schema->HasFunction()) {
      spell_out_defaults(*schema, node);
    }
  }
}

std::vector<bool> optional_among(const std::vector<pb::OpSchema::FormalParameter>& parameters) {
  std::vector<bool> flags;
  for (const auto& parameter : parameters) {
    flags.push_back(parameter.GetOption() == pb::OpSchema::Optional);
  }
  return flags;
}

OpVersion version_from(const pb::OpSchema& schema, int64_t last_opset) {
  OpVersion version{schema.SinceVersion(), last_opset, optional_among(schema.inputs()),
                    optional_among(schema.outputs())};
  Storage storage;
  for (const auto& [name, attribute] : schema.attributes()) {
    version.attributes[name].is_required = attribute.required;
    if (!attribute.default_value.has_type()) continue;
    version.attributes[name].usual = read_attribute(attribute.default_value, 0, storage);
  }
  return version;
}

}  // namespace

std::vector<Node> parse_nodes(const std::string& text, int64_t opset) {
  const std::string list = "{" + text + "\n}";
  pb::OnnxParser parser(list.c_str());
  pb::NodeList protos;
  try {
    const auto status = parser.Parse(protos);
    if (!status.IsOK()) invalid("{}", status.ErrorMessage());
  } catch (const std::logic_error& error) {
    invalid("a number cannot be read: {}", error.what());
  }
  if (!parser.EndOfInput()) invalid("a brace closes that was not opened");
  Storage storage;
  std::vector<Node> nodes;
  for (const pb::NodeProto& proto : protos) {
    nodes.push_back(read_node(proto, static_cast<int>(opset), storage));
  }
  return nodes;
}

int64_t element_type_in_text(const std::string& name) {
  return pb::PrimitiveTypeNameMap::Lookup(name);
}

Weight packed_weight(int64_t element_type, const Shape& shape, const Tensor& bytes) {
  pb::TensorProto proto;
  proto.set_data_type(static_cast<int32_t>(element_type));
  for (const int64_t size : shape) proto.add_dims(size);
  proto.set_raw_data(std::string(static_cast<const char*>(bytes.data()), bytes.bytes()));
  Storage storage;
  return read_weight(proto, storage);
}

void check_strictly(std::string_view model_bytes) {
  pb::ModelProto model;
  if (!parse_into(model, model_bytes)) invalid("it is damaged, or is no ONNX model");
  const auto opset = static_cast<int>(opsets_of(model.opset_import()).at(""));
  suit_to_libonnx(*model.mutable_graph(), opset);
  add_opset_import(model, unchecked_domain, 1);
  try {
    pb::checker::check_model(model, /*full_check=*/true);
  } catch (const std::exception& error) {
    invalid("libonnx refuses it: {}", error.what());
  }
}

std::vector<OpVersion> versions_of(const std::string& domain, const std::string& op_type) {
  std::vector<OpVersion> versions;
  for (int opset = newest_opset; opset > 0;) {
    const pb::OpSchema* schema = domain.empty()
                                     ? standard_schema(op_type, opset)
                                     : pb::OpSchemaRegistry::Schema(op_type, opset, domain);
    if (schema == nullptr) break;
    if (!schema->deprecated()) versions.push_back(version_from(*schema, opset));
    opset = schema->SinceVersion() - 1;
  }
  std::ranges::reverse(versions);
  return versions;
}

}  // namespace samewise::onnx
