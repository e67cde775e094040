// What the files of this folder share: conversions between protobuf's messages and plain values.
#pragma once

#include <onnx/defs/schema.h>

#include "proto/proto.hpp"
#include "proto/storage.hpp"

namespace samewise::onnx {

namespace pb = ::onnx;

inline bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

using OpsetImports = google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>;
// The highest import of each domain. ONNX's own is always there, as "", and is 0 if it is missing.
std::map<std::string, int64_t> opsets_of(const OpsetImports& imports);
// Null if that opset lacks the op. One after the newest known has the same ops as that.
const pb::OpSchema* standard_schema(const std::string& op_type, int64_t opset);

// False if the bytes are no such message.
bool parse_into(google::protobuf::MessageLite& message, std::string_view content);
// "FLOAT".
std::string element_type_name(int32_t type);

Weight read_weight(const pb::TensorProto& proto, Storage& storage);
// With zeros where no element is listed.
Weight read_weight(const pb::SparseTensorProto& proto, Storage& storage);
AttributeValue read_attribute(const pb::AttributeProto& proto, int opset, Storage& storage);
Node read_node(const pb::NodeProto& proto, int opset, Storage& storage);
Definition read_graph(const pb::GraphProto& graph, int opset, Storage& storage);

void write_port(const Port& port, pb::ValueInfoProto& proto);
void add_opset_import(pb::ModelProto& model, const std::string& domain, int64_t version);
void write_node(const Node& node, pb::NodeProto& proto);

// Throws if the op has a schema in that opset, and the node breaks it.
void check_schema(const pb::NodeProto& node, int opset);

// Afterwards no node calls a local function, and the model imports what its functions did.
void inline_functions(pb::ModelProto& model);
// Appends the function's nodes, as `call` would run them.
void inline_call(const pb::NodeProto& call, const pb::FunctionProto& function,
                 pb::GraphProto& graph);

}  // namespace samewise::onnx
