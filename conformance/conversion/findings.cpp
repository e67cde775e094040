#include "conformance/conversion/findings.hpp"

#include <fmt/ranges.h>

#include "conformance/conversion/causes/diagnosis.hpp"
#include "conformance/conversion/lossy_inputs.hpp"
#include "conformance/conversion/precision.hpp"
#include "conformance/conversion/verdicts.hpp"
#include "conformance/diff/effect.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance::conversion {
namespace {

Finding finding_at(const onnx::Model& model, const onnx::Names& nodes, Cause cause) {
  Finding finding{.backend = conversion_subject, .cause = std::move(cause), .nodes = nodes};
  finding.case_ids = {nodes.empty() ? "outputs" : nodes[0]};
  const auto node = std::ranges::find(model.nodes(), finding.case_ids[0], &onnx::Node::name);
  if (node != model.nodes().end()) finding.op = finding.onnx_op = node->op_type;
  return finding;
}

double narrowest_roundoff(const SteppedModel& model) {
  Precision precision;
  for (const Step& step : model.steps()) precision |= Precision::of_node(model, step.node);
  return precision.is_quantised ? 1 : precision.roundoff;
}

}  // namespace

ConversionFindings::Entry& ConversionFindings::entry_for(const std::string& key, Finding finding) {
  const auto [found, is_new] = by_key_.emplace(key, entries_.size());
  if (is_new) {
    // Several layers may start at one node, such as a DynamicQuantizeLinear.
    std::string& id = finding.case_ids[0];
    for (size_t k = 1; !case_ids_.insert(id).second; ++k) {
      id += " + " + (k < finding.nodes.size() ? finding.nodes[k] : std::string(finding.cause.id()));
    }
    return entries_.emplace_back(std::move(finding));
  }
  Entry& entry = entries_[found->second];
  const auto add_new = [](onnx::Names& list, const onnx::Names& more) {
    for (const std::string& name : more) {
      if (std::ranges::count(list, name) == 0) list.push_back(name);
    }
  };
  add_new(entry.finding.nodes, finding.nodes);
  add_new(entry.finding.original_nodes, finding.original_nodes);
  return entry;
}

bool ConversionFindings::matters(const Effect& effect, const OutputsGap& whole,
                                 bool only_rounds) const {
  if (is_made_up_for(effect, whole.rms)) return false;
  if (whole.agrees) return effect.relative > tolerance_ / 10;
  if (whole.distance.changed_integers > 0 && effect.distance.changed_integers > 0) return true;
  return effect.relative > std::min(whole.distance.relative, tolerance_) / (only_rounds ? 4 : 100);
}

void ConversionFindings::add(Alignment& alignment, const std::vector<RankedRegion>& ranking,
                             const OutputsGap& whole) {
  if (samples_++ == 0) {
    worst_rms_ = whole.rms;
    original_roundoff_ = narrowest_roundoff(alignment.original());
    converted_roundoff_ = narrowest_roundoff(alignment.converted());
  }
  for (const Distance& difference : whole.differences) add_output_fault(alignment, difference);
  add_input_losses(alignment, whole);
  const onnx::Model& model = alignment.converted().model();
  std::map<size_t, std::vector<RankedRegion>> by_entry;
  for (const RankedRegion& ranked : ranking) {
    if (!ranked.effect) continue;
    const MatchedRegion& region = alignment.regions()[ranked.region];
    if (!matters(*ranked.effect, whole, region.only_rounds())) continue;
    const std::string& principal = model.nodes()[region.principal].name;
    if (!by_principal_.contains(principal)) {
      const Diagnosis diagnosis = diagnose(alignment, region);
      Finding finding = finding_at(model, diagnosis.nodes, diagnosis.cause);
      if (std::ranges::count(finding.nodes, principal) == 0) finding.nodes.push_back(principal);
      finding.original_nodes = diagnosis.original_nodes;
      finding.types = {dtype_name(alignment.converted().split().dtype_of(region.outputs[0]))};
      const std::string key =
          fmt::format("{} {}", diagnosis.cause.id(),
                      diagnosis.cause.key.empty() ? finding.case_ids[0] : diagnosis.cause.key);
      entry_for(key, std::move(finding)).is_honest_loss = diagnosis.is_honest_loss;
      by_principal_[principal] = by_key_.at(key);
    }
    by_entry[by_principal_.at(principal)].push_back(ranked);
  }
  if (samples_ == 1 && entries_.empty() && !whole.agrees) {
    const Effect together = effect_of_regions(alignment, list_of(ranking, &RankedRegion::region));
    does_rounding_explain_ = together.rms > whole.rms / 4 && !is_made_up_for(together, whole.rms);
  }
  for (const auto& [index, list] : by_entry) {
    const Effect effect = list.size() == 1
                              ? list[0].effect.value_or(Effect())
                              : effect_of_regions(alignment, list_of(list, &RankedRegion::region));
    Entry& entry = entries_[index];
    entry.squares += std::pow(effect.rms.value_or(infinity), 2);
    if (effect.relative > entry.finding.effect_size()) entry.finding.effect = effect;
  }
}

