// An ONNX model, or one ONNX node, as a part of a traced function.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <samewise/cpp/node_copy.hpp>
#include <samewise/onnx/model.hpp>

#include "engine.hpp"

namespace samewise::python {
namespace {

// Copies the nodes that the outputs need, and gives those outputs.
Values inline_graph(const Graph& graph, const Graph& source, const Values& inputs) {
  const sw_graph_info& info = source.info();
  const std::span outputs(info.outputs, info.output_count);
  std::vector<bool> is_needed(info.value_count);
  for (const sw_value* output : outputs) is_needed[output->id] = true;
  std::vector<const sw_node*> nodes;
  for (size_t index = info.node_count; index-- > 0;) {
    const sw_node& node = *info.nodes[index];
    const auto needs = [&](const sw_value* result) -> bool { return is_needed[result->id]; };
    if (std::ranges::none_of(std::span(node.outputs, node.output_count), needs)) continue;
    for (const sw_value* x : std::span(node.inputs, node.input_count)) is_needed[x->id] = true;
    nodes.push_back(&node);
  }
  std::vector<const sw_value*> copies(info.value_count);
  for (size_t i = 0; i < inputs.size(); ++i) copies[info.inputs[i]->id] = inputs[i].get();
  const auto copy_of = [&](const sw_value* value) {
    if (copies[value->id] == nullptr) copies[value->id] = graph.constant(Constant(*value)).get();
    return copies[value->id];
  };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    std::vector<const sw_value*> operands((*node)->input_count);
    std::transform((*node)->inputs, (*node)->inputs + operands.size(), operands.begin(), copy_of);
    const sw_node& copy = samewise::detail::add_copy(graph, **node, operands);
    for (size_t i = 0; i < copy.output_count; ++i)
      copies[(*node)->outputs[i]->id] = copy.outputs[i];
  }
  Values results;
  for (const sw_value* output : outputs) results.emplace_back(graph, copy_of(output));
  return results;
}

// The tracer reads an input that is an If's condition or a loop's count, but takes a node's result
// as unknown. So each traced integer and bool passes through a Cast.
onnx::Model with_hidden_elements(const onnx::Model& model, const std::vector<size_t>& inputs) {
  if (inputs.empty()) return model;
  onnx::Definition changed = model.definition();
  for (const size_t input : inputs) {
    onnx::Port& port = changed.inputs[input];
    const std::string name = std::exchange(port.name, port.name + " (traced)");
    const onnx::AttributeMap to = {{"to", onnx::element_type_of(port.dtype)}};
    changed.nodes.insert(changed.nodes.begin(), {"Cast", {port.name}, {name}, to, port.name});
  }
  return model.with_definition(std::move(changed));
}

using IndexGuards = std::vector<std::tuple<std::string, int64_t, int64_t>>;

// `known` has the elements of those inputs that are not traced. The results are the model's
// outputs, and then the least and the greatest index of each guard.
std::tuple<Values, IndexGuards> add_model(const onnx::Model& given, const Graph& graph,
                                          const Values& inputs, const nb::list& known) {
  Tensors samples = tensors_from(known);
  static int64_t zero = 0;
  std::vector<size_t> hidden;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (samples[i]) continue;
    if (!is_float(inputs[i].dtype())) hidden.push_back(i);
    if (given.decides_shapes(i)) {
      throw Error(SW_DECLINED, given.label() + ": the input \"" + given.inputs()[i].name +
                                   "\" decides a shape, so it cannot be a traced value");
    }
    samples[i] = Tensor::wrap(inputs[i].dtype(), inputs[i].shape(), Ints(inputs[i].rank()), &zero);
  }
  given.check_inputs(samples);
  const onnx::Model model = with_hidden_elements(given, hidden);
  std::optional<onnx::Trace> trace;
  without_gil([&] { trace = model.trace(samples); });
  if (!trace->cuts.empty()) {
    throw Error(SW_DECLINED, model.label() + ": " + describe(model.nodes()[trace->cuts[0]]) +
                                 " needs the elements of its operands, so it cannot be traced");
  }
  IndexGuards guards;
  for (const onnx::IndexGuard& guard : trace->guards)
    guards.emplace_back(guard.node, guard.least(), guard.size);
  return {inline_graph(graph, trace->graph, inputs), guards};
}

// Unlike Model::with_inputs, for any weights.
onnx::Model with_weights_as_inputs(const onnx::Model& model, const onnx::Names& names) {
  onnx::Definition changed = model.definition();
  for (const std::string& name : names) {
    const auto weight = changed.weights.extract(name);
    if (weight.empty()) throw Error(SW_INVALID_ARGUMENT, "there is no weight \"" + name + '"');
    changed.inputs.push_back(onnx::Port::fixed(name, weight.mapped().dtype, weight.mapped().shape));
    std::erase_if(changed.replaceable, [&](const onnx::Port& port) { return port.name == name; });
  }
  return model.with_definition(std::move(changed));
}

std::map<std::string, Constant> float_weights(const onnx::Model& model) {
  std::map<std::string, Constant> weights;
  for (const auto& [name, weight] : model.definition().weights) {
    if (is_float(weight.dtype)) weights[name] = weight.constant;
  }
  return weights;
}

using NodeAttribute =
    std::variant<int64_t, double, std::string, Ints, std::vector<double>, onnx::Names, Tensor>;

onnx::Model model_of_node(const std::string& op, const std::string& domain, int64_t opset,
                          const std::vector<std::optional<Value>>& operands, size_t result_count,
                          const std::map<std::string, NodeAttribute>& attributes) {
  onnx::Definition definition{.opset = opset};
  if (!domain.empty()) definition.domains[domain] = 1;
  onnx::Node node{.op_type = op, .name = op, .domain = domain};
  for (const std::optional<Value>& x : operands) {
    node.inputs.push_back(x ? "operand " + std::to_string(node.inputs.size()) : "");
    if (x)
      definition.inputs.push_back(onnx::Port::fixed(node.inputs.back(), x->dtype(), x->shape()));
  }
  for (size_t i = 0; i < result_count; ++i) {
    definition.outputs.push_back({node.outputs.emplace_back("result " + std::to_string(i))});
  }
  for (const auto& [name, attribute] : attributes) {
    node.attributes[name] = std::visit(
        []<class T>(const T& given) -> onnx::AttributeValue {
          if constexpr (std::is_same_v<T, Tensor>) {
            return onnx::Weight::of(given.copy());
          } else {
            return given;
          }
        },
        attribute);
  }
  definition.nodes = {node};
  return onnx::Model::parse(serialize(definition), "onnx_op");
}

}  // namespace

void bind_inlining(nb::module_& module) {
  module.def("add_model", add_model);
  module.def("with_weights_as_inputs", with_weights_as_inputs);
  module.def("float_weights", float_weights);
  module.def("model_of_node", model_of_node);
}

}  // namespace samewise::python
