#include "conformance/conversion/framework/blame.hpp"

#include <fmt/ranges.h>

#include <samewise/onnx/source.hpp>

#include "conformance/conversion/framework/frozen.hpp"
#include "conformance/conversion/framework/mistranslations.hpp"
#include "conformance/conversion/framework/sentences.hpp"
#include "conformance/conversion/gap.hpp"
#include "conformance/conversion/results.hpp"
#include "conformance/conversion/verdicts.hpp"
#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance::conversion {
namespace {

Cause cause_of_read(const HostRead& read) {
  switch (read.kind) {
    case HostRead::branch: return {&framework_cause::frozen_branch, {"data"}};
    case HostRead::size_branch: return {&framework_cause::frozen_branch, {"a size"}};
    case HostRead::value: return {&framework_cause::frozen_value};
    case HostRead::size: return {&framework_cause::frozen_size};
    default: return {&framework_cause::frozen_argument, {read.source_line}};
  }
}

std::string read_text(const HostRead& read) {
  if (read.kind == HostRead::argument) return "the argument \"" + read.source_line + "\"";
  const char* what = read.kind == HostRead::value  ? "a value"
                     : read.kind == HostRead::size ? "a size"
                                                   : "a branch";
  return fmt::format("{} at {}", what, read.source_line.substr(0, read.source_line.find(": ")));
}

double distance_in_f64(const Tensor& wide, const Tensor& own) {
  return unmasked_distance({converted(wide, SW_F64)}, {converted(own, SW_F64)});
}

// The nodes of the converted model that are the export's own, or have their metadata.
onnx::Names same_nodes(const onnx::Model& model, const std::vector<onnx::Node>& exported) {
  onnx::Names names;
  for (const onnx::Node& node : exported) {
    for (const onnx::Node& own : model.nodes()) {
      const bool is_same =
          own.op_type == node.op_type && (own.name == node.name || own.metadata == node.metadata);
      if (is_same && std::ranges::count(names, own.name) == 0) names.push_back(own.name);
    }
  }
  return names;
}

class Blame {
 public:
  Blame(const Exports& exports, size_t sample, Report& report)
      : exports_(exports),
        program_(exports.program()),
        sample_(sample),
        own_export_(*exports.samples()[sample].own_export),
        expected_(exports.samples()[sample].outputs),
        report_(report),
        whole_(*std::ranges::find_if(report.comparisons, is_of_conversion<Comparison>)),
        tolerance_(exports.tolerance()) {
    tolerance_.limit = report.tolerance;
  }

  void assign() {
    if (whole_.agreement == Agreement::no_outputs) {
      blame_failure();
    } else if (whole_.agreement == Agreement::differ) {
      blame_difference();
    } else if (first_finding() != nullptr && is_wrong(exports_.run(own_export_, sample_))) {
      remove_findings([](const Finding&) { return true; });
      note_faulty_export();
    }
  }

 private:
  void blame_difference() {
    const Tensors actual = exports_.run_converted(sample_);
    if (actual.empty() || blame_frozen(actual) || blame_rounding(actual)) return;
    const Tensors exported = exports_.run(own_export_, sample_);
    if (is_wrong(exported)) {
      blame_export(exported, actual);
    } else {
      blame_optimiser(actual);
    }
  }

  // The regions in which the file then differs from this sample's export are only symptoms.
  bool blame_frozen(const Tensors& actual) {
    const std::vector<HostRead> reads = frozen_reads(exports_, sample_, actual, tolerance_);
    if (reads.empty()) return false;
    Finding symptom = first_finding() != nullptr ? *first_finding() : Finding();
    symptom.effect = whole_.outcome.effect.value_or(Effect());
    symptom.effect->rms = Gap::between(expected_, actual).rms;
    remove_findings([](const Finding&) { return true; });
    for (const HostRead& read : reads) add_finding(at_read(symptom, read));
    set_fault(
        {&framework_cause::exporter_frozen, {shortened(list_of(reads, read_text), 3, " and ")}});
    return true;
  }

  void blame_failure() {
    if (blame_frozen_size() || exports_.is_converted_given()) return;
    if (!exports_.run(exports_.original(), sample_).empty()) {
      set_fault({&framework_cause::optimiser, {program_.framework}});
    } else if (changes_size_of_one()) {
      set_fault({&framework_cause::exporter_size_one});
    } else if (sample_ != 0) {
      set_fault({&framework_cause::exporter_sample});
    } else {
      set_fault({&framework_cause::exporter_whole, {program_.framework}});
    }
  }

