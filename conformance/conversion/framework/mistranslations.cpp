#include "conformance/conversion/framework/mistranslations.hpp"

#include <samewise/onnx/source.hpp>
#include <set>

#include "conformance/conversion/gap.hpp"
#include "conformance/diff/effect.hpp"
#include "conformance/driver/interruption.hpp"

namespace samewise::conformance::conversion {
namespace {

// The nodes that make the wanted tensors out of known ones.
struct ExportPart {
  onnx::Definition definition;
  Tensors inputs = {};

  ExportPart(const onnx::Model& model, const TensorsByName& known, const onnx::Names& wanted)
      : definition{.opset = model.definition().opset, .domains = model.definition().domains} {
    std::set<std::string> unmade(wanted.begin(), wanted.end());
    std::set<std::string> read;
    for (auto node = model.nodes().rbegin(); node != model.nodes().rend(); ++node) {
      const auto is_unmade = [&](const std::string& name) { return unmade.contains(name); };
      if (std::ranges::none_of(node->outputs, is_unmade)) continue;
      definition.nodes.push_back(*node);
      for (const std::string& name : onnx::tensors_read_by(*node)) {
        (known.contains(name) ? read : unmade).insert(name);
      }
    }
    std::ranges::reverse(definition.nodes);
    for (const onnx::Node& node : definition.nodes) {
      for (const std::string& name : node.outputs) read.erase(name);
    }
    for (const std::string& name : read) {
      const Tensor& value = inputs.emplace_back(known.at(name));
      definition.inputs.push_back(onnx::Port::fixed(name, value.dtype(), value.shape()));
    }
    for (const std::string& name : unmade) {
      const auto weight = model.definition().weights.find(name);
      if (weight != model.definition().weights.end()) definition.weights.insert(*weight);
    }
    for (const std::string& name : wanted) definition.outputs.push_back({name});
  }
};

class TranslationCheck {
 public:
  TranslationCheck(const Exports& exports, size_t sample)
      : exports_(exports),
        model_(exports.written(sample).model),
        values_(exports.program().node_values(exports.written(sample).sample, sample)) {
    const Tensors& inputs = exports.samples()[sample].inputs;
    if (inputs.size() != model_.inputs().size()) values_.clear();
    for (size_t i = 0; !values_.empty() && i < inputs.size(); ++i) {
      values_[model_.inputs()[i].name] = inputs[i];
    }
  }

  std::vector<Mistranslation> find(double tolerance) const {
    std::vector<WrongUses> all;
    for (const onnx::Node& node : model_.nodes()) {
      for (const std::string& tensor : node.outputs) {
        if (values_.contains(tensor)) check(node, tensor, all);
      }
    }
    std::vector<Mistranslation> found;
    for (WrongUses& uses : all) {
      const std::optional<Effect> effect = effect_of(uses.worst_tensor, uses.worst_result);
      if (!effect || effect->relative * 4 * uses.count <= tolerance) continue;
      uses.mistranslation.effect = *effect;
      found.push_back(std::move(uses.mistranslation));
    }
    return found;
  }

 private:
  struct WrongUses {
    Mistranslation mistranslation;
    int count = 0;
    double worst_error = 0;
    std::string worst_tensor = {};
    Tensor worst_result = {};
  };

  // None if it cannot run.
  Tensors run(const ExportPart& part, bool on_reference = false) const {
    stop_if_interrupted();
    try {
      const onnx::Model model = model_.with_definition(part.definition);
      return on_reference ? exports_.engine().run_on_reference(model, part.inputs)
                          : exports_.engine().run(model, part.inputs);
    } catch (const Error& error) {
      if (error.status() == SW_OUT_OF_MEMORY) throw;
      return {};
    }
  }

  void check(const onnx::Node& node, const std::string& tensor, std::vector<WrongUses>& all) const {
    const Tensor& expected = values_.at(tensor);
    const ExportPart part(model_, values_, {tensor});
    Tensors result;
    double error = 0;
    for (const bool on_reference : {false, true}) {
      result = run(part, on_reference);
      error = result.size() == 1 ? unmasked_distance({expected}, result) : 0;
      if (error <= rounding_limit(expected.dtype())) return;
    }
    const std::string operation = onnx::source_of(node).operation;
    auto uses = std::ranges::find(all, operation,
                                  [](const WrongUses& u) { return u.mistranslation.operation; });
    if (uses == all.end()) uses = all.insert(uses, {{operation, tensor}});
    std::copy_if(part.definition.nodes.rbegin(), part.definition.nodes.rend(),
                 std::back_inserter(uses->mistranslation.nodes), [&](const onnx::Node& own) {
                   return own.op_type != "Constant" && own.metadata == node.metadata;
                 });
    if (uses->mistranslation.nodes.empty()) uses->mistranslation.nodes = {node};
    ++uses->count;
    if (error <= uses->worst_error) return;
    uses->worst_error = error;
    uses->worst_tensor = tensor;
    uses->worst_result = result[0];
  }

  // Both runs take the export's way from there on, so that its other faults cancel.
  std::optional<Effect> effect_of(const std::string& tensor, const Tensor& result) const {
    TensorsByName known = values_;
    std::set<std::string> changed = {tensor};
    for (const onnx::Node& node : model_.nodes()) {
      const auto is_changed = [&](const std::string& name) { return changed.contains(name); };
      if (std::ranges::none_of(onnx::tensors_read_by(node), is_changed)) continue;
      changed.insert(node.outputs.begin(), node.outputs.end());
      for (const std::string& name : node.outputs) known.erase(name);
    }
    const auto outputs_with = [&](const Tensor& value) {
      known[tensor] = value;
      Tensors outputs;
      for (const onnx::Port& port : model_.outputs()) {
        const Tensors made = known.contains(port.name) ? Tensors{known.at(port.name)}
                                                       : run({model_, known, {port.name}});
        if (made.size() != 1) return Tensors();
        outputs.push_back(made[0]);
      }
      return exports_.compared(outputs);
    };
    const Tensors right = outputs_with(values_.at(tensor));
    if (right.empty()) return {};
    const Tensors wrong = outputs_with(result);
    if (wrong.empty()) return Effect{.rms = infinity};
    Effect effect = effect_on_output(exports_.original(), Distance::largest(right, wrong));
    effect.rms = Gap::between(right, wrong).rms;
    return effect;
  }

  const Exports& exports_;
  onnx::Model model_;
  TensorsByName values_;
};

}  // namespace

std::vector<Mistranslation> find_mistranslations(const Exports& exports, size_t sample,
                                                 double tolerance) {
  return TranslationCheck(exports, sample).find(tolerance);
}

// As "visibly" in docs/diff.md.
double rounding_limit(sw_dtype dtype) {
  return is_float(dtype) ? Format::of(dtype).roundoff() * (bit_width(dtype) <= 16 ? 16 : 1024) : 0;
}

}  // namespace samewise::conformance::conversion
