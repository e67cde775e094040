#include "conformance/conversion/causes/written_out.hpp"

#include <numbers>

namespace samewise::conformance::conversion::causes {

std::optional<Part> written_out(Part part, size_t node) {
  const onnx::Node whole = part.nodes[node];
  std::vector<onnx::Node> steps;
  const auto step = [&](const char* op, onnx::Names inputs, onnx::AttributeMap attributes = {}) {
    std::string result = fmt::format("{} step {}", whole.name, steps.size());
    steps.push_back({op, std::move(inputs), {result}, std::move(attributes), whole.name});
    return result;
  };
  const auto number = [&](double x) { return part.add(tensor_of(SW_F32, {}, {x})); };
  const std::string x = operand_of(whole, 0);
  if (whole.op_type == "LayerNormalization") {
    const onnx::AttributeMap last_axis = {{"axes", Ints{-1}}};
    const std::string centred = step("Sub", {x, step("ReduceMean", {x}, last_axis)});
    const std::string variance = step("ReduceMean", {step("Pow", {centred, number(2)})}, last_axis);
    const std::string epsilon = number(real_of(whole, "epsilon", 1e-5F));
    const std::string spread = step("Sqrt", {step("Add", {variance, epsilon})});
    const std::string scaled = step("Mul", {step("Div", {centred, spread}), whole.inputs[1]});
    if (!operand_of(whole, 2).empty()) step("Add", {scaled, whole.inputs[2]});
  } else if (whole.op_type == "Gelu") {
    const std::string erf = step("Erf", {step("Div", {x, number(std::numbers::sqrt2)})});
    step("Mul", {step("Mul", {x, step("Add", {erf, number(1)})}), number(0.5)});
  } else {
    return std::nullopt;
  }
  steps.back().outputs[0] = whole.outputs[0];
  const auto place = part.nodes.erase(part.nodes.begin() + static_cast<int64_t>(node));
  part.nodes.insert(place, steps.begin(), steps.end());
  return part;
}

}  // namespace samewise::conformance::conversion::causes
