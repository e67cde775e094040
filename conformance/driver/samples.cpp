#include "conformance/driver/samples.hpp"

#include <fmt/format.h>

#include "conformance/conversion/ports.hpp"

namespace samewise::conformance {
namespace {

onnx::DimensionSizes without_sizes_of(const Tensors& inputs, const onnx::Model& model,
                                      onnx::DimensionSizes sizes) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const onnx::Port& port = model.inputs()[i];
    if (!inputs[i] || !port.shape) continue;
    for (const onnx::Dimension& dimension : *port.shape) sizes.erase(dimension.name);
  }
  return sizes;
}

void check_sample_count(const std::vector<Sample>& given, uint32_t asked) {
  if (asked == 0 || asked == given.size()) return;
  if (given.size() > 1) {
    throw Error(SW_INVALID_ARGUMENT,
                fmt::format("{} samples are given, so the number to make up cannot be {}",
                            given.size(), asked));
  }
  if (std::ranges::any_of(given[0].inputs, [](const Tensor& input) { return !input; })) return;
  throw Error(SW_INVALID_ARGUMENT,
              fmt::format("no input is left to make up, so all {} samples would be equal", asked));
}

}  // namespace

std::vector<Sample> complete_samples(const onnx::Model& model, const onnx::Model* converted,
                                     std::vector<Sample> given, const MadeUpInputs& made_up) {
  for (Sample& sample : given) sample.inputs.resize(model.inputs().size());
  check_sample_count(given, made_up.samples);
  const bool varies_seed = made_up.samples > given.size();
  if (varies_seed) given.resize(made_up.samples, given[0]);
  const onnx::DimensionSizes fixed = converted != nullptr
                                         ? conversion::PortPairs(model, *converted).fixed_sizes()
                                         : onnx::DimensionSizes();
  for (size_t k = 0; k < given.size(); ++k) {
    Sample& sample = given[k];
    const uint64_t seed = made_up.seed + (varies_seed ? k : 0);
    if (varies_seed) sample.label = fmt::format("seed {}", seed);
    onnx::DimensionSizes sizes = made_up.sizes;
    sizes.merge(without_sizes_of(sample.inputs, model, fixed));
    onnx::make_missing_inputs(model, sizes, seed, sample.inputs);
    try {
      model.check_inputs(sample.inputs);
    } catch (const Error& error) {
      if (varies_seed || given.size() == 1) throw;
      throw Error(error.status(), fmt::format("{}: {}", sample.label, error.message()));
    }
  }
  return given;
}

}  // namespace samewise::conformance
