// Finds the tensor of the original that each of the converted model's stands for.
//
// The converted model runs step by step, and a result that is matched is replaced by the original's
// value. So each result has only its own error, and most are plainly equal to one of the
// original's. One that is not is either internal to a rewrite, and then what follows matches again
// by itself; or it is wrong, and then what follows matches only once the right tensor is put in its
// place. Names are no evidence, since tools reuse them for other values; they only say what to try
// first.
#pragma once

#include <set>

#include "conformance/conversion/precision.hpp"
#include "conformance/conversion/sketches.hpp"

namespace samewise::conformance::conversion {

class Matcher {
 public:
  // `ports` are the matches of the converted model's inputs and outputs.
  Matcher(const SteppedModel& original, const Sketches& sketches, SteppedModel& converted,
          std::map<std::string, Match> ports);

  struct Result {
    std::string tensor;
    Tensor value;  // As the step made it. Empty if it could not run.
    std::optional<Match> match;
  };
  // For each step in turn.
  std::vector<Result> settle(size_t step);

 private:
  // Typical gaps that are still evidence: with no quantisation to explain them, and with one.
  static constexpr double near_gap = 0.02;
  static constexpr double quantised_gap = 0.2;

  // From the weakest evidence to the strongest.
  enum class Grade { unmatched, near, quantised, exact };

  // A converted tensor, under some assumption about those before it.
  struct Slot {
    Tensor value;
    std::vector<size_t> sources = {};  // The sketches of the matched tensors that it was made of.
    Precision precision = {};          // Of the nodes since those.
    bool is_computed = false;          // One of them does more than convert or move.
    bool has_weights = false;          // One of them reads some.
    bool is_moved = false;             // The last that does not convert moves.
    bool is_unscaled = false;          // It is a quantised product that still lacks its scale.
    Grade grade = Grade::unmatched;
    std::optional<Candidate> partner = {};
    std::optional<size_t> unconverted = {};  // The sketch that it matched before its conversion.
    mutable Tensor forced = {};
    // How to make it again, unless that takes many steps.
    std::string tensor = {};
    int depth = 1;
    mutable std::vector<std::shared_ptr<const Slot>> operands = {};
  };
  using SlotPointer = std::shared_ptr<const Slot>;
  using Slots = std::unordered_map<std::string, SlotPointer>;

  // What some steps after a tensor show, if it has a given slot.
  struct Outlook {
    int evidence = 0;  // For each step that computes and matches: more if it has weights.
    double quality = 0;
    bool has_weights = false;
    bool reaches_output = false;
    bool closes = false;  // Nothing that follows from it is left unmatched, or only near.
  };

  struct Run {
    std::vector<SlotPointer> operands;
    std::vector<SlotPointer> results;
  };

  std::vector<SlotPointer> run(size_t step, const std::vector<SlotPointer>& operands);
  Tensor operand_of(const Slot& slot) const;
  Slot computed(size_t step, const std::vector<SlotPointer>& operands) const;

  std::vector<Candidate> candidates_for(const std::string& tensor, const Slot& slot) const;
  bool lacks_its_bias(const std::string& tensor, const Candidate& candidate) const;
  bool has_its_op(const std::string& tensor, const Candidate& candidate) const;
  bool is_its_twin(const std::string& tensor, const Slot& slot, const Candidate& candidate) const;
  bool needs_other_sources(const Slot& slot, const Candidate& candidate) const;
  void match_by_value(const std::string& tensor, Slot& slot);
  void match_result(const std::string& tensor, Slot& slot);
  bool next_step_is_nearer(const std::string& tensor, const Slot& slot, const Candidate& candidate);

  SlotPointer resolve(const std::string& tensor, Slots& assumed, int& steps_left);
  Outlook look_ahead(const std::string& tensor, const SlotPointer& slot);
  SlotPointer remade(const Slot& slot, size_t source);
  bool is_same_layer(const Slot& slot, const Candidate& guess);
  SlotPointer match_by_outlook(const std::string& tensor, const SlotPointer& slot);

  const SteppedModel& original_;
  const Sketches& sketches_;
  SteppedModel& converted_;
  std::map<std::string, Match> ports_;
  Slots settled_;             // Those that a later step reads.
  std::set<size_t> claimed_;  // The sketches that settled tensors stand for.
  std::set<std::string> prescaled_;
  std::multimap<size_t, Run> runs_;  // By step, of those that were run ahead.
  int failed_searches_ = 0;          // Since the last match.
};

}  // namespace samewise::conformance::conversion
