// Runs the subject on programs like a failing one.
#pragma once

#include "conformance/cases/random.hpp"
#include "conformance/causes/nearby/observation.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance::nearby {

enum class FreshData {
  similar,     // Half of the elements stay in their places.
  plain,       // Ordinary numbers, on which a fault of special values does not show.
  few_values,  // Three of its values, which makes many ties.
  everywhere,  // Plain numbers in all inputs and weights, which may break rules of the op.
  distinct,    // 1, 2, 3 and so on, by which each element can be traced.
};

// Each gives nothing if the program is invalid, or the subject gives no outputs.
struct Trials {
  Subject& subject;
  const Case& failing;
  const Observation& first;
  const Slack& slack;
  bool is_first_the_failing = true;  // Else it is a smaller one.
  // What `on_fresh` has given, for the guesses that come later.
  std::vector<std::optional<Observation>> fresh = {};

  std::optional<Observation> on_fresh(FreshData kind, Random& random) const;
  // With plain numbers in this one input or weight.
  std::optional<Observation> with_fresh(const std::string& tensor, Random& random) const;
  // With another value of a setting.
  std::optional<Observation> with_edit(const Edit& edit) const;
  // With shorter axes, for as long as the subject is still wrong.
  std::optional<Observation> smaller(double cost) const;

 private:
  std::optional<Observation> run(const Program& program, bool has_same_model) const;
};

}  // namespace samewise::conformance::nearby
