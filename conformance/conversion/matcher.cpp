#include "conformance/conversion/matcher.hpp"

#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion {

Matcher::Matcher(const SteppedModel& original, const Sketches& sketches, SteppedModel& converted,
                 std::map<std::string, Match> ports)
    : original_(original), sketches_(sketches), converted_(converted), ports_(std::move(ports)) {
  for (const onnx::Port& input : converted.model().inputs()) {
    const Match& match = ports_.at(input.name);
    settled_[input.name] = std::make_shared<Slot>(
        Slot{.value = converted.value(input.name),
             .grade = Grade::exact,
             .partner = Candidate{sketches.position_of(match.original), match, 0}});
  }
}

Tensor Matcher::operand_of(const Slot& slot) const {
  if (!slot.partner) return slot.value;
  const Match& match = slot.partner->match;
  if (!slot.forced) slot.forced = match.as_converted(original_.value(match.original));
  return slot.forced;
}

// All that the step's results have in common.
Matcher::Slot Matcher::computed(size_t step, const std::vector<SlotPointer>& operands) const {
  const onnx::Node& node = converted_.node_of(step);
  const SplitModel& split = converted_.split();
  const auto is_weight = [&](const std::string& name) {
    constexpr int64_t fewest = 16;
    return split.cutter().is_constant(name) && element_count(split.shape_of(name)) >= fewest;
  };
  Slot slot{.value = {},
            .precision = Precision::of_node(converted_, converted_.steps()[step].node),
            .is_computed = !only_converts(node) && !only_moves(node),
            .has_weights = std::ranges::any_of(node.inputs, is_weight),
            .is_moved = only_moves(node),
            .is_unscaled = node.op_type.ends_with("Integer")};
  std::set<size_t> sources;
  for (const SlotPointer& operand : operands) {
    if (operand->partner) {
      sources.insert(operand->partner->sketch);
      slot.precision |= {0, operand->partner->match.quantisation.has_value()};
      continue;
    }
    sources.insert(operand->sources.begin(), operand->sources.end());
    slot.precision |= operand->precision;
    slot.is_computed = slot.is_computed || operand->is_computed;
    slot.has_weights = slot.has_weights || operand->has_weights;
    slot.depth = std::max(slot.depth, operand->depth + 1);
    if (!only_converts(node)) continue;
    slot.is_moved = operand->is_moved;
    slot.unconverted = operand->unconverted;
    slot.is_unscaled = operand->is_unscaled && node.op_type == "Cast";
  }
  constexpr int deepest_layer = 6;
  if (slot.depth <= deepest_layer) slot.operands = operands;
  slot.sources.assign(sources.begin(), sources.end());
  return slot;
}

std::vector<Matcher::SlotPointer> Matcher::run(size_t step,
                                               const std::vector<SlotPointer>& operands) {
  for (auto [kept, end] = runs_.equal_range(step); kept != end; ++kept) {
    if (kept->second.operands == operands) return kept->second.results;
  }
  const onnx::Names& outputs = converted_.steps()[step].outputs;
  const Tensors given =
      list_of(operands, [&](const SlotPointer& slot) { return operand_of(*slot); });
  Tensors values(outputs.size());
  try {
    if (std::ranges::all_of(given, [](const Tensor& x) { return static_cast<bool>(x); })) {
      values = converted_.run(step, given);
    }
  } catch (const Error& error) {
    // The original's values gave a shape that depends on data, and the trace has another.
    if (error.status() != SW_INVALID_ARGUMENT) throw;
  }
  std::vector<SlotPointer> results;
  const Slot common = computed(step, operands);
  for (size_t k = 0; k < outputs.size(); ++k) {
    const auto slot = std::make_shared<Slot>(common);
    slot->tensor = outputs[k];
    if (values[k] && values[k].shape() == converted_.split().shape_of(outputs[k])) {
      slot->value = values[k];
      match_result(outputs[k], *slot);
    }
    results.push_back(slot);
  }
  runs_.insert({step, {operands, results}});
  return results;
}

std::vector<Candidate> Matcher::candidates_for(const std::string& tensor, const Slot& slot) const {
  if (!slot.value || slot.is_unscaled) return {};
  // A wrong Transpose gives its operand in some layout too.
  return sketches_.candidates(slot.value, quantisation_of(converted_, tensor), slot.sources,
                              !slot.is_moved);
}

