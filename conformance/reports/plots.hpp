// The HTML report's plots, as inline SVG that takes its colours from the page's style sheet.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// A function's error in ULP against its input, with the bound.
std::string function_plot(const std::vector<ErrorSample>& samples);

// Each node's own error, in the model's order.
std::string model_plot(const std::vector<NodeError>& errors, const std::string& backend);

// Along a converted model: the errors of its regions, and their values against their types.
std::string conversion_plots(const Report& report);

}  // namespace samewise::conformance
