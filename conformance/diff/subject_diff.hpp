// Runs the steps of `diff` on one subject. docs/cause-search.md describes them.
#pragma once

#include "conformance/causes/cause_search.hpp"
#include "conformance/diff/diff.hpp"
#include "conformance/diff/effect.hpp"
#include "conformance/diff/non_finite.hpp"
#include "conformance/diff/other_calls.hpp"
#include "conformance/diff/overflow.hpp"

namespace samewise::conformance {

// A case's reference results, with bounds that are worked out only if a subject needs them.
// Bounds cost several times what the results do, and a subject that gives the reference's very
// bits, as most do for exact ops, needs none. The judge and the case must outlive it.
struct LazyExpectation {
  const Judge& judge;
  const Case& c;
  Tensors values = judge.compute(c);
  std::optional<Expectation> cached = {};

  const Expectation& bounds() { return cached ? *cached : cached.emplace(judge.expect(c)); }
};

class SubjectDiff {
 public:
  SubjectDiff(const SplitModel& split, const Judge& judge, Subject& subject,
              const DiffOptions& options, NonFiniteTracker& non_finite, Report& report);

  void run_whole();
  void judge_node(size_t node, const Submodel& part, LazyExpectation& expectation);
  // The rest needs the reference's value of every tensor. A subject may well keep a result wide
  // that overflowing nodes cannot hold, so no subgraph reaches across those.
  void judge_subgraphs(const Overflows& overflows);
  void judge_whole_file(const std::vector<OtherCall>& calls);
  void judge_later_calls(const std::vector<OtherCall>& calls);
  void finish();
  // In place of `finish`, after an interruption: reports the nodes that were judged so far.
  void finish_early();

 private:
  struct Failure {
    NodeSet nodes;
    size_t result;
    std::optional<Effect> effect = {};
    // If no plain cut of the nodes shows it: the one that does, and the outputs that it spoils.
    std::optional<Submodel> file_part = {};
    std::vector<size_t> spoilt_outputs = {};
  };

  Judgement judge_outputs(const Case& c, const Expectation& expectation, const Outcome& outcome);
  Outcome run_node(Case& c);
  void judge_outcome(size_t node, const Submodel& part, LazyExpectation& lowered,
                     const Outcome& outcome);
  Result& add_result(const NodeSet& nodes, const Case& c);
  void add_failure(const NodeSet& nodes, const Case& c, const Expectation& expectation,
                   const Outcome& outcome);
  void add_unjudged(size_t node, CauseKey cause, const std::string& reason = {});
  void pass_through(size_t node);
  void judge_draws(size_t node, const Submodel& part, LazyExpectation& lowered);
  void add_unbounded_fault(const NodeSet& nodes, const Cause& cause);

  void find_visible_outputs();

  // whole_file.cpp
  bool add_file_fault(const NodeSet& nodes, const Submodel& part,
                      const std::vector<size_t>& outputs);
  bool judge_call_after(const OtherCall& call);

  // findings.cpp
  bool is_lost_in_rounding(const Result& result) const;
  void measure_effect(Failure& failure);
  void update_causes();
  void explain_unbounded_findings();
  std::vector<Finding> ranked_findings();
  Result whole_result(std::vector<Finding>& findings);
  void add_to_report(const std::vector<Finding>& findings);

  // attribution.cpp. Each output is judged by the nodes that reach it.
  bool has_all_outputs() const;
  bool reaches(const Failure& failure, size_t output) const;
  std::vector<Finding> findings_at(const std::vector<Finding>& findings, size_t output) const;
  std::optional<size_t> amplifier_at(size_t output) const;
  std::optional<size_t> random_node_at(size_t output) const;
  bool overflows_at(size_t output) const;
  bool model_explains(size_t output) const;
  bool failures_explain(size_t output, double error) const;
  Tensors outputs_of_cut();
  std::vector<size_t> unexplained_outputs();

  // comparison.cpp
  void ignore_padding();
  Comparison compare_whole(const std::vector<Finding>& findings) const;
  Cause fault_of_difference(const std::vector<Finding>& all, size_t output) const;

  const SplitModel& split_;
  const Judge& judge_;
  Subject& subject_;
  const DiffOptions& options_;
  NonFiniteTracker& non_finite_;
  Report& report_;
  CauseSearch causes_;
  Outcome whole_run_;      // The first call, or a later one if that goes wrong.
  Tensors first_outputs_;  // As the subject gave them.
  Cause whole_file_cause_ = {"unknown/whole-file"};  // Of what no part of the model shows.
  // The places of the outputs that differ visibly, which may be well within the tolerance.
  std::vector<size_t> visible_outputs_;
  std::vector<size_t> overflowed_outputs_;
  std::vector<size_t> unexplained_outputs_;
  bool is_search_complete_ = true;
  bool is_finished_ = false;
  NodeSet amplifiers_;
  NodeSet random_nodes_;
  NodeSet wide_bound_nodes_;  // Their own bounds allow them a visible error, and they have one.
  uint32_t computing_nodes_ = 0;
  uint32_t own_nodes_ = 0;
  TensorsByName scrambled_;  // The results whose padding the subject changes, with other padding.
  NodeSet near_nodes_;       // Their results alone are near the reference's.
  NodeSet passing_nodes_;    // Their results alone are within bounds.
  std::vector<Result> results_;
  std::vector<Failure>
      failures_;  // In the order of `causes_`, and then those of `unbounded_findings_`.
  std::vector<Finding> unbounded_findings_;
};

}  // namespace samewise::conformance
