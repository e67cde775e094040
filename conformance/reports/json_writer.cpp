#include "conformance/reports/json.hpp"

#include <nlohmann/json.hpp>

#include "conformance/judge/numbers.hpp"
#include "conformance/reports/summary.hpp"

namespace samewise::conformance {
namespace {

using Json = nlohmann::ordered_json;

// More would make a report that nobody can open.
constexpr int64_t most_listed_elements = 256;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json or_null(double number) { return std::isfinite(number) ? Json(number) : Json(); }

// JSON has no NaN or infinity, and readers round 64-bit integers, so elements are texts.
Json tensor_json(const Tensor& tensor) {
  Json json = {{"type", dtype_name(tensor.dtype())}, {"shape", tensor.shape()}};
  if (!tensor.is_plain()) json["strides"] = tensor.strides();
  if (tensor.count() > most_listed_elements) return json;
  const Tensor plain = tensor.plain();
  Json& elements = json["elements"] = Json::array();
  for (int64_t i = 0; i < plain.count(); ++i) elements.push_back(element_text(plain, i));
  return json;
}

Json tensors_json(const Tensors& tensors) {
  Json list = Json::array();
  for (const Tensor& tensor : tensors) list.push_back(tensor_json(tensor));
  return list;
}

Json cause_json(const Cause& cause) { return {{"id", cause.id}, {"text", cause.text}}; }

Json result_json(const Result& result, bool is_diff) {
  Json json = {{"backend", result.backend},
               {"case", result.case_id},
               {"op", or_null(result.op)},
               {"type", or_null(result.type)},
               {"verdict", verdict_name(result.verdict)}};
  if (!result.cause.id.empty()) {
    json["cause"] = cause_json(result.cause);
  } else if (!result.cause.text.empty()) {
    json["reason"] = result.cause.text;
  }
  if (result.worst > 0 && std::isfinite(result.worst)) json["error_over_bound"] = result.worst;
  if (result.relative > 0) json["relative_error"] = or_null(result.relative);
  if (is_diff) json["nodes"] = result.nodes;
  if (result.in_baseline) json["in_baseline"] = true;
  return json;
}

Json finding_json(const Finding& finding, bool is_diff) {
  Tensors inputs;
  for (const Source& source : finding.smallest.sources) inputs.push_back(source.tensor);
  Json json = {{"backend", finding.backend},
               {"verdict", verdict_name(finding.verdict)},
               {"op", or_null(finding.op)},
               {"types", finding.types},
               {"cause", cause_json(finding.cause)},
               {"cases", finding.case_ids},
               {"example", finding.example},
               {"inputs", tensors_json(inputs)},
               {"expected", tensors_json(finding.expected)},
               {"actual", tensors_json(finding.actual)},
               {"repro", or_null(finding.repro_command)},
               {"repro_file", or_null(finding.repro_file)}};
  if (!finding.stored_tensors.empty()) json.update(Json::parse(finding.stored_tensors));
  if (finding.in_baseline) json["in_baseline"] = true;
  if (is_diff) {
    json["nodes"] = finding.nodes;
    json["effect"] = finding.effect ? Json(*finding.effect) : Json();
    json["changes_answer"] = finding.changes_answer;
    json["effect_text"] = or_null(finding.effect_text);
  }
  return json;
}

Json comparison_json(const Comparison& whole) {
  const bool has_error =
      whole.agreement == Agreement::agree || whole.agreement == Agreement::differ;
  Json json = {{"backend", whole.backend},
               {"outputs", agreement_name(whole.agreement)},
               {"error", has_error ? or_null(whole.error) : Json()},
               {"text", whole.text},
               {"fault", whole.fault.empty() ? Json() : cause_json(whole.fault)},
               {"nodes", whole.nodes},
               {"own_nodes", whole.own_nodes}};
  if (whole.in_baseline) json["in_baseline"] = true;
  return json;
}

Json overflow_json(const Overflow& overflow) {
  Json json = {{"node", overflow.node},
               {"op", overflow.op},
               {"type", overflow.type},
               {"value", or_null(overflow.value)}};
  if (overflow.in_baseline) json["in_baseline"] = true;
  return json;
}

// A subject's text may be any bytes.
std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string json_report(const Report& report) {
  const bool is_diff = report.command == "diff";
  Json json = {{"format", "samewise-report"},
               {"version", 1},
               {"command", report.command},
               {"suite_version", report.suite},
               {"level", is_diff ? Json() : Json(level_name(report.level))},
               {"seed", report.seed},
               {"shard", nullptr},
               {"allow", allow_names(report.allow)},
               {"strict", report.strict},
               {"selection", or_null(report.selection)},
               {"interrupted", report.interrupted}};
  if (report.shard) {
    json["shard"] = {{"index", report.shard->index},
                     {"count", report.shard->count},
                     {"default_subjects", report.shard->has_default_subjects}};
  }
  if (is_diff) {
    json["model"] = report.model;
    json["amplified_at"] = report.amplified_at ? Json(*report.amplified_at) : Json();
    json["first_non_finite"] = report.first_non_finite ? Json(*report.first_non_finite) : Json();
    json["summary"] = summary_lines(report);
    json["tolerance"] = report.tolerance;
    json["only_outputs_decide"] = report.only_outputs_decide;
    json["overflow"] = report.overflow ? overflow_json(*report.overflow) : Json();
    Json& comparisons = json["comparisons"] = Json::array();
    for (const Comparison& whole : report.comparisons)
      comparisons.push_back(comparison_json(whole));
  }
  json["notes"] = report.notes;
  for (const char* list : {"subjects", "findings", "results"}) json[list] = Json::array();
  for (const SubjectInfo& s : report.subjects) {
    json["subjects"].push_back({{"name", s.name}, {"version", s.version}, {"device", s.device}});
  }
  for (const Finding& f : report.findings) json["findings"].push_back(finding_json(f, is_diff));
  for (const Result& r : report.results) json["results"].push_back(result_json(r, is_diff));

  // One line for each subject, finding and result, so that grep and diff work on a report.
  std::string text;
  for (const auto& [key, value] : json.items()) {
    text += (text.empty() ? "{\n  " : ",\n  ") + dumped(key) + ": ";
    if (!value.is_array() || value.empty() || !value[0].is_object()) {
      text += dumped(value);
      continue;
    }
    for (const Json& item : value)
      text += (text.back() == ' ' ? "[\n    " : ",\n    ") + dumped(item);
    text += "\n  ]";
  }
  return text + "\n}\n";
}

}  // namespace samewise::conformance
