#include "conformance/reports/baseline.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

namespace samewise::conformance {
namespace {

using StoredJson = nlohmann::ordered_json;

[[noreturn]] void bad_baseline(const std::string& path, std::string_view why) {
  throw Error(SW_INVALID_ARGUMENT, fmt::format("the baseline {} {}", path, why));
}

// Windows PowerShell saves redirected text as UTF-16.
std::string as_utf8(std::string_view bytes) {
  const bool is_little = bytes.starts_with("\xFF\xFE");
  if (!is_little && !bytes.starts_with("\xFE\xFF")) return std::string(bytes);
  std::string text;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const unsigned unit = static_cast<unsigned char>(bytes[i + (is_little ? 1 : 0)]) << 8U |
                          static_cast<unsigned char>(bytes[i + (is_little ? 0 : 1)]);
    // Anything but ASCII is inside a JSON string, where an escape stands for it.
    text += unit < 0x80 ? std::string(1, static_cast<char>(unit)) : fmt::format("\\u{:04x}", unit);
  }
  return text;
}

StoredJson read_report(const std::string& path) {
  const File file(path);
  const auto limit_depth = [&](int depth, StoredJson::parse_event_t, StoredJson&) {
    if (depth > 64) bad_baseline(path, "is nested too deeply to be a report");
    return true;
  };
  StoredJson json;
  try {
    json = StoredJson::parse(
        as_utf8({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()}),
        limit_depth);
  } catch (const StoredJson::exception& error) {
    const std::string_view why = error.what();
    bad_baseline(path, fmt::format("is not JSON: {}", why.substr(why.find(' ') + 1)));
  }
  if (!json.is_object() || json["format"] != "samewise-report" || !json["results"].is_array()) {
    bad_baseline(path, "is not a report; write one with `samewise conform --json FILE`");
  }
  if (json["version"] != 1) {
    bad_baseline(path, fmt::format("has format version {}, but this Samewise reads version 1",
                                   json["version"].dump()));
  }
  return json;
}

std::string text_field(const StoredJson& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// A result need not have a "type", since a case's id has it in second place.
std::string stored_type(const StoredJson& result) {
  if (result.contains("type")) return text_field(result, "type");
  const std::string id = text_field(result, "case");
  const size_t start = id.find('/') + 1;
  return id.substr(start, id.find('/', start) - start);
}

std::string cause_key(Verdict verdict, const std::string& id) {
  return id.empty() ? std::string(verdict_name(verdict)) : id;
}

}  // namespace

Baseline::Baseline(const std::string& path) : path_(path) {
  const StoredJson report = read_report(path);
  size_t position = 0;
  for (const StoredJson& result : report["results"]) {
    ++position;
    const std::optional<Verdict> verdict = verdict_named(text_field(result, "verdict"));
    if (!verdict || text_field(result, "backend").empty()) {
      bad_baseline(path, fmt::format("lacks a backend or a known verdict in result {}", position));
    }
    if (!fails(*verdict, true)) continue;
    const std::string id = result.contains("cause") ? text_field(result["cause"], "id") : "";
    bool& excuses_failures = keys_[{text_field(result, "backend"), text_field(result, "op"),
                                    stored_type(result), cause_key(*verdict, id)}];
    excuses_failures = excuses_failures || *verdict != Verdict::open;
  }
}

void Baseline::apply(Report& report) const {
  std::set<std::pair<std::string, std::string>> new_cases;
  for (Result& result : report.results) {
    if (!fails(result.verdict, true)) continue;
    const auto found = keys_.find(
        {result.backend, result.op, result.type, cause_key(result.verdict, result.cause.id)});
    result.in_baseline = found != keys_.end() && (found->second || result.verdict == Verdict::open);
    if (!result.in_baseline) new_cases.emplace(result.backend, result.case_id);
  }
  size_t known = 0;
  for (Finding& finding : report.findings) {
    finding.in_baseline = std::ranges::none_of(finding.case_ids, [&](const std::string& id) {
      return new_cases.contains({finding.backend, id});
    });
    known += finding.in_baseline ? 1 : 0;
  }
  std::ranges::stable_partition(report.findings, [](const Finding& f) { return !f.in_baseline; });
  report.notes.push_back(fmt::format("Findings in the baseline {}: {}. New ones: {}.", path_, known,
                                     report.findings.size() - known));
}

}  // namespace samewise::conformance
