#include "conformance/conversion/prescaling.hpp"

#include <set>

#include "conformance/causes/nearby/catalogue.hpp"
#include "conformance/diff/node_roles.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::conversion {
namespace {

// By tensor: how many times what it would be without the scaling.
using Factors = std::map<std::string, double>;

std::optional<double> scalar_of(const SteppedModel& model, const std::string& tensor) {
  const SplitModel& split = model.split();
  if (!split.cutter().is_constant(tensor) || element_count(split.shape_of(tensor)) != 1)
    return std::nullopt;
  return numbers_of(model.value(tensor))[0];
}

bool is_about_one(double factor) { return std::abs(factor - 1) < 1e-2; }

// Nothing if the node's result is no multiple of what it would be.
std::optional<double> factor_of_result(const SteppedModel& model, const onnx::Node& node,
                                       const Factors& factors) {
  const auto factor = [&](size_t operand) {
    const std::string& name = node.inputs[operand];
    return factors.contains(name) ? factors.at(name) : scalar_of(model, name).value_or(1);
  };
  const std::string& op = node.op_type;
  if (op == "Mul" || op == "MatMul") return factor(0) * factor(1);
  if (op == "Div") return factor(0) / factor(1);
  if (op == "Sqrt") return std::sqrt(factor(0));
  if (op == "Reciprocal") return 1 / factor(0);
  if (op == "ReduceSumSquare") return factor(0) * factor(0);
  if (op == "Pow" && scalar_of(model, node.inputs[1])) return std::pow(factor(0), factor(1));
  if (op == "Add" || op == "Sub") {
    // A constant, such as an epsilon, is taken to be scaled too.
    if (model.split().cutter().is_constant(node.inputs[0])) return factor(1);
    if (model.split().cutter().is_constant(node.inputs[1])) return factor(0);
    return is_about_one(factor(0) / factor(1)) ? std::optional(factor(0)) : std::nullopt;
  }
  const bool keeps_it =
      only_moves(node) ||
      nearby::is_among(op, "Cast Identity Abs Neg Relu ReduceMean ReduceSum ReduceMax ReduceL2");
  return keeps_it ? std::optional(factor(0)) : std::nullopt;
}

}  // namespace

onnx::Names prescaled_tensors(const SteppedModel& model, size_t step) {
  constexpr size_t most_tensors = 16;
  const onnx::Node& first = model.node_of(step);
  const auto is_scalar = [&](const std::string& name) {
    return scalar_of(model, name).has_value();
  };
  if (!nearby::is_among(first.op_type, "Mul Div") || std::ranges::none_of(first.inputs, is_scalar))
    return {};
  Factors factors;
  onnx::Names tensors;
  for (std::set<size_t> open = {step}; !open.empty();) {
    const onnx::Node& node = model.node_of(open.extract(open.begin()).value());
    const std::optional<double> factor = factor_of_result(model, node, factors);
    if (factor && is_about_one(*factor)) continue;
    const std::string& result = node.outputs[0];
    if (!factor || model.is_output(result) || tensors.size() == most_tensors) return {};
    factors[tensors.emplace_back(result)] = *factor;
    open.insert(model.readers(result).begin(), model.readers(result).end());
  }
  return tensors;
}

}  // namespace samewise::conformance::conversion
