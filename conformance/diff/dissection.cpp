#include "conformance/diff/dissection.hpp"

#include <fmt/ranges.h>

#include <samewise/onnx/cut.hpp>
#include <set>

namespace samewise::conformance {
namespace {

constexpr onnx::TraceOptions unguarded{.guard_indices = false};

onnx::Names port_names(const std::vector<onnx::Port>& ports) {
  onnx::Names names;
  for (const onnx::Port& port : ports) names.push_back(port.name);
  return names;
}

// Drops what shape arithmetic left behind, unless a runner's inputs would no longer line up.
Case traced_case(const onnx::Trace& trace, const Tensors& inputs) {
  Case c = Case::from(trace.graph, inputs);
  Case pruned = c.pruned();
  return pruned.inputs().size() == inputs.size() ? pruned : c;
}

}  // namespace

Dissection::Dissection(onnx::Model model, const Tensors& inputs)
    : model_(std::move(model)), inputs_(inputs), trace_(model_.trace(inputs, unguarded)) {
  for (size_t i = 0; i < inputs.size(); ++i) record(model_.inputs()[i].name, inputs[i]);
  std::set<std::string> needed;
  for (const onnx::Port& port : model_.outputs()) needed.insert(port.name);
  for (size_t index = model_.nodes().size(); index-- > 0;) {
    const onnx::Node& node = model_.nodes()[index];
    const auto is_computed = [&](const std::string& name) {
      return needed.contains(name) && !name.empty() &&
             trace_.values.at(name).info().constant == nullptr;
    };
    if (std::ranges::none_of(node.outputs, is_computed)) continue;
    nodes_.push_back(index);
    needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::ranges::reverse(nodes_);
}

onnx::Names Dissection::outputs() const { return port_names(model_.outputs()); }

onnx::Names Dissection::names(const NodeSet& nodes) const {
  onnx::Names result;
  for (const size_t index : nodes) result.push_back(model_.nodes()[index].name);
  return result;
}

NodeSet Dissection::downstream_of(const onnx::Names& tensors) const {
  std::set<std::string> touched(tensors.begin(), tensors.end());
  const auto is_touched = [&](const std::string& name) {
    return !name.empty() && touched.contains(name);
  };
  NodeSet result;
  for (const size_t index : nodes_) {
    const onnx::Node& node = model_.nodes()[index];
    if (std::ranges::none_of(node.inputs, is_touched)) continue;
    result.push_back(index);
    touched.insert(node.outputs.begin(), node.outputs.end());
  }
  return result;
}

Piece Dissection::whole() const {
  Piece piece{traced_case(trace_, inputs_), port_names(model_.inputs()), outputs()};
  piece.c.id = "model";
  piece.c.op = 0;
  piece.c.onnx_path = model_.label();
  piece.c.is_bulk = true;
  piece.c.as_deployed = true;
  return piece;
}

Piece Dissection::piece(const NodeSet& nodes, const TensorsByName& replaced,
                        const onnx::Names& outputs) const {
  std::string bytes = onnx::serialize(onnx::cut(model_, trace_, names(nodes), outputs));
  const onnx::Model part = onnx::Model::parse(bytes, model_.label());
  Piece piece{{}, port_names(part.inputs()), port_names(part.outputs())};
  Tensors inputs;
  for (const std::string& name : piece.inputs) {
    inputs.push_back(replaced.contains(name) ? replaced.at(name) : recorded(name));
  }
  piece.c = traced_case(part.trace(inputs, unguarded), inputs);
  piece.c.id = fmt::format("{}", fmt::join(names(nodes), " + "));
  piece.c.onnx_model = std::move(bytes);
  piece.c.as_deployed = nodes.size() > 1;
  return piece;
}

Tensor Dissection::recorded(const std::string& name) const {
  const Constant constant(trace_.values.at(name).info());
  return constant ? constant.read() : store_.get(name);
}

Tensors Dissection::recorded(const onnx::Names& names) const {
  Tensors tensors;
  for (const std::string& name : names) tensors.push_back(recorded(name));
  return tensors;
}

Tensors Dissection::outputs_with(const TensorsByName& known) const {
  Tensors tensors;
  for (const std::string& name : outputs()) {
    tensors.push_back(known.contains(name) ? known.at(name) : recorded(name));
  }
  return tensors;
}

TensorsByName Piece::named(const Tensors& results) const {
  TensorsByName by_name;
  for (size_t k = 0; k < std::min(outputs.size(), results.size()); ++k)
    by_name[outputs[k]] = results[k];
  return by_name;
}

sw_op principal_op(const Case& c) {
  const auto weight = [](const Node& node) {
    const sw_op_info& info = node.info();
    if ((info.traits & SW_TRAIT_VIEW) != 0) return 0U;
    return node.op == SW_OP_CAST ? 1U : 1U + info.accuracy;
  };
  const auto found = std::ranges::max_element(c.nodes, {}, weight);
  return found != c.nodes.end() ? found->op : 0;
}

}  // namespace samewise::conformance
