// Inlines each call of a local function, so that later passes see none.
#include <unordered_set>

#include "errors.hpp"
#include "proto/local_functions.hpp"

namespace samewise::onnx {
namespace {

// Passes each name of a tensor in the graph and its subgraphs, and may change it.
template <class Visit>
void visit_names(pb::GraphProto& graph, const Visit& visit) {
  for (auto& port : *graph.mutable_input()) visit(*port.mutable_name());
  for (auto& port : *graph.mutable_output()) visit(*port.mutable_name());
  for (auto& weight : *graph.mutable_initializer()) visit(*weight.mutable_name());
  for (auto& weight : *graph.mutable_sparse_initializer()) {
    visit(*weight.mutable_values()->mutable_name());
  }
  for (pb::NodeProto& node : *graph.mutable_node()) {
    for (std::string& name : *node.mutable_input()) visit(name);
    for (std::string& name : *node.mutable_output()) visit(name);
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) visit_names(*attribute.mutable_g(), visit);
    }
  }
}

const pb::AttributeProto* attribute_for(const std::string& name, const pb::NodeProto& call,
                                        const pb::FunctionProto& function) {
  for (const auto* attributes : {&call.attribute(), &function.attribute_proto()}) {
    for (const pb::AttributeProto& attribute : *attributes) {
      if (attribute.name() == name) return &attribute;
    }
  }
  return nullptr;
}

// A reference to an attribute that has no value leaves the node without that attribute.
void bind_attributes(ProtoNodes& nodes, const pb::NodeProto& call,
                     const pb::FunctionProto& function) {
  for (pb::NodeProto& node : nodes) {
    google::protobuf::RepeatedPtrField<pb::AttributeProto> bound;
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) {
          bind_attributes(*attribute.mutable_g()->mutable_node(), call, function);
        }
        bound.Add(std::move(attribute));
      } else if (const auto* value = attribute_for(attribute.ref_attr_name(), call, function)) {
        pb::AttributeProto& copy = *bound.Add();
        copy = *value;
        copy.set_name(attribute.name());
      }
    }
    node.mutable_attribute()->Swap(&bound);
  }
}

class Inliner {
 public:
  explicit Inliner(pb::GraphProto& graph) {
    visit_names(graph, [&](const std::string& name) { taken_.insert(name); });
  }

  void add_functions(const pb::ModelProto& model) {
    opset_ = opsets_of(model.opset_import()).at("");
    functions_ = LocalFunctions(model);
    functions_.check_expansion(model.graph());
  }

  void inline_all(ProtoNodes& nodes, size_t depth) {
    check_call_depth(depth);
    ProtoNodes flat;
    for (int index = 0; index < nodes.size(); ++index) {
      pb::NodeProto& node = nodes[index];
      if (const pb::FunctionProto* function = functions_.called_by(node)) {
        if (node.name().empty()) node.set_name(node.op_type() + "_" + std::to_string(index));
        for (pb::NodeProto& inner : expanded(node, *function, depth)) {
          flat.Add(std::move(inner));
        }
        continue;
      }
      for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) inline_all(*attribute.mutable_g()->mutable_node(), depth + 1);
      }
      flat.Add(std::move(node));
    }
    nodes.Swap(&flat);
  }

  // The function's nodes, on the call's tensors and attributes. Their names start with the call's.
  ProtoNodes instance(const pb::NodeProto& call, const pb::FunctionProto& function) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      invalid("node \"{}\" has {} operands and {} results, but the function \"{}\" has {} and {}",
              call.name(), call.input_size(), call.output_size(), function.name(),
              function.input_size(), function.output_size());
    }
    pb::GraphProto body;
    *body.mutable_node() = function.node();
    std::unordered_map<std::string, std::string> names = {{"", ""}};
    for (int i = 0; i < function.input_size(); ++i) {
      names.emplace(function.input(i), i < call.input_size() ? call.input(i) : "");
    }
    std::vector<int> repeated;
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty()) continue;
      if (!names.emplace(function.output(i), call.output(i)).second) repeated.push_back(i);
    }
    visit_names(body, [&](std::string& name) {
      const auto [entry, is_new] = names.try_emplace(name);
      if (is_new) entry->second = fresh(call.name() + "/" + name);
      name = entry->second;
    });
    for (const int i : repeated) {
      pb::NodeProto& copy = *body.add_node();
      copy.set_op_type("Identity");
      copy.add_input(names.at(function.output(i)));
      copy.add_output(call.output(i));
    }
    for (int i = 0; i < body.node_size(); ++i) {
      pb::NodeProto& node = *body.mutable_node(i);
      node.set_name(call.name() + "/" +
                    (node.name().empty() ? node.op_type() + "_" + std::to_string(i) : node.name()));
    }
    bind_attributes(*body.mutable_node(), call, function);
    return std::move(*body.mutable_node());
  }

 private:
  std::string fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = wanted + "_" + std::to_string(++renamed_);
    return name;
  }

  // Its nodes are read in the model's opset, so they must mean the same there.
  void check_opset(const pb::FunctionProto& function, const ProtoNodes& nodes) const {
    const int64_t own = opsets_of(function.opset_import()).at("");
    if (own == opset_ || own == 0) return;
    for (const pb::NodeProto& node : nodes) {
      const Node op{node.op_type()};
      if (is_standard(node.domain()) &&
          schema_of(op, own).version != schema_of(op, opset_).version) {
        invalid("the function \"{}\" uses {} of opset {}, which differs in the model's opset {}",
                function.name(), node.op_type(), own, opset_);
      }
      for (const pb::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) check_opset(function, attribute.g().node());
      }
    }
  }

  ProtoNodes expanded(const pb::NodeProto& call, const pb::FunctionProto& function, size_t depth) {
    check_opset(function, function.node());
    // A graph that the call passes belongs to the caller, and may call this function too.
    pb::NodeProto prepared = call;
    for (pb::AttributeProto& attribute : *prepared.mutable_attribute()) {
      if (attribute.has_g()) inline_all(*attribute.mutable_g()->mutable_node(), depth + 1);
    }
    ProtoNodes nodes = instance(prepared, function);
    inline_all(nodes, depth + 1);
    return nodes;
  }

  LocalFunctions functions_;
  std::unordered_set<std::string> taken_;
  int64_t opset_ = 0;
  size_t renamed_ = 0;
};

}  // namespace

void inline_functions(pb::ModelProto& model) {
  if (model.functions_size() == 0) return;
  std::unordered_set<std::string> imported;
  const auto is_new = [&](const std::string& domain) {
    return imported.insert(is_standard(domain) ? "" : domain).second;
  };
  for (const auto& import : model.opset_import()) is_new(import.domain());
  for (const pb::FunctionProto& function : model.functions()) {
    for (const auto& [domain, version] : opsets_of(function.opset_import())) {
      if (version != 0 && is_new(domain)) add_opset_import(model, domain, version);
    }
  }
  Inliner inliner(*model.mutable_graph());
  inliner.add_functions(model);
  inliner.inline_all(*model.mutable_graph()->mutable_node(), 0);
}

void inline_call(const pb::NodeProto& call, const pb::FunctionProto& function,
                 pb::GraphProto& graph) {
  for (pb::NodeProto& node : Inliner(graph).instance(call, function)) {
    *graph.add_node() = std::move(node);
  }
}

}  // namespace samewise::onnx
