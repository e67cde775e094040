#include "conformance/reports/json_reader.hpp"

#include <fmt/format.h>

#include <boost/locale/encoding_utf.hpp>
#include <cmath>
#include <samewise/cpp/files.hpp>
#include <set>

#include "conformance/reports/json_fields.hpp"
#include "conformance/reports/printable.hpp"

namespace samewise::conformance {
namespace {

using StoredJson = json::Json;

// Each writer goes over all the results once for each.
constexpr size_t most_subjects = 1024;

[[noreturn]] void bad_report(const std::string& why) { throw Error(SW_INVALID_ARGUMENT, why); }

// Windows PowerShell saves redirected text as UTF-16.
std::string as_utf8(std::string_view bytes) {
  const bool is_little = bytes.starts_with("\xFF\xFE");
  if (!is_little && !bytes.starts_with("\xFE\xFF")) return std::string(bytes);
  std::u16string units;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const auto high = static_cast<unsigned char>(bytes[i + (is_little ? 1 : 0)]);
    const auto low = static_cast<unsigned char>(bytes[i + (is_little ? 0 : 1)]);
    units += static_cast<char16_t>(high << 8U | low);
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

struct WrongType {
  const char* key;
};

// A field that is missing or null leaves its value as it is. But JSON has no infinity, so null
// stands for that in a number.
struct FieldReader {
  static constexpr bool reads = true;
  const StoredJson& object;
  bool is_diff = false;

  void operator()(const char* key, auto& value, json::IfEmpty /*unused*/ = {}) const {
    try {
      if (const auto found = object.find(key); found != object.end()) decode(*found, value, key);
    } catch (const StoredJson::exception&) {
      throw WrongType{key};
    }
  }

  template <class T>
  void decode(const StoredJson& stored, T& value, const char* key) const {
    if (stored.is_null()) {
      if constexpr (std::is_same_v<T, double>) value = HUGE_VAL;
    } else if constexpr (std::is_same_v<T, Verdict>) {
      value = verdict_named(stored.get<std::string>()).value();
    } else if constexpr (std::is_same_v<T, Agreement>) {
      value = agreement_named(stored.get<std::string>()).value();
    } else if constexpr (requires { value.has_value(); }) {
      decode(stored, value.emplace(), key);
    } else if constexpr (std::is_constructible_v<StoredJson, T>) {
      value = stored.get<T>();
      const bool is_count = std::is_unsigned_v<T> && !std::is_same_v<T, bool>;
      if (is_count && (!stored.is_number_unsigned() || StoredJson(value) != stored))
        throw WrongType{key};
    } else if constexpr (std::ranges::range<T>) {
      for (const StoredJson& item : stored.get_ref<const StoredJson::array_t&>())
        decode(item, value.emplace_back(), key);
    } else {
      FieldReader inner{stored, is_diff};
      json::fields(inner, value);
    }
  }
};

template <class T>
T stored_field(const StoredJson& object, const char* key) {
  T value{};
  FieldReader{object}(key, value);
  return value;
}

// The fields for which no default will do.
void check_required_fields(const StoredJson& json) {
  const auto text = stored_field<std::string>;
  for (const auto& [key, what] : {std::pair("results", "result"), std::pair("findings", "finding"),
                                  std::pair("fixed", "fixed finding")}) {
    size_t position = 0;
    for (const StoredJson& item : stored_field<StoredJson::array_t>(json, key)) {
      ++position;
      if (verdict_named(text(item, "verdict")) && !text(item, "backend").empty()) continue;
      bad_report(fmt::format("lacks a backend or a known verdict in {} {}", what, position));
    }
  }
  for (const StoredJson& whole : stored_field<StoredJson::array_t>(json, "comparisons")) {
    if (agreement_named(text(whole, "outputs"))) continue;
    bad_report("has a comparison that does not say whether the outputs agree");
  }
}

Report decoded(const StoredJson& json) {
  Report report{.suite = 0};
  try {
    FieldReader reader{json};
    json::fields(reader, report);
  } catch (const Error& error) {
    bad_report(fmt::format("cannot be read: {}", error.message()));
  }
  for (size_t i = 0; i < report.results.size(); ++i) {
    // A result need not have a "type", since a case's id has it in second place.
    if (json["results"][i].contains("type")) continue;
    const std::string& id = report.results[i].case_id;
    const size_t start = id.find('/') + 1;
    report.results[i].type = id.substr(start, id.find('/', start) - start);
  }
  // A report without this field has the note in these words, which are part of its format.
  for (const std::string& note : report.notes) {
    if (!json.contains("baseline_note") &&
        (note.starts_with("Findings in the baseline") || note.starts_with("Against the baseline")))
      report.baseline_note = note;
  }
  return report;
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
  check_required_fields(json);
  Report report = decoded(json);
  if (report.command != "conform" && report.command != "diff")
    bad_report("is of a command other than conform and diff");
  if (report.shard && (report.shard->index < 1 || report.shard->index > report.shard->count)) {
    bad_report("names a shard that cannot be");
  }
  check_limit(report.subjects.size(), most_subjects, "subjects");
  check_limit(report.comparisons.size(), most_subjects, "comparisons");
  std::set<std::string> names;
  for (const SubjectInfo& subject : report.subjects) {
    if (!names.insert(subject.name).second) bad_report("lists a subject twice");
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
  } catch (const WrongType& wrong) {
    bad_report(printable(fmt::format("{} has a field \"{}\" of the wrong type", label, wrong.key)));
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
