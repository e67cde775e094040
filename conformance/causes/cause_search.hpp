// Groups one subject's failures by their cause. docs/cause-search.md describes the method.
#pragma once

#include <deque>
#include <map>

#include "conformance/causes/descriptions.hpp"
#include "conformance/causes/nearby/nearby.hpp"
#include "conformance/causes/rival_search.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

class CauseSearch {
 public:
  CauseSearch(const Judge& judge, Subject& subject, uint64_t seed)
      : judge_(judge), subject_(subject), seed_(seed) {}
  CauseSearch(CauseSearch&&) = default;  // No copies: failures point to their groups.

  // Takes a case that neither passed nor was declined. It may run the subject on other cases.
  void add(const Case& c, const Expectation& expectation, const Outcome& outcome);

  // Settles the causes, and shrinks one case of each finding. Call it once.
  std::vector<Finding> finish();

  // The finding at this place of what `finish` gave, but with another case as its example and in
  // that case's words. Nothing unless the case fails for the same cause.
  std::optional<Finding> shown_on(size_t finding, const Case& c, const Outcome& outcome);

  // Of the case that was added at this position. Later cases, and `finish`, may refine the cause.
  Verdict verdict(size_t position) const { return failures_.at(position).verdict; }
  Cause cause(size_t position) const { return failures_.at(position).cause(); }
  // As Finding::onnx_op.
  const std::string& onnx_op(size_t position) const { return failures_.at(position).onnx_op; }

 private:
  // Rivals are tried on no more elements than this: a larger case is shrunk first.
  static constexpr int64_t most_searched_elements = 20000;
  // Past this size a case is not even copied.
  static constexpr int64_t most_copied_elements = int64_t{1} << 26;

  // As they are in one very case: each candidate's cause by its id, or else the one under "".
  using Causes = std::map<std::string_view, Cause>;

  // The failures of one op that have one explanation.
  struct Group {
    enum class Kind { rivals, nearby, described, direct };

    std::string op;  // ONNX's, if the failures have one.
    Kind kind;
    Candidates candidates = {};  // For `rivals`: those that have fitted every case so far.
    Explanation known = {};      // For the others. Its key tells the groups of a kind apart.
    size_t size = 0;

    // The candidates that fit best, and equally well.
    std::vector<const Candidate*> leaders() const;
    int vagueness() const;
    bool is_of_steps() const { return kind == Kind::rivals || kind == Kind::direct; }
  };

  // A failure that is narrowed down. The two differ only for a plugin's case that has an ONNX
  // model: rivals are tried on the step that is wrong, and all else on the nodes that the user
  // wrote.
  struct Isolated {
    std::shared_ptr<const Evidence> steps;
    std::shared_ptr<const Evidence> nodes;

    const Evidence& of(const Group& group) const { return group.is_of_steps() ? *steps : *nodes; }
  };

  struct Failure {
    std::string case_id;
    sw_dtype dtype;
    std::string onnx_op = {};
    Verdict verdict = Verdict::drift;
    Group* group = nullptr;
    Causes causes = {};
    Conditions conditions = {};
    WorstError worst = {};
    // The case that a finding may show. Of a group's large ones, only the best are kept.
    std::optional<Case> example = {};
    bool is_isolated = false;  // From a case of other nodes.
    bool is_large = false;
    bool is_excused = false;  // One node that is merely `open` gives its very error.
    sw_op step = 0;           // On a plugin: the one of an ONNX node's several that is wrong.
    Harm harm = Harm::open;
    // While a group's cases are few and small: a later cause may explain them.
    std::optional<Isolated> kept = {};

    Cause cause() const;
    // As an example. The lowest is a harmful and small case of the op's own, in f32.
    std::tuple<bool, int, bool, bool> rank() const {
      return {is_isolated, -static_cast<int>(harm), is_large, dtype != SW_F32};
    }
  };

  // What the search has cost for one op. An op's causes do not depend on which other ops are run.
  struct Effort {
    Random random;
    int searches = 0;
    int in_vain = 0;
  };

  // cause_search.cpp
  void assign_group(Failure& failure, const Case& c, const Expectation& expectation,
                    const Outcome& outcome);
  void assign_isolated(Failure& failure, const Case& c, const Expectation& expectation,
                       const Outcome& outcome);
  bool assign_without_rivals(Failure& failure, const Case& c, const Outcome& outcome);
  std::optional<Evidence> failing_step(const Case& c, const Outcome& outcome);
  void explain(Failure& failure, const Isolated& isolated);
  static std::string op_of(const Failure& failure, const Case& c);
  void join(Failure& failure, const std::string& op, Group::Kind kind, Explanation explanation);
  void join_direct(Failure& failure, const Case& c, Cause cause);
  static void join(Failure& failure, Group& group, Candidates fitting, const Evidence& evidence);
  std::optional<Causes> causes_in(const Group& group, const Evidence& evidence) const;
  bool join_known(Failure& failure, const Isolated& isolated, Rank best, Rank worst);
  bool join_described(Failure& failure, const Isolated& isolated, DescriptionKind kind);
  Candidates new_rivals(const Evidence& evidence, Effort& effort, std::optional<Evidence>& smaller);
  bool join_by_inputs(Failure& failure, const Evidence& evidence);
  bool join_new(Failure& failure, const Isolated& isolated);
  Effort& effort_on(const std::string& op);

  // findings.cpp
  void move_to_better_groups(Group& from);
  std::optional<Causes> reproduced(const Failure& failure, const Case& c, const Outcome& outcome);
  void add_example(Finding& finding, const Case& c, Failure& summary);
  void add_conditions(const Finding& finding, const Case& original, Failure& summary);

  const Judge& judge_;
  Subject& subject_;
  uint64_t seed_;
  std::deque<Group> groups_;
  std::vector<Failure> failures_;
  std::vector<Failure> summaries_;  // One for each finding.
  std::map<std::string, Effort> efforts_;
};

// The finding of one case that neither passed nor was declined, for any graph with any inputs. The
// caller adds the repro and what `diff` knows.
Finding diagnose(const Judge& judge, Subject& subject, const Case& c, const Outcome& outcome,
                 uint64_t seed = 0);

// For nodes whose bounds are too wide to be broken, though their outputs are far from the
// reference's: a nearby program or a description that predicts those outputs.
std::optional<Cause> explain_distance(const Judge& judge, Subject& subject, const Case& c,
                                      const Tensors& outputs, uint64_t seed);

}  // namespace samewise::conformance
