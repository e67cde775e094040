// Whether a subject's outputs for the whole model agree, and whose fault it is if not.
#include <fmt/format.h>

#include "conformance/diff/output_rule.hpp"
#include "conformance/diff/subject_diff.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

// The row-major indices at which two tensors of one form have other bits.
Ints changed_elements(const Tensor& a, const Tensor& b) {
  const Ints own = words_of(a);
  const Ints other = words_of(b);
  Ints changed;
  for (int64_t i = 0; i < std::ssize(own); ++i) {
    if (own[i] != other[i]) changed.push_back(i);
  }
  return changed;
}

double share_of(const Ints& elements, const Tensor& tensor) {
  return static_cast<double>(elements.size()) /
         static_cast<double>(std::max<int64_t>(tensor.count(), 1));
}

Cause fault_of_backend(const Finding& finding) {
  const CauseKey cause = finding.verdict == Verdict::error   ? CauseKey("backend/error")
                         : finding.verdict == Verdict::crash ? CauseKey("backend/crash")
                         : finding.verdict == Verdict::hang  ? CauseKey("backend/hang")
                                                             : CauseKey("backend/drift");
  return {cause, {place_text(finding.nodes)}};
}

}  // namespace

// Gives the subject's outputs the reference's values wherever those follow from padding. If padding
// spreads to more of an output than its own share, as through a mean, all of that output counts.
void SubjectDiff::ignore_padding() {
  if (scrambled_.empty() || !whole_run_.ran()) return;
  const Tensors expected = split_.outputs_with({});
  const Tensors scrambled = outputs_given(split_, judge_, scrambled_);
  if (scrambled.empty() || !Distance::between(expected, whole_run_.outputs).misshapen.empty())
    return;
  double padding = 0;
  for (const auto& [name, tensor] : scrambled_) {
    padding = std::max(padding, share_of(changed_elements(split_.recorded(name), tensor), tensor));
  }
  for (size_t k = 0; k < expected.size(); ++k) {
    if (scrambled[k].shape() != expected[k].shape()) continue;
    const Ints changed = changed_elements(expected[k], scrambled[k]);
    if (share_of(changed, expected[k]) > padding) continue;
    const Ints right = words_of(expected[k]);
    Ints words = words_of(whole_run_.outputs[k]);
    for (const int64_t i : changed) words[i] = right[i];
    whole_run_.outputs[k] = tensor_of_words(expected[k].dtype(), expected[k].shape(), words);
  }
  report_.notes.push_back(fmt::format(note::padding_ignored, subject_.info().name));
}

// What is large enough to explain the difference comes first.
Cause SubjectDiff::fault_of_difference(const std::vector<Finding>& all, size_t output) const {
  const std::vector<Finding> findings = findings_at(all, output);
  const auto described = [&](size_t node) { return onnx::describe(split_.model().nodes()[node]); };
  const std::string& name = subject_.info().name;
  const auto large = std::ranges::find_if(findings, [&](const Finding& finding) {
    return finding.changes_answer() || finding.effect_size() > report_.tolerance;
  });
  const bool has_large = large != findings.end();
  const auto is_slight = [&](const Finding& finding) {
    const auto result = std::ranges::find(results_, finding.case_ids[0], &Result::case_id);
    return !finding.nodes.empty() && result != results_.end() && is_lost_in_rounding(*result);
  };
  if (has_large && large->verdict != Verdict::open && !is_slight(*large)) {
    return fault_of_backend(*large);
  }
  const bool has_failure = !findings.empty() && findings[0].verdict != Verdict::open;
  if (report_.overflow && overflows_at(output)) return overflow_cause(*report_.overflow);
  std::optional<size_t> amplifier = amplifier_at(output);
  if (!amplifier && !is_search_complete_ && !amplifiers_.empty()) amplifier = amplifiers_[0];
  if (amplifier && has_failure) return {"model/amplifies-too", {described(*amplifier), name}};
  if (amplifier) return {"model/amplifies", {described(*amplifier)}};
  if (has_failure) return fault_of_backend(findings[0]);
  if (has_large) return {"model/open", {place_text(large->nodes), name}};
  if (const std::optional<size_t> node = split_.unimported_reaching(output))
    return {"unknown/unimported", {described(*node)}};
  if (const std::optional<size_t> node = split_.first_reaching(wide_bound_nodes_, output))
    return {"model/wide-bound", {described(*node)}};
  return {"model/rounding"};
}

Comparison SubjectDiff::compare_whole(const std::vector<Finding>& findings) const {
  Comparison whole{
      .backend = subject_.info().name, .nodes = computing_nodes_, .own_nodes = own_nodes_};
  const bool has_fault = !findings.empty() && fails(findings[0].verdict, report_.strict);
  if (has_fault) whole.fault = fault_of_backend(findings[0]);
  const auto not_compared = [&](const Cause& why) {
    whole.agreement = Agreement::not_compared;
    whole.outcome = why;
    return whole;
  };
  if (!whole_run_.ran()) {
    Cause why{.entry = "/model-declined",
              .parts = {whole_run_.cause},
              .is_redacted = !options_.include_data};
    if (whole_run_.status == Outcome::Status::declined) return not_compared(why);
    why.entry = "/no-outputs";
    whole.agreement = Agreement::no_outputs;
    whole.outcome = why;
    whole.fault = fault_of_difference(findings, 0);
    return whole;
  }
  const onnx::Model& model = split_.model();
  const Tensors expected = split_.outputs_with({});
  Tensors actual = whole_run_.outputs;
  std::optional<size_t> random_node;
  std::vector<Distance> differences;
  if (!has_all_outputs()) differences.push_back(Distance::largest(expected, actual));
  for (size_t k = 0; has_all_outputs() && k < expected.size(); ++k) {
    std::optional<Distance> own = OutputRule::of(split_, k, report_.only_outputs_decide)
                                      .excess(expected[k], actual[k], report_.tolerance);
    if (!own) continue;
    own->output = k;
    if (const std::optional<size_t> node = random_node_at(k)) {
      random_node = random_node.value_or(*node);
      actual[k] = expected[k];
    } else {
      differences.push_back(std::move(*own));
    }
  }
  std::ranges::stable_sort(differences, std::greater{}, &Distance::relative);
  const Distance largest = output_distance(expected, actual);
  const bool differs = !differences.empty();
  whole.error = std::max(largest.relative, differs ? differences[0].relative : 0);
  if (random_node && !differs)
    return not_compared({"/random", {onnx::describe(model.nodes()[*random_node])}});
  // The reference's run used a runner's result there, so to agree with it shows nothing.
  if (const std::optional<size_t> node = split_.needed_unimported(); node && !differs) {
    return not_compared({"/unimported", {onnx::describe(model.nodes()[*node])}});
  }
  whole.outcome = largest.relative == 0 ? Cause{"/identical"}
                                        : Cause{.effect = effect_on_output(model, largest)};
  // An output that the backend spoils is named before a larger difference that is the model's.
  for (const Distance& difference : differences) {
    const Cause fault = fault_of_difference(findings, difference.output);
    if (whole.agreement == Agreement::differ && !fault.is("backend")) continue;
    whole.agreement = Agreement::differ;
    whole.outcome = {.effect = effect_on_output(model, difference)};
    whole.fault = fault;
    if (fault.is("backend")) break;
  }
  return whole;
}

}  // namespace samewise::conformance
