#include "conformance/reports/html_filters.hpp"

#include <fmt/ranges.h>

#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

constexpr std::array<std::string_view, PageFilters::facet_count> facet_labels = {
    "Subject", "Harm", "Verdict", "Op", "Cause", "Baseline", "Versions"};

}  // namespace

PageFilters::PageFilters(const Report& report, const Versions& versions)
    : report_(report), versions_(versions) {
  for (size_t facet = 0; facet < facet_count; ++facet) {
    for (const Finding& finding : report.findings) {
      Choice& choice = choices_[facet][value_of(finding, facet)];
      if (choice.count++ == 0)
        choice.name = fmt::format("{:c}{}", static_cast<char>('a' + facet), choices_[facet].size());
    }
  }
}

std::string PageFilters::value_of(const Finding& finding, size_t facet) const {
  switch (facet) {
    case subject: return finding.backend;
    case harm: return report_.command == "diff" ? "" : std::string(harm_word(harm_of(finding)));
    case verdict: return std::string(verdict_name(finding.verdict));
    case op: return shown_op(finding);
    case cause: return std::string(id_or_verdict(finding));
    case baseline: return finding.in_baseline ? "known" : "new";
    default:
      return versions_.lacking(finding).empty() ? "in every version" : "not in every version";
  }
}

std::string PageFilters::classes_of(const Finding& finding) const {
  std::vector<std::string> names;
  for (size_t facet = 0; facet < facet_count; ++facet)
    names.push_back(choices_[facet].at(value_of(finding, facet)).name);
  return fmt::format("{}", fmt::join(names, " "));
}

std::string PageFilters::link(Facet facet, const std::string& value,
                              const std::string& markup) const {
  const auto found = choices_[facet].find(value);
  if (found == choices_[facet].end()) return markup;
  return fmt::format("<a href=\"#{}\">{}</a>",
                     choices_[facet].size() > 1 ? found->second.name : "findings", markup);
}

std::string PageFilters::form() const {
  std::string menus;
  std::string targets;
  for (size_t facet = 0; facet < facet_count; ++facet) {
    if (choices_[facet].size() < 2) continue;
    menus += fmt::format("<label>{}<select><option>any", facet_labels[facet]);
    for (const auto& [value, choice] : choices_[facet]) {
      menus +=
          fmt::format("<option class=\"{}\">{} ({})", choice.name, escaped(value), choice.count);
      targets += fmt::format(
          "<p class=\"pick\" id=\"{}\">{}: <strong>{}</strong>. <a href=\"#findings\">Show "
          "all</a></p>\n",
          choice.name, facet_labels[facet], escaped(value));
    }
    menus += "</select></label>\n";
  }
  if (menus.empty()) return "";
  return "<form>" + menus + "<input type=\"reset\" value=\"Reset\"></form>\n" + targets;
}

std::string PageFilters::style() const {
  std::string rules;
  for (const Choices& choices : choices_) {
    if (choices.size() < 2) continue;
    for (const auto& [value, choice] : choices) {
      rules += fmt::format(
          ":is(#{0}:target, form:has(.{0}:checked)) ~ * article:not(.{0}) {{ display: none; }}\n",
          choice.name);
    }
  }
  return rules;
}

}  // namespace samewise::conformance