bool Matcher::has_its_op(const std::string& tensor, const Candidate& candidate) const {
  const std::optional<size_t> own = converted_.producer(tensor);
  const std::optional<size_t> other = sketches_[candidate.sketch].step;
  return own && other && converted_.node_of(*own).op_type == original_.node_of(*other).op_type;
}

// The same op on the same operands.
bool Matcher::is_its_twin(const std::string& tensor, const Slot& slot,
                          const Candidate& candidate) const {
  return has_its_op(tensor, candidate) &&
         std::ranges::is_permutation(sketches_[candidate.sketch].operands, slot.sources);
}

// A large branch is near its sum with a small one, too.
bool Matcher::needs_other_sources(const Slot& slot, const Candidate& candidate) const {
  std::set<size_t> seen(slot.sources.begin(), slot.sources.end());
  for (std::vector<size_t> open = {candidate.sketch}; !open.empty();) {
    const size_t position = open.back();
    open.pop_back();
    if (!seen.insert(position).second) continue;
    if (!sketches_[position].step) return true;
    std::ranges::copy(sketches_[position].operands, std::back_inserter(open));
  }
  return false;
}

void Matcher::match_by_value(const std::string& tensor, Slot& slot) {
  std::vector<Candidate> candidates = candidates_for(tensor, slot);
  const auto port = ports_.find(tensor);
  const auto exact_gap = [&](const Candidate& candidate) {
    const sw_dtype dtype = candidate.match.original_form.dtype;
    if (!is_float(dtype)) return 0.0;
    return rounding_gap(std::max(slot.precision.roundoff, Format::of(dtype).roundoff()));
  };
  const bool has_twin = std::ranges::any_of(
      candidates, [&](const Candidate& candidate) { return is_its_twin(tensor, slot, candidate); });
  std::erase_if(candidates, [&](const Candidate& candidate) {
    if (port != ports_.end()) return candidate.match.original != port->second.original;
    if (sketches_[candidate.sketch].is_featureless()) {
      return candidate.gap > exact_gap(candidate) || !is_its_twin(tensor, slot, candidate);
    }
    // Taking off a small mean leaves a tensor near itself, though it is part of a norm; and to add
    // a bias that was zeroed is not to drop the Add.
    return slot.is_computed && (has_twin || candidate.gap > exact_gap(candidate)) &&
           std::ranges::count(slot.sources, candidate.sketch) > 0;
  });
  if (candidates.empty()) return;
  // Values cannot tell a tensor from what a node that changes nothing makes of it.
  const double tied = 1.25 * std::ranges::min(list_of(candidates, &Candidate::gap));
  const Candidate& best = *std::ranges::min_element(candidates, {}, [&](const Candidate& own) {
    const bool moves = own.match.original_form.shape != own.match.converted_form.shape;
    return std::tuple(own.gap > tied, moves, !is_its_twin(tensor, slot, own),
                      !has_its_op(tensor, own));
  });
  const Grade grade = best.gap <= exact_gap(best)                                ? Grade::exact
                      : slot.precision.is_quantised && best.gap <= quantised_gap ? Grade::quantised
                      : best.gap <= near_gap                                     ? Grade::near
                                                                                 : Grade::unmatched;
  if (grade == Grade::unmatched || (grade != Grade::exact && needs_other_sources(slot, best)))
    return;
  if (grade != Grade::exact && port == ports_.end() && next_step_is_nearer(tensor, slot, best))
    return;
  slot.grade = grade;
  slot.partner = best;
}

