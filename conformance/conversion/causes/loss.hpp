// What narrow types and quantisers lose in a region whose plain form is right.
#pragma once

#include "conformance/conversion/causes/plain_pair.hpp"
#include "conformance/conversion/causes/wording.hpp"

namespace samewise::conformance::conversion::causes {

struct Loss {
  // Runs the plain form once, with its weights as they are stored.
  Loss(const PlainPair& plain, const Tensors& actual_outputs);

  // How far the outputs move if only this tensor, or this weight, is another.
  double effect_of_result(const std::string& tensor, const Tensor& value) const;
  double effect_of_weight(const std::string& name, const Tensor& value) const;
  // Whether so large an effect accounts for the region's error.
  bool is_explained_by(double effect) const { return effect >= 0.5 * total; }

  const PlainPair& pair;
  const Tensors& actual;
  Tensors unrounded;     // The outputs of that run,
  TensorsByName values;  // and each tensor that the region rounds.
  // Distances: in all, by the stored weights alone, and by the rest.
  double total;
  double by_weights;
  double by_activations;
};

// narrow_range.cpp. `region` has the file's own types.
std::optional<Diagnosis> find_range_fault(const Loss& loss, const Part& region);

// wrapping.cpp. Likewise.
std::optional<Diagnosis> find_wrapping(const Part& region, const Tensors& expected,
                                       const Tensors& actual);

// quantiser_range.cpp
std::optional<Diagnosis> find_quantiser_fault(const Loss& loss);
// Whether the plain form gives the region's outputs once its quantisers are back in.
bool quantisers_account_for(const Loss& loss);
// The first, once a run has shown that the misreadings are all that is wrong.
Diagnosis name_misreading(const PlainForm& form);

}  // namespace samewise::conformance::conversion::causes
