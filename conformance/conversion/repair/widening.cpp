#include "conformance/conversion/repair/widening.hpp"

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::conversion {
namespace {

class Widener {
 public:
  bool has_changed() const { return has_changed_; }

  void widen(onnx::Definition& graph) {
    for (auto* ports : {&graph.inputs, &graph.outputs}) {
      for (onnx::Port& port : *ports) {
        if (is_narrow(port.dtype)) port.dtype = SW_F32;
      }
    }
    for (onnx::Node& node : graph.nodes) {
      for (auto& [name, attribute] : node.attributes) widen(name, attribute);
    }
    // A backend folds a Cast, and then needs no copy of the weight.
    graph.replaceable.clear();
    for (auto& [name, weight] : std::exchange(graph.weights, {})) {
      if (!is_narrow(weight.dtype)) {
        graph.weights[name] = weight;
        continue;
      }
      const std::string stored = name + " in 16 bits";
      graph.weights[stored] = weight;
      graph.nodes.push_back({"Cast", {stored}, {name}, {{"to", onnx::element_type_of(SW_F32)}}});
    }
  }

 private:
  bool is_narrow(sw_dtype dtype) {
    has_changed_ = has_changed_ || is_half(dtype);
    return is_half(dtype);
  }

  void widen(const std::string& name, onnx::AttributeValue& attribute) {
    if (auto* weight = std::get_if<onnx::Weight>(&attribute)) {
      if (is_narrow(weight->dtype)) {
        *weight = onnx::Weight::of(converted(weight->constant.read(), SW_F32));
      }
    } else if (auto* body = std::get_if<onnx::Subgraph>(&attribute)) {
      onnx::Definition copy = **body;
      widen(copy);
      *body = std::make_shared<const onnx::Definition>(std::move(copy));
    } else if (auto* type = std::get_if<int64_t>(&attribute)) {
      const bool is_type = name == "to" || name.ends_with("dtype") || name == "output_datatype";
      if (is_type && is_narrow(onnx::dtype_of_element_type(*type))) {
        *type = onnx::element_type_of(SW_F32);
      }
    }
  }

  bool has_changed_ = false;
};

}  // namespace

std::optional<onnx::Model> in_f32(const onnx::Model& model) {
  onnx::Definition graph = model.definition();
  Widener widener;
  widener.widen(graph);
  if (!widener.has_changed()) return std::nullopt;
  return model.with_definition(std::move(graph));
}

}  // namespace samewise::conformance::conversion
