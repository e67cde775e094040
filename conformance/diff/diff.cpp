#include "conformance/diff/diff.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <deque>
#include <samewise/onnx/opsets.hpp>

#include "conformance/diff/overflow.hpp"
#include "conformance/diff/subject_diff.hpp"
#include "conformance/driver/interruption.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

// Each node runs alone on the reference's inputs, so one fault does not spread to all that follows.
void judge_alone(SplitModel& split, size_t index, const Judge& judge,
                 std::deque<SubjectDiff>& diffs, NonFiniteTracker& non_finite,
                 OverflowFinder& overflows) {
  Submodel part = split.submodel({index});
  part.c.has_random_data = true;
  LazyExpectation expectation{judge, part.c};
  const Tensors& values = expectation.values;
  for (size_t k = 0; k < values.size(); ++k) split.record(part.outputs[k], values[k]);
  non_finite.on_reference(index, part, values);
  overflows.watch(index, part.c, values);
  for (SubjectDiff& diff : diffs) diff.judge_node(index, part, expectation);
}

Tensors ask_runners(std::span<const std::unique_ptr<Subject>> subjects,
                    const onnx::Definition& part, const Tensors& inputs) {
  Case c;
  for (const Tensor& input : inputs) c.input(input);
  c.onnx_model = onnx::serialize(part);
  std::vector<std::string> failures;
  for (const auto& subject : subjects) {
    if (!subject->info().is_runner) continue;
    const Outcome outcome = subject->run(c);
    if (outcome.ran()) return outcome.outputs;
    failures.push_back(fmt::format("{}: {}", subject->info().name, cause_text(outcome.cause)));
  }
  throw Error(SW_DECLINED, fmt::format("{}", fmt::join(failures, "; ")));
}

bool has_runner(std::span<const std::unique_ptr<Subject>> subjects) {
  return std::ranges::any_of(subjects, [](const auto& s) { return s->info().is_runner; });
}

// An index that is out of range is the input's fault, and would be blamed on a backend.
onnx::TraceOptions options_for(std::span<const std::unique_ptr<Subject>> subjects,
                               const onnx::Model& model) {
  if (has_runner(subjects)) {
    return {.check_indices_now = true,
            .threads = 0,
            .stand_in = [subjects](const onnx::Definition& part, const Tensors& in) {
              return ask_runners(subjects, part, in);
            }};
  }
  try {
    model.require_supported();
  } catch (const Error& error) {
    throw Error(error.status(),
                std::string(error.message()) +
                    "\nWith a runner among the backends, such as onnxruntime, the other nodes "
                    "are still judged.");
  }
  return {.check_indices_now = true, .threads = 0};
}

// A shape that depends on data can be of any size, above all on made-up inputs.
void check_sizes(const SplitModel& split) {
  const int64_t memory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const sw_node* node : split.graph().nodes()) {
    for (const sw_value* result : std::span(node->outputs, node->output_count)) {
      const Shape shape = shape_of(*result);
      const double bytes = static_cast<double>(element_count(shape)) *
                           static_cast<double>(element_size(result->dtype));
      if (bytes <= static_cast<double>(memory)) continue;
      throw Error(
          SW_OUT_OF_MEMORY,
          fmt::format("{}: on these inputs, node \"{}\" gives {} {}, which takes {:.3g} GB. "
                      "If they are made up, give real ones.",
                      split.model().label(), node->name, dtype_name(result->dtype),
                      shape_text(shape), bytes / 1e9));
    }
  }
}

// Whether a runner fails or differs on a first call with other sizes.
bool goes_wrong_on(const OtherCall& call, const SplitModel& split, const Judge& judge,
                   std::span<const std::unique_ptr<Subject>> subjects, double tolerance) {
  if (call.shapes.empty() || !split.is_small()) return false;
  const Tensors expected = judge.compute(case_of(split.model(), call.inputs));
  Case c = split.whole_case(true);
  for (size_t i = 0; i < call.inputs.size(); ++i) c.sources[i].tensor = call.inputs[i];
  return std::ranges::any_of(subjects, [&](const auto& subject) {
    if (!subject->info().is_runner) return false;
    const Outcome outcome = subject->run(c);
    return outcome.ran() ? unmasked_distance(expected, outcome.outputs) > tolerance
                         : outcome.status != Outcome::Status::declined;
  });
}

