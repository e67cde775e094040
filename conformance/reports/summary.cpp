#include "conformance/reports/summary.hpp"

#include <fmt/ranges.h>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

std::string agreement_line(const Report& report) {
  std::vector<std::string> parts;
  for (const Comparison& whole : report.comparisons) {
    parts.push_back(whole.backend + " " + whole.text);
    if (whole.own_nodes > 0 && whole.own_nodes < whole.nodes) {
      parts.back() +=
          fmt::format(" ({} of the {} nodes were its own, and the rest the reference's)",
                      whole.own_nodes, whole.nodes);
    }
    if (whole.in_baseline) parts.back() += " (in the baseline)";
  }
  const Agreement worst =
      std::ranges::max(report.comparisons, {}, &Comparison::agreement).agreement;
  const std::string answer =
      worst == Agreement::agree        ? fmt::format("agree within {:g}", report.tolerance)
      : worst == Agreement::differ     ? fmt::format("differ by more than {:g}", report.tolerance)
      : worst == Agreement::no_outputs ? "are missing"
                                       : "could not be compared";
  return fmt::format("The outputs {}: {}.", answer, fmt::join(parts, "; "));
}

std::string fault_line(const Report& report) {
  std::vector<std::string> sentences;
  const auto add = [&](const std::string& whose, const std::string& text) {
    const std::string sentence = fmt::format("The fault is {}: {}.", whose, text);
    if (std::ranges::count(sentences, sentence) == 0) sentences.push_back(sentence);
  };
  if (report.overflow) add("the model's", overflow_text(*report.overflow));
  for (const Comparison& whole : report.comparisons) {
    if (whole.fault.empty()) continue;
    add(whole.fault.id == "backend" ? whole.backend + "'s"
        : whole.fault.id == "model" ? "the model's"
                                    : "not known",
        whole.fault.text);
  }
  if (!sentences.empty()) return fmt::format("{}", fmt::join(sentences, " "));
  return std::ranges::count(report.comparisons, Agreement::not_compared, &Comparison::agreement) > 0
             ? "No fault was found in what could be compared."
             : "No fault was found.";
}

}  // namespace

std::string overflow_text(const Overflow& overflow) {
  std::string text =
      fmt::format("it overflows {} at node \"{}\" ({})", overflow.type, overflow.node, overflow.op);
  if (std::isinf(overflow.value)) return text + ", with a value that even f64 cannot hold";
  text += fmt::format(", which reaches {:g}", overflow.value);
  for (const sw_dtype dtype : {SW_F16, SW_BF16, SW_F32}) {
    if (dtype_name(dtype) != overflow.type) continue;
    text += fmt::format(", and {} ends at {:.5g}", overflow.type, highest(dtype));
  }
  return text;
}

std::vector<std::string> summary_lines(const Report& report) {
  if (report.comparisons.empty()) return {};
  return {agreement_line(report), fault_line(report)};
}

}  // namespace samewise::conformance
