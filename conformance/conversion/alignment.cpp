#include "conformance/conversion/alignment.hpp"

#include "conformance/conversion/matcher.hpp"
#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion {
namespace {

TensorForm form_of(const SteppedModel& model, const std::string& tensor) {
  return {model.split().dtype_of(tensor), model.split().shape_of(tensor)};
}

// The steps that make some tensors out of those for which `is_given` holds.
struct Cone {
  std::set<size_t> steps;
  onnx::Names inputs;

  void extend(const SteppedModel& model, const std::string& tensor, const auto& is_given) {
    onnx::Names open = {tensor};
    while (!open.empty()) {
      const std::optional<size_t> step = model.producer(open.back());
      open.pop_back();
      if (!step || !steps.insert(*step).second) continue;
      for (const std::string& name : model.steps()[*step].inputs) {
        if (model.producer(name) && !is_given(name)) {
          open.push_back(name);
        } else if (std::ranges::count(inputs, name) == 0) {
          inputs.push_back(name);
        }
      }
    }
  }

  NodeSet nodes(const SteppedModel& model) const {
    return list_of(steps, [&](size_t step) { return model.steps()[step].node; });
  }

  size_t principal(const SteppedModel& model) const {
    const auto found = std::find_if(steps.rbegin(), steps.rend(), [&](size_t step) {
      return !only_converts(model.node_of(step)) && !only_moves(model.node_of(step));
    });
    return found != steps.rend() ? *found : *steps.rbegin();
  }
};

// As `Gap::rms`. It is only plotted, so some elements of a large tensor will do.
double rough_error(const Match& match, const Tensor& expected, const Tensor& result) {
  constexpr int64_t step = 17;  // No size of an axis is likely to be a multiple.
  constexpr int64_t large = 1 << 18;
  if (expected.count() < large || !match.order.empty()) {
    return Gap::between(expected, match.as_original(result)).rms;
  }
  Match thin = match;
  const Shape shape = thin.original_form.shape =
      thin.converted_form.shape = {expected.count() / step};
  return Gap::between(strided_copy(expected, shape, {step}, 0),
                      thin.as_original(strided_copy(result, shape, {step}, 0)))
      .rms;
}

bool does_more_than_round(const Match& match, const Tensor& value) {
  const sw_dtype dtype = match.converted_form.dtype;
  if (dtype == value.dtype()) return false;
  const Gap gap = Gap::between(value, match.as_original(match.as_converted(value)));
  const double rounding = is_float(dtype) ? rounding_gap(Format::of(dtype).roundoff()) : 0;
  return gap.largest > rounding || gap.typical > rounding;
}

// The converted model on its own values, beside the run in which they are replaced.
class FreeRun {
 public:
  explicit FreeRun(SteppedModel& model) : model_(model) {}

  Tensors advance(size_t step) {
    const Step& own = model_.steps()[step];
    Tensors operands;
    for (const std::string& name : own.inputs) {
      operands.push_back(live_.contains(name) ? live_.at(name) : model_.value(name));
      if (model_.readers(name).back() == step) live_.erase(name);
    }
    Tensors results = model_.run(step, operands);
    for (size_t k = 0; k < results.size(); ++k) live_[own.outputs[k]] = results[k];
    return results;
  }

 private:
  SteppedModel& model_;
  std::unordered_map<std::string, Tensor> live_;
};

}  // namespace

bool MatchedRegion::only_rounds() const {
  return gap.typical <= rounding_gap(roundoff) && gap.largest <= 4 * rounding_gap(roundoff);
}

Alignment::Alignment(const Engine& engine, const onnx::Model& original,
                     const onnx::Model& converted, const Layouts& layouts, const Tensors& inputs,
                     const Progress& progress)
    : ports_(original, converted, layouts),
      original_(engine, original, inputs),
      converted_(engine, converted, ports_.converted_inputs(inputs)) {
  Sketches sketches;
  const auto sketch = [&](const std::string& name, const Tensor& value) {
    sketches.add(original_, name, value);
    const Sketch& added = sketches[sketches.position_of(name)];
    magnitudes_[name] = {added.largest, added.mean};
  };
  for (size_t i = 0; i < inputs.size(); ++i) sketch(original.inputs()[i].name, inputs[i]);
  original_.record(sketch);

  for (size_t i = 0; i < ports_.inputs().size(); ++i) {
    const std::string& name = converted.inputs()[i].name;
    const Match& match = matches_[name] = ports_.input_match(i, inputs);
    if (does_more_than_round(match, inputs[ports_.inputs()[i]])) lossy_inputs_.push_back(name);
  }
  std::map<std::string, Match> of_ports = matches_;
  for (size_t k = 0; k < ports_.outputs().size(); ++k) {
    const std::optional<size_t> place = ports_.outputs()[k];
    if (!place) continue;
    const std::string& own = converted_.model().outputs()[*place].name;
    const std::string& other = original_.model().outputs()[k].name;
    const std::optional<Match> match =
        ports_.output_match(k, form_of(original_, other), form_of(converted_, own));
    if (!match || !magnitudes_.contains(other) || converted_.split().cutter().is_constant(own))
      continue;
    of_ports.emplace(own, *match);
    matched_outputs_.push_back(k);
  }

  Matcher matcher(original_, sketches, converted_, std::move(of_ports));
  std::optional<FreeRun> free_run(converted_);
  std::map<std::string, double> accumulated;
  for (size_t step = 0; step < converted_.steps().size(); ++step) {
    Tensors free_results;
    try {
      if (free_run) free_results = free_run->advance(step);
    } catch (const Error& error) {
      // Rounding changed a shape that depends on data.
      if (error.status() != SW_INVALID_ARGUMENT) throw;
      free_run.reset();
    }
    const std::vector<Matcher::Result> results = matcher.settle(step);
    for (size_t k = 0; k < results.size(); ++k) {
      const auto& [name, value, match] = results[k];
      if (!match || !value) continue;
      matches_[name] = *match;
      results_.put(name, value);
      if (free_results.empty() || free_results[k].shape() != value.shape()) continue;
      accumulated[name] = rough_error(*match, original_.value(match->original), free_results[k]);
    }
    if (progress && !progress(step + 1, converted_.steps().size()))
      throw Error(SW_CANCELLED, "cancelled");
  }
  find_regions(accumulated);
}

