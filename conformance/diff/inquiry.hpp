// One subject's way through the steps of `diff`.
#pragma once

#include "conformance/causes/casebook.hpp"
#include "conformance/diff/diff.hpp"
#include "conformance/diff/effect.hpp"
#include "conformance/diff/lazy_expectation.hpp"
#include "conformance/diff/non_finite.hpp"

namespace samewise::conformance {

class Inquiry {
 public:
  Inquiry(const Dissection& dissection, const Judge& judge, Subject& subject,
          const DiffOptions& options, NonFiniteTracker& non_finite, Report& report);

  void run_whole();
  void judge_node(size_t node, const Piece& piece, LazyExpectation& expectation);
  // The rest needs the reference's value of every tensor. A subject may well keep a result wide
  // that `overflowing` nodes cannot hold, so no subgraph reaches across those.
  void search_joint_faults(const NodeSet& overflowing);
  void finish();
  // In place of `finish`, after an interruption: reports the nodes that were judged so far.
  void abandon();

 private:
  struct Failure {
    NodeSet nodes;
    size_t result;
    std::optional<Effect> effect = {};
  };

  Judgement judged(const Case& c, const Expectation& expectation, const Outcome& outcome);
  Outcome run_node(Case& c);
  void judge_outcome(size_t node, const Piece& piece, LazyExpectation& lowered,
                     const Outcome& outcome);
  Result& add_result(const NodeSet& nodes, const Case& c);
  void file_failure(const NodeSet& nodes, const Case& c, const Expectation& expectation,
                    const Outcome& outcome);
  void add_unjudged(size_t node, const std::string& reason);
  void judge_selection(size_t node, const Case& c, const Tensors& expected);
  void add_unbounded_fault(const NodeSet& nodes, const std::string& text);

  // conclusion.cpp
  bool is_lost_in_rounding(const Result& result) const;
  void measure_effect(Failure& failure);
  void settle_causes();
  std::vector<Finding> ranked_findings();
  bool whole_is_worse_than_its_cut();
  Result whole_result(std::vector<Finding>& findings);
  void publish(const std::vector<Finding>& findings);

  // comparison.cpp
  void ignore_padding();
  Comparison compare_whole(const std::vector<Finding>& findings) const;
  Cause fault_of_difference(const std::vector<Finding>& findings) const;

  const Dissection& dissection_;
  const Judge& judge_;
  Subject& subject_;
  const DiffOptions& options_;
  NonFiniteTracker& non_finite_;
  Report& report_;
  Casebook casebook_;
  Outcome whole_;
  bool whole_differs_ = false;  // Visibly, which may be well within the tolerance.
  bool is_finished_ = false;
  std::optional<size_t> amplifier_;
  std::optional<size_t> random_node_;
  std::optional<size_t> loose_node_;  // Its own bounds allow it a visible error, and it has one.
  uint32_t computing_nodes_ = 0;
  uint32_t own_nodes_ = 0;
  TensorsByName scrambled_;  // As in NodeBounds, for the nodes whose padding the subject changes.
  NodeSet close_;
  NodeSet passing_;
  std::vector<std::pair<size_t, std::string>> unexplained_;  // Nodes that no rival is tried on.
  std::vector<Result> results_;
  std::vector<Failure> failures_;  // In the casebook's order, and then those of `unbounded_`.
  std::vector<Finding> unbounded_;
};

// Failures before `open` findings; then those that change the answer; then by their effect.
bool matters_more(const Finding& a, const Finding& b);

}  // namespace samewise::conformance
