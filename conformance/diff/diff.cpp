#include "conformance/diff/diff.hpp"

#include <deque>

#include "conformance/diff/inquiry.hpp"

namespace samewise::conformance {
namespace {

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
  if (!report.first_non_finite && !is_all_finite(values) && is_all_finite(piece.c.inputs())) {
    note_non_finite(report, node, "the reference");
  }
  for (size_t i = 0; i < inquiries.size(); ++i) {
    if (inquiries[i].judge_node(index, piece, expectation)) {
      note_non_finite(report, node, subjects[i]->info().name);
    }
  }
}

}  // namespace

void run_diff(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
              const onnx::Model& model, const Tensors& inputs, Report& report,
              const Progress& progress) {
  report.command = "diff";
  report.model = model.label();
  Dissection dissection(model, inputs);
  if (dissection.nodes().empty()) {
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
  std::ranges::stable_sort(report.findings, matters_more);
}

}  // namespace samewise::conformance
