// Groups one subject's failures by their cause. docs/cause-search.md describes the method.
#pragma once

#include <deque>
#include <map>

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

  // Of the case that was added at this position. Later cases, and `finish`, may refine the cause.
  Verdict verdict(size_t position) const { return failures_.at(position).verdict; }
  Cause cause(size_t position) const { return failures_.at(position).cause(); }

 private:
  // Rivals are tried on no more elements than this: a larger case is shrunk first.
  static constexpr int64_t most_searched_elements = 20000;
  // Past this size a case is not even copied.
  static constexpr int64_t most_copied_elements = int64_t{1} << 26;

  // Failures of one op that the same rivals explain, or that have one cause which needs no rival.
  struct Group {
    std::string op;
    Candidates candidates;            // Those that have fitted every case so far.
    std::string_view direct_id = {};  // If there are none.
    // The evidence of each case, while they are few and small: a later cause may explain them all.
    std::vector<Evidence> kept = {};
    size_t size = 0;

    // The candidates that fit best, and equally well.
    std::vector<const Candidate*> leaders() const;
    int vagueness() const;
  };

  struct Failure {
    std::string case_id;
    sw_dtype dtype;
    Verdict verdict = Verdict::drift;
    Group* group = nullptr;
    // By id, as they are in this very case: each candidate's cause, or the direct one.
    std::map<std::string_view, Cause> causes = {};
    Conditions conditions = {};
    WorstError worst = {};

    Cause cause() const;
  };

  // The case that a finding will show.
  struct Example {
    Case c;
    size_t failure;
    std::tuple<bool, bool, bool> rank;  // The lowest is a small case of the op's own, in f32.
  };

  // cause_search.cpp
  Case assign_group(Failure& failure, const Case& c, const Expectation& expectation,
                    const Outcome& outcome);
  void join_direct(Failure& failure, const std::string& op, const Cause& cause);
  static void join(Failure& failure, Group& group, Candidates fitting, const Evidence& evidence);
  bool join_known(Failure& failure, const Evidence& evidence, bool vague_ones);
  bool join_new(Failure& failure, const Evidence& evidence);

  // findings.cpp
  void merge_into_better_group(Group& from);
  bool reproduces(const Failure& failure, const Case& c);
  void add_example(Finding& finding, const Example& example, Failure& summary);

  const Judge& judge_;
  Subject& subject_;
  uint64_t seed_;
  std::deque<Group> groups_;
  std::vector<Failure> failures_;
  std::map<std::pair<const Group*, Verdict>, Example> examples_;
  // Both by op, so that an op's causes do not depend on which other ops are run.
  std::map<std::string, int> searches_;
  std::map<std::string, Random> randoms_;
};

// The finding of one case that neither passed nor was declined, for any graph with any inputs. The
// caller adds the repro and what `diff` knows.
Finding diagnose(const Judge& judge, Subject& subject, const Case& c, const Outcome& outcome,
                 uint64_t seed = 0);

}  // namespace samewise::conformance
