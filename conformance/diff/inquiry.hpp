// One subject's way through the steps of `diff`.
#pragma once

#include "conformance/causes/casebook.hpp"
#include "conformance/diff/dissection.hpp"
#include "conformance/diff/distance.hpp"

namespace samewise::conformance {

class Inquiry {
 public:
  Inquiry(const Dissection& dissection, const Judge& judge, Subject& subject, Report& report);

  void run_whole(const Piece& whole);
  // Gives true if the subject made a NaN or an infinity where the reference has none.
  bool judge_node(size_t node, const Piece& piece, const Expectation& expectation);
  // The rest needs the reference's value of every tensor.
  void search_joint_faults();
  void finish();
  // In place of `finish`, after an interruption: reports the nodes that were judged so far.
  void abandon();

 private:
  struct Failure {
    NodeSet nodes;
    size_t result;
    double relative;  // Its own error.
    std::optional<Distance> effect = {};
  };

  Judgement judged(const Case& c, const Expectation& expectation, const Outcome& outcome);
  Result& add_result(const NodeSet& nodes, const Case& c);
  void file_failure(const NodeSet& nodes, const Case& c, const Expectation& expectation,
                    const Outcome& outcome, double relative);
  void add_unjudged(size_t node, const std::string& reason);
  void judge_selection(size_t node, const Case& c, const Expectation& expectation);
  void add_unbounded_fault(const NodeSet& nodes, const std::string& text);
  void measure_effect(Failure& failure);
  std::vector<Finding> ranked_findings();
  bool whole_is_worse_than_its_cut();
  Result whole_result(std::vector<Finding>& findings);

  const Dissection& dissection_;
  const Judge& judge_;
  Subject& subject_;
  Report& report_;
  Casebook casebook_;
  Outcome whole_;
  bool whole_differs_ = false;
  bool is_amplified_ = false;
  bool has_unjudged_ = false;
  bool is_finished_ = false;
  NodeSet wrong_selections_;
  NodeSet close_;
  NodeSet passing_;
  std::vector<Result> results_;
  std::vector<Failure> failures_;  // In the casebook's order, and then those of `unbounded_`.
  std::vector<Finding> unbounded_;
};

// Unless an earlier node made one.
void note_non_finite(Report& report, const onnx::Node& node, std::string_view backend);

// Failures before `open` findings; then those that change the answer; then by their effect.
bool matters_more(const Finding& a, const Finding& b);

}  // namespace samewise::conformance
