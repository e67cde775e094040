// Which findings are one fault.
#pragma once

#include <map>
#include <set>

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// What tells two faults with one cause id apart, such as the attribute that is ignored. It does not
// depend on a case's values. Mostly empty.
std::string variant_of(const Cause& cause);

// The name of the pass that is at fault, or "".
std::string pass_of(const Cause& cause);

// "Slice" for the case "onnx/f32/Slice-13/base", and "" for a case of another family.
std::string onnx_op_in(const std::string& case_id);

// Equal for those findings of a subject that one change to it would probably mend: one mechanism or
// one message over any ops, or else the symptoms of one pass or one op.
std::string fault_key(const Finding& finding);

using FindingGroup = std::vector<const Finding*>;

// The findings with equal keys, in the order of each group's first.
std::vector<FindingGroup> grouped(const std::vector<Finding>& findings,
                                  const std::function<std::string(const Finding&)>& key_of);

// Each of a group's values once, in the order of its findings.
std::vector<std::string> backends_of(const FindingGroup& group);
std::vector<std::string> ops_of(const FindingGroup& group);
std::vector<std::string> types_of(const FindingGroup& group);

// The subjects of a report that are versions, builds or settings of one runtime.
class Versions {
 public:
  explicit Versions(const Report& report);

  // The other versions that do not have this finding.
  std::vector<std::string> lacking(const Finding& finding) const;
  // For each runtime with several versions, a sentence that counts the findings that they share.
  std::vector<std::string> summary() const;
  // The report's findings, with those together that one entry can stand for.
  std::vector<FindingGroup> alike_findings() const;

 private:
  std::string runtime_of(const std::string& subject) const;

  const Report& report_;
  bool are_all_one_runtime_ = false;
  std::map<std::string, std::vector<std::string>> versions_;  // By runtime.
  std::map<std::string, std::set<std::string>> owners_;       // By op and cause.
};

}  // namespace samewise::conformance
