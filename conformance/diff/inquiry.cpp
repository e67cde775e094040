#include "conformance/diff/inquiry.hpp"

#include <fmt/ranges.h>

#include "conformance/cases/random.hpp"
#include "conformance/diff/search.hpp"
#include "conformance/diff/unjudged.hpp"
#include "conformance/numbers.hpp"

namespace samewise::conformance {
namespace {

Tensors expected_values(const Expectation& expectation) {
  Tensors values;
  for (const Expected& expected : expectation.outputs) values.push_back(expected.value);
  return values;
}

// The same node on noise, of the size of its own inputs.
Case with_noisy_inputs(Case c, uint64_t seed) {
  Random random(seed, c.id);
  for (Source& source : c.sources) {
    if (source.is_constant || !is_float(source.tensor.dtype())) continue;
    Numbers numbers = numbers_of(source.tensor);
    double scale = 0;
    for (const double x : numbers) scale = std::isfinite(x) ? std::max(scale, std::abs(x)) : scale;
    for (double& x : numbers) x = random.bell() * (scale > 0 ? scale / 4 : 1);
    source.tensor = tensor_of(source.tensor.dtype(), source.tensor.shape(), numbers);
  }
  return c;
}

bool draws_random_numbers(const Case& c) {
  return std::ranges::any_of(c.nodes, [](const Node& node) {
    return node.op == SW_OP_RANDOM_BITS || node.op == SW_OP_UNIFORM || node.op == SW_OP_NORMAL ||
           node.op == SW_OP_DROPOUT;
  });
}

}  // namespace

void note_non_finite(Report& report, const onnx::Node& node, std::string_view backend) {
  if (report.first_non_finite) return;
  report.first_non_finite = node.name;
  report.notes.push_back(fmt::format("The first NaN or infinity is made by {}, on {}.",
                                     onnx::describe(node), backend));
}

Inquiry::Inquiry(const Dissection& dissection, const Judge& judge, Subject& subject, Report& report)
    : dissection_(dissection),
      judge_(judge),
      subject_(subject),
      report_(report),
      casebook_(judge, subject, report.seed) {
  for (const auto& [node, reason] : dissection.unimported()) add_unjudged(node, reason);
}

void Inquiry::add_unjudged(size_t node, const std::string& reason) {
  const onnx::Node& unjudged = dissection_.model().nodes()[node];
  results_.push_back({.backend = subject_.info().name,
                      .case_id = unjudged.name,
                      .op = "",
                      .type = "",
                      .verdict = Verdict::declined,
                      .cause = {std::string(unjudged_id),
                                fmt::format("{} is not judged: {}", unjudged.op_type, reason)},
                      .nodes = {unjudged.name}});
  has_unjudged_ = true;
}

// NonZero and its like are computed on the host for every plugin, but a runner has its own.
void Inquiry::judge_selection(size_t node, const Case& c, const Expectation& expectation) {
  if (!subject_.info().is_runner) return;
  const Outcome outcome = subject_.run(c);
  if (outcome.ran() &&
      Distance::between(expected_values(expectation), outcome.outputs).relative > 0) {
    wrong_selections_.push_back(node);
    return;
  }
  Result& result = add_result({node}, c);
  result.type = dtype_name(expectation.outputs[0].value.dtype());
  if (outcome.ran()) return;
  result.verdict = outcome.verdict();
  result.cause = outcome.cause;
}

void Inquiry::run_whole(const Piece& whole) { whole_ = subject_.run(whole.c); }

// A model's data need not be random: equal terms round alike, and their errors add up. So a
// typical error that is too large only counts if it is so on noise as well.
Judgement Inquiry::judged(const Case& c, const Expectation& expectation, const Outcome& outcome) {
  using Fault = Judgement::Fault;
  Judgement judgement = compare(expectation, outcome.outputs);
  if (judgement.fault != Fault::typical_error && judgement.fault != Fault::bias) return judgement;
  const Case noisy = with_noisy_inputs(c, report_.seed);
  const Outcome again = subject_.run(noisy);
  if (again.ran() && compare(judge_.expect(noisy), again.outputs).passed()) {
    judgement.verdict = Verdict::within_bound;
    judgement.fault = Fault::none;
  }
  return judgement;
}

Result& Inquiry::add_result(const NodeSet& nodes, const Case& c) {
  results_.push_back({subject_.info().name, c.id, nodes.size() == 1 ? op_name(principal_op(c)) : "",
                      dtype_name(c.dtype)});
  results_.back().nodes = dissection_.names(nodes);
  return results_.back();
}

void Inquiry::file_failure(const NodeSet& nodes, const Case& c, const Expectation& expectation,
                           const Outcome& outcome, double relative) {
  casebook_.file(c, expectation, outcome);
  failures_.push_back({nodes, results_.size() - 1, relative});
}

bool Inquiry::judge_node(size_t node, const Piece& piece, const Expectation& expectation) {
  const Case& c = piece.c;
  // Rounding may change a shape that depends on data, so no subgraph reaches across such a node.
  const bool joins = !dissection_.is_cut_at(node);
  if (c.nodes.empty() && !joins) {
    judge_selection(node, c, expectation);
    return false;
  }
  if (subject_.info().is_runner && draws_random_numbers(c)) {
    add_unjudged(node, "ONNX leaves its random numbers open");
    return false;
  }
  // An Identity, for one, leaves nothing to compute, but it does hold a subgraph together.
  if (c.nodes.empty()) {
    close_.push_back(node);
    passing_.push_back(node);
    return false;
  }
  const Outcome outcome = subject_.run(c);
  Result& result = add_result({node}, c);
  if (outcome.status == Outcome::Status::declined) {
    result.verdict = Verdict::declined;
    result.cause = outcome.cause;
    return false;
  }
  const Tensors expected = expected_values(expectation);
  const double relative = Distance::between(expected, outcome.outputs).relative;
  bool passes = false;
  if (outcome.ran()) {
    const Judgement judgement = judged(c, expectation, outcome);
    result.verdict = judgement.verdict;
    result.worst = judgement.worst;
    passes = judgement.passed();
    if (joins &&
        (passes || !visibly_differs(c.graph(), judge_.allow(), expected, outcome.outputs))) {
      close_.push_back(node);
    }
  }
  report_.node_errors.push_back(
      {result.backend, result.nodes[0], result.op, result.worst, relative, !passes});
  if (passes && joins) passing_.push_back(node);
  if (!passes) file_failure({node}, c, expectation, outcome, relative);
  return std::isinf(relative) && is_all_finite(expected) && !is_all_finite(outcome.outputs);
}

// No bound is broken, so there is none for a rival to fit, and the case is not shrunk.
void Inquiry::add_unbounded_fault(const NodeSet& nodes, const std::string& text) {
  const Piece piece = dissection_.piece(nodes);
  Result& result = add_result(nodes, piece.c);
  result.verdict = Verdict::drift;
  result.cause = {"unknown", text};
  unbounded_.push_back({.backend = result.backend,
                        .types = {result.type},
                        .cause = result.cause,
                        .case_ids = {result.case_id},
                        .smallest = piece.c,
                        .expected = dissection_.recorded(piece.outputs),
                        .actual = subject_.run(piece.c).outputs});
  failures_.push_back({nodes, results_.size() - 1, 0});
}

void Inquiry::search_joint_faults() {
  // A node that fails alone explains whatever follows from it, however small its own error is.
  for (size_t i = 0; i < failures_.size(); ++i) {
    if (casebook_.ruling(i).first != Verdict::open) std::erase(close_, failures_[i].nodes[0]);
  }
  whole_differs_ =
      !whole_.ran() || visibly_differs(dissection_.graph(), judge_.allow(),
                                       dissection_.recorded(dissection_.outputs()), whole_.outputs);
  // Cutting out every node would only run the whole model again.
  if (!whole_differs_ && close_ == dissection_.nodes()) close_.clear();
  const JointResults found = search_subgraphs(dissection_, judge_, subject_, close_, passing_);
  const std::string& name = subject_.info().name;
  for (const NodeSet& nodes : found.faults) {
    const Piece piece = dissection_.piece(nodes);
    const Expectation expectation = judge_.expect(piece.c);
    const Outcome outcome = subject_.run(piece.c);
    // A fault that comes and goes is left to the verdict on the whole model.
    if (outcome.ran() && compare(expectation, outcome.outputs).passed()) continue;
    add_result(nodes, piece.c);
    file_failure(nodes, piece.c, expectation, outcome,
                 Distance::between(expected_values(expectation), outcome.outputs).relative);
  }
  for (const NodeSet& nodes : found.worse_together) {
    add_unbounded_fault(nodes, "is far less accurate than the same nodes run one at a time");
  }
  for (const size_t node : wrong_selections_) {
    add_unbounded_fault({node}, "selects other elements than the reference");
  }
  for (const NodeSet& nodes : found.amplifiers) {
    const onnx::Node& last = dissection_.model().nodes()[nodes.back()];
    if (!report_.amplified_at) report_.amplified_at = last.name;
    is_amplified_ = true;
    const NodeSet before(nodes.end() - std::min<size_t>(nodes.size(), 4), nodes.end() - 1);
    report_.notes.push_back(fmt::format(
        "On {}, the model amplifies allowed rounding at {}{}. That is no fault of the backend.",
        name, onnx::describe(last),
        before.empty() ? ""
                       : fmt::format(", after {}", fmt::join(dissection_.names(before), ", "))));
  }
  if (!found.is_complete) {
    report_.notes.push_back(fmt::format(
        "On {}, more subgraphs differ than the {} that were narrowed down.", name, found.count()));
  }
}

}  // namespace samewise::conformance
