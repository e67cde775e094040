#include "conformance/diff/non_finite.hpp"

#include <fmt/format.h>

#include "conformance/diff/distance.hpp"

namespace samewise::conformance {

void NonFiniteTracker::on_reference(size_t node, const Piece& piece, const Tensors& results) {
  if (is_all_finite(results)) return;
  std::optional<size_t> maker;
  for (const std::string& name : piece.inputs) {
    if (makers_.contains(name)) maker = std::max(maker.value_or(0), makers_.at(name));
  }
  if (!maker) {
    const Tensors operands = source_tensors(piece.c);
    // Skip infinities that come from a constant, such as an attention mask's, or from an input.
    const bool makes_a_nan = holds_a_nan(results) && !holds_a_nan(operands);
    if (!makes_a_nan && !is_all_finite(operands)) return;
    maker = node;
    first_ = first_.value_or(node);
  }
  for (size_t k = 0; k < results.size(); ++k) {
    if (!is_all_finite({results[k]})) makers_[piece.outputs[k]] = *maker;
  }
}

void NonFiniteTracker::on_backend(size_t node, const std::string& backend) {
  if (!first_on_backend_ || node < first_on_backend_->first) first_on_backend_ = {node, backend};
}

void NonFiniteTracker::tell(Report& report) const {
  if (report.overflow) {
    report.first_non_finite = report.overflow->node;
    return;
  }
  const auto name = [&](size_t index, const std::string& where, const char* which) {
    const onnx::Node& node = dissection_.model().nodes()[index];
    report.first_non_finite = node.name;
    report.notes.push_back(fmt::format("The first NaN or infinity{} is made by {}, on {}.", which,
                                       onnx::describe(node), where));
  };
  if (first_on_backend_) return name(first_on_backend_->first, first_on_backend_->second, "");
  for (const std::string& output : dissection_.outputs()) {
    if (!makers_.contains(output)) continue;
    return name(makers_.at(output), "the reference", " that reaches an output");
  }
  if (first_) name(*first_, "the reference", ", which reaches no output,");
}

}  // namespace samewise::conformance
