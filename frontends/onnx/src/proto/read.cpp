#include "errors.hpp"
#include "files.hpp"
#include "import/labels.hpp"
#include "proto/messages.hpp"
#include "proto/wire.hpp"

namespace samewise::onnx {
namespace {

Port read_port(const pb::ValueInfoProto& proto) {
  Port port{proto.name()};
  if (!proto.type().has_tensor_type()) {
    port.foreign_type = proto.type().has_sequence_type()   ? "SEQUENCE"
                        : proto.type().has_optional_type() ? "OPTIONAL"
                        : proto.type().has_map_type()      ? "MAP"
                                                           : "UNDEFINED";
    port.foreign_proto = proto.type().SerializeAsString();
    return port;
  }
  const auto& type = proto.type().tensor_type();
  port.dtype = dtype_of_element_type(type.elem_type());
  if (port.dtype == 0) {
    port.foreign_type = element_type_name(type.elem_type());
    port.foreign_proto = proto.type().SerializeAsString();
  }
  if (!type.has_shape()) return port;
  port.shape.emplace();
  for (const auto& dimension : type.shape().dim()) {
    // Some exporters give every open dimension such a name, which does not make them equal.
    const std::string& name = dimension.dim_param();
    const bool is_placeholder = name == "?" || name == "*" || name == "-1" || name == "None";
    port.shape->push_back(
        {dimension.has_dim_value() ? dimension.dim_value() : -1, is_placeholder ? "" : name});
  }
  return port;
}

}  // namespace

Node read_node(const pb::NodeProto& proto, int opset, Storage& storage) {
  Node node{.op_type = proto.op_type(),
            .inputs = {proto.input().begin(), proto.input().end()},
            .outputs = {proto.output().begin(), proto.output().end()},
            .name = proto.name(),
            .domain = is_standard(proto.domain()) ? "" : proto.domain()};
  for (const auto& attribute : proto.attribute()) {
    node.attributes[attribute.name()] = read_attribute(attribute, opset, storage);
  }
  for (const auto& entry : proto.metadata_props()) node.metadata[entry.key()] = entry.value();
  return node;
}

AttributeValue read_attribute(const pb::AttributeProto& proto, int opset, Storage& storage) {
  if (!proto.ref_attr_name().empty()) {
    invalid("the attribute \"{}\" refers to that of a function, but is in none", proto.name());
  }
  switch (proto.type()) {
    case pb::AttributeProto::INT: return int64_t{proto.i()};
    case pb::AttributeProto::FLOAT: return double{proto.f()};
    case pb::AttributeProto::STRING: return proto.s();
    case pb::AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
    case pb::AttributeProto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case pb::AttributeProto::STRINGS: return Names(proto.strings().begin(), proto.strings().end());
    case pb::AttributeProto::TENSOR: return read_weight(proto.t(), storage);
    case pb::AttributeProto::SPARSE_TENSOR: return read_weight(proto.sparse_tensor(), storage);
    case pb::AttributeProto::GRAPH:
      return within(proto.name(), [&] {
        return std::make_shared<const Definition>(read_graph(proto.g(), opset, storage));
      });
    default: return ForeignAttribute{proto.SerializeAsString()};
  }
}

Definition read_graph(const pb::GraphProto& graph, int opset, Storage& storage) {
  Definition definition{opset};
  const auto add_weight = [&](const std::string& name, const auto& proto) {
    within("the weight \"" + name + "\"", [&] {
      if (!definition.weights.emplace(name, read_weight(proto, storage)).second) {
        invalid("it is defined twice");
      }
    });
  };
  for (const auto& proto : graph.initializer()) add_weight(proto.name(), proto);
  for (const auto& proto : graph.sparse_initializer()) add_weight(proto.values().name(), proto);
  for (const auto& proto : graph.input()) {
    (definition.weights.contains(proto.name()) ? definition.replaceable : definition.inputs)
        .push_back(read_port(proto));
  }
  for (const auto& proto : graph.output()) definition.outputs.push_back(read_port(proto));
  definition.nodes.reserve(graph.node_size());
  for (const auto& proto : graph.node()) {
    const std::string name =
        proto.name().empty() ? std::to_string(definition.nodes.size()) : '"' + proto.name() + '"';
    within("node " + name + " (" + proto.op_type() + ")", [&] {
      check_schema(proto, opset);
      definition.nodes.push_back(read_node(proto, opset, storage));
    });
  }
  return definition;
}

Definition read_model(Storage& storage) {
  // The pages that this walk touches leave memory with the tensor.
  const std::string outline = without_weights(content_of(storage.files().at("").read()));
  google::protobuf::Arena arena;
  pb::ModelProto& model = *google::protobuf::Arena::Create<pb::ModelProto>(&arena);
  if (!parse_into(model, outline)) invalid("it is damaged, or is no ONNX model");
  if (!model.has_graph()) invalid("it has no graph, so it is cut short or is no ONNX model");
  inline_functions(model);
  std::map<std::string, int64_t> opsets = opsets_of(model.opset_import());
  const auto opset = static_cast<int>(opsets.extract("").mapped());
  Definition definition = read_graph(model.graph(), opset, storage);
  definition.domains = std::move(opsets);
  for (const auto& entry : model.metadata_props()) definition.metadata[entry.key()] = entry.value();
  return definition;
}

Names strings_of(const Weight& weight) {
  pb::TensorProto proto;
  if (!parse_into(proto, weight.foreign_proto)) invalid("a tensor of strings is damaged");
  return {proto.string_data().begin(), proto.string_data().end()};
}

}  // namespace samewise::onnx
