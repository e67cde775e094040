// A few elements of each of the original's tensors, by which a converted tensor finds its like.
#pragma once

#include <boost/dynamic_bitset.hpp>

#include "conformance/conversion/gap.hpp"
#include "conformance/conversion/match.hpp"
#include "conformance/conversion/stepped_model.hpp"

namespace samewise::conformance::conversion {

struct Sketch {
  std::string name;
  TensorForm form;
  std::optional<size_t> step;    // None for an input.
  std::vector<size_t> operands;  // As positions in `Sketches`, like all that follow.
  boost::dynamic_bitset<> ancestors;
  Numbers elements;
  double mean = 0;            // Of their magnitudes.
  double largest = 0;         // The largest finite magnitude in the whole tensor.
  bool meets_a_pole = false;  // A reader such as Log or Div tells a tiny element from zero.

  // Many tensors hold the same few numbers, such as all ones.
  bool is_featureless() const;
  bool descends_from(size_t other) const { return other < ancestors.size() && ancestors[other]; }
};

// A tensor of the original that a converted one may stand for.
struct Candidate {
  size_t sketch;
  Match match;
  double gap;  // As `Gap::typical`.
};

class Sketches {
 public:
  // In the model's order.
  void add(const SteppedModel& original, const std::string& name, const Tensor& value);
  const Sketch& operator[](size_t position) const { return sketches_[position]; }
  size_t position_of(const std::string& name) const { return positions_.at(name); }

  // Those that follow from one of `sources`, or are one, and whose values the tensor's type holds.
  std::vector<Candidate> candidates(const Tensor& value,
                                    const std::optional<Quantisation>& quantisation,
                                    const std::vector<size_t>& sources,
                                    bool may_change_layout) const;
  // The fewest steps from one of the sources, for each tensor. Huge where there is no way.
  std::vector<size_t> distances_from(const std::vector<size_t>& sources) const;

 private:
  std::vector<Sketch> sketches_;
  std::unordered_map<std::string, size_t> positions_;
  std::unordered_map<int64_t, std::vector<size_t>> by_count_;
};

}  // namespace samewise::conformance::conversion
