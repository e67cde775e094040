#include "conformance/reports/plots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "conformance/reports/plot_frame.hpp"
#include "conformance/reports/printable.hpp"

namespace samewise::conformance {
namespace {

std::string plot_dot(double x, double y, bool is_wrong, const std::string& tooltip) {
  return fmt::format(
      R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)",
      is_wrong ? "wrong" : "right", x, y, is_wrong ? 3.5 : 2.0, escaped(tooltip));
}

}  // namespace

// Inputs span 80 decades of both signs, and cluster where the suite looks closely. Spacing the
// samples evenly shows all of that, where no one scale would.
std::string function_plot(const std::vector<ErrorSample>& samples) {
  if (samples.size() < 2) return "";
  std::vector<double> errors;
  for (const ErrorSample& sample : samples) errors.push_back(std::abs(sample.ulps));
  // Under an absolute floor, errors of any number of ULP are allowed. They must not set the scale.
  std::vector<double> wrong;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (errors[i] > samples[i].bound_ulps) wrong.push_back(errors[i]);
  }
  const LogAxis axis(wrong, -1, 2);
  const auto x = [&](size_t index) {
    return plot_left + (plot_right - plot_left) * static_cast<double>(index) /
                           static_cast<double>(samples.size() - 1);
  };
  std::string bound;
  std::string dots;
  for (size_t i = 0; i < samples.size(); ++i) {
    const ErrorSample& sample = samples[i];
    bound += fmt::format("{}{:.1f} {:.1f}", i == 0 ? "M" : "L", x(i),
                         std::max(axis.y(sample.bound_ulps), plot_top));
    dots += plot_dot(x(i), axis.y(errors[i]), !(errors[i] <= sample.bound_ulps),
                     fmt::format("x = {:.9g}: {:.3g} ULP", sample.input, sample.ulps));
  }
  std::string svg =
      axis.drawn("error in ULP") + fmt::format(R"(<path class="bound" d="{}"/>)", bound);
  const size_t labels = std::min<size_t>(samples.size() - 1, 8);
  for (size_t tick = 0; tick <= labels; ++tick) {
    const size_t index = tick * (samples.size() - 1) / labels;
    svg += x_label(x(index), fmt::format("{:.2g}", samples[index].input));
  }
  return figure(svg + dots, "input (the samples in order, evenly spaced)",
                "The error against the input. The dashed line is the bound, and large red points "
                "are outside it.");
}

std::string model_plot(const std::vector<NodeError>& all, const std::string& backend) {
  std::vector<const NodeError*> nodes;
  std::vector<double> errors;
  for (const NodeError& error : all) {
    if (error.backend != backend) continue;
    nodes.push_back(&error);
    errors.push_back(error.relative);
  }
  if (nodes.empty()) return "";
  const LogAxis axis(errors, -9, -3);
  std::string svg = axis.drawn("error over largest value");
  const size_t step = nodes.size() / 10 + 1;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const double x = plot_left + (plot_right - plot_left) * (static_cast<double>(i) + 0.5) /
                                     static_cast<double>(nodes.size());
    if (i % step == 0) svg += x_label(x, std::to_string(i + 1));
    svg += plot_dot(x, axis.y(errors[i]), nodes[i]->failed,
                    fmt::format("{} ({}): {:.3g}", nodes[i]->node, nodes[i]->op, errors[i]));
  }
  return figure(svg, "the judged nodes, in the model&#39;s order",
                "The error that each node adds, alone on the reference&#39;s inputs. Large red "
                "points are out of bounds. Point at one for its name.");
}

}  // namespace samewise::conformance