// A conversion belongs to the node before it, and only its end is matched. However much it loses,
// that end stands for what its start matched, or for a Relu or a Clip of that, which it may absorb.
void Matcher::match_result(const std::string& tensor, Slot& slot) {
  const bool awaits = awaits_conversion(converted_, tensor);
  if (!awaits || !slot.unconverted) match_by_value(tensor, slot);
  if (awaits && slot.partner) {
    slot.unconverted = slot.partner->sketch;
    slot.partner.reset();
    slot.grade = Grade::unmatched;
  }
  if (awaits || slot.grade == Grade::exact || !slot.unconverted || !slot.precision.is_quantised)
    return;
  std::optional<Candidate> best;
  for (Candidate& candidate : candidates_for(tensor, slot)) {
    const Sketch& sketch = sketches_[candidate.sketch];
    const std::string op = sketch.step ? original_.node_of(*sketch.step).op_type : "";
    const bool is_absorbed =
        (op == "Relu" || op == "Clip") && sketch.operands == std::vector{*slot.unconverted};
    if (candidate.sketch != slot.unconverted && !is_absorbed) continue;
    if (!best || candidate.gap < best->gap) best = std::move(candidate);
  }
  // A scale that was folded into the conversion gives quite another tensor.
  if (!best || (slot.partner && slot.partner->gap < best->gap / 4 &&
                !needs_other_sources(slot, *slot.partner) &&
                sketches_[slot.partner->sketch].descends_from(best->sketch))) {
    return;
  }
  const bool is_unfinished = next_step_is_nearer(tensor, slot, *best);
  slot.partner = is_unfinished ? std::nullopt : best;
  slot.grade = is_unfinished ? Grade::unmatched : Grade::quantised;
}

// Whether the original's node has a bias, and the product that makes the tensor has none.
bool Matcher::lacks_its_bias(const std::string& tensor, const Candidate& candidate) const {
  const auto takes_bias = [](const onnx::Node& node) {
    return node.op_type == "Conv" || node.op_type == "ConvTranspose" || node.op_type == "Gemm";
  };
  const auto has_bias = [&](const onnx::Node& node) {
    return takes_bias(node) && node.inputs.size() > 2 && !node.inputs[2].empty();
  };
  const std::optional<size_t> other = sketches_[candidate.sketch].step;
  if (!other || !has_bias(original_.node_of(*other))) return false;
  for (std::optional<size_t> step = converted_.producer(tensor); step;
       step = converted_.producer(converted_.steps()[*step].inputs.at(0))) {
    const onnx::Node& node = converted_.node_of(*step);
    if (only_converts(node) || node.op_type == "Mul") continue;
    return node.op_type.ends_with("Integer") || node.op_type.ends_with("MatMul") ||
           (takes_bias(node) && !has_bias(node));
  }
  return false;
}

// A product is near the original's Gemm before its bias is added, too.
bool Matcher::next_step_is_nearer(const std::string& tensor, const Slot& slot,
                                  const Candidate& candidate) {
  const std::vector<size_t>& readers = converted_.readers(tensor);
  if (readers.size() != 1) return false;
  const Step& next = converted_.steps()[readers[0]];
  const std::string& op = converted_.node_of(readers[0]).op_type;
  if (next.inputs.size() != 1 || (op != "Add" && op != "Sub" && op != "Mul" && op != "Div"))
    return false;
  // Quantisation can dwarf the bias, and values then cannot tell.
  if (op == "Add" && slot.precision.is_quantised && lacks_its_bias(tensor, candidate)) return true;
  const Tensor result = converted_.run(readers[0], {slot.value})[0];
  return std::ranges::any_of(sketches_.candidates(result, std::nullopt, slot.sources, true),
                             [&](const Candidate& later) {
                               return later.sketch == candidate.sketch && later.gap < candidate.gap;
                             });
}

std::vector<Matcher::Result> Matcher::settle(size_t step) {
  const Step& own = converted_.steps()[step];
  const std::vector<SlotPointer> slots =
      run(step, list_of(own.inputs, [&](const std::string& name) { return settled_.at(name); }));
  for (size_t k = 0; k < slots.size(); ++k) settled_[own.outputs[k]] = slots[k];
  std::vector<Result> results;
  for (size_t k = 0; k < slots.size(); ++k) {
    const std::string& name = own.outputs[k];
    const SlotPointer slot = settled_[name] = match_by_outlook(name, slots[k]);
    if (slot->partner) slot->operands.clear();
    results.push_back({name, slot->value, std::nullopt});
    if (!slot->partner) continue;
    results.back().match = slot->partner->match;
    claimed_.insert(slot->partner->sketch);
    failed_searches_ = 0;
  }
  for (const std::string& name : own.inputs) {
    if (converted_.readers(name).back() == step) settled_.erase(name);
  }
  runs_.erase(step);
  converted_.release(step);
  return results;
}

}  // namespace samewise::conformance::conversion
