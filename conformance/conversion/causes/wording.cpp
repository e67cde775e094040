#include "conformance/conversion/causes/wording.hpp"

namespace samewise::conformance::conversion::causes {

Diagnosis named(std::string_view cause, std::array<std::string, 4> arguments, onnx::Names nodes,
                onnx::Names original_nodes, const std::string& fault) {
  Diagnosis diagnosis{
      {find_cause(cause), std::move(arguments)}, std::move(nodes), std::move(original_nodes)};
  if (!fault.empty()) diagnosis.cause.key = fmt::format("{} {}", diagnosis.cause.id(), fault);
  return diagnosis;
}

std::string three_digits(double x) { return fmt::format("{:g}", to_three_digits(x) + 0.0); }

std::string first_digit(double x) {
  const double digit = std::strtod(fmt::format("{:.1g}", x).c_str(), nullptr);
  return fmt::format("{}{:g}", std::abs(digit - x) > 1e-3 * std::abs(x) ? "about " : "", digit);
}

std::string range_text(const Range& range) {
  return fmt::format("[{}, {}]", three_digits(range.low), three_digits(range.high));
}

std::string percent_text(double share) {
  return fmt::format("{:.{}g}%", 100 * share, share > 0.99 ? 3 : 2);
}

std::string operand_text(const Part& part, const onnx::Node& node, size_t operand) {
  const std::string role = part.role(node, operand);
  return role.empty() ? fmt::format("operand {}", operand) : "`" + role + "`";
}

Diagnosis clipping(const std::string& what, const Range& range, const Numbers& values,
                   const std::string& node) {
  const auto is_cut = [&](double x) { return x < range.low || x > range.high; };
  const double share = static_cast<double>(std::ranges::count_if(values, is_cut)) /
                       static_cast<double>(values.size());
  return named("clipped-range",
               {what, range_text(range), range_text(Range::of(values)), percent_text(share)},
               {node}, {}, node);
}

}  // namespace samewise::conformance::conversion::causes
