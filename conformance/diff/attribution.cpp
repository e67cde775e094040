// What accounts for the difference in one output. Only a node that reaches the output can.
#include "conformance/diff/subject_diff.hpp"

namespace samewise::conformance {

bool SubjectDiff::has_all_outputs() const {
  return whole_run_.ran() && whole_run_.outputs.size() == split_.model().outputs().size();
}

bool SubjectDiff::reaches(const Failure& failure, size_t output) const {
  return failure.file_part ? std::ranges::binary_search(failure.spoilt_outputs, output)
                           : split_.first_reaching(failure.nodes, output).has_value();
}

// All of them, if the run gave no such output.
std::vector<Finding> SubjectDiff::findings_at(const std::vector<Finding>& findings,
                                              size_t output) const {
  if (!has_all_outputs()) return findings;
  std::vector<Finding> found;
  for (const Finding& finding : findings) {
    const auto is_its_failure = [&](const Failure& failure) {
      return reaches(failure, output) &&
             std::ranges::count(finding.case_ids, results_[failure.result].case_id) > 0;
    };
    if (finding.nodes.empty() ? std::ranges::binary_search(unexplained_outputs_, output)
                              : std::ranges::any_of(failures_, is_its_failure)) {
      found.push_back(finding);
    }
  }
  return found;
}

std::optional<size_t> SubjectDiff::amplifier_at(size_t output) const {
  return split_.first_reaching(amplifiers_, output);
}

// ONNX leaves the numbers open, but not their type or their shape.
std::optional<size_t> SubjectDiff::random_node_at(size_t output) const {
  if (!has_all_outputs()) return std::nullopt;
  const std::optional<size_t> node = split_.first_reaching(random_nodes_, output);
  if (!node) return node;
  const Tensor expected = split_.recorded(split_.model().outputs()[output].name);
  const Tensor& actual = whole_run_.outputs[output];
  const bool has_its_form =
      actual.dtype() == expected.dtype() &&
      (actual.shape() == expected.shape() || split_.shape_may_depend_on_data(output));
  return has_its_form ? node : std::nullopt;
}

bool SubjectDiff::overflows_at(size_t output) const {
  return std::ranges::binary_search(overflowed_outputs_, output);
}

bool SubjectDiff::model_explains(size_t output) const {
  return amplifier_at(output) || overflows_at(output) ||
         split_.first_reaching(wide_bound_nodes_, output);
}

// A drift does not account for an error that is far larger than its effect.
bool SubjectDiff::failures_explain(size_t output, double error) const {
  constexpr double far_larger = 32;
  bool is_reached = false;
  bool has_drift = false;
  double effects = 0;
  for (const Failure& failure : failures_) {
    if (!reaches(failure, output)) continue;
    if (!failure.effect || failure.effect->by_output.empty()) return true;
    is_reached = true;
    has_drift = has_drift || results_[failure.result].verdict != Verdict::open;
    effects += failure.effect->by_output[output];
  }
  return is_reached && (!has_drift || error <= std::max(far_larger * effects, report_.tolerance));
}

// A runner gets the user's file, with its open dimensions, and may take another path for that than
// for the same nodes cut out. None if the two runs cannot be held against each other.
Tensors SubjectDiff::outputs_of_cut() {
  const auto is_cut = [&](size_t node) { return split_.is_cut_at(node); };
  if (!subject_.info().is_runner || split_.nodes().empty() || split_.needed_unimported() ||
      !scrambled_.empty() || std::ranges::any_of(split_.nodes(), is_cut)) {
    return {};
  }
  Submodel part = split_.submodel(split_.nodes());
  part.c.is_bulk = true;
  const Outcome cut = subject_.run(part.c);
  return cut.ran() ? split_.outputs_with(part.named(cut.outputs)) : Tensors();
}

// Those that differ visibly, and for which nothing that was found in the cuts accounts.
std::vector<size_t> SubjectDiff::unexplained_outputs() {
  if (visible_outputs_.empty()) return {};
  if (!has_all_outputs()) return visible_outputs_;
  const Tensors expected = split_.outputs_with({});
  const Tensors of_cut = outputs_of_cut();
  std::optional<Expectation> bounds;
  const auto is_worse_than_cut = [&](size_t k, double error) {
    const Tensors actual = {whole_run_.outputs[k]};
    if (of_cut.empty() || !visibly_differs(split_.graph(), judge_.allow(), {of_cut[k]}, actual)) {
      return false;
    }
    if (error > 16 * unmasked_distance({expected[k]}, {of_cut[k]})) return true;
    if (!split_.is_small()) return false;
    if (!bounds) bounds = judge_.expect(split_.whole_case());
    const Expectation own{{bounds->outputs[k]}, bounds->judges_typical_error};
    return compare(own, {of_cut[k]}).passed() && !compare(own, actual).passed();
  };
  std::vector<size_t> unexplained;
  for (const size_t k : visible_outputs_) {
    const auto spoils_it = [&](const Failure& f) { return f.file_part && reaches(f, k); };
    if (random_node_at(k) || split_.unimported_reaching(k) ||
        std::ranges::any_of(failures_, spoils_it)) {
      continue;
    }
    const double error = unmasked_distance({expected[k]}, {whole_run_.outputs[k]});
    // A search that stopped early may have left this output's subgraph out.
    const bool is_explained =
        !is_search_complete_ || model_explains(k) || failures_explain(k, error);
    if (!is_explained || is_worse_than_cut(k, error)) unexplained.push_back(k);
  }
  return unexplained;
}

}  // namespace samewise::conformance
