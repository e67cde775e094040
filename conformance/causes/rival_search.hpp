// Finds the rivals that explain a failure, and tries them on fresh inputs.
#pragma once

#include "conformance/cases/random.hpp"
#include "conformance/causes/evidence.hpp"

namespace samewise::conformance {

// A cause that fits, by the best of its rivals.
struct Candidate {
  const Rival* rival;
  Fit fit;

  std::string_view id() const { return rival->cause->id(); }
};
using Candidates = std::vector<Candidate>;

// The best rival of this cause. If `first` holds, no other is tried.
Candidate best_variant(const Evidence& evidence, std::string_view id, const Rival* first = nullptr);

// The candidates of the best rank that hold on the evidence and on fresh inputs. If no one rival
// explains all, but several do together, the one that explains the most.
Candidates search_rivals(const Judge& judge, Subject& subject, const Evidence& evidence,
                         Random& random);

}  // namespace samewise::conformance
