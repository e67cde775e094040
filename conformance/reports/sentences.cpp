#include "conformance/reports/sentences.hpp"

#include <fmt/ranges.h>

#include "conformance/judge/numbers.hpp"
#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/printable.hpp"

namespace samewise::conformance {
namespace {

constexpr std::string_view before_pass = "; in the pass ";

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '^';
}

std::string region_text(const Region& region) {
  constexpr std::string_view formats[] = {
      "only in the tail{1}, past the last multiple of {0}",
      "only in the vector body{1}, up to the last multiple of {0}",
      "only from element {0}{1}",
      "only before element {0}{1}",
      "only from element {0} on",
      "only at the border",
      "only at some elements"};
  return fmt::format(fmt::runtime(formats[region.kind]), region.at,
                     region.in_each_row ? " of each row" : "");
}

std::string pattern_text(const ErrorPattern& pattern) {
  constexpr std::string_view inputs[] = {"", ", only for negative inputs",
                                         ", only for positive inputs",
                                         ", only for |x| of {} or more", ", only for |x| up to {}"};
  std::string text =
      fmt::format("{} of {} elements are out of bounds", pattern.wrong, pattern.count);
  if (pattern.region) text += ", " + region_text(*pattern.region);
  text += fmt::format(fmt::runtime(inputs[pattern.inputs]), pattern.input_limit);
  if (!pattern.constant.empty()) text += ", each of them is " + pattern.constant;
  if (pattern.ratio)
    text += fmt::format(", each of them is {:.4g} times the true value", *pattern.ratio);
  return text;
}

// The part of a cause that may give the user's numbers away.
std::string data_text(const Cause& cause) {
  std::string text = cause.pattern ? pattern_text(*cause.pattern) : cause.message;
  if (cause.entry && !text.empty()) text.insert(0, ": ");
  if (cause.worst.ulps == 0 || std::isinf(cause.worst.ulps)) return text;
  text += fmt::format(", worst {:.3g} ULP", cause.worst.ulps);
  return cause.worst.input ? text + fmt::format(" near x = {:.4g}", *cause.worst.input) : text;
}

std::string conditions_text(const Conditions& conditions) {
  const std::vector<std::string>& ops = conditions.fused_ops;
  std::string text;
  if (ops.size() > 4) {
    text += "; only when nodes are fused";
  } else if (!ops.empty()) {
    text += fmt::format("; only when {} are fused", fmt::join(ops, " + "));
  }
  if (conditions.scalar_operand) text += "; only with a scalar operand";
  if (conditions.broadcast_operand) text += "; only with a broadcast operand";
  if (conditions.constant_operand) text += "; only with a constant operand";
  if (conditions.lanes) text += "; " + region_text(*conditions.lanes);
  if (conditions.least_shape)
    text += "; only above a size, such as " + shape_text(*conditions.least_shape);
  if (conditions.all_nodes) text += "; only when these nodes run together, as each passes alone";
  if (!conditions.settings.empty())
    text += fmt::format("; only with {}", fmt::join(conditions.settings, " and "));
  if (const std::optional<FaultyPass>& pass = conditions.pass) {
    text += fmt::format("{}{}", before_pass, pass->name);
    if (!pass->switch_off.empty()) text += "; switch it off with " + pass->switch_off;
  }
  return text;
}

std::string agreement_line(const Report& report) {
  std::vector<std::string> parts;
  for (const Comparison& whole : report.comparisons) {
    const bool is_conversion = report.conversion && is_of_conversion(whole);
    parts.push_back((is_conversion ? "the converted model" : whole.backend) + " " +
                    cause_text(whole.outcome));
    const bool is_measured =
        (whole.agreement == Agreement::agree || whole.agreement == Agreement::differ) &&
        std::isfinite(whole.error);
    if (is_conversion && is_measured)
      parts.back() += fmt::format(" (cosine {})", cosine_text(report.conversion->cosine));
    // A subject's own message may end in a full stop.
    if (whole.agreement == Agreement::not_compared && parts.back().ends_with('.'))
      parts.back().pop_back();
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
  std::string line = fmt::format("The outputs {}: {}.", answer, fmt::join(parts, "; "));
  if (report.samples < 2) return line;
  return fmt::format("{} The worst of {} samples is {}.", line, report.samples,
                     report.worst_sample);
}

// Each other id is the noun for what is at fault, such as "conversion" or "exporter".
std::string whose_fault(const Comparison& whole) {
  if (whole.fault.is("backend")) return whole.backend + "'s";
  const std::string_view id = whole.fault.id();
  return id.empty() || id == "unknown" ? "not known" : fmt::format("the {}'s", id);
}

std::string fault_line(const Report& report) {
  std::vector<std::string> sentences;
  const auto add = [&](const std::string& whose, const std::string& text) {
    const std::string sentence = fmt::format("The fault is {}: {}.", whose, text);
    if (std::ranges::count(sentences, sentence) == 0) sentences.push_back(sentence);
  };
  const auto add_faults = [&](bool of_conversion) {
    for (const Comparison& whole : report.comparisons) {
      if (!whole.fault.empty() && is_of_conversion(whole) == of_conversion)
        add(whose_fault(whole), cause_text(whole.fault));
    }
  };
  add_faults(true);
  if (report.overflow) add("the model's", cause_text(overflow_cause(*report.overflow)));
  add_faults(false);
  if (!sentences.empty()) return fmt::format("{}", fmt::join(sentences, " "));
  return std::ranges::count(report.comparisons, Agreement::not_compared, &Comparison::agreement) > 0
             ? "No fault was found in what could be compared."
             : "No fault was found.";
}

}  // namespace

std::string without_numbers(const std::string& message) {
  std::string text;
  for (const char* at = message.c_str(); *at != 0;) {
    const bool follows_word = at != message.c_str() && is_in_word(at[-1]);
    if (std::isdigit(static_cast<unsigned char>(*at)) == 0 || follows_word) {
      text += *at++;
      continue;
    }
    char* end = nullptr;
    std::strtod(at, &end);
    at = end;
    text += '#';
  }
  return text;
}

std::string cause_text(const Cause& cause) {
  if (cause.stored) return cause.stored->text;
  if (cause.effect) return effect_text(*cause.effect);
  std::string text;
  if (cause.entry)
    text = fmt::format(fmt::runtime(cause.entry->text), cause.arguments[0], cause.arguments[1],
                       cause.arguments[2], cause.arguments[3]);
  if (std::string asked = cause.asked; !asked.empty()) {
    std::ranges::replace(asked, '_', ' ');
    text += fmt::format("; {} was asked", asked);
  }
  const char* separator = ": ";
  for (Cause part : cause.parts) {
    part.is_redacted = cause.is_redacted;
    text += std::exchange(separator, "; or ");
    text += (part.id().empty() ? "" : "it ") + cause_text(part);
  }
  text += cause.is_redacted ? without_numbers(data_text(cause)) : data_text(cause);
  // The lanes of a long vector say the same more exactly.
  if (cause.region && !cause.conditions.lanes) text += "; " + region_text(*cause.region);
  return text + conditions_text(cause.conditions);
}

std::pair<std::string, std::string> cause_and_pass(const Cause& cause) {
  // A cause that was read from a file has only its whole sentence.
  std::string text = cause_text(cause);
  std::ranges::replace(text, '\n', ' ');
  const size_t pass = text.rfind(before_pass);
  return {text.substr(0, pass), pass == text.npos ? "" : text.substr(pass + 2)};
}

std::string effect_text(const Effect& effect) {
  const Distance& distance = effect.distance;
  const std::string& name = effect.tensor;
  if (effect.stored_text) return *effect.stored_text;
  if (effect.kind == Effect::no_outputs) return "the model gives no outputs";
  if (effect.kind == Effect::changed_shape) return "changes a shape that depends on data";
  if (effect.kind == Effect::misshapen_result) {
    return fmt::format("gives \"{}\" the wrong shape or type: {}", name, distance.misshapen);
  }
  if (distance.relative == 0) return "leaves the outputs as they are";
  if (!distance.misshapen.empty())
    return fmt::format("gives the output \"{}\" as {}", name, distance.misshapen);
  if (std::isinf(distance.relative))
    return fmt::format("changes where the output \"{}\" has NaN or infinity", name);
  if (distance.changed_integers > 0) {
    return fmt::format("changes {} of the elements of the output \"{}\"", distance.changed_integers,
                       name);
  }
  return fmt::format("changes the output \"{}\" by {:.2g} of its largest value{}", name,
                     distance.relative,
                     distance.changes_answer ? ", and which element is largest" : "");
}

std::string attribute_text(const Node& node, const Attribute& attribute, int digits) {
  if (const double* real = std::get_if<double>(&attribute.value); real != nullptr && digits < 17) {
    return fmt::format("{:.{}g}", *real, digits);
  }
  const bool is_integer = std::holds_alternative<int64_t>(attribute.value);
  if (std::string name = is_integer ? choice_name(node, attribute.name) : ""; !name.empty())
    return name;
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, attribute.value);
}

