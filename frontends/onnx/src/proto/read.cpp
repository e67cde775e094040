#include <onnx/defs/schema.h>

#include <cctype>
#include <limits>

#include "errors.hpp"
#include "files/formats.hpp"
#include "proto/proto.hpp"
#include "proto/storage.hpp"
#include "proto/wire.hpp"

namespace samewise::onnx {
namespace {

namespace pb = ::onnx;

constexpr int oldest_opset = 7;

bool parse_into(google::protobuf::MessageLite& message, std::string_view content) {
  return content.size() <= std::numeric_limits<int>::max() &&
         message.ParseFromArray(content.data(), static_cast<int>(content.size()));
}

std::string element_type_name(int32_t type) {
  return pb::TensorProto::DataType_IsValid(type) ? std::string(pb::TensorProto::DataType_Name(type))
                                                 : "number " + std::to_string(type);
}

// As schemas spell it: "tensor(float)".
std::string tensor_type_name(sw_dtype dtype) {
  std::string name = element_type_name(static_cast<int32_t>(element_type_of(dtype)));
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return "tensor(" + name + ")";
}

// A typed field holds each element in the low bytes of a number that may be wider.
template <class Numbers>
std::string low_bytes(const Numbers& numbers, sw_dtype dtype) {
  std::string bytes;
  for (const auto& number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), element_size(dtype));
  }
  return bytes;
}

std::string typed_bytes(const pb::TensorProto& proto, sw_dtype dtype) {
  switch (dtype) {
    case SW_F32: return low_bytes(proto.float_data(), dtype);
    case SW_F64: return low_bytes(proto.double_data(), dtype);
    case SW_I64: return low_bytes(proto.int64_data(), dtype);
    case SW_U32:
    case SW_U64: return low_bytes(proto.uint64_data(), dtype);
    default: return low_bytes(proto.int32_data(), dtype);
  }
}

Weight read_weight(const pb::TensorProto& proto, Storage& storage) {
  const sw_dtype dtype = dtype_of_element_type(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (dtype == 0) return {.shape = shape, .foreign_type = element_type_name(proto.data_type())};
  DataEntries entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  if (proto.data_location() == pb::TensorProto::EXTERNAL || entries.contains(own_offset_key)) {
    return {dtype, shape, storage.constant(entries, dtype, shape)};
  }
  if (proto.has_raw_data()) return Weight::of(tensor_from_bytes(dtype, shape, proto.raw_data()));
  return Weight::of(tensor_from_bytes(dtype, shape, typed_bytes(proto, dtype)));
}

AttributeValue read_attribute(const pb::AttributeProto& proto, Storage& storage) {
  switch (proto.type()) {
    case pb::AttributeProto::INT: return int64_t{proto.i()};
    case pb::AttributeProto::FLOAT: return double{proto.f()};
    case pb::AttributeProto::STRING: return proto.s();
    case pb::AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
    case pb::AttributeProto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case pb::AttributeProto::TENSOR: return read_weight(proto.t(), storage);
    default: return {};
  }
}

Port read_port(const pb::ValueInfoProto& proto) {
  Port port{proto.name()};
  if (!proto.type().has_tensor_type()) {
    port.foreign_type = proto.type().has_sequence_type()   ? "SEQUENCE"
                        : proto.type().has_optional_type() ? "OPTIONAL"
                        : proto.type().has_map_type()      ? "MAP"
                                                           : "UNDEFINED";
    return port;
  }
  const auto& type = proto.type().tensor_type();
  port.dtype = dtype_of_element_type(type.elem_type());
  if (port.dtype == 0) port.foreign_type = element_type_name(type.elem_type());
  if (!type.has_shape()) return port;
  port.shape.emplace();
  for (const auto& dimension : type.shape().dim()) {
    // Some exporters name every open dimension "?", which does not make them equal.
    port.shape->push_back({dimension.has_dim_value() ? dimension.dim_value() : -1,
                           dimension.dim_param() == "?" ? "" : dimension.dim_param()});
  }
  return port;
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Node read_node(const pb::NodeProto& proto, Storage& storage) {
  Node node{.op_type = proto.op_type(),
            .inputs = {proto.input().begin(), proto.input().end()},
            .outputs = {proto.output().begin(), proto.output().end()},
            .name = proto.name(),
            .domain = is_standard(proto.domain()) ? "" : proto.domain()};
  for (const auto& attribute : proto.attribute()) {
    node.attributes[attribute.name()] = read_attribute(attribute, storage);
  }
  return node;
}

Schema check_schema(const pb::NodeProto& proto, int opset, Storage& storage) {
  if (!is_standard(proto.domain())) return {};
  if (opset < 1) invalid("the model does not say which opset it uses");
  const pb::OpSchema* schema = pb::OpSchemaRegistry::Schema(proto.op_type(), opset);
  if (schema == nullptr) return {};
  try {
    schema->Verify(proto);
  } catch (const std::runtime_error& error) {
    invalid("it breaks the rules of opset {}: {}", opset, error.what());
  }
  Schema result{schema->SinceVersion(),
                opset < oldest_opset &&
                    schema != pb::OpSchemaRegistry::Schema(proto.op_type(), oldest_opset)};
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_type()) {
      result.defaults[name] = read_attribute(attribute.default_value, storage);
    }
  }
  return result;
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

Parsed read_model(std::string_view content, Storage& storage) {
  pb::ModelProto model;
  if (!parse_into(model, content)) invalid("it is damaged, or is no ONNX model");
  if (!model.has_graph()) invalid("it has no graph, so it is cut short or is no ONNX model");
  const pb::GraphProto& graph = model.graph();
  if (graph.sparse_initializer_size() > 0) unsupported("sparse weights are not supported");

  const int opset = read_opset(model);
  Parsed parsed{{opset}};
  Definition& definition = parsed.definition;
  for (const auto& proto : graph.initializer()) {
    within("the weight \"" + proto.name() + "\"", [&] {
      if (!definition.weights.emplace(proto.name(), read_weight(proto, storage)).second) {
        invalid("it is defined twice");
      }
    });
  }
  for (const auto& proto : graph.input()) {
    if (!definition.weights.contains(proto.name())) definition.inputs.push_back(read_port(proto));
  }
  for (const auto& proto : graph.output()) definition.outputs.push_back(read_port(proto));
  for (const auto& proto : graph.node()) {
    const std::string name =
        proto.name().empty() ? std::to_string(definition.nodes.size()) : '"' + proto.name() + '"';
    within("node " + name + " (" + proto.op_type() + ")", [&] {
      definition.nodes.push_back(read_node(proto, storage));
      parsed.schemas.push_back(check_schema(proto, opset, storage));
    });
  }
  return parsed;
}

void refuse_other_formats(std::string_view content) {
  refuse_stand_ins(content);
  if (content.starts_with(npy_magic)) invalid("it is a NumPy array, not an ONNX model");
  if (content.starts_with("PK\3\4")) invalid("it is a ZIP archive, not an ONNX model");
  if (content.size() > 10 && content.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6)) {
    invalid("it is a safetensors file, which has weights but no graph; export the model to ONNX");
  }
}

}  // namespace

