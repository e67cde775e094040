#include "conformance/reports/faults.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

std::string stored_detail(const StoredCause& cause, const char* path) {
  if (cause.details.empty()) return "";
  const nlohmann::json details = nlohmann::json::parse(cause.details, nullptr, false);
  const nlohmann::json::json_pointer place(path);
  return details.contains(place) && details[place].is_string() ? details[place].get<std::string>()
                                                               : "";
}

// Equal for one finding in two subjects.
std::string finding_key(const Finding& f) {
  return fmt::format("{} {} {} {} {}", verdict_name(f.verdict), shown_op(f), f.cause.id(),
                     variant_of(f.cause), f.nodes);
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

}  // namespace

std::string variant_of(const Cause& cause) {
  if (cause.stored) return stored_detail(*cause.stored, "/variant");
  if (!cause.key.empty()) return cause.key;
  // The arguments of these describe one case, as a wrong shape does.
  if (!cause.entry || cause.has(names_no_mechanism) ||
      find_direct_cause(cause.entry->key) != nullptr)
    return "";
  return without_numbers(cause.arguments[0]);
}

std::string pass_of(const Cause& cause) {
  if (cause.stored) return stored_detail(*cause.stored, "/conditions/pass/name");
  return cause.conditions.pass ? cause.conditions.pass->name : "";
}

std::string onnx_op_in(const std::string& case_id) {
  if (!case_id.starts_with("onnx/")) return "";
  const std::string rest = case_id.substr(case_id.find('/', 5) + 1);
  const std::string op = rest.substr(0, rest.find_first_of("-/"));
  return op.substr(op.rfind('.') + 1);
}

std::string fault_key(const Finding& f) {
  const std::string pass = pass_of(f.cause);
  const std::string variant = variant_of(f.cause);
  if (f.verdict == Verdict::error && f.cause.id().empty())
    return "error " + (variant.empty() ? without_numbers(cause_text(f.cause)) : variant);
  const bool is_symptom = f.cause.id().empty() || f.cause.has(names_no_mechanism) ||
                          f.cause.is("wrong-shape") || f.cause.is("several");
  if (!is_symptom) return fmt::format("cause {} {} {}", f.cause.id(), variant, pass);
  return fmt::format("{} in {}", verdict_name(f.verdict), pass.empty() ? shown_op(f) : pass);
}

std::vector<FindingGroup> grouped(const std::vector<Finding>& findings,
                                  const std::function<std::string(const Finding&)>& key_of) {
  std::vector<FindingGroup> groups;
  std::map<std::string, size_t> places;
  for (const Finding& finding : findings) {
    const auto [place, is_new] = places.emplace(key_of(finding), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&finding);
  }
  return groups;
}

std::vector<std::string> backends_of(const FindingGroup& group) {
  std::vector<std::string> backends;
  for (const Finding* finding : group) add_once(backends, finding->backend);
  return backends;
}

std::vector<std::string> ops_of(const FindingGroup& group) {
  std::vector<std::string> ops;
  for (const Finding* finding : group) add_once(ops, shown_op(*finding));
  return ops;
}

std::vector<std::string> types_of(const FindingGroup& group) {
  std::vector<std::string> types;
  for (const Finding* finding : group) {
    for (const std::string& type : finding->types) add_once(types, type);
  }
  return types;
}

Versions::Versions(const Report& report) : report_(report) {
  for (const Finding& finding : report.findings)
    owners_[finding_key(finding)].insert(finding.backend);
  // Two builds or two runner files may have any names, but then share most of their findings.
  const size_t shared =
      std::ranges::count_if(owners_, [](const auto& entry) { return entry.second.size() > 1; });
  are_all_one_runtime_ = !report.conversion && report.subjects.size() == 2 && shared > 0 &&
                         3 * shared >= owners_.size();
  for (const SubjectInfo& subject : report.subjects)
    versions_[runtime_of(subject.name)].push_back(subject.name);
}

// "onnxruntime" for "onnxruntime:level=basic". A path is a runtime of its own.
std::string Versions::runtime_of(const std::string& subject) const {
  return are_all_one_runtime_ ? "" : subject.substr(0, subject.find_first_of(":@[( "));
}

std::vector<std::string> Versions::lacking(const Finding& finding) const {
  const auto versions = versions_.find(runtime_of(finding.backend));
  if (versions == versions_.end() || versions->second.size() < 2) return {};
  const std::set<std::string>& owners = owners_.at(finding_key(finding));
  std::vector<std::string> others = versions->second;
  std::erase_if(others, [&](const std::string& name) { return owners.contains(name); });
  return others;
}

std::vector<std::string> Versions::summary() const {
  std::vector<std::string> sentences;
  for (const auto& [runtime, names] : versions_) {
    if (names.size() < 2) continue;
    size_t shared = 0;
    size_t total = 0;
    std::map<std::string, size_t> own;
    for (const auto& [key, owners] : owners_) {
      std::vector<std::string> having = names;
      std::erase_if(having, [&](const std::string& name) { return !owners.contains(name); });
      total += having.empty() ? 0 : 1;
      shared += having.size() == names.size() ? 1 : 0;
      if (having.size() == 1) ++own[having[0]];
    }
    if (total == 0) continue;
    std::vector<std::string> parts;
    for (const std::string& name : names)
      parts.push_back(fmt::format("{} only in {}", own[name], name));
    sentences.push_back(fmt::format("Findings: {}, {} in {}.", fmt::join(parts, ", "), shared,
                                    names.size() == 2 ? "both" : "all of them"));
  }
  return sentences;
}

std::vector<FindingGroup> Versions::alike_findings() const {
  return grouped(report_.findings, [&](const Finding& f) {
    return fmt::format("{} {} {} {} {} {} {} {}", f.cause.id(), runtime_of(f.backend),
                       verdict_name(f.verdict), harm_name(harm_of(f)), f.in_baseline, lacking(f),
                       f.nodes, fault_key(f));
  });
}

}  // namespace samewise::conformance
