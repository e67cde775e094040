// All that a run of `conform` or `diff` found. The writers in reports/ only read this.
#pragma once

#include "conformance/reports/conversion.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// Grows when cases are added or bounds change.
constexpr int suite_version = 2;

enum class Level { quick, full, exhaustive };
std::string_view level_name(Level level);
// Throws for another name.
Level level_named(std::string_view name);

// One of `count` shares of the cases. `index` counts from 1.
struct Shard {
  uint32_t index = 1;
  uint32_t count = 1;
  bool has_default_subjects = false;  // Nobody named them, so a merge drops the idle ones.
};

// In `conform`: what a failure would cost a user, from the least to the most.
enum class Harm {
  open,
  zero_sign,
  small,       // An error of less than 1%.
  error,       // The subject refuses loudly.
  special,     // A large error that needs special values or a rare type.
  unmeasured,  // Drift in `diff`, or in a report that has no such field.
  severe       // A large error on ordinary data; a crash, a hang or a breach of the contract.
};
std::string_view harm_name(Harm harm);
std::optional<Harm> harm_named(std::string_view name);

struct Result {
  std::string backend;
  std::string case_id;
  std::string op;    // Empty for several nodes.
  std::string type;  // "f32".
  Verdict verdict = Verdict::exact;
  Cause cause = {};  // Empty for a pass. For `declined`, the reason.
  double worst = 0;  // As in Judgement.
  // In `diff`: the model's nodes that were judged together; none for the whole model.
  std::vector<std::string> nodes = {};
  bool in_baseline = false;      // An earlier report had it, so it does not fail the run.
  double relative = 0;           // If it failed: as in NodeError, or in `conform` as in Damage.
  std::string onnx_op = {};      // If it failed: as in its finding.
  Harm harm = Harm::unmeasured;  // If it failed.
};

// One point of a function's error against its input.
struct ErrorSample {
  double input;
  double ulps;        // Signed. Infinite where a number and a NaN or an infinity were mixed up.
  double bound_ulps;  // What is allowed at this input.
};

// The failing cases of one backend and op that have one verdict and cause.
struct Finding {
  std::string backend;
  Verdict verdict = Verdict::drift;
  std::string op;  // Empty for several nodes.
  std::vector<std::string> types = {};
  Cause cause = {};
  std::vector<std::string> case_ids = {};  // The first is the one that was shrunk.

  // If the subject or the user knows the nodes by ONNX's names: "Where", or "Relu +
  // QuantizeLinear".
  std::string onnx_op = {};

  std::string example = {};  // "round(2.5) gave 3, expected 2".
  Case smallest = {};        // The smallest input found that shows it.
  Tensors expected = {};     // The reference's outputs for `smallest`.
  Tensors actual = {};       // The subject's; none if it gave none.
  std::string repro_command = {};
  std::string repro_file = {};            // A path, if a repro was written.
  std::vector<ErrorSample> samples = {};  // For a function of one operand; sorted by input.

  // In `diff`: the model's nodes, and the largest effect of one of them, if it was measured.
  std::vector<std::string> nodes = {};
  std::optional<Effect> effect = {};
  // Of a conversion: what the original has in place of those nodes.
  std::vector<std::string> original_nodes = {};
  // If the model's metadata says where the first node came from: "encoder.layer.3.mlp", and
  // "model.py:42: y = self.fc(x)".
  std::string module = {};
  std::string source_line = {};

  bool in_baseline = false;  // All of its results are.

  // In `conform`: those of its most harmful result.
  Harm harm = Harm::unmeasured;
  double relative = 0;
  // Whether its repro's script showed it without Samewise, if that was tried.
  std::optional<bool> is_confirmed = {};

  // One that was read from a file has no case or tensors, but the JSON object of their fields.
  std::string stored_tensors = {};

  // In `diff`: the cause and the example with the user's own numbers. Only the terminal shows them.
  std::optional<Cause> private_cause = {};
  std::string private_example = {};
  bool is_withheld = false;  // Only the user's data shows it, so it has no case or tensors.

  double effect_size() const { return effect ? effect->relative : 0; }
  bool changes_answer() const { return effect && effect->changes_answer; }
};

// Of a result or a finding. A crash, a hang or an error has no cause id, and goes by its verdict.
std::string_view id_or_verdict(const auto& failure) {
  return failure.cause.id().empty() ? verdict_name(failure.verdict) : failure.cause.id();
}

