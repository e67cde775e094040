#include "conformance/reports/json_reader.hpp"

#include <fmt/format.h>

#include <boost/locale/encoding_utf.hpp>
#include <cmath>
#include <nlohmann/json.hpp>
#include <samewise/cpp/files.hpp>
#include <set>

#include "conformance/reports/printable.hpp"

namespace samewise::conformance {
namespace {

using StoredJson = nlohmann::ordered_json;

// Each writer goes over all the results once for each.
constexpr size_t most_subjects = 1024;

[[noreturn]] void bad_report(const std::string& why) { throw Error(SW_INVALID_ARGUMENT, why); }

// Windows PowerShell saves redirected text as UTF-16.
std::string as_utf8(std::string_view bytes) {
  const bool is_little = bytes.starts_with("\xFF\xFE");
  if (!is_little && !bytes.starts_with("\xFE\xFF")) return std::string(bytes);
  std::u16string units;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    units += static_cast<unsigned char>(bytes[i + (is_little ? 1 : 0)]) << 8U |
             static_cast<unsigned char>(bytes[i + (is_little ? 0 : 1)]);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

void check_limit(size_t value, size_t limit, std::string_view what) {
  if (value > limit)
    bad_report(fmt::format("has at least {} {}; the limit is {}", value, what, limit));
}

// Copying a deep value recurses, and each key is searched among those before it. A callback of the
// parser could check both, but would make it quadratic.
void check_structure(std::string_view text) {
  constexpr size_t deepest = 64;
  constexpr size_t most_keys = 1024;
  std::vector<size_t> keys;  // Of each list or object that is open.
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '[' || text[i] == '{') {
      keys.push_back(0);
      check_limit(keys.size(), deepest, "levels of nesting");
    } else if (!keys.empty() && (text[i] == ']' || text[i] == '}')) {
      keys.pop_back();
    } else if (!keys.empty() && text[i] == ':') {
      check_limit(++keys.back(), most_keys, "keys in one object");
    }
  }
}

StoredJson parse_document(std::string_view bytes) {
  const std::string text = as_utf8(bytes);
  check_structure(text);
  try {
    return StoredJson::parse(text);
  } catch (const StoredJson::exception& error) {
    const std::string start =
        text.substr(std::min(text.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), text.size()), 1);
    if (start.empty()) bad_report("is not JSON: it is empty");
    if (start.starts_with('<')) bad_report("is not JSON, but HTML or XML; use the file of --json");
    const std::string kind =
        start.starts_with('{') ? "" : samewise::detail::identify_bytes(bytes).description;
    if (!kind.empty()) bad_report("is not JSON: it is " + kind);
    const std::string_view why = error.what();
    bad_report(fmt::format("is not JSON: {}", why.substr(why.find(' ') + 1)));
  }
}

// A field that is missing or null has its type's empty value.
template <class T>
T stored(const StoredJson& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return {};
  try {
    if (!std::is_unsigned_v<T> || std::is_same_v<T, bool>) return found->get<T>();
    if (found->is_number_unsigned() && StoredJson(found->get<T>()) == *found)
      return found->get<T>();
  } catch (const StoredJson::exception&) {  // NOLINT(bugprone-empty-catch): it is refused below.
  }
  bad_report(fmt::format("has a field \"{}\" of the wrong type", key));
}

using StoredList = StoredJson::array_t;
using StoredTexts = std::vector<std::string>;

std::string stored_text(const StoredJson& object, const char* key) {
  return stored<std::string>(object, key);
}

std::optional<std::string> stored_name(const StoredJson& object, const char* key) {
  const std::string name = stored_text(object, key);
  return name.empty() ? std::nullopt : std::optional(name);
}

// JSON has no infinity, so null stands for it.
double stored_size(const StoredJson& object, const char* key) {
  return object.contains(key) && object[key].is_null() ? HUGE_VAL : stored<double>(object, key);
}

