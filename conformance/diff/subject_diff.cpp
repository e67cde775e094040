#include "conformance/diff/subject_diff.hpp"

#include <fmt/ranges.h>

#include "conformance/cases/random.hpp"
#include "conformance/diff/subgraph_search.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/latitude/latitude.hpp"
#include "conformance/reports/sentences.hpp"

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

// The reference's results, but with other numbers in the elements that mean nothing to a runner.
// Only those results that have any.
TensorsByName scrambled_padding(const Submodel& part, const Expectation& lowered,
                                const Expectation& own) {
  const auto is_free = [](const Expected& e, size_t i) {
    return !e.is_exact() && e.low[i] == -infinity && e.high[i] == infinity;
  };
  TensorsByName scrambled;
  for (size_t k = 0; k < part.outputs.size(); ++k) {
    const Tensor& value = own.outputs[k].value;
    Numbers numbers = numbers_of(value);
    bool has_padding = false;
    for (size_t i = 0; i < numbers.size() && is_float(value.dtype()); ++i) {
      if (!is_free(own.outputs[k], i) || is_free(lowered.outputs[k], i)) continue;
      numbers[i] = 0.37 * static_cast<double>(1 + i % 3) - 1.5 * numbers[i];
      has_padding = true;
    }
    if (has_padding) scrambled[part.outputs[k]] = tensor_of(value.dtype(), value.shape(), numbers);
  }
  return scrambled;
}

bool only_makes_views(const Case& c) {
  return std::ranges::all_of(
      c.nodes, [](const Node& node) { return (node.info().traits & SW_TRAIT_VIEW) != 0; });
}

}  // namespace

SubjectDiff::SubjectDiff(const SplitModel& split, const Judge& judge, Subject& subject,
                         const DiffOptions& options, NonFiniteTracker& non_finite, Report& report)
    : split_(split),
      judge_(judge),
      subject_(subject),
      options_(options),
      non_finite_(non_finite),
      report_(report),
      causes_(judge, subject, report.seed) {
  for (const auto& [node, reason] : split.unimported()) add_unjudged(node, "not-judged", reason);
}

void SubjectDiff::add_unjudged(size_t node, CauseKey cause, const std::string& reason) {
  const onnx::Node& unjudged = split_.model().nodes()[node];
  results_.push_back({.backend = subject_.info().name,
                      .case_id = unjudged.name,
                      .verdict = Verdict::declined,
                      .cause = {cause, {unjudged.op_type, reason}},
                      .nodes = {unjudged.name}});
}

// A node that the subject does not compute still holds its subgraphs together.
void SubjectDiff::pass_through(size_t node) {
  near_nodes_.push_back(node);
  passing_nodes_.push_back(node);
}

// ONNX leaves a runner's random numbers open, but not their range or their distribution.
void SubjectDiff::judge_draws(size_t node, const Submodel& part, LazyExpectation& lowered) {
  random_nodes_.push_back(node);
  const Outcome outcome = subject_.run(part.c);
  if (!outcome.ran() || compare(runner_expectation(judge_, part.c), outcome.outputs).passed()) {
    return add_unjudged(node, "not-judged/random");
  }
  judge_outcome(node, part, lowered, outcome);
}

void SubjectDiff::run_whole() {
  whole_run_ = subject_.run(split_.whole_case(subject_.info().is_runner));
  first_outputs_ = whole_run_.outputs;
}

void SubjectDiff::find_visible_outputs() {
  const Tensors expected = split_.outputs_with({});
  visible_outputs_.clear();
  for (size_t k = 0; k < expected.size(); ++k) {
    if (!has_all_outputs() ||
        visibly_differs(split_.graph(), judge_.allow(), {expected[k]}, {whole_run_.outputs[k]})) {
      visible_outputs_.push_back(k);
    }
  }
}

