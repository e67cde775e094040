// The fields of a JSON report, listed once for the writer and the reader. docs/reports.md describes
// them.
//
// `io(key, value)` writes or reads one field. A value that JSON holds in another form is converted,
// passed and converted back, so the writer works on a copy of the report.
#pragma once

#include <nlohmann/json.hpp>

#include "conformance/reports/baseline.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/writers.hpp"

namespace samewise::conformance::json {

using Json = nlohmann::ordered_json;

// What the writer does with "", false, 0 and the like. The reader leaves a missing value as it is.
enum class IfEmpty { write, null, omit };
using enum IfEmpty;

// The object of a finding's "inputs", "expected" and "actual".
Json tensors_of(const Finding& finding);

inline StoredCause stored_form(const Cause& cause) {
  return {std::string(cause.id()), cause_text(cause), details_json(cause)};
}

inline Cause cause_from(const StoredCause& stored) {
  if (stored.id.empty() && stored.text.empty()) return {};
  return {.entry = find_cause(stored.id), .stored = stored};
}

void fields(auto& io, StoredCause& cause) {
  io("id", cause.id);
  io("text", cause.text);
}

// A result whose cause has no id has a "reason" in its place.
void cause_fields(auto& io, Cause& cause, bool may_be_reason) {
  StoredCause stored = stored_form(cause);
  const bool is_reason = may_be_reason && stored.id.empty();
  if (is_reason) io("reason", stored.text, omit);
  if (!is_reason || io.reads) io("cause", stored);
  Json details = stored.details.empty() ? Json() : Json::parse(stored.details);
  io("details", details, omit);
  stored.details = details.is_object() && !details.empty() ? details.dump() : "";
  cause = cause_from(stored);
}

// A name from a later release counts as no measure.
void harm_field(auto& io, auto& failure) {
  std::string name(harm_name(harm_of(failure)));
  io("harm", name);
  failure.harm = harm_named(name).value_or(Harm::unmeasured);
}

void fields(auto& io, Result& r) {
  io("backend", r.backend);
  io("case", r.case_id);
  io("op", r.op, null);
  io("onnx_op", r.onnx_op, omit);
  io("type", r.type, null);
  io("verdict", r.verdict);
  cause_fields(io, r.cause, true);
  std::optional<double> worst = std::isfinite(r.worst) ? r.worst : 0;
  io("error_over_bound", worst, omit);
  r.worst = worst.value_or(0);
  io("relative_error", r.relative, omit);
  if (!io.is_diff && fails(r.verdict, true)) harm_field(io, r);
  if (io.is_diff) io("nodes", r.nodes);
  io("in_baseline", r.in_baseline, omit);
}

void fields(auto& io, Finding& f) {
  io("backend", f.backend);
  io("verdict", f.verdict);
  io("op", f.op, null);
  io("onnx_op", f.onnx_op, omit);
  io("types", f.types);
  if (!io.is_diff) harm_field(io, f);
  io("relative_error", f.relative, omit);
  cause_fields(io, f.cause, false);
  io("cases", f.case_ids);
  io("example", f.example);
  Json tensors = f.stored_tensors.empty() ? tensors_of(f) : Json::parse(f.stored_tensors);
  for (const char* key : {"inputs", "expected", "actual"})
    io(key, tensors[key].get_ref<Json::array_t&>());
  f.stored_tensors = tensors.dump();
  io("repro", f.repro_command, null);
  io("repro_file", f.repro_file, null);
  if (io.reads || f.is_confirmed) io("confirmed", f.is_confirmed);
  io("in_baseline", f.in_baseline, omit);
  if (!io.is_diff) return;
  Effect effect = f.effect.value_or(Effect{.changes_answer = false});
  if (f.effect) effect.stored_text = effect_text(effect);
  io("nodes", f.nodes);
  io("original_nodes", f.original_nodes, omit);
  io("module", f.module, null);
  io("source_line", f.source_line, null);
  io("effect", effect.relative);
  // Null is an infinite one, so only a missing field says that there is none.
  double rms = effect.rms.value_or(-1);
  if (io.reads || effect.rms) io("effect_rms", rms);
  effect.rms = rms < 0 ? std::nullopt : std::optional(rms);
  io("changes_answer", effect.changes_answer);
  io("effect_text", effect.stored_text, null);
  effect.stored_text = effect.stored_text.value_or("");
  f.effect = effect;
}

void fields(auto& io, Comparison& whole) {
  std::string text = cause_text(whole.outcome);
  auto fault = whole.fault.empty() ? std::nullopt : std::optional(stored_form(whole.fault));
  io("backend", whole.backend);
  io("outputs", whole.agreement);
  if (whole.agreement != Agreement::agree && whole.agreement != Agreement::differ)
    whole.error = HUGE_VAL;
  io("error", whole.error);
  io("text", text);
  io("fault", fault);
  io("nodes", whole.nodes);
  io("own_nodes", whole.own_nodes);
  io("in_baseline", whole.in_baseline, omit);
  whole.outcome = cause_from({.text = text});
  whole.fault = cause_from(fault.value_or(StoredCause()));
}

void fields(auto& io, Overflow& overflow) {
  io("node", overflow.node);
  io("op", overflow.op);
  io("type", overflow.type);
  io("value", overflow.value);
  io("in_baseline", overflow.in_baseline, omit);
}

void fields(auto& io, RegionProfile& region) {
  io("node", region.node);
  io("op", region.op);
  io("own_error", region.own_error);
  io("accumulated_error", region.accumulated_error);
  io("largest", region.largest);
  io("typical", region.typical);
  io("type", region.type);
  io("type_largest", region.type_largest);
  io("type_smallest", region.type_smallest);
}

void fields(auto& io, Repair& repair) {
  io("path", repair.path);
  io("written", repair.is_written);
  io("obstacle", repair.obstacle, null);
  io("regions", repair.regions);
  io("nodes", repair.nodes);
  io("bytes_before", repair.bytes_before);
  io("bytes_after", repair.bytes_after);
  io("narrow_bytes_after", repair.narrow_bytes_after);
  io("error", repair.error);
  io("cosine", repair.cosine);
}

// Its regions are at the top level, where each gets a line.
void fields(auto& io, Conversion& conversion) {
  io("converted", conversion.converted);
  io("cosine", conversion.cosine);
  io("repair", conversion.repair);
}

void fields(auto& io, Shard& shard) {
  io("index", shard.index);
  io("count", shard.count);
  io("default_subjects", shard.has_default_subjects);
}

void fields(auto& io, SubjectInfo& subject) {
  io("name", subject.name);
  io("version", subject.version);
  io("device", subject.device);
}

void fields(auto& io, Report& report) {
  io("command", report.command);
  io.is_diff = report.command == "diff";
  std::string level(io.is_diff ? "" : level_name(report.level));
  std::vector<std::string> allow = allow_names(report.allow);
  io("suite_version", report.suite);
  io("level", level, null);
  io("seed", report.seed);
  io("shard", report.shard);
  io("allow", allow);
  io("strict", report.strict);
  io("selection", report.selection, null);
  io("ops", report.ops, omit);
  io("case", report.case_id, omit);
  io("interrupted", report.interrupted);
  if (!level.empty()) report.level = level_named(level);
  for (const std::string& mode : allow) report.allow |= allow_named(mode);
  if (io.is_diff) {
    std::vector<std::string> summary = summary_lines(report);
    io("model", report.model);
    io("amplified_at", report.amplified_at);
    io("first_non_finite", report.first_non_finite);
    if (!io.reads) io("summary", summary);
    io("tolerance", report.tolerance);
    io("only_outputs_decide", report.only_outputs_decide);
    io("overflow", report.overflow);
    io("samples", report.samples);
    io("worst_sample", report.worst_sample, null);
    io("conversion", report.conversion);
    io("comparisons", report.comparisons);
  }
  io("notes", report.notes);
  io("baseline_note", report.baseline_note, null);
  if (!io.reads && !report.baseline_note.empty()) {
    const auto known = std::ranges::count(report.findings, true, &Finding::in_baseline);
    Json counts = {{"new", std::ranges::count_if(report.findings, is_new)},
                   {"fixed", report.fixed.size()},
                   {"known", known}};
    io("baseline", counts);
  }
  io("fixed", report.fixed, report.baseline_note.empty() ? omit : write);
  io("subjects", report.subjects);
  io("findings", report.findings);
  io("results", report.results);
  if (report.conversion) io("regions", report.conversion->regions);
}

}  // namespace samewise::conformance::json