Parsed load_model_proto(const std::string& path) {
  const File file = open_file(path);
  refuse_other_formats(content_of(file));
  Storage storage(path, file);
  // The walk has a mapping of its own, so that the pages it touched leave memory with it.
  const std::string outline = without_weights(content_of(open_file(path)));
  return read_model(outline, storage);
}

Parsed parse_model_proto(std::string_view content) {
  refuse_other_formats(content);
  Storage storage;
  return read_model(content, storage);
}

bool schema_takes(const std::string& op_type, int64_t opset, const std::vector<sw_dtype>& operands,
                  const std::vector<sw_dtype>& results) {
  const pb::OpSchema* schema = pb::OpSchemaRegistry::Schema(op_type, static_cast<int>(opset));
  if (schema == nullptr) return false;
  std::map<std::string, sw_dtype> bound;  // By type variable, such as "T".
  const auto takes = [&](const auto& parameters, const std::vector<sw_dtype>& dtypes) {
    for (size_t i = 0; i < dtypes.size(); ++i) {
      if (dtypes[i] == 0) continue;
      const auto& parameter = parameters[std::min(i, parameters.size() - 1)];
      const std::string type = tensor_type_name(dtypes[i]);
      if (std::ranges::none_of(parameter.GetTypes(), [&](pb::DataType t) { return *t == type; }) ||
          bound.emplace(parameter.GetTypeStr(), dtypes[i]).first->second != dtypes[i]) {
        return false;
      }
    }
    return true;
  };
  return takes(schema->inputs(), operands) && takes(schema->outputs(), results);
}

NamedTensor parse_tensor_proto(std::string_view content) {
  pb::TensorProto proto;
  if (!parse_into(proto, content) || !proto.has_data_type()) {
    invalid("it is no .npy, .npz or ONNX .pb tensor, or it is cut short");
  }
  Storage storage;
  const Weight weight = read_weight(proto, storage);
  if (weight.dtype == 0) unsupported("the type {} is not supported", weight.foreign_type);
  return {proto.name(), weight.constant.read()};
}

}  // namespace samewise::onnx