Cause stored_cause(const StoredJson& object) {
  if (!object.contains("cause")) return {"", stored_text(object, "reason")};
  return {stored_text(object["cause"], "id"), stored_text(object["cause"], "text")};
}

Verdict stored_verdict(const StoredJson& object, const char* what, size_t position) {
  const std::optional<Verdict> verdict = verdict_named(stored_text(object, "verdict"));
  if (!verdict || stored_text(object, "backend").empty()) {
    bad_report(fmt::format("lacks a backend or a known verdict in {} {}", what, position + 1));
  }
  return *verdict;
}

Result stored_result(const StoredJson& json, size_t position) {
  Result result{.backend = stored_text(json, "backend"),
                .case_id = stored_text(json, "case"),
                .op = stored_text(json, "op"),
                .type = stored_text(json, "type"),
                .verdict = stored_verdict(json, "result", position),
                .cause = stored_cause(json),
                .worst = stored<double>(json, "error_over_bound"),
                .nodes = stored<StoredTexts>(json, "nodes"),
                .in_baseline = stored<bool>(json, "in_baseline"),
                .relative = stored_size(json, "relative_error")};
  // A result need not have a "type", since a case's id has it in second place.
  if (!json.contains("type")) {
    const size_t start = result.case_id.find('/') + 1;
    result.type = result.case_id.substr(start, result.case_id.find('/', start) - start);
  }
  return result;
}

Finding stored_finding(const StoredJson& json, size_t position) {
  StoredJson tensors;
  for (const char* key : {"inputs", "expected", "actual"}) {
    tensors[key] = stored<StoredList>(json, key);
  }
  const bool has_effect = json.contains("effect") && !json["effect"].is_null();
  return {.backend = stored_text(json, "backend"),
          .verdict = stored_verdict(json, "finding", position),
          .op = stored_text(json, "op"),
          .types = stored<StoredTexts>(json, "types"),
          .cause = stored_cause(json),
          .case_ids = stored<StoredTexts>(json, "cases"),
          .example = stored_text(json, "example"),
          .repro_command = stored_text(json, "repro"),
          .repro_file = stored_text(json, "repro_file"),
          .nodes = stored<StoredTexts>(json, "nodes"),
          .effect = has_effect ? std::optional(stored<double>(json, "effect")) : std::nullopt,
          .changes_answer = stored<bool>(json, "changes_answer"),
          .effect_text = stored_text(json, "effect_text"),
          .in_baseline = stored<bool>(json, "in_baseline"),
          .stored_tensors = tensors.dump()};
}

Comparison stored_comparison(const StoredJson& json) {
  const std::optional<Agreement> agreement = agreement_named(stored_text(json, "outputs"));
  if (!agreement) bad_report("has a comparison that does not say whether the outputs agree");
  const auto fault = stored<StoredJson>(json, "fault");
  return {.backend = stored_text(json, "backend"),
          .agreement = *agreement,
          .error = stored_size(json, "error"),
          .text = stored_text(json, "text"),
          .fault = {stored_text(fault, "id"), stored_text(fault, "text")},
          .nodes = stored<uint32_t>(json, "nodes"),
          .own_nodes = stored<uint32_t>(json, "own_nodes"),
          .in_baseline = stored<bool>(json, "in_baseline")};
}

void read_whole_runs(const StoredJson& json, Report& report) {
  report.tolerance = stored<double>(json, "tolerance");
  report.only_outputs_decide = stored<bool>(json, "only_outputs_decide");
  for (const StoredJson& whole : stored<StoredList>(json, "comparisons")) {
    report.comparisons.push_back(stored_comparison(whole));
    check_limit(report.comparisons.size(), most_subjects, "comparisons");
  }
  const auto overflow = stored<StoredJson>(json, "overflow");
  if (overflow.is_null()) return;
  report.overflow = {stored_text(overflow, "node"), stored_text(overflow, "op"),
                     stored_text(overflow, "type"), stored_size(overflow, "value"),
                     stored<bool>(overflow, "in_baseline")};
}

