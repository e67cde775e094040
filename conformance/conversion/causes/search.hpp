// Looks for the one change that parts a converted region from its counterpart. A change is
// confirmed if undoing it gives the original's results, or if making it in the original gives the
// region's.
#pragma once

#include "conformance/conversion/causes/plain_pair.hpp"
#include "conformance/conversion/causes/wording.hpp"

namespace samewise::conformance::conversion::causes {

class Search {
 public:
  using Edit = std::function<void(Part&)>;
  // Nothing if the change turns out to be no fault.
  using Namer = std::function<std::optional<Diagnosis>()>;
  using Stage = void (*)(Search&);

  struct Trial {
    double distance = infinity;  // Also if the edit is invalid, or the search is over.
    Tensors results = {};
  };

  Search(const Alignment& aligned, const PlainPair& plain);
  // Of changes that fit about as well, the one of the earliest stage.
  std::optional<Diagnosis> run(std::span<const Stage> stages);

  // Each stage may spend so many runs, and an exact fit ends them all.
  bool is_open() const { return runs_left_ > 0 && best_distance_ > exact_; }
  Trial undo(const Edit& edit_of_converted) {
    return trial(converted, edit_of_converted, pair.ideal);
  }
  Trial redo(const Edit& edit_of_original) {
    return trial(original, edit_of_original, pair.result);
  }
  bool fits(const Trial& trial) const {
    return trial.distance <= std::min(close_, best_distance_ / 3);
  }
  void offer(const Trial& trial, const Namer& name);

  const Alignment& alignment;
  const PlainPair& pair;
  const Part& original;
  const Part converted;  // With restored weights, and without Identity nodes.
  const Shapes original_shapes;
  const Shapes converted_shapes;

 private:
  Trial trial(const Part& part, const Edit& edit, const Tensors& target);

  double exact_;
  double close_;
  int64_t runs_left_ = 0;
  double best_distance_ = infinity;
  std::optional<Diagnosis> best_;
};

// Tries every stage.
std::optional<Diagnosis> find_change(const Alignment& alignment, const PlainPair& pair);

// If the converted model computes this constant of the node: what goes wrong on the way.
std::optional<Diagnosis> explain_constant(const Search& s, const onnx::Node& reader,
                                          const std::string& constant,
                                          const onnx::Node& original_reader,
                                          const std::string& original_constant);

// settings.cpp: attributes, and constants of a few numbers.
void try_original_settings(Search& s);
void try_guessed_attributes(Search& s);
void try_remaining_settings(Search& s);
// operands.cpp
void try_swapped_operands(Search& s);
void try_optional_operands(Search& s);
void try_foreign_tensors(Search& s);
void try_own_tensors(Search& s);
// weights.cpp. The key of a weight that is another node's starts so.
inline constexpr std::string_view exchanged_weights_key = "weights";
void try_unpaired_weights(Search& s);
void try_remaining_weights(Search& s);
// bypasses.cpp
void try_added_nodes(Search& s);
void try_dropped_nodes(Search& s);
// other_ops.cpp
void try_original_ops(Search& s);
void try_activations(Search& s);

}  // namespace samewise::conformance::conversion::causes