  bool blame_frozen_size() {
    const auto is_frozen = [](const Finding& f) {
      return f.cause.is(&framework_cause::frozen_size);
    };
    if (first_finding() == nullptr || !is_frozen(*first_finding())) return false;
    const std::optional<HostRead> read = frozen_size_read(exports_, sample_, tolerance_);
    if (!read) return false;
    Finding finding = at_read(*first_finding(), *read);
    // It says which sizes fail, and how.
    finding.cause = first_finding()->cause;
    finding.private_cause = first_finding()->private_cause;
    remove_findings(is_frozen);
    add_finding(std::move(finding));
    set_fault({&framework_cause::exporter_frozen, {read_text(*read)}});
    return true;
  }

  // Whether the first sample has 1 for a size that is another in this one.
  bool changes_size_of_one() const {
    for (size_t i = 0; i < program_.inputs[0].size(); ++i) {
      const Shape first = program_.inputs[0][i].shape();
      const Shape own = program_.inputs[sample_][i].shape();
      for (size_t axis = 0; first.size() == own.size() && axis < own.size(); ++axis) {
        if (first[axis] == 1 && own[axis] != 1) return true;
      }
    }
    return false;
  }

  bool blame_rounding(const Tensors& actual) {
    // A mistake that an experiment has confirmed stays one, however much the model amplifies.
    const Finding* first = first_finding();
    if (whole_.fault.id() == "conversion" && first != nullptr && !first->cause.is("unknown")) {
      return false;
    }
    const Tensors wide = exports_.compared(program_.wide_outputs(sample_));
    if (wide.empty()) return false;
    std::pair<double, double> largest;
    for (size_t k = 0; k < wide.size(); ++k) {
      const double own = distance_in_f64(wide[k], expected_[k]);
      const double other = distance_in_f64(wide[k], actual[k]);
      const sw_dtype dtype = expected_[k].dtype();
      const double least = is_float(dtype) ? Format::of(dtype).roundoff() : 0;
      const Tolerance alone{tolerance_.limit, {tolerance_.rules[k]}};
      if (alone.compare({expected_[k]}, {actual[k]}).agrees) continue;
      if (!have_same_type_and_shape(expected_[k], actual[k]) || other > 3 * std::max(own, least)) {
        return false;
      }
      largest = std::max(largest, {own, other});
    }
    if (largest == std::pair(0.0, 0.0)) return false;
    set_fault({&framework_cause::rounding,
               {program_.framework, fmt::format("{:.2g}", largest.first),
                fmt::format("{:.2g}", largest.second)}});
    return true;
  }

  void blame_export(const Tensors& exported, const Tensors& actual) {
    const bool shares_fault =
        !is_wrong_by(exported, actual) ||
        Gap::between(exported, actual).typical < Gap::between(expected_, actual).typical;
    if (!shares_fault) return note_faulty_export();
    if (!is_wrong_by(exported, actual)) remove_findings([](const Finding&) { return true; });
    const std::vector<Mistranslation> found =
        find_mistranslations(exports_, sample_, tolerance_.limit);
    for (const Mistranslation& wrong : found) add_finding(finding_of(wrong));
    if (found.empty()) {
      set_fault({&framework_cause::exporter_whole, {program_.framework}});
    } else {
      set_fault({&framework_cause::exporter_node,
                 {fmt::format("\"{}\" ({})", found[0].tensor, found[0].operation),
                  onnx::describe(found[0].nodes[0])}});
    }
  }

  void blame_optimiser(const Tensors& actual) {
    // Only the first sample's export is optimised.
    if (exports_.written(sample_).sample != 0) {
      const Tensors first = exports_.run(exports_.original(), sample_);
      if (first.empty() || is_wrong(first)) {
        if (!exports_.is_converted_given()) set_fault({&framework_cause::exporter_sample});
        return;
      }
    }
    if (exports_.is_converted_given()) {
      const std::optional<onnx::Model> optimised = exports_.optimised();
      const Tensors outputs = optimised ? exports_.run(*optimised, sample_) : Tensors();
      if (!is_wrong(outputs) || is_wrong_by(outputs, actual)) return;
    } else if (whole_.fault.id() != "conversion") {
      return;
    }
    set_fault({&framework_cause::optimiser, {program_.framework}});
  }

  // With a tight tolerance, outputs also differ by rounding alone.
  bool is_wrong_by(const Tensors& right, const Tensors& outputs) const {
    if (outputs.empty()) return false;
    const OutputsGap gap = tolerance_.compare(right, outputs);
    const sw_dtype dtype = right[gap.distance.output].dtype();
    return !gap.agrees && gap.distance.relative > std::min(rounding_limit(dtype), 5e-2);
  }
  bool is_wrong(const Tensors& outputs) const { return is_wrong_by(expected_, outputs); }