void Alignment::find_regions(const std::map<std::string, double>& accumulated) {
  const auto is_matched = [&](const std::string& name) { return matches_.contains(name); };
  // For each tensor of the original, how many steps have run when a match of it is there.
  std::map<std::string, size_t> first_matched;
  for (const onnx::Port& input : converted_.model().inputs())
    first_matched[matches_.at(input.name).original] = 0;
  std::map<size_t, onnx::Names> by_principal;
  for (size_t step = 0; step < converted_.steps().size(); ++step) {
    for (const std::string& name : converted_.steps()[step].outputs) {
      if (!is_matched(name)) continue;
      first_matched.emplace(matches_.at(name).original, step + 1);
      Cone cone;
      cone.extend(converted_, name, is_matched);
      by_principal[cone.principal(converted_)].push_back(name);
    }
  }
  for (const auto& [principal, outputs] : by_principal) {
    Cone cone;
    for (const std::string& name : outputs) cone.extend(converted_, name, is_matched);
    MatchedRegion region{cone.nodes(converted_), converted_.steps()[principal].node, cone.inputs,
                         outputs};
    Precision precision;
    for (const size_t node : region.nodes) precision |= Precision::of_node(converted_, node);
    for (const std::string& name : region.inputs)
      precision |= {0, matches_.at(name).quantisation.has_value()};
    find_counterpart(region, first_matched);
    for (const size_t node : region.original_nodes) {
      precision |= {Precision::of_node(original_, node).roundoff};
    }
    region.roundoff = precision.roundoff;
    region.is_quantised = precision.is_quantised;
    region.gap = Gap::between(expected(region), actual(region));
    for (const std::string& name : outputs) {
      const auto found = accumulated.find(name);
      region.accumulated =
          std::max(region.accumulated, found != accumulated.end() ? found->second : infinity);
    }
    regions_.push_back(std::move(region));
  }
}

void Alignment::find_counterpart(MatchedRegion& region,
                                 const std::map<std::string, size_t>& first_matched) const {
  const size_t first_result = converted_.producer(region.outputs[0]).value_or(0);
  const auto is_given = [&](const std::string& name) {
    const auto found = first_matched.find(name);
    return found != first_matched.end() && found->second <= first_result;
  };
  Cone cone;
  for (const std::string& output : region.outputs) {
    const std::string& partner = matches_.at(output).original;
    const auto stands_for_it = [&](const std::string& name) {
      return matches_.at(name).original == partner;
    };
    if (original_.producer(partner) && std::ranges::none_of(region.inputs, stands_for_it)) {
      cone.extend(original_, partner, is_given);
    } else if (std::ranges::count(cone.inputs, partner) == 0) {
      cone.inputs.push_back(partner);
    }
  }
  region.original_nodes = cone.nodes(original_);
  region.original_inputs = cone.inputs;
}

bool Alignment::is_lossy(const std::string& tensor) const {
  return matches_.at(tensor).quantisation || std::ranges::count(lossy_inputs_, tensor) > 0;
}

Tensor Alignment::forced(const std::string& tensor) const {
  const Match& match = matches_.at(tensor);
  return match.as_converted(original_.value(match.original));
}

Tensor Alignment::original_operand(const MatchedRegion& region, const std::string& tensor) const {
  for (const std::string& name : region.inputs) {
    const Match& match = matches_.at(name);
    if (match.original == tensor && is_lossy(name)) return match.as_original(forced(name));
  }
  return original_.value(tensor);
}

Tensors Alignment::expected(const MatchedRegion& region) {
  TensorsByName known;
  if (std::ranges::any_of(region.inputs, [&](const std::string& name) { return is_lossy(name); })) {
    for (const std::string& name : region.original_inputs)
      known[name] = original_operand(region, name);
    for (const size_t node : region.original_nodes) {
      const auto own = std::ranges::lower_bound(original_.steps(), node, {}, &Step::node);
      const Tensors results = original_.run(
          own - original_.steps().begin(),
          list_of(own->inputs, [&](const std::string& name) { return known.at(name); }));
      for (size_t k = 0; k < results.size(); ++k) known[own->outputs[k]] = results[k];
    }
  }
  return list_of(region.outputs, [&](const std::string& name) {
    const std::string& partner = matches_.at(name).original;
    return known.contains(partner) ? known.at(partner) : original_.value(partner);
  });
}

Tensors Alignment::actual(const MatchedRegion& region) const {
  return list_of(region.outputs, [&](const std::string& name) {
    return matches_.at(name).as_original(results_.get(name));
  });
}

}  // namespace samewise::conformance::conversion