void ConversionFindings::add_input_losses(const Alignment& alignment, const OutputsGap& whole) {
  const SteppedModel& converted = alignment.converted();
  for (const InputLoss& loss : input_losses(alignment)) {
    if (!matters(loss.effect, whole, false)) continue;
    const onnx::Names readers = list_of(converted.readers(loss.input),
                                        [&](size_t step) { return converted.node_of(step).name; });
    Finding finding = finding_at(converted.model(), readers, loss.cause);
    finding.types = {dtype_name(converted.split().dtype_of(loss.input))};
    Entry& entry = entry_for("input " + loss.input, std::move(finding));
    entry.is_honest_loss = loss.is_honest;
    entry.squares += std::pow(loss.effect.rms.value_or(infinity), 2);
    if (loss.effect.relative > entry.finding.effect_size()) entry.finding.effect = loss.effect;
  }
}

// For an output whose fault no region shows. The first step that no match follows is where the
// models part.
void ConversionFindings::add_output_fault(const Alignment& alignment, const Distance& difference) {
  const SteppedModel& converted = alignment.converted();
  const size_t output = alignment.ports().outputs()[difference.output].value_or(0);
  const std::string& name = converted.model().outputs()[output].name;
  const bool is_port = alignment.matches_output(difference.output);
  const bool is_misshapen = !difference.misshapen.empty();
  if (is_port && !is_misshapen) return;
  const auto type_in = [](const SteppedModel& model, size_t place) {
    return dtype_name(model.model().outputs()[place].dtype);
  };
  Cause cause{verdict_cause("changed-output"), {name}};
  if (is_port) {
    cause = {verdict_cause("changed-type"),
             {name, type_in(converted, output), type_in(alignment.original(), difference.output)}};
  } else if (is_misshapen) {
    cause = {verdict_cause("changed-shape"), {name, difference.misshapen}};
  }
  std::set<size_t> steps;
  for (onnx::Names open = {name}; !open.empty();) {
    const std::optional<size_t> step = converted.producer(open.back());
    const bool is_matched = open.back() != name && alignment.matches().contains(open.back());
    open.pop_back();
    if (!step || is_matched || !steps.insert(*step).second) continue;
    std::ranges::copy(converted.steps()[*step].inputs, std::back_inserter(open));
  }
  onnx::Names nodes = list_of(steps, [&](size_t step) { return converted.node_of(step).name; });
  nodes.resize(std::min<size_t>(nodes.size(), 8));
  Finding finding = finding_at(converted.model(), nodes, cause);
  finding.effect = effect_on_output(alignment.original().model(), difference);
  entry_for("output " + name, std::move(finding)).squares = infinity;
}

void ConversionFindings::add_failure(const onnx::Model& converted, const Tensors& inputs,
                                     const Error& error, bool takes_others) {
  std::string message(error.message());
  if (message.starts_with(converted.label() + ": ")) message.erase(0, converted.label().size() + 2);
  onnx::Names nodes;
  for (const onnx::Node& node : converted.nodes()) {
    if (message.find(onnx::describe(node)) != message.npos) nodes.push_back(node.name);
  }
  std::vector<std::string> shapes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    shapes.push_back(converted.inputs()[i].name + " " + shape_text(inputs[i].shape()));
  }
  bool declares_others = false;
  try {
    converted.check_inputs(inputs);
  } catch (const Error&) {
    declares_others = true;
  }
  Finding finding =
      finding_at(converted, nodes,
                 {verdict_cause(takes_others || declares_others ? "frozen-size" : "cannot-run"),
                  {shortened(shapes, 4, ", ")},
                  message});
  // The message may hold an index of the user's.
  finding.private_cause = finding.cause;
  finding.cause.is_redacted = !declares_others;
  finding.effect = Effect();
  const std::string key = "failure " + finding.case_ids[0];
  entry_for(key, std::move(finding)).squares = infinity;
}

std::vector<const ConversionFindings::Entry*> ConversionFindings::in_order() const {
  std::vector<const Entry*> order = list_of(entries_, [](const Entry& entry) { return &entry; });
  std::ranges::stable_sort(order, std::greater{}, &Entry::squares);
  return order;
}

std::vector<Finding> ConversionFindings::ranked() const {
  return list_of(in_order(), [&](const Entry* entry) {
    Finding finding = entry->finding;
    if (finding.effect) {
      finding.effect->rms =
          std::sqrt(entry->squares / static_cast<double>(std::max<size_t>(samples_, 1)));
    }
    return finding;
  });
}

Cause ConversionFindings::fault() const {
  const std::vector<const Entry*> order = in_order();
  const bool is_narrower = converted_roundoff_ > original_roundoff_;
  if (order.empty()) {
    if (!does_rounding_explain_) return {verdict_cause("unknown/no-region")};
    return is_narrower ? Cause{verdict_cause("conversion/rounding")} : Cause{"model/rounding"};
  }
  const Finding& first = order[0]->finding;
  const std::string place =
      place_text({first.nodes.begin(), first.nodes.begin() + (first.nodes.empty() ? 0 : 1)});
  if (order[0]->is_honest_loss && !is_narrower)
    return {"model/amplifies", {place.substr(place.find(' ') + 1)}};
  const bool explains_most = std::sqrt(order[0]->squares) >= 0.7 * worst_rms_;
  if (explains_most || order.size() == 1 || !order[0]->is_honest_loss) {
    // Files hold this sentence too, so it could only have the message without its numbers.
    Cause cause = first.cause;
    cause.message.clear();
    return {verdict_cause("conversion/finding"), {cause_text(cause)}};
  }
  return {verdict_cause("conversion/losses"), {std::to_string(order.size()), place}};
}

}  // namespace samewise::conformance::conversion
