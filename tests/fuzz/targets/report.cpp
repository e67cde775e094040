// Reports: the reader, and then all that takes what it read.
#include "conformance/driver/shards.hpp"
#include "conformance/reports/baseline.hpp"
#include "conformance/reports/json_reader.hpp"
#include "conformance/reports/writers.hpp"
#include "scratch.hpp"
#include "target.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

using conformance::Report;
using conformance::Verdict;

// No writer has such an element of its own.
constexpr std::string_view markup = "<script";

void write_every_way(const Report& report) {
  for (const std::string& page : {html_report(report), junit_report(report)}) {
    expect(page.find(markup) == page.npos, "a text of the report became markup");
  }
  terminal_report(report);
  const std::string json = json_report(report);
  expect(json_report(conformance::parse_report(json, "the copy")) == json,
         "a report changed when it was written and read again");
}

// A form feed, which JSON has no use for, parts the reports of one input.
int test_report(const uint8_t* data, size_t size) {
  const MemoryCap cap;
  std::vector<conformance::LabelledReport> parts;
  std::string_view last;
  for (std::string_view rest = text_of(data, size); !rest.empty();) {
    const std::string_view bytes = rest.substr(0, rest.find('\f'));
    rest.remove_prefix(std::min(bytes.size() + 1, rest.size()));
    if (succeeds([&] { parts.push_back({"part", conformance::parse_report(bytes, "part")}); })) {
      last = bytes;
    }
  }
  if (parts.empty()) return 0;
  Report report = parts[0].report;
  succeeds([&] { report = merge(parts); });
  if (size % 2 == 0) conformance::Baseline(scratch_file("baseline.json", last)).apply(report);
  write_every_way(report);
  return 0;
}

Report small_report(const std::string& backend, const std::string& op, Verdict verdict) {
  const std::string text = std::string(markup) + ">\x1B[2J\xC3\xA9";
  const conformance::Cause cause{.stored = conformance::StoredCause{"tie", text, R"({"at":1})"}};
  const std::string id = op + "/f32/" + text;
  Report report{.selection = "7", .subjects = {{backend, text, "cpu"}}, .notes = {text}};
  report.results = {{backend, id, op, "f32", verdict, cause, 2.5}, {backend, "abs/i8"}};
  report.findings = {{.backend = backend,
                      .verdict = verdict,
                      .op = op,
                      .types = {"f32", text},
                      .cause = cause,
                      .case_ids = {id, "abs/i8"},
                      .example = text,
                      .expected = {Tensor::of<float>({2}, {1, 2})},
                      .repro_command = text}};
  return report;
}

Inputs report_seeds() {
  Inputs seeds;
  for (const Verdict verdict : {Verdict::drift, Verdict::open, Verdict::declined, Verdict::hang}) {
    Report first = small_report("a", "round", verdict);
    Report second = small_report("a<script", "round", Verdict::drift);
    seeds.push_back(json_report(first) + '\f' + json_report(second));
    second = small_report("a", "", Verdict::drift);
    first.shard = {1, 2, true};
    second.shard = {2, 2, true};
    seeds.push_back(json_report(first) + '\f' + json_report(second));
  }
  Report diff = small_report("a", "conv", Verdict::drift);
  diff.command = "diff";
  diff.model = markup;
  diff.amplified_at = diff.first_non_finite = markup;
  diff.results[0].nodes = diff.findings[0].nodes = {std::string(markup)};
  diff.findings[0].effect = {.relative = 0.5, .stored_text = std::string(markup)};
  diff.allow = SW_ALLOW_TF32;
  Report converted = small_report(conformance::conversion_subject, "conv", Verdict::drift);
  converted.command = "diff";
  converted.samples = 2;
  converted.worst_sample = converted.findings[0].module = markup;
  converted.findings[0].nodes = converted.findings[0].original_nodes = diff.findings[0].nodes;
  converted.findings[0].effect = {.relative = 0.5, .rms = 0.25};
  converted.findings.resize(5, converted.findings[0]);
  converted.comparisons = {{conformance::conversion_subject, conformance::Agreement::differ, 0.5}};
  const std::string& text = converted.worst_sample;
  converted.conversion = {text,
                          0.9,
                          {{text, text, 0.1, 0.2, 7e4, 3, text, 65504, 6e-5}},
                          conformance::Repair{text, true, "", 1, {text}, 10, 20, 8}};
  seeds.push_back(json_report(converted));
  const std::string json = json_report(diff);
  std::string wide = "\xFF\xFE";
  for (const char letter : json) wide += {letter, '\0'};
  seeds.insert(seeds.end(), {json, "\xEF\xBB\xBF" + json, wide});
  return seeds;
}

// From after a colon to the end of that value.
std::pair<size_t, size_t> some_value(const std::string& json, Choices& choices) {
  const size_t colon = json.find("\":", choices.below(json.size()));
  if (colon == json.npos) return {0, 0};
  size_t end = colon + 2;
  for (int depth = 0; end < json.size() && (depth > 0 || json[end] != ','); ++end) {
    if (json[end] == '"') end = std::min(json.find('"', end + 1), json.size() - 1);
    if (json[end] == '[' || json[end] == '{') ++depth;
    if ((json[end] == ']' || json[end] == '}') && --depth < 0) break;
  }
  return {colon + 2, end - colon - 2};
}

// Gives a field another value, so that the text stays JSON.
bool reshape_report(std::string& input, const std::string& other, Choices& choices) {
  if (choices.one_in(6)) return change_a_number(input, choices);
  const auto [start, length] = some_value(input, choices);
  const std::string& donor = other.empty() ? input : other;
  const auto [from, count] = some_value(donor, choices);
  std::string value = input.substr(start, length);
  const size_t open = value.find('[');
  const size_t close = value.rfind(']');
  if (open < close && close != value.npos && choices.one_in(2)) {
    value.insert(close, "," + value.substr(open + 1, close - open - 1));
  } else if (choices.one_in(2)) {
    value = donor.substr(from, count);
  } else {
    value = choices.of({"null",
                        "true",
                        "false",
                        "[]",
                        "{}",
                        "[[]]",
                        "[null]",
                        "[{}]",
                        "\"\"",
                        "-1",
                        "1e308",
                        "0.5",
                        "\"a\"",
                        "\"b\"",
                        "\"<script\"",
                        "\"open\"",
                        "\"crash\"",
                        "\"exact\"",
                        "\"declined\"",
                        "\"not-judged\"",
                        "\"\\u0000\\uffff\""});
  }
  input.replace(start, length, value);
  return length > 0;
}

}  // namespace

Target report_target() {
  return {"report",
          test_report,
          report_seeds,
          {"\"in_baseline\":true,", "\"interrupted\":true,", "\"strict\":true,",
           "\"reason\":", "\"type\":", "null", "\f", "\r\n", "\xFE\xFF", "\\ud800", "[[[[[[[[",
           "full", "diff", std::string(markup)},
          reshape_report,
          nullptr,
          8192};
}

}  // namespace samewise::fuzz
