// Changes to a model that leave it a model, so that they get past the parser.
#include <onnx/defs/schema.h>

#include <cstring>
#include <samewise/onnx/model.hpp>
#include <samewise/onnx/opsets.hpp>

#include "proto/messages.hpp"
#include "targets/onnx.hpp"
#include "targets/onnx_tensors.hpp"

namespace samewise::fuzz {
namespace {

using ProtoNodes = google::protobuf::RepeatedPtrField<pb::NodeProto>;

class ModelMutator {
 public:
  ModelMutator(pb::ModelProto& model, Choices& choices)
      : model_(model), graph_(*model.mutable_graph()), choices_(choices) {
    collect(graph_);
    for (auto& function : *model.mutable_functions()) collect(*function.mutable_node());
  }

  bool change(const pb::ModelProto& other) {
    if (nodes_.empty()) return false;
    if (other.graph().node_size() > 0 && choices_.one_in(2)) return splice(other.graph()), true;
    pb::NodeProto& node = *choices_.among(nodes_);
    switch (choices_.below(20)) {
      case 0: change_opset(); break;
      case 1: change_op(node); break;
      case 2: rewire(*node.mutable_input()); break;
      case 3: choices_.one_in(2) ? rewire(*node.mutable_output()) : show_result(node); break;
      case 4: enclose(node); break;
      case 5:
      case 6: add_attribute(node); break;
      case 7:
      case 8:
      case 9:
        if (node.attribute_size() == 0) add_attribute(node);
        if (node.attribute_size() > 0) change_attribute(choices_.among(*node.mutable_attribute()));
        break;
      default: change_tensors(*choices_.among(graphs_), choices_);
    }
    return true;
  }

 private:
  void collect(pb::GraphProto& graph) {
    graphs_.push_back(&graph);
    for (const auto& input : graph.input()) names_.push_back(input.name());
    for (const auto& weight : graph.initializer()) names_.push_back(weight.name());
    collect(*graph.mutable_node());
  }

  void collect(ProtoNodes& nodes) {
    for (pb::NodeProto& node : nodes) {
      nodes_.push_back(&node);
      names_.insert(names_.end(), node.output().begin(), node.output().end());
      for (auto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) collect(*attribute.mutable_g());
      }
    }
  }

  std::string fresh_name() { return "t" + std::to_string(choices_.below(60000)); }

  const pb::OpSchema* schema_for(const pb::NodeProto& node) const {
    if (!node.domain().empty())
      return pb::OpSchemaRegistry::Schema(node.op_type(), 1, node.domain());
    return onnx::standard_schema(node.op_type(), onnx::opsets_of(model_.opset_import()).at(""));
  }

  void change_opset() {
    if (model_.opset_import_size() == 0) model_.add_opset_import();
    choices_.among(*model_.mutable_opset_import())
        .set_version(choices_.one_in(16) ? choices_.wild_integer()
                                         : choices_.between(1, onnx::newest_opset + 1));
  }

  void change_op(pb::NodeProto& node) {
    static const onnx::Names ops = onnx::imported_ops();
    const std::string& op = choices_.among(ops);
    const size_t dot = op.rfind('.');
    node.set_domain(dot != op.npos ? op.substr(0, dot) : "");
    node.set_op_type(op.substr(dot + 1));
    node.clear_attribute();
    const pb::OpSchema* schema = schema_for(node);
    if (schema == nullptr) return;
    while (node.input_size() > schema->max_input()) node.mutable_input()->RemoveLast();
    while (node.input_size() < schema->min_input()) node.add_input(choices_.among(names_));
    for (const auto& [name, known] : schema->attributes()) {
      if (known.required) add_attribute(node, known);
    }
  }

  void rewire(google::protobuf::RepeatedPtrField<std::string>& names) {
    if (!names.empty() && choices_.one_in(6)) return names.RemoveLast();
    std::string& name = names.empty() || choices_.one_in(3) ? *names.Add() : choices_.among(names);
    name = choices_.among(names_);
    if (choices_.one_in(2)) add_small_weight(graph_, name = fresh_name(), choices_);
  }

  void show_result(pb::NodeProto& node) {
    if (node.output_size() == 0 || choices_.one_in(2)) node.add_output(fresh_name());
    choices_.among(graphs_)->add_output()->set_name(choices_.among(*node.mutable_output()));
  }

  void add_attribute(pb::NodeProto& node) {
    const pb::OpSchema* schema = schema_for(node);
    if (node.attribute_size() > 0 && choices_.one_in(4)) {
      node.mutable_attribute()->DeleteSubrange(choices_.below(node.attribute_size()), 1);
    } else if (schema != nullptr && !schema->attributes().empty()) {
      // By name, since the order of a hash table may differ between runs.
      const std::map known(schema->attributes().begin(), schema->attributes().end());
      add_attribute(node, choices_.among(known).second);
    }
  }

