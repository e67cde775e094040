#include "conformance/diff/non_finite.hpp"

#include <fmt/format.h>

#include "conformance/diff/distance.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {

void NonFiniteTracker::on_reference(size_t node, const Submodel& part, const Tensors& results) {
  if (is_all_finite(results)) return;
  std::optional<size_t> producer;
  for (const std::string& name : part.inputs) {
    if (producers_.contains(name)) producer = std::max(producer.value_or(0), producers_.at(name));
  }
  if (!producer) {
    const Tensors operands = source_tensors(part.c);
    // Skip infinities that come from a constant, such as an attention mask's, or from an input.
    const bool makes_a_nan = holds_a_nan(results) && !holds_a_nan(operands);
    if (!makes_a_nan && !is_all_finite(operands)) return;
    producer = node;
    first_ = first_.value_or(node);
  }
  for (size_t k = 0; k < results.size(); ++k) {
    if (!is_all_finite({results[k]})) producers_[part.outputs[k]] = *producer;
  }
}

void NonFiniteTracker::on_backend(size_t node, const std::string& backend) {
  if (!first_on_backend_ || node < first_on_backend_->first) first_on_backend_ = {node, backend};
}

void NonFiniteTracker::add_to(Report& report) const {
  if (report.overflow) {
    report.first_non_finite = report.overflow->node;
    return;
  }
  const auto name = [&](size_t index, const std::string& backend, note::Format format) {
    const onnx::Node& node = split_.model().nodes()[index];
    report.first_non_finite = node.name;
    report.notes.push_back(fmt::format(fmt::runtime(format), onnx::describe(node), backend));
  };
  if (first_on_backend_)
    return name(first_on_backend_->first, first_on_backend_->second, note::non_finite);
  for (const std::string& output : split_.outputs()) {
    if (!producers_.contains(output)) continue;
    return name(producers_.at(output), "the reference", note::non_finite_output);
  }
  if (first_) name(*first_, "the reference", note::non_finite_unused);
}

}  // namespace samewise::conformance
