#include "conformance/reports/conversion_text.hpp"

#include <fmt/ranges.h>

#include <set>

#include "conformance/reports/faults.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/wrapping.hpp"

namespace samewise::conformance {
namespace {

std::string bytes_text(uint64_t bytes) {
  constexpr const char* units[] = {"bytes", "kB", "MB", "GB"};
  auto size = static_cast<double>(bytes);
  size_t unit = 0;
  for (; size >= 999.5 && unit + 1 < std::size(units); ++unit) size /= 1000;
  return fmt::format("{:.3g} {}", size, units[unit]);
}

std::string weights_text(const Repair& repair) {
  if (repair.bytes_after == 0) return "";
  const auto [less, more] = std::minmax(repair.bytes_before, repair.bytes_after);
  const std::string change =
      less == more ? "as before"
                   : bytes_text(more - less) + (more == repair.bytes_after ? " more" : " less");
  std::string text =
      fmt::format(" Its weights take {}, {}", bytes_text(repair.bytes_after), change);
  if (repair.narrow_bytes_after == 0) return text + ".";
  const double narrow =
      static_cast<double>(repair.narrow_bytes_after) / static_cast<double>(repair.bytes_after);
  return text +
         fmt::format("; {:.0f}% of those bytes are in 16 bits or fewer.", std::floor(100 * narrow));
}

// The start of a node's or a module's path gives its layer, and the end what it is.
std::string clipped_in_middle(const std::string& name, size_t columns) {
  std::string shown = printable(name);
  if (columns_of(shown) <= columns) return shown;
  const auto starts_character = [&](size_t at) { return (shown[at] & 0xC0) != 0x80; };
  size_t start = shown.size() - columns / 3;
  while (start < shown.size() && !starts_character(start)) ++start;
  return clipped(shown, columns - columns / 3) + shown.substr(start);
}

// A head, and a line for each finding.
Lines ranked_table(const FindingGroup& findings, size_t columns) {
  enum Column { rank, rms, cause, op, node, module, column_count };
  using Row = std::array<std::string, column_count>;
  std::vector<Row> rows = {{"#", "RMS", "CAUSE", "OP", "NODE", ""}};
  for (const Finding* f : findings) {
    const std::vector<std::string>& nodes = f->nodes.empty() ? f->original_nodes : f->nodes;
    rows.push_back({std::to_string(rows.size()), rms_text(*f),
                    clipped(f->cause.id(), 28) + (f->in_baseline ? " (known)" : ""),
                    clipped(shown_op(*f), 22), nodes.empty() ? "" : nodes[0]});
    // A name that is a path has the module in it.
    if (!rows.back()[node].starts_with('/')) rows.back()[module] = f->module;
    if (nodes.size() > 1) rows.back()[node] += fmt::format(" +{}", nodes.size() - 1);
    if (!rows.back()[module].empty()) rows[0][module] = "MODULE";
  }
  std::array<size_t, column_count> widths = {};
  for (const Row& row : rows) {
    for (size_t i = 0; i < column_count; ++i)
      widths[i] = std::max(widths[i], columns_of(printable(row[i])));
  }
  // The two names share what is left.
  constexpr size_t narrowest = 12;
  const size_t used = widths[rank] + widths[rms] + widths[cause] + widths[op] + 2 * module;
  const size_t left = std::max(columns, used + 2 * narrowest) - used;
  widths[node] = std::min(widths[node], left - std::min(widths[module], left / 2));
  widths[module] = std::min(widths[module], left - widths[node]);
  for (const Column column : {node, module}) {
    const auto is_too_long = [&](const Row& row) {
      return columns_of(row[column]) > widths[column];
    };
    if (rows.size() < 3 || std::ranges::none_of(rows, is_too_long)) continue;
    // What all paths start with tells none apart.
    std::string_view shared = rows[1][column];
    for (const Row& row : std::span(rows).subspan(2)) {
      shared = {shared.begin(), std::ranges::mismatch(shared, row[column]).in1};
    }
    const size_t length = shared.find_last_of(column == node ? '/' : '.') + 1;
    for (Row& row : std::span(rows).subspan(1)) row[column].erase(0, length);
  }
  Lines lines;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < column_count; ++i) {
      const std::string cell = clipped_in_middle(row[i], widths[i]);
      const std::string padding(widths[i] - columns_of(cell), ' ');
      line += (i == rank ? padding + cell : cell + padding) + "  ";
    }
    lines.push_back(clipped(line.substr(0, line.find_last_not_of(' ') + 1), columns));
  }
  return lines;
}

