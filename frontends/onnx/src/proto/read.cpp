#include "errors.hpp"
#include "files/formats.hpp"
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

Node read_node(const pb::NodeProto& proto, int opset, Storage& storage) {
  check_schema(proto, opset);
  Node node{.op_type = proto.op_type(),
            .inputs = {proto.input().begin(), proto.input().end()},
            .outputs = {proto.output().begin(), proto.output().end()},
            .name = proto.name(),
            .domain = is_standard(proto.domain()) ? "" : proto.domain()};
  for (const auto& attribute : proto.attribute()) {
    node.attributes[attribute.name()] = read_attribute(attribute, opset, storage);
  }
  return node;
}

int read_opset(const pb::ModelProto& model) {
  const int newest = pb::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  for (const auto& import : model.opset_import()) {
    if (!is_standard(import.domain())) continue;
    if (import.version() > newest) {
      unsupported("it uses opset {}, and the newest known one is {}", import.version(), newest);
    }
    return static_cast<int>(std::max<int64_t>(import.version(), 0));
  }
  return 0;
}

Definition read_model(std::string_view content, Storage& storage) {
  google::protobuf::Arena arena;
  pb::ModelProto& model = *google::protobuf::Arena::Create<pb::ModelProto>(&arena);
  if (!parse_into(model, content)) invalid("it is damaged, or is no ONNX model");
  if (!model.has_graph()) invalid("it has no graph, so it is cut short or is no ONNX model");
  inline_functions(model);
  Definition definition = read_graph(model.graph(), read_opset(model), storage);
  for (const auto& import : model.opset_import()) {
    if (!is_standard(import.domain())) definition.domains[import.domain()] = import.version();
  }
  return definition;
}

}  // namespace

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
    within("node " + name + " (" + proto.op_type() + ")",
           [&] { definition.nodes.push_back(read_node(proto, opset, storage)); });
  }
  return definition;
}

Definition load_model_proto(const std::string& path) {
  const File file = open_file(path);
  refuse_other_kinds(content_of(file), "ONNX model");
  Storage storage(path, file);
  // The walk has a mapping of its own, so that the pages it touched leave memory with it.
  const std::string outline = without_weights(content_of(open_file(path)));
  return read_model(outline, storage);
}

Definition parse_model_proto(std::string_view content) {
  refuse_other_kinds(content, "ONNX model");
  check_extent(content);
  Storage storage;
  return read_model(content, storage);
}

}  // namespace samewise::onnx
