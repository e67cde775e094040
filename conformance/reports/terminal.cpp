// The report as text: one screen of it, or all.
#include <fmt/ranges.h>

#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/faults.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/tallies.hpp"
#include "conformance/reports/wrapping.hpp"
#include "conformance/reports/writers.hpp"

namespace samewise::conformance {
namespace {

constexpr size_t no_limit = SIZE_MAX;

void add_lines(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

// After an empty line.
void add_section(Lines& lines, const Lines& section) {
  if (!section.empty() && !lines.empty() && !lines.back().empty()) lines.emplace_back();
  add_lines(lines, section);
}

// One finding, or several alike, of which the first speaks for all.
struct TextEntry {
  FindingGroup findings;
  std::vector<std::string> lacking = {};  // As in Versions.

  const Finding& first() const { return *findings[0]; }

  std::string head(size_t most_names) const {
    return fmt::format("{:<5}  {}  {}", verdict_word(first().verdict),
                       shortened(backends_of(findings), most_names, ", "),
                       shortened(ops_of(findings), most_names, ", "));
  }

  std::pair<std::string, std::string> cause() const {
    return cause_and_pass(first().private_cause.value_or(first().cause));
  }

  std::string remark() const {
    if (first().in_baseline) return " (in the baseline)";
    return lacking.empty() ? "" : " (not in " + shortened(lacking, 2, ", ") + ")";
  }

  std::string line(size_t columns) const {
    const std::string end = clipped(remark(), columns / 2);
    return clipped(head(2) + "   " + cause().first, columns - columns_of(end)) + end;
  }

  // Each part takes at most `most_lines`, but for the command and a conversion's cause.
  Lines details(size_t columns, size_t most_lines = no_limit) const {
    const Finding& f = first();
    Lines lines;
    const auto add = [&](const std::string& label, const std::string& text) {
      if (!text.empty()) add_lines(lines, wrapped(label + text, columns, most_lines));
    };
    const auto [what, pass] = cause();
    const size_t most_names = most_lines == no_limit ? no_limit : 5;
    const std::string title = head(most_names) + "  " + shortened(types_of(findings), most_names);
    if (const std::string one = title + "   " + what + remark();
        columns_of(printable(one)) <= columns) {
      add("", one);
    } else {
      add("", title + remark());
      // A conversion's cause names its tensors first, and what is wrong with them last.
      const size_t more = is_of_conversion(f) && most_lines != no_limit ? most_lines : 0;
      if (!what.empty()) add_lines(lines, wrapped("  " + what, columns, most_lines + more));
    }
    if (f.in_baseline) return lines;
    add("  ", pass);
    const size_t most_nodes = columns == no_limit ? no_limit : is_of_conversion(f) ? 3 : 6;
    add("  at: ", shortened(f.nodes, most_nodes));
    if (f.original_nodes != f.nodes)
      add("  in the original: ", shortened(f.original_nodes, most_nodes));
    add("  module: ", f.module);
    add("  source: ", f.source_line);
    add("  ", f.private_example.empty() ? f.example : f.private_example);
    if (f.effect) add("  effect: ", finding_effect_text(f));
    if (!f.repro_command.empty())
      add_lines(lines, wrapped_command("  repro: ", f.repro_command, columns));
    add("  repro file: ", f.repro_file);
    return lines;
  }
};

class TextReport {
 public:
  TextReport(const Report& report, TextScreen screen)
      : report_(without_conversion(report)), screen_(std::move(screen)), versions_(report_) {
    for (const std::string& text : report.notes) {
      if (text != report.baseline_note && text != note::interrupted) notes_.push_back(text);
    }
    if (report.conversion) add_conversion(report);
  }

  Lines everything() const {
    Lines lines = summary(no_limit);
    std::string heading;
    const auto add_findings = [&](bool are_known) {
      for (const Finding& finding : report_.findings) {
        // No screen needs more, and there may be thousands.
        if (finding.in_baseline != are_known || lines.size() > screen_.rows) continue;
        add_lines(lines, heading_of(finding, heading));
        add_lines(lines,
                  TextEntry{{&finding}, versions_.lacking(finding)}.details(screen_.columns));
      }
    };
    add_findings(false);
    add_section(lines, conversion_last_);
    add_section(lines, fixed_lines(no_limit));
    add_findings(true);
    Lines notes;
    for (const std::string& text : notes_) add_lines(notes, wrapped(text, screen_.columns));
    add_section(lines, notes);
    return lines;
  }

  Lines one_screen() const {
    Lines lines = everything();
    const Lines table = table_lines(report_);
    const auto fits = [&](const std::string& line) {
      return columns_of(printable(line)) <= screen_.columns;
    };
    if (rows_of(lines) > screen_.rows) return selection();
    if (report_.command != "diff" && table.size() > 2 &&
        rows_of(lines) + table.size() < screen_.rows && std::ranges::all_of(table, fits)) {
      add_section(lines, table);
    }
    return lines;
  }

 private:
  static constexpr size_t most_summary_lines = 4;  // For each sentence.
  static constexpr size_t most_subject_lines = 10;

  // The backends' findings may have half of the screen, and come first if they matter more.
  void add_conversion(const Report& report) {
    TextScreen share = screen_;
    if (share.rows != no_limit) {
      const size_t others = std::max(rows_of(summary(no_limit)), share.rows / 2);
      share.rows -= std::min({rows_of(everything()) + 1, others + 1, share.rows});
    }
    const bool is_last = !report.findings.empty() && !is_of_conversion(report.findings[0]);
    (is_last ? conversion_last_ : conversion_first_) = conversion_lines(report, share);
  }

  // The two lines of `diff` may take more than two rows.
  size_t rows_of(const Lines& lines) const {
    size_t rows = 0;
    for (const std::string& line : lines)
      rows += columns_of(line) > screen_.columns
                  ? wrapped(line, screen_.columns, most_summary_lines).size()
                  : 1;
    return rows;
  }

  Lines subject_lines(size_t most_lines) const {
    Lines verdicts = verdict_lines(report_);
    Lines lines;
    for (const std::string& line : verdicts) add_lines(lines, wrapped(line, screen_.columns));
    if (lines.size() <= most_lines) return lines;
    if (verdicts.size() > most_lines) {
      verdicts[most_lines - 1] = "and " + counted(verdicts.size() - most_lines + 1, "more subject");
      verdicts.resize(most_lines);
    }
    for (std::string& line : verdicts) line = clipped(line, screen_.columns);
    return verdicts;
  }

  Lines summary(size_t most_lines) const {
    Lines lines;
    for (const std::string& line : summary_lines(report_)) {
      add_lines(lines, wrapped(line, screen_.is_terminal ? screen_.columns : no_limit, most_lines));
    }
    if (!lines.empty()) lines.emplace_back();
    const auto add = [&](std::string_view text) {
      add_lines(lines, wrapped(text, screen_.columns, most_lines == no_limit ? no_limit : 2));
    };
    add(report_.baseline_note);
    if (report_.interrupted) add(note::interrupted);
    add_lines(lines, subject_lines(most_lines == no_limit ? no_limit : most_subject_lines));
    if (report_.command != "diff" && report_.findings.size() > 1) add(harm_counts_line(report_));
    add(fmt::format("{}", fmt::join(versions_.summary(), " ")));
    add_lines(lines, conversion_first_);
    return lines;
  }

  // Nothing if the finding belongs under the latest one.
  Lines heading_of(const Finding& finding, std::string& latest) const {
    const bool has_baseline = !report_.baseline_note.empty();
    std::string heading = finding.in_baseline ? "Known" : has_baseline ? "NEW" : "";
    if (!finding.in_baseline && report_.command != "diff")
      heading += fmt::format("{}{}", has_baseline ? ". " : "", harm_title(harm_of(finding)));
    // In `diff`, an empty line parts the findings.
    if (heading == latest && (report_.command != "diff" || finding.in_baseline)) return {};
    if (heading == std::exchange(latest, heading) || heading.empty()) return {""};
    return {"", clipped(heading, screen_.columns)};
  }

  Lines fixed_lines(size_t most) const {
    if (report_.fixed.empty()) return {};
    Lines lines = {clipped("FIXED: these pass now", screen_.columns)};
    for (size_t i = 0; i < std::min(report_.fixed.size(), most); ++i) {
      const TextEntry entry{{&report_.fixed[i]}};
      add_lines(lines, most == no_limit ? entry.details(screen_.columns)
                                        : Lines{entry.line(screen_.columns)});
    }
    return lines;
  }

  Lines rest_line(size_t findings, size_t fixed, size_t notes) const {
    std::vector<std::string> parts;
    if (findings > 0) parts.push_back(counted(findings, "more finding"));
    if (fixed > 0) parts.push_back(fmt::format("{} more fixed", fixed));
    if (notes > 0) parts.push_back(counted(notes, "more note"));
    if (parts.empty()) parts.emplace_back("Some details are left out");
    return wrapped(fmt::format("{}: {}.", fmt::join(parts, ", "), screen_.how_to_see_all),
                   screen_.columns);
  }

  // The worst findings in detail, and the next ones in a line each.
  Lines selection() const {
    constexpr size_t most_fixed = 3;
    constexpr size_t most_notes = 2;
    constexpr size_t rows_for_lines = 5;
    std::vector<TextEntry> entries;
    for (FindingGroup& group : versions_.alike_findings()) {
      entries.push_back({.lacking = versions_.lacking(*group[0])});
      entries.back().findings = std::move(group);
    }
    Lines fixed;
    if (!report_.fixed.empty()) add_lines(fixed = {""}, fixed_lines(most_fixed));
    Lines notes = {""};
    if (!conversion_last_.empty()) {
      add_lines(notes, conversion_last_);
      notes.emplace_back();
    }
    const size_t shown_notes = std::min(notes_.size(), most_notes);
    for (size_t i = 0; i < shown_notes; ++i)
      add_lines(notes, wrapped(notes_[i], screen_.columns, 2));
    const auto last_lines = [&](size_t findings) {
      return rest_line(findings, report_.fixed.size() - std::min(report_.fixed.size(), most_fixed),
                       notes_.size() - shown_notes);
    };
    const size_t end_rows = notes.size() + last_lines(report_.findings.size()).size();

    Lines lines = summary(most_summary_lines);
    size_t hidden = report_.findings.size();
    std::string heading;
    const auto add_if_it_fits = [&](const TextEntry& entry, const Lines& text, size_t spare,
                                    bool has_heading = true) {
      std::string next = heading;
      Lines block = has_heading ? heading_of(entry.first(), next) : Lines();
      if (text.size() == 1 && block.size() == 1 && hidden < report_.findings.size()) block.clear();
      add_lines(block, text);
      if (rows_of(lines) + block.size() + fixed.size() + end_rows + spare > screen_.rows)
        return false;
      add_lines(lines, block);
      heading = next;
      hidden -= entry.findings.size();
      return true;
    };
    auto next = entries.begin();
    const auto differs = [](const TextEntry& entry) { return !entry.lacking.empty(); };
    // What only one version has may be far down the list, so it gets rows of its own.
    const auto rows_for_versions = [&] {
      const size_t count = std::count_if(next + 1, entries.end(), differs);
      return count == 0 ? 0 : 2 + std::min(count, rows_for_lines);
    };
    for (; next != entries.end() && !next->first().in_baseline; ++next) {
      const size_t later = std::count_if(next + 1, entries.end(),
                                         [](const TextEntry& e) { return !e.first().in_baseline; });
      const size_t spare = next == entries.begin()
                               ? 0
                               : std::max(std::min(later, rows_for_lines), rows_for_versions());
      if (!add_if_it_fits(*next, next->details(screen_.columns, 3), spare)) break;
    }
    for (size_t known = 0; next != entries.end() && known < rows_for_lines; ++next) {
      if (next->first().in_baseline && known++ == 0) add_lines(lines, std::exchange(fixed, {}));
      if (!add_if_it_fits(*next, {next->line(screen_.columns)}, rows_for_versions())) break;
    }
    Lines title = {"", clipped("Not in every version", screen_.columns)};
    for (; next != entries.end(); ++next) {
      if (!differs(*next)) continue;
      Lines text = std::exchange(title, {});
      text.push_back(next->line(screen_.columns));
      if (!add_if_it_fits(*next, text, 0, false)) break;
    }
    add_lines(lines, fixed);
    add_lines(lines, notes);
    const Lines last = last_lines(hidden);
    // On a very narrow screen, the summary alone may be too long.
    while (!lines.empty() && rows_of(lines) + last.size() > screen_.rows) lines.pop_back();
    add_lines(lines, last);
    return lines;
  }

  Report report_;  // Of the backends alone.
  TextScreen screen_;
  Versions versions_;
  Lines notes_;  // Those that are no part of the summary.
  // The lines of the conversion, before or after the backends' findings.
  Lines conversion_first_;
  Lines conversion_last_;
};

}  // namespace

Lines terminal_report(const Report& report, const TextScreen& screen) {
  return TextReport(report, screen).one_screen();
}

Lines full_report(const Report& report) {
  Lines lines = TextReport(report, {.rows = no_limit, .columns = no_limit}).everything();
  if (const Report backends = without_conversion(report); !backends.subjects.empty())
    add_section(lines, table_lines(backends));
  return lines;
}

Lines finding_lines(const Finding& finding, size_t columns, size_t most_lines) {
  return TextEntry{{&finding}}.details(columns, most_lines);
}

}  // namespace samewise::conformance
