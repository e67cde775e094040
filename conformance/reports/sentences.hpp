// Puts findings into words. Nothing outside reports/ words a sentence, but for each cause's own in
// the registry, and nothing reads one.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// "rounds ties away from zero; half to even was asked; only with a scalar operand".
std::string cause_text(const Cause& cause);

// "changes the output "logits" by 0.03 of its largest value".
std::string effect_text(const Effect& effect);

// That sentence on one line, in two parts: what happens; and "in the pass ...", or "". A long
// message must not push the pass out of sight.
std::pair<std::string, std::string> cause_and_pass(const Cause& cause);

// With "#" for each number.
std::string without_numbers(const std::string& message);

// The name that a reader knows the op of a result or a finding by.
std::string shown_op(const auto& failure) {
  return !failure.onnx_op.empty() ? failure.onnx_op
         : failure.op.empty()     ? "several nodes"
                                  : failure.op;
}

// "Severe: wrong results on ordinary data, crashes and hangs", and "severe".
std::string_view harm_title(Harm harm);
std::string_view harm_word(Harm harm);

// Whose names an example uses for ops and attributes. A case with an ONNX model always has ONNX's.
enum class Spelling { own, onnx };

// "round(2.5) gave 3, expected 2", for a case that did not pass.
std::string example_text(const Judge& judge, const Case& c, const Expectation& expectation,
                         const Outcome& outcome, Spelling spelling = Spelling::own);

// "half_to_even" or "[1, 2]". A float has at most these significant digits.
std::string attribute_text(const Node& node, const Attribute& attribute, int digits);

// At most this many items, of which the last may be "and 3 more".
std::string shortened(std::vector<std::string> list, size_t most, std::string_view separator = " ");

// "at node "a" and 2 more".
std::string place_text(const std::vector<std::string>& nodes);

Cause overflow_cause(const Overflow& overflow);

// The two lines of `diff`: whether the outputs agree, and whose fault it is if not. None for
// `conform`, or if no subject was judged to the end.
std::vector<std::string> summary_lines(const Report& report);

// Runs the finding again. `flags` follow the backend.
std::string repro_command(const Report& report, const SubjectInfo& subject, const Finding& finding,
                          std::string_view command, std::string_view flags = {});

// The formats of Report::notes.
namespace note {
using Format = std::string_view;
inline constexpr Format unavailable = "{} is not judged, since it is unavailable: {}";
inline constexpr Format declined_all = "{} is not judged, since it declined every case.";
inline constexpr Format interrupted = "The run was interrupted: these are only the results so far.";
inline constexpr Format cases_skipped = "{} kept {} on {}, so {} more of its cases were not run.";
inline constexpr Format unimported =
    "These cannot be imported, so they are not judged, and their results are the runner's: {}.";
inline constexpr Format padding_ignored = "On {}, the rows that only pad a batch are not compared.";
inline constexpr Format other_sizes =
    "The outputs agree at the sizes asked for. These results are for others that the model allows: "
    "{}.";
inline constexpr Format later_call =
    "On {}, the outputs are those of a second call on one prepared model, since they differ from "
    "the first call's.";
inline constexpr Format amplifies =
    "On {}, the model amplifies allowed rounding at {}{}. That is no fault of the backend.";
inline constexpr Format search_stopped =
    "On {}, the search stopped at {} of the subgraphs that differ.";
inline constexpr Format non_finite = "The first NaN or infinity is made by {}, on {}.";
inline constexpr Format non_finite_output =
    "The first NaN or infinity that reaches an output is made by {}, on {}.";
inline constexpr Format non_finite_unused =
    "The first NaN or infinity, which reaches no output, is made by {}, on {}.";
}  // namespace note

}  // namespace samewise::conformance
