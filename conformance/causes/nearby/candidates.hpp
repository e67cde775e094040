// Finds the edits that explain one observation.
#pragma once

#include "conformance/causes/nearby/observation.hpp"

namespace samewise::conformance::nearby {

struct Guess {
  Edit edit;
  bool keeps_shape = false;  // As in Observation::predict.
  Match match = {};
};
using Guesses = std::vector<Guess>;

Edit both(const Edit& first, const Edit& second);

// Tries edits on one observation, until its budget is spent.
class Screen {
 public:
  explicit Screen(const Observation& observation);

  const Edits& edits() const { return edits_; }
  // Those of the stage that explain it, the simplest first. Ask for the stages in order.
  Guesses explaining(Stage stage);
  // The first that explains it of the edits with this key, or of the pairs with these two.
  std::optional<Guess> explaining(const std::vector<std::string>& keys);

 private:
  void add(Edits edits);
  void try_edit(const Edit& edit, Guesses& found, bool keeps_shape = false);
  void try_fitting(const Edit& edit, Guesses& found);
  void try_pairs(Guesses& found);

  const Observation& observation_;
  Edits edits_;
  int64_t runs_left_;
  Guesses tried_;  // The single edits that changed the outputs, or that gave none.
};

}  // namespace samewise::conformance::nearby
