#include "conformance/conversion/findings.hpp"

#include <fmt/ranges.h>

#include "conformance/conversion/causes/diagnosis.hpp"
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

void ConversionFindings::add(Alignment& alignment, const std::vector<RankedRegion>& ranking,
                             const OutputsGap& whole) {
  if (samples_++ == 0) {
    worst_rms_ = whole.rms;
    is_narrower_ =
        narrowest_roundoff(alignment.converted()) > narrowest_roundoff(alignment.original());
  }
  if (!whole.distance.misshapen.empty()) add_misshapen_output(alignment, whole);
  const onnx::Model& model = alignment.converted().model();
  const double whole_size = std::min(whole.distance.relative, tolerance_);
  std::map<size_t, std::vector<RankedRegion>> by_entry;
  for (const RankedRegion& ranked : ranking) {
    if (!ranked.effect) continue;
    const MatchedRegion& region = alignment.regions()[ranked.region];
    const bool is_prominent = whole.agrees || region.only_rounds();
    const double least = whole.agrees ? tolerance_ / 10 : whole_size / (is_prominent ? 4 : 100);
    if (ranked.effect->relative <= least || is_made_up_for(*ranked.effect, whole.rms)) continue;
    const std::string& principal = model.nodes()[region.principal].name;
    if (!by_principal_.contains(principal)) {
      const Diagnosis diagnosis = diagnose(alignment, region, seed_);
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

// No region ends in such an output. The first step that no match follows is where the models part.
void ConversionFindings::add_misshapen_output(const Alignment& alignment, const OutputsGap& whole) {
  const SteppedModel& converted = alignment.converted();
  const size_t output = alignment.ports().outputs()[whole.distance.output].value_or(0);
  const std::string& name = converted.model().outputs()[output].name;
  if (alignment.matches().contains(name)) return;
  std::set<size_t> steps;
  for (onnx::Names open = {name}; !open.empty();) {
    const std::optional<size_t> step = converted.producer(open.back());
    const bool is_matched = alignment.matches().contains(open.back());
    open.pop_back();
    if (!step || is_matched || !steps.insert(*step).second) continue;
    std::ranges::copy(converted.steps()[*step].inputs, std::back_inserter(open));
  }
  onnx::Names nodes = list_of(steps, [&](size_t step) { return converted.node_of(step).name; });
  nodes.resize(std::min<size_t>(nodes.size(), 8));
  Finding finding = finding_at(converted.model(), nodes,
                               {verdict_cause("changed-shape"), {name, whole.distance.misshapen}});
  finding.effect = effect_on_output(alignment.original().model(), whole.distance);
  entry_for("changed-shape " + name, std::move(finding)).squares = infinity;
}

void ConversionFindings::add_failure(const onnx::Model& converted, const Tensors& inputs,
                                     const Error& error, bool takes_others) {
  const std::string message(error.message());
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
  if (order.empty()) {
    if (!does_rounding_explain_) return {verdict_cause("unknown/no-region")};
    return is_narrower_ ? Cause{verdict_cause("conversion/rounding")} : Cause{"model/rounding"};
  }
  const Finding& first = order[0]->finding;
  const std::string place =
      place_text({first.nodes.begin(), first.nodes.begin() + (first.nodes.empty() ? 0 : 1)});
  if (order[0]->is_honest_loss && !is_narrower_)
    return {"model/amplifies", {place.substr(place.find(' ') + 1)}};
  const bool explains_most = std::sqrt(order[0]->squares) >= 0.7 * worst_rms_;
  if (explains_most || order.size() == 1 || !order[0]->is_honest_loss) {
    return {verdict_cause("conversion/finding"), {cause_text(first.cause)}};
  }
  return {verdict_cause("conversion/losses"), {std::to_string(order.size()), place}};
}

}  // namespace samewise::conformance::conversion
