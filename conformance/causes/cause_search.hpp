// Collects one subject's failures, and groups them by their cause.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

class CauseSearch {
 public:
  CauseSearch(const Judge& judge, Subject& subject, uint64_t seed);
  CauseSearch(CauseSearch&&) noexcept;
  ~CauseSearch();

  // Takes a case that neither passed nor was declined. It may run the subject on other cases.
  void file(const Case& c, const Expectation& expectation, const Outcome& outcome);

  // Settles the causes, and shrinks one case of each finding.
  std::vector<Finding> close();

  // Of the case that was filed at this position. Later cases, and `close`, may refine the cause.
  std::pair<Verdict, Cause> ruling(size_t position) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace samewise::conformance
