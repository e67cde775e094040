// What the reports say of a converted model.
#pragma once

#include "conformance/reports/writers.hpp"

namespace samewise::conformance {

// Of a result, a finding or a comparison.
template <class Record>
bool is_of_conversion(const Record& record) {
  return record.backend == conversion_subject;
}

// The subjects but the conversion.
std::vector<SubjectInfo> backend_subjects(const Report& report);
// The report with only the backends' subjects, results and findings. Its comparisons stay.
Report without_conversion(Report report);

// False for one model, and if the run was cut short before the verdict.
bool is_conversion_judged(const Report& report);

// The result of the first output that the conversion could not be compared in, or null.
const Result* uncompared_output(const Report& report);

// Null unless a repair was asked for, and its file was not written.
const Repair* failed_repair(const Report& report);

// "0.952" or "0.999998": only 1 reads as 1.
std::string cosine_text(double cosine);

// The finding's Effect::rms, or "-" if that was not measured.
std::string rms_text(const Finding& finding);

// The effect of any finding, and for a conversion the measure that ranks it. May be empty.
std::string finding_effect_text(const Finding& finding);

// A finding that fails nothing is "ok".
std::string_view verdict_word(Verdict verdict);

// "b.onnx: 412 regions, 13 findings." The report must have a conversion.
std::string conversion_summary(const Report& report);

// What the repair did and what it cost, or why it was not written.
std::string repair_text(const Repair& repair);
// That text; else, if the conversion is at fault, how to ask for a repair; else "".
std::string repair_or_hint(const Report& report, std::string_view how_to_fix);

// The summary, as many of the conversion's findings as fit the screen, and the repair. With no
// limit of rows, each finding is in full.
Lines conversion_lines(const Report& report, const TextScreen& screen);

}  // namespace samewise::conformance