// Of a result that failed, or a finding. Only the harm of drift has to be measured.
Harm harm_of(const auto& failure) {
  if (failure.verdict == Verdict::drift) return failure.harm;
  if (failure.verdict == Verdict::open) return Harm::open;
  return failure.verdict == Verdict::error ? Harm::error : Harm::severe;
}

// The order of findings in `diff`: failures before `open` findings; then those that change
// the answer; then by their effect.
bool matters_more(const Finding& a, const Finding& b);

// In `diff`: the error at one of the model's nodes.
struct NodeError {
  std::string backend;
  std::string node;
  std::string op;
  double worst = 0;     // As in Judgement, for the node alone on the reference's inputs.
  double relative = 0;  // Its largest error, over the result's largest magnitude.
  bool failed = false;
};

// From the best to the worst.
enum class Agreement { agree, not_compared, differ, no_outputs };
std::string_view agreement_name(Agreement agreement);
std::optional<Agreement> agreement_named(std::string_view name);

// In `diff`: one subject's run of the whole model, against the reference's.
struct Comparison {
  std::string backend;
  Agreement agreement = Agreement::agree;
  double error = 0;    // The largest of any output, over that output's largest magnitude.
  Cause outcome = {};  // The effect on the outputs, or why there is none to measure.
  Cause fault = {};    // Its id is "backend", "model" or "unknown"; empty if there is none.
  // The nodes that compute something, and those of them in which the subject had a part.
  uint32_t nodes = 0;
  uint32_t own_nodes = 0;
  bool in_baseline = false;

  bool fails() const { return agreement >= Agreement::differ && !in_baseline; }
};

// In `diff`: a result that the model's own type cannot hold, and that changes the outputs.
struct Overflow {
  std::string node;
  std::string op;    // As ONNX names it.
  std::string type;  // "f16".
  double value = 0;  // To three digits. Infinite if f64 cannot hold it either.
  bool in_baseline = false;
};

struct Report {
  std::string command = "conform";  // Or "diff".
  Level level = Level::quick;
  uint64_t seed = 0;
  sw_allow allow = 0;
  bool strict = false;
  uint16_t suite = suite_version;
  std::optional<Shard> shard;
  std::string selection;         // A digest of the cases of all shards.
  std::vector<std::string> ops;  // As in Selection.
  std::string case_id;
  bool interrupted = false;
  std::vector<SubjectInfo> subjects;
  std::vector<Result> results;
  std::vector<Finding> findings;   // The one that matters most comes first.
  std::vector<std::string> notes;  // Whole sentences, shown after the findings.
  std::string baseline_note;       // That one of them which a baseline added.
  std::vector<Finding> fixed;      // A baseline's findings that pass now, with the cases that do.

  // In `diff`.
  std::string model;
  std::optional<std::string> amplified_at;
  std::optional<std::string> first_non_finite;  // The first node that makes a NaN or an infinity.
  std::vector<NodeError> node_errors;           // In the model's order.
  double tolerance = 0;
  bool only_outputs_decide = false;  // The user gave the tolerance.
  std::vector<Comparison> comparisons;
  std::optional<Overflow> overflow;
  uint32_t samples = 1;      // The sets of inputs that were run,
  std::string worst_sample;  // and the label of the one that the comparisons are of, if several.
  std::optional<Conversion> conversion;  // If `model` was held against a converted one.

  // Null in `conform`, and if the run was cut short.
  const Comparison* comparison_of(const std::string& backend) const;
  bool is_failed_by(const Result& result) const;
  bool is_failed_by_overflow() const {
    return overflow && !overflow->in_baseline && !only_outputs_decide;
  }
  // 1 if a result fails, outputs differ or the model overflows; else 2 if a subject computed
  // nothing or could not be compared, or the run was cut short; else 0.
  int exit_status() const;
  // The subjects that declined every case, or were given none. Of one shard, that says nothing.
  std::vector<std::string> idle_subjects() const;
  // Leaves those out, with a note, unless that is all of them. A partial backend that nobody asked
  // for may well have no part in a model, or in the chosen cases.
  void drop_idle_subjects();
};

// "tf32", "bf16", "transforms", "nondeterministic": those that are set.
std::vector<std::string> allow_names(sw_allow allow);
// Throws for another name.
sw_allow allow_named(std::string_view name);

}  // namespace samewise::conformance