class ConversionFindings {
 public:
  ConversionFindings(const Report& report, const TextScreen& screen) : screen_(screen) {
    for (const Finding& finding : report.findings) {
      if (!is_of_conversion(finding)) continue;
      findings_.push_back(&finding);
      ++kinds_[finding.cause.id()];
    }
  }

  Lines in_full(size_t most_lines) const {
    Lines lines;
    for (size_t i = 0; i < findings_.size(); ++i) append(lines, details(i, most_lines));
    return lines;
  }

  // Each in full if they are few. Else the first of each cause in full, and then a table.
  Lines within(size_t rows) const {
    const auto is_rare = [](const auto& kind) { return kind.second <= most_alike; };
    if (std::ranges::all_of(kinds_, is_rare)) {
      if (Lines lines = in_full(most_lines_of_part); lines.size() <= rows) return lines;
    }
    const bool do_all_pass =
        std::ranges::all_of(findings_, [](const Finding* f) { return passed(f->verdict); });
    const size_t wanted = std::min(findings_.size(), do_all_pass ? least_table_rows : rows);
    const size_t frame = 2 + rest_lines(0).size();
    Lines lines;
    std::set<std::string_view> told;
    for (size_t i = 0; i < wanted; ++i) {
      if (findings_[i]->in_baseline || !told.insert(findings_[i]->cause.id()).second) continue;
      const Lines more = details(i, most_lines_of_part);
      const size_t table = i == 0 ? 0 : std::min(wanted, std::max(i + 1, rows / 3));
      if (lines.size() + more.size() + frame + table > rows) break;
      append(lines, more);
    }
    const size_t shown = std::min(wanted, rows - std::min(rows, lines.size() + frame));
    if (shown > 0) {
      lines.emplace_back();
      append(lines, ranked_table({findings_.begin(), findings_.begin() + shown}, screen_.columns));
    }
    append(lines, rest_lines(shown));
    return lines;
  }

 private:
  static constexpr size_t most_alike = 3;
  static constexpr size_t most_lines_of_part = 3;
  static constexpr size_t least_table_rows = 5;

  static void append(Lines& lines, const Lines& more) {
    lines.insert(lines.end(), more.begin(), more.end());
  }

  // After an empty line, and with its rank in the margin.
  Lines details(size_t index, size_t most_lines) const {
    std::string margin = findings_.size() > 1 ? fmt::format("{}. ", index + 1) : "";
    const size_t columns = screen_.columns - (screen_.columns == SIZE_MAX ? 0 : margin.size());
    Lines lines = {""};
    for (const std::string& line : finding_lines(*findings_[index], columns, most_lines)) {
      lines.push_back(margin + line);
      margin.assign(margin.size(), ' ');
    }
    return lines;
  }

  // Of the findings that the table lacks.
  Lines rest_lines(size_t shown) const {
    std::map<std::string_view, size_t> counts;
    std::vector<std::string> causes;
    for (size_t i = shown; i < findings_.size(); ++i) {
      if (counts[findings_[i]->cause.id()]++ == 0) causes.emplace_back(findings_[i]->cause.id());
    }
    for (std::string& id : causes)
      id = (counts.size() == 1 ? "all" : std::to_string(counts[id])) + " " + clipped(id, 28);
    const std::string rest =
        causes.empty() ? "Some details are left out"
                       : fmt::format("{} ({})", counted(findings_.size() - shown, "more finding"),
                                     shortened(causes, 4, ", "));
    return wrapped(fmt::format("{}: {}.", rest, screen_.how_to_see_all), screen_.columns);
  }

  const TextScreen& screen_;
  FindingGroup findings_;
  std::map<std::string_view, size_t> kinds_;  // How many have each cause.
};

}  // namespace

std::vector<SubjectInfo> backend_subjects(const Report& report) {
  std::vector<SubjectInfo> subjects = report.subjects;
  if (report.conversion)
    std::erase_if(subjects, [](const SubjectInfo& s) { return s.name == conversion_subject; });
  return subjects;
}

Report without_conversion(Report report) {
  if (!report.conversion) return report;
  report.subjects = backend_subjects(report);
  std::erase_if(report.results, is_of_conversion<Result>);
  std::erase_if(report.findings, is_of_conversion<Finding>);
  return report;
}

bool is_conversion_judged(const Report& report) {
  return report.conversion && report.comparison_of(conversion_subject) != nullptr;
}