// A model's data need not be random: equal terms round alike, and their errors add up. So a
// typical error that is too large only counts if it is so on noise as well.
Judgement SubjectDiff::judge_outputs(const Case& c, const Expectation& expectation,
                                     const Outcome& outcome) {
  using Fault = Judgement::Fault;
  Judgement judgement = compare(expectation, outcome.outputs);
  if (judgement.fault != Fault::typical_error && judgement.fault != Fault::bias) return judgement;
  const Case noisy = with_noisy_inputs(c, report_.seed);
  const Outcome again = subject_.run(noisy);
  if (again.ran() && compare(expectation_for(judge_, subject_, noisy), again.outputs).passed()) {
    judgement.verdict = Verdict::within_bound;
    judgement.fault = Fault::none;
  }
  return judgement;
}

Result& SubjectDiff::add_result(const NodeSet& nodes, const Case& c) {
  results_.push_back({subject_.info().name, c.id, nodes.size() == 1 ? op_name(principal_op(c)) : "",
                      dtype_name(c.dtype)});
  results_.back().nodes = split_.names(nodes);
  for (const size_t node : nodes) {
    std::string& ops = results_.back().onnx_op;
    ops += (ops.empty() ? "" : " + ") + split_.model().nodes()[node].op_type;
  }
  return results_.back();
}

void SubjectDiff::add_failure(const NodeSet& nodes, const Case& c, const Expectation& expectation,
                              const Outcome& outcome) {
  results_.back().relative =
      Distance::largest(expected_values(expectation), outcome.outputs).relative;
  causes_.add(c, expectation, outcome);
  failures_.push_back({nodes, results_.size() - 1});
}

// A plugin may take only part of a node, such as a convolution without its bias.
Outcome SubjectDiff::run_node(Case& c) {
  Outcome outcome = subject_.run(c);
  if (subject_.info().is_runner || only_makes_views(c)) return outcome;
  if (outcome.status == Outcome::Status::declined) {
    c.as_deployed = true;
    Outcome shared = subject_.run(c);
    if (shared.status != Outcome::Status::declined) outcome = std::move(shared);
  }
  ++computing_nodes_;
  own_nodes_ += outcome.status != Outcome::Status::declined ? 1 : 0;
  return outcome;
}

void SubjectDiff::judge_outcome(size_t node, const Submodel& part, LazyExpectation& lowered,
                                const Outcome& outcome) {
  const Case& c = part.c;
  const Tensors& expected = lowered.values;
  const bool is_exact = outcome.ran() && have_the_same_bits(expected, outcome.outputs);
  Judgement judgement =
      outcome.ran() && !is_exact ? judge_outputs(c, lowered.bounds(), outcome) : Judgement();
  const bool fits_lowering = outcome.ran() && judgement.passed();
  std::optional<Expectation> own;
  if (outcome.ran() && !fits_lowering && subject_.info().is_runner) {
    own = runner_expectation(judge_, c);
    judgement = judge_outputs(c, *own, outcome);
  }
  const bool passes = outcome.ran() && judgement.passed();
  const double relative = Distance::between(expected, outcome.outputs).relative;
  if (passes && own) scrambled_.merge(scrambled_padding(part, lowered.bounds(), *own));
  const bool is_close =
      fits_lowering ||
      (outcome.ran() && !visibly_differs(c.graph(), judge_.allow(), expected, outcome.outputs));
  // Rounding may change a shape that depends on data, so no subgraph reaches across such a node.
  if (!split_.is_cut_at(node)) {
    if (is_close) near_nodes_.push_back(node);
    if (fits_lowering) passing_nodes_.push_back(node);
  }
  if (passes && !is_close) wide_bound_nodes_.push_back(node);
  report_.node_errors.push_back({subject_.info().name, split_.names({node})[0],
                                 op_name(principal_op(c)), judgement.worst, relative, !passes});
  if (std::isinf(relative) && is_all_finite(expected) && !is_all_finite(outcome.outputs)) {
    non_finite_.on_backend(node, subject_.info().name);
  }
  Result& result = add_result({node}, c);
  result.verdict = outcome.ran() ? judgement.verdict : outcome.verdict();
  result.worst = judgement.worst;
  if (!passes) add_failure({node}, c, own ? *own : lowered.bounds(), outcome);
}