void read_settings(const StoredJson& json, Report& report) {
  report.command = stored_name(json, "command").value_or("conform");
  if (report.command != "conform" && report.command != "diff") {
    bad_report("is of a command other than conform and diff");
  }
  try {
    report.level = level_named(stored_name(json, "level").value_or("quick"));
    for (const auto& mode : stored<StoredTexts>(json, "allow")) report.allow |= allow_named(mode);
  } catch (const Error& error) {
    bad_report(fmt::format("cannot be read: {}", error.message()));
  }
  report.seed = stored<uint64_t>(json, "seed");
  report.strict = stored<bool>(json, "strict");
  report.suite = stored<uint16_t>(json, "suite_version");
  report.selection = stored_text(json, "selection");
  report.interrupted = stored<bool>(json, "interrupted");
  if (json.contains("shard") && !json["shard"].is_null()) {
    const Shard shard{stored<uint32_t>(json["shard"], "index"),
                      stored<uint32_t>(json["shard"], "count"),
                      stored<bool>(json["shard"], "default_subjects")};
    if (shard.index < 1 || shard.index > shard.count) bad_report("names a shard that cannot be");
    report.shard = shard;
  }
}

Report stored_report(const StoredJson& json) {
  if (!json.is_object() || json.value("format", StoredJson()) != "samewise-report" ||
      !json.contains("results") || !json["results"].is_array()) {
    bad_report("is not a report; write one with `samewise conform --json FILE`");
  }
  if (const StoredJson version = json.value("version", StoredJson()); version != 1) {
    bad_report(
        fmt::format("has format version {}, but this Samewise reads version 1", version.dump()));
  }
  Report report{.notes = stored<StoredTexts>(json, "notes"),
                .model = stored_text(json, "model"),
                .amplified_at = stored_name(json, "amplified_at"),
                .first_non_finite = stored_name(json, "first_non_finite")};
  read_settings(json, report);
  std::set<std::string> names;
  for (const StoredJson& s : stored<StoredList>(json, "subjects")) {
    report.subjects.push_back(
        {stored_text(s, "name"), stored_text(s, "version"), stored_text(s, "device")});
    if (!names.insert(report.subjects.back().name).second) bad_report("lists a subject twice");
    check_limit(names.size(), most_subjects, "subjects");
  }
  if (report.command == "diff") read_whole_runs(json, report);
  for (const StoredJson& result : json["results"]) {
    report.results.push_back(stored_result(result, report.results.size()));
  }
  for (const StoredJson& finding : stored<StoredList>(json, "findings")) {
    report.findings.push_back(stored_finding(finding, report.findings.size()));
  }
  return report;
}

Report with_known_backends(Report report) {
  std::set<std::string> names;
  for (const SubjectInfo& subject : report.subjects) names.insert(subject.name);
  const auto need_subject = [&](const std::string& backend, const char* what) {
    if (names.contains(backend)) return;
    bad_report(fmt::format("has a {} of \"{}\", which is not among its subjects", what, backend));
  };
  for (const Result& result : report.results) need_subject(result.backend, "result");
  for (const Finding& finding : report.findings) need_subject(finding.backend, "finding");
  return report;
}

template <class Read>
auto under_label(const std::string& label, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    bad_report(printable(fmt::format("{} {}", label, error.message())));
  }
}

std::string_view text_of_file(const File& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

}  // namespace

Report parse_report(std::string_view bytes, const std::string& label) {
  return under_label(label,
                     [&] { return with_known_backends(stored_report(parse_document(bytes))); });
}

Report read_report(const std::string& path) {
  return parse_report(text_of_file(File(path)), "the report " + path);
}

Report read_baseline(const std::string& path) {
  const File file(path);
  return under_label("the baseline " + path,
                     [&] { return stored_report(parse_document(text_of_file(file))); });
}

}  // namespace samewise::conformance
