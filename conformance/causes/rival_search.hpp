// Finds the rivals that explain a failure, and tries them on fresh inputs.
#pragma once

#include "conformance/cases/random.hpp"
#include "conformance/causes/evidence.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// One cause id that fits, by its best variant.
struct Candidate {
  const Rival* rival;
  Fit fit;

  std::string_view id() const { return rival->id; }
};
using Candidates = std::vector<Candidate>;

// The best variant of this id. With a `first` that holds, no other is tried.
Candidate best_variant(const Evidence& evidence, std::string_view id, const Rival* first = nullptr);

// The candidates of the best rank that hold on the evidence and on fresh inputs. If no one rival
// explains all, but several do together, the one that explains the most.
Candidates search_rivals(const Judge& judge, Subject& subject, const Evidence& evidence,
                         Random& random);

// Runs the subject. Nothing if it gave no outputs.
std::optional<Evidence> run_trial(const Judge& judge, Subject& subject, const Case& c);

// Whether there is a case, and the subject passes it.
bool passes(const Judge& judge, Subject& subject, const std::optional<Case>& c);

}  // namespace samewise::conformance