void SubjectDiff::judge_node(size_t node, const Submodel& part, LazyExpectation& expectation) {
  const bool is_cut = split_.is_cut_at(node);
  const bool is_runner = subject_.info().is_runner;
  if (is_runner && has_node_with(part.c, Property::random)) {
    return judge_draws(node, part, expectation);
  }
  // Such as an Identity.
  if (part.c.nodes.empty() && !is_cut) return pass_through(node);
  // Ops such as NonZero are computed on the host for every plugin, but a runner has its own.
  if (part.c.nodes.empty() && !is_runner) return;
  Submodel own = part;
  if (own.c.nodes.empty()) own.c.dtype = expectation.values[0].dtype();
  const Outcome outcome = run_node(own.c);
  if (outcome.status != Outcome::Status::declined) {
    return judge_outcome(node, own, expectation, outcome);
  }
  Result& result = add_result({node}, part.c);
  result.verdict = Verdict::declined;
  result.cause = outcome.cause;
  // In a plugin's subgraphs the reference computes it.
  if (!is_runner && !is_cut) pass_through(node);
}

// No bound of the case is broken, so there is none for a rival to fit, and it is not shrunk.
void SubjectDiff::add_unbounded_fault(const NodeSet& nodes, const Cause& cause) {
  const Submodel part = split_.submodel(nodes);
  Result& result = add_result(nodes, part.c);
  result.verdict = Verdict::drift;
  result.cause = cause;
  unbounded_findings_.push_back({.backend = result.backend,
                                 .types = {result.type},
                                 .cause = result.cause,
                                 .case_ids = {result.case_id},
                                 .smallest = part.c,
                                 .expected = split_.recorded(part.outputs),
                                 .actual = subject_.run(part.c).outputs});
  result.relative =
      Distance::largest(unbounded_findings_.back().expected, unbounded_findings_.back().actual)
          .relative;
  failures_.push_back({nodes, results_.size() - 1});
}

void SubjectDiff::judge_subgraphs(const Overflows& overflows) {
  overflowed_outputs_ = overflows.outputs;
  // A node that fails alone explains whatever follows from it, however small its own error is.
  for (size_t i = 0; i < failures_.size(); ++i) {
    if (causes_.verdict(i) != Verdict::open) std::erase(near_nodes_, failures_[i].nodes[0]);
  }
  for (NodeSet* nodes : {&near_nodes_, &passing_nodes_}) {
    std::erase_if(*nodes, [&](size_t n) { return std::ranges::binary_search(overflows.nodes, n); });
  }
  ignore_padding();
  find_visible_outputs();
  // Cutting out every node would only run the whole model again.
  if (visible_outputs_.empty() && near_nodes_ == split_.nodes()) near_nodes_.clear();
  const double distance =
      has_all_outputs() ? unmasked_distance(split_.outputs_with({}), whole_run_.outputs) : 0;
  const SubgraphResults found =
      search_subgraphs(split_, judge_, subject_, near_nodes_, passing_nodes_, distance);
  const std::string& name = subject_.info().name;
  for (const NodeSet& nodes : found.faults) {
    const Submodel part = split_.submodel(nodes);
    const Expectation expectation = expectation_for(judge_, subject_, part.c);
    const Outcome outcome = subject_.run(part.c);
    // A fault that comes and goes is left to the verdict on the whole model.
    if (outcome.ran() && compare(expectation, outcome.outputs).passed()) continue;
    add_result(nodes, part.c);
    add_failure(nodes, part.c, expectation, outcome);
  }
  for (const NodeSet& nodes : found.worse_together)
    add_unbounded_fault(nodes, {"unknown/together"});
  for (const NodeSet& nodes : found.amplifiers) {
    const onnx::Node& last = split_.model().nodes()[nodes.back()];
    if (!report_.amplified_at) report_.amplified_at = last.name;
    amplifiers_.push_back(nodes.back());
    const NodeSet before(nodes.end() - std::min<size_t>(nodes.size(), 4), nodes.end() - 1);
    report_.notes.push_back(fmt::format(
        note::amplifies, name, onnx::describe(last),
        before.empty() ? "" : fmt::format(", after {}", fmt::join(split_.names(before), ", "))));
  }
  is_search_complete_ = found.is_complete;
  if (!found.is_complete) {
    report_.notes.push_back(fmt::format(note::search_stopped, name, found.count()));
  }
}

}  // namespace samewise::conformance
