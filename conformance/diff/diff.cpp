#include "conformance/diff/diff.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <deque>

#include "conformance/diff/inquiry.hpp"
#include "conformance/interruption.hpp"

namespace samewise::conformance {
namespace {

// A mask that takes its infinity from a constant is no news.
bool makes_non_finite(const Case& c, const Tensors& results) {
  if (is_all_finite(results) || !is_all_finite(c.inputs())) return false;
  const auto has_nan = [](const Tensor& tensor) {
    return std::ranges::any_of(tensor.to_doubles(), [](double x) { return std::isnan(x); });
  };
  return std::ranges::any_of(results, has_nan) ||
         std::ranges::all_of(c.sources, [](const Source& s) { return is_all_finite({s.tensor}); });
}

// Each node runs alone on the reference's inputs, so one fault does not paint all that follows.
void judge_alone(Dissection& dissection, size_t index, const Judge& judge,
                 std::span<const std::unique_ptr<Subject>> subjects, std::deque<Inquiry>& inquiries,
                 Report& report) {
  Piece piece = dissection.piece({index});
  piece.c.has_random_data = true;
  const Expectation expectation = judge.expect(piece.c);
  Tensors values;
  for (size_t k = 0; k < piece.outputs.size(); ++k) {
    values.push_back(expectation.outputs[k].value);
    dissection.record(piece.outputs[k], values.back());
  }
  const onnx::Node& node = dissection.model().nodes()[index];
  if (!report.first_non_finite && makes_non_finite(piece.c, values)) {
    note_non_finite(report, node, "the reference");
  }
  for (size_t i = 0; i < inquiries.size(); ++i) {
    if (inquiries[i].judge_node(index, piece, expectation)) {
      note_non_finite(report, node, subjects[i]->info().name);
    }
  }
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
    failures.push_back(fmt::format("{}: {}", subject->info().name, outcome.cause.text));
  }
  throw Error(SW_DECLINED, fmt::format("{}", fmt::join(failures, "; ")));
}

onnx::TraceOptions options_for(std::span<const std::unique_ptr<Subject>> subjects,
                               const onnx::Model& model) {
  if (std::ranges::any_of(subjects, [](const auto& s) { return s->info().is_runner; })) {
    return {.threads = 0, .stand_in = [subjects](const onnx::Definition& part, const Tensors& in) {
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
  return {.threads = 0};
}

void note_unimported(const Dissection& dissection, Report& report) {
  constexpr size_t most_listed = 8;
  std::vector<std::string> listed;
  for (const auto& [index, reason] : dissection.unimported()) {
    if (listed.size() == most_listed) {
      listed.push_back(fmt::format("and {} more", dissection.unimported().size() - most_listed));
      break;
    }
    listed.push_back(onnx::describe(dissection.model().nodes()[index]));
  }
  if (listed.empty()) return;
  report.notes.push_back(
      fmt::format("These cannot be imported, so they are not judged, and their results are the "
                  "runner's: {}.",
                  fmt::join(listed, ", ")));
}

}  // namespace

void run_diff(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
              const onnx::Model& model, const Tensors& inputs, Report& report,
              const Progress& progress) {
  report.command = "diff";
  report.model = model.label();
  Dissection dissection(model, inputs, options_for(subjects, model));
  note_unimported(dissection, report);
  if (dissection.nodes().empty()) {
    if (!dissection.unimported().empty()) {
      model.require_supported();
      throw Error(SW_DECLINED, model.label() + ": " + report.notes.back() + " Nothing is left.");
    }
    throw Error(
        SW_INVALID_ARGUMENT,
        model.label() + ": its outputs are inputs or constants, so there is nothing to compare");
  }
  const uint64_t total = dissection.nodes().size() + 2 * subjects.size();
  uint64_t done = 0;
  const auto step = [&] {
    if (progress && !progress(++done, total)) throw Error(SW_CANCELLED, "cancelled");
  };

  std::deque<Inquiry> inquiries;
  try {
    for (const auto& subject : subjects) {
      inquiries.emplace_back(dissection, judge, *subject, report).run_whole(dissection.whole());
      step();
    }
    for (const size_t index : dissection.nodes()) {
      judge_alone(dissection, index, judge, subjects, inquiries, report);
      step();
    }
    for (Inquiry& inquiry : inquiries) {
      inquiry.search_joint_faults();
      inquiry.finish();
      step();
    }
  } catch (const Interrupted&) {
    for (Inquiry& inquiry : inquiries) inquiry.abandon();
    throw;
  }
  std::ranges::stable_sort(report.findings, matters_more);
}

}  // namespace samewise::conformance
