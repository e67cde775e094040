// One finding on the page.
#include <fmt/ranges.h>

#include "conformance/judge/numbers.hpp"
#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/html_parts.hpp"
#include "conformance/reports/onnx_text.hpp"
#include "conformance/reports/plots.hpp"
#include "conformance/reports/printable.hpp"

namespace samewise::conformance {
namespace {

std::string term(std::string_view name, const std::string& text) {
  return text.empty() ? "" : fmt::format("<dt>{}<dd>{}\n", escaped(name), escaped(text));
}

std::string tensor_term(const std::string& name, const Tensor& tensor) {
  constexpr int64_t most = 64;
  const std::string text = tensor_text(tensor, most);
  return term(name, tensor.count() > most ? text
                                          : fmt::format("{} {}: {}", dtype_name(tensor.dtype()),
                                                        shape_text(tensor.shape()), text));
}

constexpr size_t most_listed_tensors = 24;

std::string graph_terms(const Finding& finding) {
  const Case& c = finding.smallest;
  const auto name_of = [](const Ref& ref) {
    if (ref.is_source()) return fmt::format("x{}", ref.index);
    return ref.index == 0 ? fmt::format("v{}", ref.node)
                          : fmt::format("v{}.{}", ref.node, ref.index);
  };
  std::string html;
  for (size_t i = 0; i < std::min(c.sources.size(), most_listed_tensors); ++i) {
    html += tensor_term(fmt::format("x{}{}", i, c.sources[i].is_constant ? " (constant)" : ""),
                        c.sources[i].tensor);
  }
  for (size_t i = 0; i < std::min(c.nodes.size(), most_listed_tensors); ++i) {
    std::vector<std::string> arguments;
    for (const Ref& input : c.nodes[i].inputs) arguments.push_back(name_of(input));
    for (const Attribute& a : c.nodes[i].attributes) {
      arguments.push_back(a.name + "=" + attribute_text(c.nodes[i], a, 17));
    }
    html += term(fmt::format("v{}", i),
                 fmt::format("{}({})", op_name(c.nodes[i].op), fmt::join(arguments, ", ")));
  }
  for (size_t i = 0; i < std::min({finding.expected.size(), c.outputs.size(), most_listed_tensors});
       ++i) {
    html += tensor_term(name_of(c.outputs[i]) + " expected", finding.expected[i]);
    if (i < finding.actual.size())
      html += tensor_term(name_of(c.outputs[i]) + " got", finding.actual[i]);
  }
  return "<dl>" + html + "</dl>\n";
}

std::string model_terms(const Finding& finding, const OnnxText& text) {
  const onnx::Model& model = text.model();
  const Tensors inputs = finding.smallest.inputs();
  std::string html;
  for (size_t i = 0; i < std::min({inputs.size(), model.inputs().size(), most_listed_tensors});
       ++i) {
    html += tensor_term(model.inputs()[i].name, inputs[i]);
  }
  for (size_t i = 0;
       i < std::min({finding.expected.size(), model.outputs().size(), most_listed_tensors}); ++i) {
    html += tensor_term(model.outputs()[i].name + " expected", finding.expected[i]);
    if (i < finding.actual.size())
      html += tensor_term(model.outputs()[i].name + " got", finding.actual[i]);
  }
  return fmt::format("<pre>{}</pre>\n<dl>{}</dl>\n", escaped(text.listing()), html);
}

std::string smallest_input(const Finding& finding) {
  if (finding.smallest.outputs.empty()) return "";
  const auto model =
      OnnxText::of(finding.smallest, finding.onnx_op.empty() ? Spelling::own : Spelling::onnx);
  return "<p class=\"soft\">The smallest case found that shows it:</p>" +
         (model ? model_terms(finding, *model) : graph_terms(finding));
}

}  // namespace

std::string anchor_of(const Report& report, const Finding& finding) {
  return fmt::format("finding-{}", &finding - report.findings.data() + 1);
}

std::string finding_tags(const Report& report, const Finding& f) {
  if (passed(f.verdict)) return "<span class=\"tag good\">within tolerance</span> ";
  const bool is_diff = report.command == "diff";
  const bool is_grave =
      fails(f.verdict, report.strict) && (is_diff || harm_of(f) >= Harm::unmeasured);
  const bool has_harm = !is_diff && f.verdict == Verdict::drift && f.harm != Harm::unmeasured;
  std::string html = fmt::format("<span class=\"tag {}\">{}</span> ",
                                 f.in_baseline || f.verdict == Verdict::open ? "plain"
                                 : is_grave                                  ? "bad"
                                                                             : "warn",
                                 escaped(has_harm ? harm_word(f.harm) : verdict_name(f.verdict)));
  if (report.baseline_note.empty()) return html;
  return html + (f.in_baseline ? "<span class=\"tag plain\">known</span> "
                               : "<span class=\"tag bad\">new</span> ");
}

std::string finding_article(const Report& report, const Finding& f, const PageFilters& filters,
                            const Versions& versions) {
  const std::string cause = escaped(cause_text(f.cause));
  const std::string lacking = shortened(versions.lacking(f), 8, ", ");
  // Many of a conversion's findings have one cause, so their rank and their place tell them apart.
  std::string who = f.backend;
  std::string rank;
  if (report.conversion && is_of_conversion(f)) {
    who = fmt::format("rms {}, {} {}", rms_text(f), f.cause.id(), place_text(f.nodes));
    rank = fmt::format("{}. ",
                       std::count_if(report.findings.data(), &f + 1, is_of_conversion<Finding>));
  }
  const bool is_open = report.findings.size() == 1 || rank == "1. ";
  std::string html = fmt::format(
      "<article class=\"{}\"><details{}><summary>{}<strong>{}</strong> <span "
      "class=\"soft\">{}{}</span> <span class=\"cause\">{}</span></summary>\n"
      "<div id=\"{}\"><p>{} <code class=\"soft\">{}</code></p>\n<p><code>{}</code></p>\n",
      filters.classes_of(f), is_open ? " open" : "", rank + finding_tags(report, f),
      escaped(shown_op(f)), escaped(who),
      lacking.empty() ? "" : " (not in " + escaped(lacking) + ")", cause, anchor_of(report, f),
      cause, escaped(f.cause.id()), escaped(f.example));
  html += "<dl>" + term("verdict", std::string(verdict_name(f.verdict))) +
          term("types", fmt::format("{}", fmt::join(f.types, " "))) +
          term("nodes", fmt::format("{}", fmt::join(f.nodes, ", "))) +
          term("in the original", fmt::format("{}", fmt::join(f.original_nodes, ", "))) +
          term("module", f.module) + term("source", f.source_line) +
          term("effect", finding_effect_text(f)) + term("repro", f.repro_command) +
          term("file", f.repro_file) + "</dl>\n";
  html += smallest_input(f) + function_plot(f.samples);
  if (f.nodes.empty() && f.case_ids.size() > 1) {
    html += fmt::format("<details><summary>{} cases</summary><code>", f.case_ids.size());
    for (const std::string& id : f.case_ids) html += escaped(id) + "<br>";
    html += "</code></details>\n";
  }
  return html + "</div></details></article>\n";
}

}  // namespace samewise::conformance
