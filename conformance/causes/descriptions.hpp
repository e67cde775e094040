// Says what a wrong output is, in terms of the right one, where no rival says why.
#pragma once

#include "conformance/cases/random.hpp"
#include "conformance/causes/evidence.hpp"

namespace samewise::conformance {

class Registry;

// Each of these is tried at its own point of the search.
enum class DescriptionKind {
  plain,    // It needs no right output, as "all zeros". A rival can only fit that by chance.
  related,  // The right output, rearranged or scaled.
  partial   // It only says which part is right.
};

// The first description that holds for every wrong output, and then for those of fresh inputs.
std::optional<Cause> search_descriptions(const Judge& judge, Subject& subject,
                                         const Evidence& evidence, DescriptionKind kind,
                                         Random& random);

// The same kind of description, in the words of another case. It never runs the subject, so it asks
// for enough wrong elements to rule out chance.
std::optional<Cause> described_alike(const Cause& known, const Evidence& evidence);

void add_descriptions(Registry& r);

}  // namespace samewise::conformance
