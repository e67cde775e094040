#include "conformance/causes/trial_data.hpp"

#include <numeric>
#include <samewise/onnx/cut.hpp>

#include "conformance/cases/data.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/onnx_program.hpp"

namespace samewise::conformance {
namespace {

Tensor shuffled(const Tensor& tensor, uint64_t seed) {
  Ints order(tensor.count());
  std::iota(order.begin(), order.end(), 0);
  // Operands of one size move together, so pairs stay pairs.
  Random(seed, "order").shuffle(order);
  return picked(tensor, tensor.shape(), order);
}

// Signs stay as they are in all but the first source, which keeps a variance positive.
Tensor trial_tensor(const Tensor& tensor, TrialData kind, bool is_first, uint64_t seed,
                    Random& random) {
  const sw_dtype dtype = tensor.dtype();
  if (kind == TrialData::shuffled) return shuffled(tensor, seed);
  const bool is_byte = dtype == SW_U8 || dtype == SW_I8;
  if (!is_float(dtype) && !(kind == TrialData::small_integers && is_byte))
    return shuffled(tensor, seed);
  const double scale = !is_first                 ? 1
                       : kind == TrialData::huge ? 0x1p17
                       : kind == TrialData::tiny ? 0x1p-20
                                                 : 2;
  Numbers x = numbers_of(shuffled(tensor, seed));
  for (double& value : x) {
    const double sign = is_first ? random.sign() : value < 0 ? -1 : 1;
    if (kind == TrialData::perturbed) {
      value *= random.one_in(2) ? 1 : random.uniform(0.5, 1);
    } else if (kind == TrialData::small_integers) {
      value = sign * static_cast<double>(random.between(1, 2));
    } else {
      value = sign * scale * std::abs(random.bell());
    }
  }
  const Tensor fresh = tensor_of(dtype, tensor.shape(), x);
  if (kind == TrialData::ties && is_first) return sprinkled(fresh, ties(dtype), 2, random);
  return kind == TrialData::special
             ? sprinkled(fresh, ties(dtype) + special_values(dtype), 2, random)
             : fresh;
}

// A mask's infinities and negative indices would take the blame for any fault that meets them.
Tensor without_special_values(const Tensor& tensor) {
  if (tensor.dtype() == SW_I32 || tensor.dtype() == SW_I64)
    return mapped_words(tensor, [](int64_t index) { return index < 0 ? ~index : index; });
  if (!is_float(tensor.dtype()) || tensor.rank() == 0) return tensor;
  return mapped(tensor, [](double x) { return std::isfinite(x) ? x : x < 0 ? -2 : 2; });
}

// What the importer folded may depend on the inputs, so the model is traced again.
std::optional<Case> model_on_trial_data(const Case& c, TrialData kind, Random& random) {
  const std::optional<OnnxProgram> given = OnnxProgram::of(c);
  if (!given) return std::nullopt;
  const uint64_t seed = random.bits();
  // Integers in another order may be indices out of range.
  for (const bool keeps_integers : {false, true}) {
    const auto fresh = [&](const Tensor& tensor, bool is_first) {
      if (keeps_integers && !is_float(tensor.dtype())) return tensor;
      const Tensor other = tensor.rank() == 0 && !is_first
                               ? tensor
                               : trial_tensor(tensor, kind, is_first, seed, random);
      return kind == TrialData::random ? without_special_values(other) : other;
    };
    OnnxProgram program = *given;
    bool has_data = false;
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      if (program.structural_inputs.contains(program.definition.inputs[i].name)) continue;
      program.inputs[i] = fresh(program.inputs[i], !std::exchange(has_data, true));
    }
    if (!has_data || kind == TrialData::small_integers || kind == TrialData::random) {
      const auto weight = [&](const Tensor& tensor) {
        if (has_data && kind == TrialData::random) return without_special_values(tensor);
        return fresh(tensor, false);
      };
      // That would also change the lists in which a classical model keeps its thresholds.
      if (!program.definition.domains.contains("ai.onnx.ml")) {
        program.definition =
            onnx::with_other_weights(program.definition, weight).value_or(program.definition);
      }
    }
    std::optional<Case> trial = program.as_case(c);
    if (!trial) continue;
    trial->op = c.op;
    trial->dtype = c.dtype;
    return trial;
  }
  return std::nullopt;
}

Case graph_on_trial_data(Case c, TrialData kind, Random& random) {
  const uint64_t seed = random.bits();
  // A scalar or a constant may be what brings the fault out.
  for (size_t k = 0; k < c.sources.size(); ++k) {
    Source& source = c.sources[k];
    const bool is_parameter = source.tensor.rank() == 0 && c.sources.size() > 1;
    if (is_parameter || (source.is_constant && kind > TrialData::perturbed)) continue;
    source.tensor = trial_tensor(source.tensor, kind, k == 0, seed, random);
  }
  return c;
}

}  // namespace

std::optional<Case> with_trial_data(const Case& c, TrialData kind, Random& random) {
  // A few elements cannot tell many rivals apart, and an elementwise op takes any number of them.
  const bool is_short = kind > TrialData::random && size_of(c) < 256;
  const std::optional<Case> longer = is_short ? as_vector(c, Ints(255, 0)) : std::nullopt;
  const Case& base = longer ? *longer : c;
  std::optional<Case> trial = has_model(base) ? model_on_trial_data(base, kind, random)
                                              : graph_on_trial_data(base, kind, random);
  if (!trial) return trial;
  trial->earlier_calls.clear();
  trial->has_random_data = c.has_random_data && kind != TrialData::special;
  return trial;
}

}  // namespace samewise::conformance
