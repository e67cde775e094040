// Faults that no plain cut of the model shows: they need its shape arithmetic or its open sizes, or
// an earlier call.
#include <fmt/format.h>

#include "conformance/causes/earlier_calls.hpp"
#include "conformance/diff/subgraph_search.hpp"
#include "conformance/diff/subject_diff.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/latitude/latitude.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

NodeSet with_folded_nodes(const SplitModel& split, const NodeSet& nodes) {
  NodeSet all;
  std::ranges::set_union(nodes, split.folded_nodes(), std::back_inserter(all));
  return all;
}

// How far a run is from these outputs; 0 unless that is visible. The floor is for folded floats,
// whose graph has no node to set a tolerance by.
double visible_difference(const Graph& graph, sw_allow allow, const Tensors& expected,
                          const Outcome& outcome) {
  if (!outcome.ran()) return outcome.status == Outcome::Status::declined ? 0 : infinity;
  if (!visibly_differs(graph, allow, expected, outcome.outputs)) return 0;
  const double distance = unmasked_distance(expected, outcome.outputs);
  const bool is_whole_number = Distance::between(expected, outcome.outputs).changed_integers > 0;
  return distance > 1e-4 || is_whole_number ? distance : 0;
}

// The fewest of the nodes that keep most of the difference. None if they show no difference.
NodeSet narrowed(const NodeSet& nodes, const std::function<double(const NodeSet&)>& difference) {
  const double whole = nodes.empty() ? 0 : difference(nodes);
  if (whole == 0) return {};
  return minimised(nodes, [&](const NodeSet& fewer) {
    return !fewer.empty() && difference(fewer) >= std::min(whole, 1.0) / 32;
  });
}

}  // namespace

// Its effect is that of the whole run on these outputs. False if the part is within its bounds.
bool SubjectDiff::add_file_fault(const NodeSet& nodes, const Submodel& part,
                                 const std::vector<size_t>& outputs) {
  const Expectation expectation = expectation_for(judge_, subject_, part.c);
  const Outcome outcome = subject_.run(part.c);
  if (outcome.ran() && compare(expectation, outcome.outputs).passed()) return false;
  add_result(nodes, part.c);
  add_failure(nodes, part.c, expectation, outcome);
  failures_.back().file_part = part;
  failures_.back().spoilt_outputs = outputs;
  return true;
}

void SubjectDiff::judge_whole_file(const std::vector<OtherCall>& calls) {
  const bool has_reason_to_fail = !whole_run_.ran() && !failures_.empty();
  if (!subject_.info().is_runner || whole_run_.status == Outcome::Status::declined ||
      whole_run_.status == Outcome::Status::hang || has_reason_to_fail) {
    return;
  }
  const std::vector<size_t> outputs = unexplained_outputs();
  if (outputs.empty()) return;
  // The first call with other sizes changes as many as it can.
  const OtherCall sizes = calls.size() > 1 ? calls[1] : OtherCall();
  const NodeSet nodes = narrowed(with_folded_nodes(split_, near_nodes_), [&](const NodeSet& some) {
    const Submodel part = open_submodel(split_, some, sizes);
    return visible_difference(part.c.graph(), judge_.allow(), split_.recorded(part.outputs),
                              subject_.run(part.c));
  });
  if (!nodes.empty()) add_file_fault(nodes, open_submodel(split_, nodes, sizes), outputs);
}

// Says whether the subject keeps something of that call.
bool SubjectDiff::judge_call_after(const OtherCall& call) {
  const Tensors& first = first_outputs_;
  Case whole = split_.whole_case(subject_.info().is_runner);
  whole.earlier_calls = {call.inputs};
  const Outcome later = subject_.run(whole);
  if (visible_difference(split_.graph(), judge_.allow(), first, later) == 0) return false;
  // A runner's case has no graph of its own, which the comparisons need.
  Case traced = split_.whole_case();
  traced.onnx_model = whole.onnx_model;
  traced.onnx_path = whole.onnx_path;
  traced.earlier_calls = whole.earlier_calls;
  const std::optional<Cause> kept = earlier_call_cause(judge_, subject_, traced, later);
  if (!kept) return false;
  const NodeSet all =
      subject_.info().is_runner ? with_folded_nodes(split_, split_.nodes()) : split_.nodes();
  const NodeSet nodes = narrowed(all, [&](const NodeSet& some) {
    std::optional<Submodel> part = submodel_after(split_, some, call);
    if (!part) return 0.0;
    part->c.is_bulk = true;
    const Outcome after = subject_.run(part->c);
    part->c.earlier_calls.clear();
    const Outcome fresh = subject_.run(part->c);
    return fresh.ran() ? visible_difference(part->c.graph(), judge_.allow(), fresh.outputs, after)
                       : 0;
  });
  std::vector<size_t> outputs;
  for (size_t k = 0; k < first.size(); ++k) {
    if (later.outputs.size() != first.size() ||
        visibly_differs(split_.graph(), judge_.allow(), {first[k]}, {later.outputs[k]}))
      outputs.push_back(k);
  }
  if (nodes.empty()) {
    whole_file_cause_ = *kept;
  } else if (std::optional<Submodel> part = submodel_after(split_, nodes, call)) {
    part->c.is_bulk = true;
    // Within its bounds, a subject may well take another kernel once it is warm.
    if (!add_file_fault(nodes, *part, outputs)) return false;
  }
  whole_run_ = later;
  find_visible_outputs();
  report_.notes.push_back(fmt::format(note::later_call, subject_.info().name));
  return true;
}

void SubjectDiff::judge_later_calls(const std::vector<OtherCall>& calls) {
  if (!has_all_outputs() || !random_nodes_.empty() || !split_.unimported().empty()) return;
  for (const OtherCall& call : calls) {
    const bool is_compiled_anew = !subject_.info().is_runner && !call.shapes.empty();
    if (!is_compiled_anew && judge_call_after(call)) return;
  }
}

}  // namespace samewise::conformance
