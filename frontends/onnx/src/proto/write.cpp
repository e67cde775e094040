#include <onnx/defs/attr_proto_util.h>

#include <limits>
#include <samewise/onnx/rewrite.hpp>
#include <unordered_set>

#include "errors.hpp"
#include "files.hpp"
#include "proto/messages.hpp"
#include "proto/wire.hpp"

namespace samewise::onnx {
namespace {

// The IR version that came with each opset. Runtimes refuse one that is newer than they are, and
// before 4 every weight had to be an input too.
int64_t ir_version_for(int64_t opset) {
  constexpr int64_t first_opsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 4 + std::ranges::count_if(first_opsets, [&](int64_t first) { return first <= opset; });
}

std::string bytes_of(const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > std::numeric_limits<int>::max()) {
    unsupported("it would take {} bytes, and protobuf's limit is 2 GiB", message.ByteSizeLong());
  }
  return message.SerializeAsString();
}

void write_tensor(const std::string& name, const Tensor& tensor, pb::TensorProto& proto) {
  proto.set_name(name);
  proto.set_data_type(static_cast<int32_t>(element_type_of(tensor.dtype())));
  for (const int64_t size : tensor.shape()) proto.add_dims(size);
  proto.set_raw_data(std::string(content_of(tensor.plain())));
}

void write_weight(const std::string& name, const Weight& weight, pb::TensorProto& proto) {
  if (weight.dtype != 0) return write_tensor(name, weight.constant.read(), proto);
  if (weight.foreign_proto.empty() || !parse_into(proto, weight.foreign_proto)) {
    unsupported("a tensor of type {} cannot be written", weight.foreign_type);
  }
  proto.set_name(name);
  if (weight.constant) proto.set_raw_data(std::string(content_of(weight.constant.read())));
}

void write_metadata(const Metadata& metadata, auto& proto) {
  for (const auto& [key, value] : metadata) {
    auto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void write_nodes_and_weights(const Definition& definition, pb::GraphProto& graph) {
  for (const Node& node : definition.nodes) write_node(node, *graph.add_node());
  for (const auto& [name, weight] : definition.weights) {
    write_weight(name, weight, *graph.add_initializer());
  }
}

void write_graph(const Definition& definition, pb::GraphProto& graph) {
  graph.set_name("samewise");
  for (const Port& port : definition.inputs) write_port(port, *graph.add_input());
  for (const Port& port : definition.replaceable) write_port(port, *graph.add_input());
  for (const Port& port : definition.outputs) write_port(port, *graph.add_output());
  write_nodes_and_weights(definition, graph);
}

// With the oldest IR version that fits them, unless the model has a later one.
void write_opsets(const Definition& definition, pb::ModelProto& model) {
  // Ops of other domains read packed weights in any opset.
  int64_t opset_of_types = definition.opset;
  for (const auto& [name, weight] : definition.weights) {
    if (const int64_t bits = packed_bits(weight))
      opset_of_types = std::max<int64_t>(opset_of_types, bits == 4 ? 21 : 25);
  }
  model.set_ir_version(std::max(model.ir_version(), ir_version_for(opset_of_types)));
  model.clear_opset_import();
  add_opset_import(model, "", definition.opset);
  for (const auto& [domain, version] : definition.domains) add_opset_import(model, domain, version);
}

void drop_entries_of_lost_tensors(const Definition& definition, pb::GraphProto& graph) {
  std::unordered_set<std::string> defined;
  for (const Port& port : definition.inputs) defined.insert(port.name);
  for (const auto& [name, weight] : definition.weights) defined.insert(name);
  for (const Node& node : definition.nodes)
    defined.insert(node.outputs.begin(), node.outputs.end());
  const auto drop = [&](auto& entries, const auto& name_of) {
    const auto is_lost = [&](const auto& entry) { return !defined.contains(name_of(entry)); };
    entries.erase(std::remove_if(entries.begin(), entries.end(), is_lost), entries.end());
  };
  const auto name_of_port = [](const pb::ValueInfoProto& port) { return port.name(); };
  drop(*graph.mutable_input(), name_of_port);
  drop(*graph.mutable_value_info(), name_of_port);
  drop(*graph.mutable_quantization_annotation(),
       [](const pb::TensorAnnotation& entry) { return entry.tensor_name(); });
}

pb::AttributeProto attribute_proto(const std::string& name, const AttributeValue& value) {
  const auto make = [&]<class T>(const T& held) {
    if constexpr (std::is_same_v<T, double>) {
      return pb::MakeAttribute(name, static_cast<float>(held));
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      return pb::MakeAttribute(name, std::vector<float>(held.begin(), held.end()));
    } else if constexpr (std::is_same_v<T, Weight>) {
      pb::AttributeProto proto = pb::MakeAttribute(name, pb::TensorProto());
      write_weight("", held, *proto.mutable_t());
      return proto;
    } else if constexpr (std::is_same_v<T, Subgraph>) {
      pb::AttributeProto proto = pb::MakeAttribute(name, pb::GraphProto());
      write_graph(*held, *proto.mutable_g());
      return proto;
    } else if constexpr (std::is_same_v<T, ForeignAttribute>) {
      pb::AttributeProto proto;
      if (parse_into(proto, held.proto) && proto.has_type()) return proto;
      unsupported("the attribute \"{}\" is of a kind that cannot be written", name);
    } else {
      return pb::MakeAttribute(name, held);
    }
  };
  return std::visit(make, value);
}

}  // namespace

void write_port(const Port& port, pb::ValueInfoProto& proto) {
  proto.set_name(port.name);
  if (port.dtype == 0) {
    if (!port.foreign_proto.empty()) parse_into(*proto.mutable_type(), port.foreign_proto);
    return;
  }
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(element_type_of(port.dtype)));
  if (!port.shape) return;
  auto& shape = *type.mutable_shape();
  for (const auto& [size, name] : *port.shape) {
    auto& dimension = *shape.add_dim();
    if (size >= 0) dimension.set_dim_value(size);
    if (size < 0 && !name.empty()) dimension.set_dim_param(name);
  }
}

void write_node(const Node& node, pb::NodeProto& proto) {
  if (!node.domain.empty()) proto.set_domain(node.domain);
  proto.set_op_type(node.op_type);
  if (!node.name.empty()) proto.set_name(node.name);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const auto& [name, value] : node.attributes) {
    *proto.add_attribute() = attribute_proto(name, value);
  }
  write_metadata(node.metadata, proto);
}