const Result* uncompared_output(const Report& report) {
  const auto found = std::ranges::find_if(report.results, [](const Result& result) {
    return is_of_conversion(result) && result.verdict == Verdict::declined;
  });
  return report.conversion && found != report.results.end() ? &*found : nullptr;
}

const Repair* failed_repair(const Report& report) {
  if (!report.conversion || !report.conversion->repair) return nullptr;
  return report.conversion->repair->is_written ? nullptr : &*report.conversion->repair;
}

std::string cosine_text(double cosine) {
  if (cosine >= 1) return "1";
  if (!(cosine >= 0.99)) return fmt::format("{:.3f}", cosine);
  const int digits = std::min(static_cast<int>(std::ceil(-std::log10(1 - cosine))) + 1, 7);
  return fmt::format("{:.{}f}", std::min(cosine, 1 - 1e-7), digits);
}

std::string rms_text(const Finding& finding) {
  return finding.effect && finding.effect->rms ? fmt::format("{:.2g}", *finding.effect->rms) : "-";
}

std::string finding_effect_text(const Finding& finding) {
  const std::string text = finding.effect ? effect_text(*finding.effect) : "";
  const bool has_rms = !text.empty() && std::isfinite(finding.effect->rms.value_or(HUGE_VAL));
  return has_rms ? fmt::format("{} (rms {})", text, rms_text(finding)) : text;
}

std::string_view verdict_word(Verdict verdict) {
  return passed(verdict) ? "ok" : verdict_name(verdict);
}

std::string conversion_summary(const Report& report) {
  size_t failing = 0;
  size_t harmless = 0;
  for (const Finding& finding : report.findings) {
    if (is_of_conversion(finding)) ++(passed(finding.verdict) ? harmless : failing);
  }
  std::string text = fmt::format("{}: {}", report.conversion->converted,
                                 counted(report.conversion->regions.size(), "region"));
  if (failing > 0) text += ", " + counted(failing, "finding");
  if (harmless > 0) text += ", " + counted(harmless, "difference") + " within the tolerance";
  return text + ".";
}

std::string repair_text(const Repair& repair) {
  if (!repair.is_written) {
    return fmt::format("{} was not written: {}{}", repair.path, repair.obstacle,
                       repair.obstacle.ends_with('.') ? "" : ".");
  }
  const std::string change =
      repair.regions == 0 ? "nothing had to be put back"
                          : fmt::format("{} ({}) put back", counted(repair.regions, "region"),
                                        counted(repair.nodes.size(), "node"));
  return fmt::format("Wrote {}: {}. Its outputs have an error of {:.2g}, and a cosine of {}.{}",
                     repair.path, change, repair.error, cosine_text(repair.cosine),
                     weights_text(repair));
}

std::string repair_or_hint(const Report& report, std::string_view how_to_fix) {
  if (const std::optional<Repair>& repair = report.conversion->repair) {
    const Result* rest = repair->is_written ? uncompared_output(report) : nullptr;
    if (rest == nullptr) return repair_text(*repair);
    return fmt::format("{} That only holds for some outputs, since it {}.", repair_text(*repair),
                       cause_text(rest->cause));
  }
  const Comparison* whole = report.comparison_of(conversion_subject);
  if (whole == nullptr || !whole->fails() || whole->fault.id() != conversion_subject) return "";
  if (whole->agreement == Agreement::no_outputs && whole->nodes == 0) return "";
  return fmt::format("{} puts back as few regions as it takes for the outputs to agree.",
                     how_to_fix);
}

Lines conversion_lines(const Report& report, const TextScreen& screen) {
  if (!is_conversion_judged(report)) return {};
  const bool is_full = screen.rows == SIZE_MAX;
  Lines lines = wrapped(conversion_summary(report), screen.columns, is_full ? SIZE_MAX : 3);
  Lines repair =
      wrapped(repair_or_hint(report, screen.how_to_fix), screen.columns, is_full ? SIZE_MAX : 4);
  if (const auto& done = report.conversion->repair; is_full && done && !done->nodes.empty())
    repair.push_back("  put back: " + shortened(done->nodes, SIZE_MAX));
  if (!repair.empty()) repair.emplace(repair.begin());
  const ConversionFindings findings(report, screen);
  const size_t rows = screen.rows - std::min(screen.rows, lines.size() + repair.size());
  std::ranges::move(is_full ? findings.in_full(SIZE_MAX) : findings.within(rows),
                    std::back_inserter(lines));
  std::ranges::move(repair, std::back_inserter(lines));
  return lines;
}

}  // namespace samewise::conformance