  void add_attribute(pb::NodeProto& node, const pb::OpSchema::Attribute& known) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.name() == known.name) return change_attribute(attribute);
    }
    pb::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(known.name);
    attribute.set_type(known.type);
    if (known.type == pb::AttributeProto::INTS) {
      for (size_t i = choices_.of({2, 4, 1, 3}); i > 0; --i) attribute.add_ints(1);
    }
    change_attribute(attribute);
  }

  template <class List, class Make>
  void change_list(List& list, const Make& make) {
    if (!list.empty() && choices_.one_in(8)) return list.RemoveLast();
    if (list.empty() || choices_.one_in(8)) return list.Add(make());
    choices_.among(list) = make();
    if (choices_.one_in(4)) std::ranges::fill(list, make());
  }

  void change_attribute(pb::AttributeProto& attribute) {
    static const std::vector<std::string> words = onnx_words();
    const auto integer = [&] { return some_integer(choices_); };
    const auto real = [&] { return some_float(choices_); };
    const auto word = [&] { return choices_.among(words); };
    switch (attribute.type()) {
      case pb::AttributeProto::INT: return attribute.set_i(integer());
      case pb::AttributeProto::FLOAT: return attribute.set_f(real());
      case pb::AttributeProto::STRING: return attribute.set_s(word());
      case pb::AttributeProto::INTS: return change_list(*attribute.mutable_ints(), integer);
      case pb::AttributeProto::FLOATS: return change_list(*attribute.mutable_floats(), real);
      case pb::AttributeProto::STRINGS: return change_list(*attribute.mutable_strings(), word);
      case pb::AttributeProto::TENSOR: return change_element(*attribute.mutable_t(), choices_);
      default: attribute.set_ref_attr_name(choices_.one_in(8) ? "way" : "");
    }
  }

  // Moves the node into the branches of an If, the body of a Loop, or a function.
  void enclose(pb::NodeProto& node) {
    const pb::NodeProto inner = node;
    node.clear_attribute();
    node.clear_domain();
    const size_t way = choices_.below(3);
    if (way == 0) {
      pb::FunctionProto& function = *model_.add_functions();
      function.set_name(fresh_name());
      node.set_op_type(function.name());
      *function.mutable_input() = inner.input();
      *function.mutable_output() = inner.output();
      *function.add_node() = inner;
      return;
    }
    pb::GraphProto body;
    *body.add_node() = inner;
    node.set_op_type(way == 1 ? "If" : "Loop");
    node.clear_input();
    node.add_input(fresh_name());
    add_scalar(graph_, node.input(0), way == 1 ? pb::TensorProto::BOOL : pb::TensorProto::INT64,
               choices_);
    if (way == 2) {
      node.add_input("");
      body.add_input()->set_name("trip");
      body.add_input()->set_name("goes on");
      body.add_output()->set_name("goes on");
    }
    for (const std::string& name : inner.output()) body.add_output()->set_name(name);
    for (const char* name :
         way == 1 ? std::vector{"then_branch", "else_branch"} : std::vector{"body"}) {
      pb::AttributeProto& attribute = *node.add_attribute();
      attribute.set_name(name);
      attribute.set_type(pb::AttributeProto::GRAPH);
      *attribute.mutable_g() = body;
    }
  }

  // Adds a node of another model, with its weights. One operand becomes a tensor of this model.
  void splice(const pb::GraphProto& donor) {
    pb::NodeProto& node = *graph_.add_node() = choices_.among(donor.node());
    for (std::string& name : *node.mutable_input()) {
      const std::string old = std::exchange(name, name.empty() ? "" : fresh_name());
      for (const auto& weight : donor.initializer()) {
        if (weight.name() == old) (*graph_.add_initializer() = weight).set_name(name);
      }
      for (const auto& input : donor.input()) {
        if (input.name() == old) (*graph_.add_input() = input).set_name(name);
      }
    }
    if (node.input_size() > 0) {
      node.set_input(choices_.one_in(2) ? 0 : choices_.below(node.input_size()),
                     choices_.among(names_));
    }
    for (std::string& name : *node.mutable_output()) {
      graph_.add_output()->set_name(name = fresh_name());
    }
  }

  pb::ModelProto& model_;
  pb::GraphProto& graph_;
  Choices& choices_;
  std::vector<pb::GraphProto*> graphs_;
  std::vector<pb::NodeProto*> nodes_;
  std::vector<std::string> names_ = {""};
};

}  // namespace

bool reshape_model(std::string& input, const std::string& other, Choices& choices) {
  pb::ModelProto model;
  pb::ModelProto donor;
  if (!model.ParseFromString(input)) return false;
  if (!donor.ParseFromString(other) || !choices.one_in(3)) donor.Clear();
  if (!ModelMutator(model, choices).change(donor)) return false;
  input = model.SerializeAsString();
  return true;
}

}  // namespace samewise::fuzz
