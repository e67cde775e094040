#include "conformance/conversion/precision.hpp"

#include "conformance/diff/node_roles.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::conversion {
namespace {

bool keeps_values(const onnx::Node& node) { return only_moves(node) || node.op_type == "MaxPool"; }

// The place of the operand that is the result's scale. Its zero point follows.
std::optional<size_t> result_scale_at(const onnx::Node& node) {
  const std::string& op = node.op_type;
  if (op == "QuantizeLinear") return 1;
  if (op == "QLinearConcat") return 0;
  if (op == "QGemm") return 7;
  if (op == "QLinearConv" || op == "QLinearMatMul" || op == "QLinearAdd" || op == "QLinearMul")
    return 6;
  if (op == "QLinearWhere") return 7;
  return op.starts_with("QLinear") ? std::optional<size_t>(3) : std::nullopt;
}

// `scalar` gives a constant that is one number, or an empty tensor.
std::optional<Quantisation> quantisation_at(const onnx::Node& node, std::optional<size_t> at,
                                            const auto& scalar) {
  if (!at || *at >= node.inputs.size()) return std::nullopt;
  Quantisation found{1, 0, node.inputs[*at],
                     *at + 1 < node.inputs.size() ? node.inputs[*at + 1] : ""};
  const auto read = [&](const std::string& name, double& out_number) {
    const Tensor value = scalar(name);
    if (value) out_number = numbers_of(value)[0];
    return static_cast<bool>(value);
  };
  const bool is_known =
      read(found.scale_name, found.scale) && found.scale != 0 &&
      (found.zero_point_name.empty() || read(found.zero_point_name, found.zero_point));
  return is_known ? std::optional(found) : std::nullopt;
}

Tensor stored_scalar(const onnx::Model& model, const std::string& name) {
  const auto found = model.definition().weights.find(name);
  const onnx::Weight* weight = found != model.definition().weights.end() ? &found->second : nullptr;
  for (const onnx::Node& node : model.nodes()) {
    if (node.op_type == "Constant" && node.outputs[0] == name && node.attributes.contains("value"))
      weight = std::get_if<onnx::Weight>(&node.attributes.at("value"));
  }
  const bool is_scalar =
      weight != nullptr && weight->dtype != 0 && element_count(weight->shape) == 1;
  return is_scalar ? weight->constant.read() : Tensor();
}

bool is_read_only_by(const SteppedModel& model, const std::string& tensor, const auto& test) {
  const std::vector<size_t>& readers = model.readers(tensor);
  return !model.is_output(tensor) && !readers.empty() &&
         std::ranges::all_of(readers, [&](size_t step) { return test(model.node_of(step)); });
}

}  // namespace

Precision Precision::of_node(const SteppedModel& model, size_t node) {
  Precision precision;
  NodeSet nodes = model.constant_nodes({node});
  nodes.push_back(node);
  for (const size_t index : nodes) {
    const onnx::Node& own = model.model().nodes()[index];
    precision.is_quantised = precision.is_quantised || is_quantised_op(own);
    onnx::Names tensors = onnx::tensors_read_by(own);
    tensors.insert(tensors.end(), own.outputs.begin(), own.outputs.end());
    for (const std::string& name : tensors) {
      if (!model.split().has_tensor(name) || !is_float(model.split().dtype_of(name))) continue;
      const sw_dtype dtype = model.split().dtype_of(name);
      precision |= is_float8(dtype) ? Precision{0, true} : Precision{Format::of(dtype).roundoff()};
    }
  }
  return precision;
}

Precision& Precision::operator|=(const Precision& other) {
  roundoff = std::max(roundoff, other.roundoff);
  is_quantised = is_quantised || other.is_quantised;
  return *this;
}

std::optional<Quantisation> quantisation_of(const SteppedModel& model, const std::string& tensor) {
  const std::optional<size_t> step = model.producer(tensor);
  if (!step || !is_integer(model.split().dtype_of(tensor))) return std::nullopt;
  const onnx::Node& node = model.node_of(*step);
  if (keeps_values(node)) {
    return tensor == node.outputs[0] ? quantisation_of(model, node.inputs[0]) : std::nullopt;
  }
  const std::optional<size_t> at = result_scale_at(node);
  return quantisation_at(node, at, [&](const std::string& name) {
    const bool is_scalar = model.split().cutter().is_constant(name) &&
                           element_count(model.split().shape_of(name)) == 1;
    return is_scalar ? model.value(name) : Tensor();
  });
}

std::optional<Quantisation> quantisation_of_port(const onnx::Model& model, const onnx::Port& port) {
  if (port.dtype == 0 || !is_integer(port.dtype)) return std::nullopt;
  const bool is_input = std::ranges::count(model.inputs(), port.name, &onnx::Port::name) > 0;
  const auto neighbour = [&](const std::string& tensor) {
    return std::ranges::find_if(model.nodes(), [&](const onnx::Node& node) {
      const onnx::Names& names = is_input ? node.inputs : node.outputs;
      return !names.empty() && names[0] == tensor && node.op_type != "Shape";
    });
  };
  auto node = neighbour(port.name);
  while (node != model.nodes().end() && (keeps_values(*node) || node->op_type == "Identity"))
    node = neighbour(is_input ? node->outputs[0] : node->inputs[0]);
  if (node == model.nodes().end()) return std::nullopt;
  const std::string& op = node->op_type;
  const bool dequantises = op == "DequantizeLinear" || op == "QGemm" || op.starts_with("QLinear");
  if (is_input && !dequantises) return std::nullopt;
  return quantisation_at(*node, is_input ? 1 : result_scale_at(*node),
                         [&](const std::string& name) { return stored_scalar(model, name); });
}

bool awaits_conversion(const SteppedModel& model, const std::string& tensor) {
  const auto quantises = [](const onnx::Node& node) { return node.op_type == "QuantizeLinear"; };
  const auto converts = [&](const onnx::Node& node) {
    const auto is_of_floats = [&](const std::string& name) {
      return model.split().has_tensor(name) && is_float(model.split().dtype_of(name));
    };
    return quantises(node) || node.op_type == "DequantizeLinear" ||
           (node.op_type == "Cast" && is_of_floats(tensor) && is_of_floats(node.outputs[0]));
  };
  // To quantise the same values again loses nothing, but the original's would lose it twice.
  const auto requantises = [&](const onnx::Node& node) {
    return keeps_values(node) && is_read_only_by(model, node.outputs[0], quantises);
  };
  const std::optional<size_t> step = model.producer(tensor);
  return is_read_only_by(model, tensor, converts) ||
         (step && model.node_of(*step).op_type == "DequantizeLinear" &&
          is_read_only_by(model, tensor, requantises));
}

}  // namespace samewise::conformance::conversion
