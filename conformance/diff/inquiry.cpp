#include "conformance/diff/inquiry.hpp"

#include <fmt/ranges.h>

#include "conformance/cases/random.hpp"
#include "conformance/diff/effect.hpp"
#include "conformance/diff/search.hpp"
#include "conformance/numbers.hpp"

namespace samewise::conformance {
namespace {

// Measuring an effect runs the rest of the model. Beyond one node of each finding, as many are
// measured as fit in this many elements of intermediate results.
constexpr int64_t effect_budget = 100 << 20;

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

}  // namespace

bool matters_more(const Finding& a, const Finding& b) {
  const auto key = [](const Finding& f) {
    return std::tuple(f.verdict != Verdict::open, f.changes_answer, f.effect.value_or(-1));
  };
  return key(a) > key(b);
}

Inquiry::Inquiry(const Dissection& dissection, const Judge& judge, Subject& subject, Report& report)
    : dissection_(dissection),
      judge_(judge),
      subject_(subject),
      report_(report),
      casebook_(judge, subject, report.seed) {}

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
    if (passes || !visibly_differs(c.graph(), judge_.allow(), expected, outcome.outputs)) {
      close_.push_back(node);
    }
  }
  report_.node_errors.push_back(
      {result.backend, result.nodes[0], result.op, result.worst, relative, !passes});
  if (passes) {
    passing_.push_back(node);
  } else {
    file_failure({node}, c, expectation, outcome, relative);
  }
  return std::isinf(relative) && is_all_finite(expected) && !is_all_finite(outcome.outputs);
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
    report_.notes.push_back(
        fmt::format("On {}, more subgraphs differ than the {} that were narrowed down.", name,
                    found.faults.size() + found.amplifiers.size()));
  }
}

void Inquiry::measure_effect(Failure& failure) {
  Piece piece = dissection_.piece(failure.nodes);
  // Without the contract's checks, a subject that breaks it still shows what it computes.
  piece.c.is_bulk = true;
  const Verdict verdict = results_[failure.result].verdict;
  if (verdict != Verdict::drift && verdict != Verdict::open) return;
  const Outcome outcome = subject_.run(piece.c);
  if (outcome.outputs.size() != piece.outputs.size()) return;
  TensorsByName results;
  for (size_t k = 0; k < piece.outputs.size(); ++k) results[piece.outputs[k]] = outcome.outputs[k];
  failure.effect = effect_of(dissection_, judge_, results);
}

// The casebook groups by cause. Here a finding is one op's share of such a group, or one subgraph.
std::vector<Finding> Inquiry::ranked_findings() {
  std::vector<Finding> findings;
  const std::vector<Finding> groups = casebook_.close();
  for (size_t i = 0; i < failures_.size(); ++i) {
    Result& result = results_[failures_[i].result];
    std::tie(result.verdict, result.cause) = casebook_.ruling(i);
  }
  int64_t spare = effect_budget / std::max<int64_t>(dissection_.recorded_elements(), 1);
  for (const Finding& group : groups) {
    std::map<std::string, std::vector<Failure*>> shares;
    for (Failure& failure : failures_) {
      const Result& result = results_[failure.result];
      if (std::ranges::count(group.case_ids, result.case_id) == 0) continue;
      shares[failure.nodes.size() > 1 ? "nodes " + result.case_id : result.op].push_back(&failure);
    }
    for (auto& [key, members] : shares) {
      std::ranges::stable_sort(members, std::greater{}, &Failure::relative);
      for (Failure* member : members) {
        if (member == members[0] || spare-- > 0) measure_effect(*member);
      }
      std::ranges::stable_sort(members, std::greater{}, [](const Failure* f) {
        return f->effect ? std::pair(f->effect->changes_answer, f->effect->relative)
                         : std::pair(false, -1.0);
      });
      Finding finding = group;
      finding.op = results_[members[0]->result].op;
      finding.case_ids.clear();
      for (const Failure* member : members) {
        const Result& result = results_[member->result];
        finding.case_ids.push_back(result.case_id);
        finding.nodes.insert(finding.nodes.end(), result.nodes.begin(), result.nodes.end());
      }
      if (const std::optional<Distance>& effect = members[0]->effect) {
        finding.effect = effect->relative;
        finding.changes_answer = effect->changes_answer;
        finding.effect_text = effect_text(dissection_.model(), *effect);
      } else {
        finding.effect = infinity;
        finding.changes_answer = true;
        finding.effect_text = "the model gives no outputs";
      }
      if (members[0]->nodes.size() > 1) {
        finding.cause.text += "; only when these nodes run together, as each passes alone";
      }
      findings.push_back(std::move(finding));
    }
  }
  std::ranges::stable_sort(findings, matters_more);
  return findings;
}

Result Inquiry::whole_result(const std::vector<Finding>& findings) {
  const Tensors expected = dissection_.recorded(dissection_.outputs());
  Result result{subject_.info().name, "model", "", dtype_name(expected[0].dtype())};
  const Finding* top = findings.empty() ? nullptr : &findings[0];
  if (!whole_.ran()) {
    const bool is_open = top != nullptr && top->verdict == Verdict::open && top->actual.empty();
    result.verdict = is_open ? Verdict::open : whole_.verdict();
    result.cause = is_open ? top->cause : whole_.cause;
    return result;
  }
  const Distance distance = Distance::between(expected, whole_.outputs);
  const std::string text = effect_text(dissection_.model(), distance);
  report_.notes.push_back(
      fmt::format("Run whole, {} {}.", result.backend,
                  distance.relative == 0 ? "gives the reference's outputs" : text));
  result.verdict = distance.relative == 0 ? Verdict::exact : Verdict::within_bound;
  if (!whole_differs_) return result;
  if (top != nullptr && (top->verdict != Verdict::open || !is_amplified_)) {
    result.verdict = top->verdict == Verdict::open ? Verdict::open : Verdict::drift;
    result.cause = {top->cause.id.empty() ? "unknown" : top->cause.id, text};
  } else if (!is_amplified_) {
    result.verdict = Verdict::drift;
    result.cause = {"unknown", text + ", though no node or subgraph that was cut from it does"};
  }
  return result;
}

void Inquiry::finish() {
  std::vector<Finding> findings = ranked_findings();
  const Result whole = whole_result(findings);
  if (findings.empty() && fails(whole.verdict, true)) {
    findings.push_back({.backend = whole.backend,
                        .verdict = whole.verdict,
                        .types = {whole.type},
                        .cause = whole.cause,
                        .case_ids = {whole.case_id}});
  }
  // The results that failed come first, in the order of their findings.
  std::map<std::string, size_t> ranks;
  for (const Finding& finding : findings) {
    for (const std::string& id : finding.case_ids) ranks.emplace(id, ranks.size());
  }
  std::ranges::stable_sort(results_, {}, [&](const Result& result) {
    return ranks.contains(result.case_id) ? ranks.at(result.case_id) : ranks.size();
  });
  report_.subjects.push_back(subject_.info());
  report_.results.push_back(whole);
  report_.results.insert(report_.results.end(), results_.begin(), results_.end());
  report_.findings.insert(report_.findings.end(), findings.begin(), findings.end());
}

}  // namespace samewise::conformance
