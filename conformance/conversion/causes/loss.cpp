#include "conformance/conversion/causes/loss.hpp"

namespace samewise::conformance::conversion::causes {

Loss::Loss(const PlainPair& plain, const Tensors& actual_outputs)
    : pair(plain), actual(actual_outputs) {
  const PlainForm& form = pair.converted;
  onnx::Names names = form.part.outputs;
  for (const auto* list : {&form.narrow_results, &form.quantisers}) {
    for (const Rounding& rounding : *list) names.push_back(rounding.tensor);
  }
  const Tensors results = form.part.compute(names);
  for (size_t i = 0; i < names.size(); ++i) values[names[i]] = results[i];
  Part known = form.part;
  known.inputs = values;
  unrounded = known.run();
  total = distance(pair.ideal, actual);
  by_weights = distance(pair.ideal, unrounded);
  by_activations = distance(unrounded, actual);
}

double Loss::effect_of_result(const std::string& tensor, const Tensor& value) const {
  Part part = pair.converted.part;
  part.inputs[tensor] = value;
  return distance(unrounded, part.run());
}

double Loss::effect_of_weight(const std::string& name, const Tensor& value) const {
  Part part = pair.restored;
  part.weights[name] = onnx::Weight::of(value);
  return distance(pair.result, part.run());
}

}  // namespace samewise::conformance::conversion::causes