void add_opset_import(pb::ModelProto& model, const std::string& domain, int64_t version) {
  auto& import = *model.add_opset_import();
  import.set_domain(domain);
  import.set_version(version);
}

std::string serialize(const Definition& definition) {
  pb::ModelProto model;
  model.set_producer_name("samewise");
  model.set_producer_version(sw_version());
  write_opsets(definition, model);
  write_metadata(definition.metadata, model);
  write_graph(definition, *model.mutable_graph());
  return bytes_of(model);
}

std::string serialize_like(const Definition& definition, const ModelFiles& files) {
  pb::ModelProto model;
  if (!parse_into(model, without_weights(content_of(files.at("").read())))) {
    invalid("it is damaged, or is no ONNX model");
  }
  if (model.training_info_size() > 0) unsupported("its graphs for training would be lost");
  model.clear_functions();
  write_opsets(definition, model);
  pb::GraphProto& graph = *model.mutable_graph();
  std::map<std::string, std::string> doc_strings;
  for (const pb::NodeProto& node : graph.node()) {
    if (node.has_doc_string()) doc_strings[node.name()] = node.doc_string();
  }
  graph.clear_node();
  graph.clear_initializer();
  graph.clear_sparse_initializer();
  drop_entries_of_lost_tensors(definition, graph);
  write_nodes_and_weights(definition, graph);
  for (pb::NodeProto& node : *graph.mutable_node()) {
    if (doc_strings.contains(node.name())) node.set_doc_string(doc_strings.at(node.name()));
  }
  return bytes_of(model);
}

std::string format_tensor_proto(const NamedTensor& tensor) {
  pb::TensorProto proto;
  write_tensor(tensor.name, tensor.tensor, proto);
  return bytes_of(proto);
}

}  // namespace samewise::onnx