  static Finding at_read(const Finding& symptom, const HostRead& read) {
    const bool is_argument = read.kind == HostRead::argument;
    return {.op = symptom.op,
            .types = symptom.types,
            .cause = cause_of_read(read),
            .case_ids = {read_text(read)},
            .onnx_op = symptom.onnx_op,
            .nodes = symptom.nodes,
            .effect = symptom.effect,
            .original_nodes = symptom.original_nodes,
            .module = read.module,
            .source_line = is_argument ? "" : read.source_line};
  }

  Finding finding_of(const Mistranslation& wrong) const {
    const onnx::Node& first = wrong.nodes[0];
    const onnx::NodeSource source = onnx::source_of(first);
    return {.op = first.op_type,
            .cause = {&framework_cause::mistranslated, {wrong.operation}},
            .case_ids = {wrong.tensor},
            .onnx_op = first.op_type,
            .nodes = same_nodes(exports_.converted(), wrong.nodes),
            .effect = wrong.effect,
            .original_nodes = list_of(wrong.nodes, &onnx::Node::name),
            .module = source.module,
            .source_line = source.line};
  }

  const Finding* first_finding() const {
    const auto found = std::ranges::find_if(report_.findings, is_of_conversion<Finding>);
    return found == report_.findings.end() ? nullptr : &*found;
  }

  void remove_findings(const std::function<bool(const Finding&)>& is_chosen) {
    std::erase_if(report_.findings, [&](const Finding& finding) {
      if (!is_of_conversion(finding) || !is_chosen(finding)) return false;
      std::erase_if(report_.results, [&](const Result& result) {
        return is_of_conversion(result) && result.case_id == finding.case_ids[0] &&
               result.nodes == finding.nodes && result.cause.id() == finding.cause.id();
      });
      return true;
    });
  }

  void add_finding(Finding finding) {
    finding.backend = conversion_subject;
    report_.results.push_back(result_of(finding));
    const auto harm = [](const Finding& f) { return f.effect ? f.effect->rms.value_or(0) : 0; };
    const auto lesser = std::ranges::find_if(
        report_.findings, [&](const Finding& other) { return harm(other) < harm(finding); });
    report_.findings.insert(lesser, std::move(finding));
  }

  void set_fault(const Cause& fault) {
    whole_.fault = fault;
    std::ranges::find_if(report_.results, is_of_conversion<Result>)->cause = fault;
  }

  void note_faulty_export() {
    report_.notes.push_back(fmt::format(
        "The unoptimised export that stands for {} in the search differs from it, so the errors "
        "of regions may be that export's.",
        program_.label));
  }

  const Exports& exports_;
  const SourceProgram& program_;
  size_t sample_;
  const onnx::Model& own_export_;
  const Tensors& expected_;
  Report& report_;
  Comparison& whole_;
  Tolerance tolerance_;
};

// What transformers returns beside the answer, and what its exporters leave out on purpose.
bool is_side_output(const std::string& name) {
  constexpr std::string_view fields[] = {"past_key_values", "hidden_states", "attentions",
                                         "encoder_last_hidden_state", "pooler_output"};
  return std::ranges::any_of(fields,
                             [&](std::string_view field) { return name.find(field) != name.npos; });
}

void note_unpaired_outputs(const Exports& exports, Report& report) {
  const onnx::Names& own = exports.program().output_names;
  onnx::Names lacked;
  for (size_t k = 0; k < own.size(); ++k) {
    if (!exports.names().outputs[k].empty()) continue;
    lacked.push_back(own[k]);
    if ((k == 0 || !is_side_output(own[k])) && uncompared_output(report) == nullptr)
      add_uncompared(own[k], {verdict_cause("/missing-output"), {own[k]}}, report);
  }
  onnx::Names added;
  for (const onnx::Port& port : exports.converted().outputs()) {
    if (std::ranges::count(exports.names().outputs, port.name) == 0) added.push_back(port.name);
  }
  const auto note = [&](const onnx::Names& names, const std::string& owner) {
    if (names.empty()) return;
    report.notes.push_back(fmt::format("Only {} has these outputs, so they were not compared: {}.",
                                       owner, shortened(names, 6, ", ")));
  };
  note(lacked, exports.program().label);
  note(added, "the converted model");
}

}  // namespace

void blame_framework(const Exports& exports, Report& report) {
  const std::vector<Sample>& samples = exports.samples();
  const auto worst = std::ranges::find(samples, report.worst_sample, &Sample::label);
  Blame(exports, worst == samples.end() ? 0 : worst - samples.begin(), report).assign();
  std::ranges::copy(exports.program().notes(!exports.is_converted_given()),
                    std::back_inserter(report.notes));
  note_unpaired_outputs(exports, report);
}

}  // namespace samewise::conformance::conversion
