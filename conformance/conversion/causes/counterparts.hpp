// Which of one model's weights a weight of the other is made from, and how.
#pragma once

#include "conformance/conversion/causes/plain_form.hpp"

namespace samewise::conformance::conversion::causes {

// What an honest tool could make of a part's weights.
struct Counterpart {
  enum Form {
    same,
    rearranged,  // Transposed, reshaped, joined with others, or cut from a larger one.
    folded,      // With the nodes after its product.
    scaled       // By one of the region's constants.
  };
  Form form;
  std::string weight;            // The first that it is made from.
  std::function<Tensor()> make;  // As f32. It holds its own references.
  std::string folded_node = {};
};

// All that have this shape, the plainest first. `other` is the part that has the weight.
std::vector<Counterpart> counterparts_in(const Part& part, const Shape& shape, const Part& other);

// A weight of the converted region.
struct PairedWeight {
  Tensor stored;
  Tensor right = {};  // The counterpart of which it is a rounding, if there is one.
  Counterpart::Form form = Counterpart::same;
};
using PairedWeights = std::map<std::string, PairedWeight>;

PairedWeights pair_weights(const PlainForm& converted, const Part& original);

// The output channels of a product's weight.
int64_t channel_axis(const onnx::Node& reader, int64_t rank);

}  // namespace samewise::conformance::conversion::causes
