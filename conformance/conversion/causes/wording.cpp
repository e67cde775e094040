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

std::string constants_text(double own, double right) {
  const auto digit = [](double x) { return fmt::format("{:.1g}", x); };
  const double ratio = own / right;
  if (digit(own) == digit(right) && std::isnormal(ratio)) {
    return fmt::format("is {} {} than the original's, which is {}",
                       percent_text(std::abs(ratio - 1)), ratio > 1 ? "larger" : "smaller",
                       first_digit(right));
  }
  return fmt::format("is {}, where the original has {}", first_digit(own), first_digit(right));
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

Diagnosis overflowing(sw_dtype dtype, const std::string& place, const Range& values,
                      const std::string& node) {
  const bool is_low = lowest(dtype) - values.low > values.high - highest(dtype);
  return named("overflow",
               {dtype_name(dtype), place, three_digits(is_low ? values.low : values.high),
                fmt::format("{:.10g}", is_low ? lowest(dtype) : highest(dtype))},
               {node}, {}, node);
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