// If all is well on these inputs, it may give others on which it is not.
std::optional<Tensors> diff_on(const Judge& judge,
                               std::span<const std::unique_ptr<Subject>> subjects,
                               const onnx::Model& model, const Tensors& inputs,
                               const DiffOptions& options, Report& report,
                               const Progress& progress) {
  SplitModel split(model, inputs, options_for(subjects, model));
  check_sizes(split);
  if (std::string assumed = onnx::opset_assumption(model.definition()); !assumed.empty()) {
    report.notes.push_back(std::move(assumed));
  }
  std::vector<std::string> unimported;
  for (const auto& [node, reason] : split.unimported())
    unimported.push_back(onnx::describe(split.model().nodes()[node]));
  if (!unimported.empty())
    report.notes.push_back(fmt::format(note::unimported, shortened(unimported, 9, ", ")));
  // A runner computes what the importer folds.
  const auto is_runner = [](const auto& subject) { return subject->info().is_runner; };
  const bool judges_folded = std::ranges::all_of(subjects, is_runner) &&
                             split.unimported().empty() && !split.folded_nodes().empty();
  if (split.nodes().empty() && !judges_folded) {
    if (!split.unimported().empty()) {
      model.require_supported();
      throw Error(SW_DECLINED, model.label() + ": " + report.notes.back() + " Nothing is left.");
    }
    throw Error(
        SW_INVALID_ARGUMENT,
        model.label() + ": its outputs are inputs or constants, so there is nothing to compare");
  }
  const double usual_tolerance = default_tolerance(split, judge.allow());
  report.tolerance = options.tolerance.value_or(usual_tolerance);
  report.only_outputs_decide = options.tolerance.has_value();
  const uint64_t total = split.nodes().size() + 2 * subjects.size();
  uint64_t done = 0;
  const auto step = [&] {
    if (progress && !progress(++done, total)) throw Error(SW_CANCELLED, "cancelled");
  };

  NonFiniteTracker non_finite(split);
  OverflowFinder overflow_finder(split, judge);
  std::deque<SubjectDiff> diffs;
  std::vector<OtherCall> calls;
  try {
    for (const auto& subject : subjects) {
      diffs.emplace_back(split, judge, *subject, options, non_finite, report).run_whole();
      step();
    }
    for (const size_t index : split.nodes()) {
      try {
        judge_alone(split, index, judge, diffs, non_finite, overflow_finder);
      } catch (const Error& error) {
        if (error.status() != SW_OUT_OF_MEMORY) throw;
        throw Error(error.status(),
                    fmt::format("{}: {}: {}", model.label(),
                                onnx::describe(split.model().nodes()[index]), error.message()));
      }
      step();
    }
    const Overflows overflows = overflow_finder.find(std::min(usual_tolerance, report.tolerance));
    report.overflow = overflows.first_harmful;
    calls = other_calls(split, has_runner(subjects));
    for (SubjectDiff& diff : diffs) {
      diff.judge_subgraphs(overflows);
      diff.judge_whole_file(calls);
      diff.judge_later_calls(calls);
      diff.finish();
      step();
    }
  } catch (const Interrupted&) {
    for (SubjectDiff& diff : diffs) diff.finish_early();
    throw;
  }
  non_finite.add_to(report);
  std::ranges::stable_sort(report.findings, matters_more);
  if (report.exit_status() != 0 || options.tolerance) return std::nullopt;
  for (const OtherCall& call : calls) {
    if (goes_wrong_on(call, split, judge, subjects, report.tolerance)) return call.inputs;
  }
  return std::nullopt;
}

void diff_sample(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
                 const onnx::Model& model, const Tensors& inputs, const DiffOptions& options,
                 Report& report, const Progress& progress) {
  Report resized = report;
  const std::optional<Tensors> other =
      diff_on(judge, subjects, model, inputs, options, report, progress);
  if (!other) return;
  try {
    diff_on(judge, subjects, model, *other, options, resized, {});
  } catch (const Error& error) {
    // Such inputs may take a branch that they are not valid for.
    if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_DECLINED) throw;
    return;
  }
  // What the model itself makes of inputs that nobody gave it is of no interest.
  const auto is_at_fault = [](const Comparison& whole) { return whole.fault.is("backend"); };
  if (std::ranges::none_of(resized.comparisons, is_at_fault)) return;
  std::vector<std::string> shapes;
  for (size_t i = 0; i < other->size(); ++i)
    shapes.push_back(model.inputs()[i].name + " " + shape_text((*other)[i].shape()));
  resized.notes.insert(resized.notes.begin(),
                       fmt::format(note::other_sizes, shortened(shapes, 6, ", ")));
  report = std::move(resized);
}

auto badness(const Report& report) {
  double error = 0;
  for (const Comparison& whole : report.comparisons) error = std::max(error, whole.error);
  return std::tuple(report.exit_status() == 1, report.exit_status() == 2, error);
}

}  // namespace

void run_diff(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
              const onnx::Model& model, std::span<const Sample> samples, const DiffOptions& options,
              Report& report, const Progress& progress) {
  const Report empty = report;
  for (size_t k = 0; k < samples.size(); ++k) {
    const Progress share = [&](uint64_t done, uint64_t total) {
      return !progress || progress(k * total + done, samples.size() * total);
    };
    // The first fills in the report itself, which so has its results after an interruption.
    Report later = empty;
    Report& own = k == 0 ? report : later;
    if (samples.size() > 1) own.worst_sample = samples[k].label;
    diff_sample(judge, subjects, model, samples[k].inputs, options, own, share);
    if (k > 0 && badness(later) > badness(report)) report = std::move(later);
    report.samples = k + 1;
  }
}

}  // namespace samewise::conformance
