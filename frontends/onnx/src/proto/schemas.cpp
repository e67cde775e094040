// What libonnx knows about the standard ops.
#include <cctype>
#include <mutex>
#include <samewise/onnx/opsets.hpp>

#include "errors.hpp"
#include "proto/messages.hpp"

namespace samewise::onnx {
namespace {

constexpr int first_current_opset = 7;

// libonnx also has the preview domains, whose ops have had one form each.
const pb::OpSchema* find_schema(const Node& node, int64_t opset) {
  return node.domain.empty() ? standard_schema(node.op_type, opset)
                             : pb::OpSchemaRegistry::Schema(node.op_type, node.domain);
}

// As schemas spell it: "tensor(float)".
std::string tensor_type_name(sw_dtype dtype) {
  std::string name = element_type_name(static_cast<int32_t>(element_type_of(dtype)));
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return "tensor(" + name + ")";
}

Schema summary_of(const pb::OpSchema& schema, bool is_obsolete) {
  Schema result{schema.SinceVersion(), is_obsolete};
  result.has_body = schema.HasFunction() || schema.HasContextDependentFunction();
  Storage storage;
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type()) {
      result.defaults[name] = read_attribute(attribute.default_value, 0, storage);
    }
  }
  return result;
}

// A body is written for one opset, and is traced in that one. The newest that is no later than the
// model's has the fewest faults.
int body_opset(const std::vector<int>& written_for, int64_t opset) {
  const auto later = std::ranges::upper_bound(written_for, opset);
  return later == written_for.begin() ? written_for.front() : later[-1];
}

}  // namespace

const Schema& schema_of(const Node& node, int64_t opset) {
  static const Schema none;
  const pb::OpSchema* schema = find_schema(node, opset);
  if (schema == nullptr) return none;
  const bool is_obsolete =
      opset < first_current_opset && schema != find_schema(node, first_current_opset);
  static std::mutex mutex;
  static std::map<const pb::OpSchema*, Schema> summaries;
  const std::lock_guard lock(mutex);
  auto found = summaries.find(schema);
  if (found == summaries.end()) {
    found = summaries.emplace(schema, summary_of(*schema, is_obsolete)).first;
  }
  return found->second;
}

void check_schema(const pb::NodeProto& node, int opset) {
  if (!is_standard(node.domain())) return;
  if (opset < 1) invalid("the model does not say which opset it uses");
  const pb::OpSchema* schema = standard_schema(node.op_type(), opset);
  try {
    // Exporters still write some deprecated forms, which `Verify` refuses outright.
    if (schema != nullptr && !schema->deprecated()) schema->Verify(node);
  } catch (const std::runtime_error& error) {
    if (opset > newest_opset) {
      unsupported("the op may have changed after opset {}, which is the newest known one: {}",
                  newest_opset, error.what());
    }
    invalid("it breaks the rules of opset {}: {}", opset, error.what());
  }
}

Definition function_body(const Node& node, int64_t opset, const std::vector<Port>& operands) {
  const pb::OpSchema& schema = *find_schema(node, opset);
  pb::NodeProto call;
  write_node(node, call);
  for (const auto& [name, attribute] : schema.attributes()) {
    if (node.attributes.contains(name) || !attribute.default_value.has_type()) continue;
    *call.add_attribute() = attribute.default_value;
  }
  pb::GraphProto graph;
  std::vector<pb::TypeProto> types;
  for (int i = 0; i < call.input_size(); ++i) {
    pb::ValueInfoProto& input = *graph.add_input();
    write_port(operands.at(i), input);
    input.set_name("operand " + std::to_string(i));
    if (!call.input(i).empty()) call.set_input(i, input.name());
    types.push_back(input.type());
  }
  for (int i = 0; i < call.output_size(); ++i) {
    if (call.output(i).empty()) continue;
    call.set_output(i, "result " + std::to_string(i));
    graph.add_output()->set_name(call.output(i));
  }
  const int own =
      body_opset(schema.HasFunction() ? schema.function_opset_versions()
                                      : schema.context_dependent_function_opset_versions(),
                 opset);
  pb::FunctionProto function;
  try {
    if (schema.HasFunction()) {
      function = *schema.GetFunction(own);
    } else if (!schema.BuildContextDependentFunction(pb::FunctionBodyBuildContextImpl(call, types),
                                                     function, own)) {
      throw std::runtime_error("it does not take these attributes and types");
    }
  } catch (const std::exception& error) {
    unsupported("ONNX's function for the op could not be built: {}", error.what());
  }
  inline_call(call, function, graph);
  Storage storage;
  for (const auto& import : function.opset_import()) {
    if (!node.domain.empty() && is_standard(import.domain())) {
      return read_graph(graph, static_cast<int>(import.version()), storage);
    }
  }
  return read_graph(graph, node.domain.empty() ? own : static_cast<int>(opset), storage);
}

int64_t element_type_named(const std::string& name) {
  pb::TensorProto::DataType type{};
  return pb::TensorProto::DataType_Parse(name, &type) ? type : 0;
}

bool schema_takes(const std::string& op_type, int64_t opset, const std::vector<sw_dtype>& operands,
                  const std::vector<sw_dtype>& results) {
  const pb::OpSchema* schema = standard_schema(op_type, opset);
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

}  // namespace samewise::onnx