std::string shortened(std::vector<std::string> list, size_t most, std::string_view separator) {
  if (list.size() > most) {
    list[most - 1] = fmt::format("and {} more", list.size() - most + 1);
    list.resize(most);
  }
  return fmt::format("{}", fmt::join(list, separator));
}

std::string_view harm_title(Harm harm) {
  constexpr std::string_view titles[] = {
      "Open: ONNX allows these differences",
      "Only the sign of a zero is wrong",
      "Small: wrong by less than 1%",
      "Errors: the run fails with a message",
      "Special: wrong only on special values, or in rare types",
      "Drift whose harm was not measured",
      "Severe: wrong results on ordinary data, crashes and hangs"};
  return titles[static_cast<size_t>(harm)];
}

std::string_view harm_word(Harm harm) {
  return harm == Harm::zero_sign ? "zero's sign" : harm_name(harm);
}

std::string place_text(const std::vector<std::string>& nodes) {
  if (nodes.empty()) return "on the whole model";
  return fmt::format("at node \"{}\"{}", nodes[0],
                     nodes.size() == 1 ? "" : fmt::format(" and {} more", nodes.size() - 1));
}

Cause overflow_cause(const Overflow& overflow) {
  std::string place = fmt::format("node \"{}\" ({}), ", overflow.node, overflow.op);
  place += std::isinf(overflow.value) ? "with a value that even f64 cannot hold"
                                      : fmt::format("which reaches {:g}", overflow.value);
  for (const sw_dtype dtype : {SW_F16, SW_BF16, SW_F32}) {
    if (dtype_name(dtype) != overflow.type || std::isinf(overflow.value)) continue;
    place += fmt::format(", and {} ends at {:.5g}", overflow.type, highest(dtype));
  }
  return {"model/overflow", {overflow.type, place}};
}

std::string repro_command(const Report& report, const SubjectInfo& subject, const Finding& finding,
                          std::string_view command, std::string_view flags) {
  std::string text =
      fmt::format("samewise {} --backends {}{}", command,
                  shell_quoted(subject.argument.empty() ? subject.name : subject.argument), flags);
  // A repro of `diff` has all its inputs in files.
  if (report.seed != 0 && report.command != "diff") text += fmt::format(" --seed {}", report.seed);
  if (report.allow != 0)
    text += fmt::format(" --allow {}", fmt::join(allow_names(report.allow), ","));
  return finding.verdict == Verdict::open ? text + " --strict" : text;
}

std::vector<std::string> summary_lines(const Report& report) {
  if (report.comparisons.empty()) return {};
  return {agreement_line(report), fault_line(report)};
}

}  // namespace samewise::conformance
