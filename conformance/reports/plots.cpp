#include "conformance/reports/plots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "conformance/reports/printable.hpp"

namespace samewise::conformance {
namespace {

constexpr double plot_width = 760;
constexpr double plot_height = 280;
constexpr double plot_left = 78;
constexpr double plot_right = plot_width - 24;
constexpr double plot_top = 14;
constexpr double plot_bottom = plot_height - 44;

std::string power_of_ten(int exponent) {
  return std::abs(exponent) <= 3 ? fmt::format("{}", std::pow(10.0, exponent))
                                 : fmt::format("1e{}", exponent);
}

// A logarithmic error axis, with a row for 0 below it and a row for non-numbers above it.
class ErrorAxis {
 public:
  ErrorAxis(const std::vector<double>& errors, int lowest, int highest_at_least)
      : low_(lowest), high_(highest_at_least) {
    for (const double error : errors) {
      if (std::isfinite(error) && error > 0) {
        high_ = std::max(high_, static_cast<int>(std::ceil(std::log10(error))));
      }
    }
  }

  double y(double error) const {
    if (!std::isfinite(error)) return plot_top;
    if (error == 0) return plot_bottom;
    const double share =
        (std::clamp<double>(std::log10(error), low_, high_) - low_) / (high_ - low_);
    return plot_bottom - gap - share * (plot_bottom - plot_top - 2 * gap);
  }

  std::string drawn(std::string_view title) const {
    std::string svg = rule(plot_bottom, "0") + rule(plot_top, "NaN, inf");
    for (int exponent = low_; exponent <= high_; exponent += (high_ - low_) / 7 + 1) {
      svg += rule(y(std::pow(10.0, exponent)), power_of_ten(exponent));
    }
    return svg + fmt::format(R"svg(<text transform="translate(14 {:.0f}) rotate(-90)" )svg"
                             R"svg(text-anchor="middle">{}</text>)svg",
                             (plot_top + plot_bottom) / 2, title);
  }

 private:
  static constexpr double gap = 20;

  static std::string rule(double y, std::string_view label) {
    return fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)"
                       R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                       plot_left, y, plot_right, plot_left - 8, y + 4, label);
  }

  int low_;
  int high_;
};

std::string plot_dot(double x, double y, bool is_wrong, const std::string& tooltip) {
  return fmt::format(
      R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)",
      is_wrong ? "wrong" : "right", x, y, is_wrong ? 3.5 : 2.0, escaped(tooltip));
}

std::string x_label(double x, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x,
                     plot_bottom + 18, text);
}

std::string figure(const std::string& svg, std::string_view x_title, std::string_view caption) {
  return fmt::format(R"(<figure><svg viewBox="0 0 {0} {1}" role="img" aria-label="{4}">{2})"
                     R"(<text x="{5}" y="{6}" text-anchor="middle">{3}</text></svg>)"
                     "<figcaption>{4}</figcaption></figure>\n",
                     plot_width, plot_height, svg, x_title, caption, (plot_left + plot_right) / 2,
                     plot_height - 4);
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
  const ErrorAxis axis(wrong, -1, 2);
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
  const ErrorAxis axis(errors, -9, -3);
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
