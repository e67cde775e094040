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

// Tries edits on one observation, until its budget is spent.
class Screen {
 public:
  explicit Screen(const Observation& observation);

  const Edits& edits() const { return edits_; }
  // The next edits that explain it, the simplest first. None once all have been tried.
  Guesses next();
  // The first that explains it of the edits with this key.
  std::optional<Guess> explaining(std::string_view key);

 private:
  void add(Edits edits);
  void try_edit(const Edit& edit, Guesses& found, bool keeps_shape = false);
  void try_fitting(const Edit& edit, Guesses& found);
  void try_confining(const Edit& edit, Guesses& found);
  void try_pairs(Guesses& found);
  // Those that the search makes of the edits tried so far.
  void try_derived(Guesses& found);

  const Observation& observation_;
  Edits edits_;
  int64_t runs_left_;
  Stage stage_ = Stage::plain;
  std::vector<bool> is_tried_;  // For each of the edits.
  Guesses tried_;               // The single edits that changed the outputs, or that gave none.
};

}  // namespace samewise::conformance::nearby
