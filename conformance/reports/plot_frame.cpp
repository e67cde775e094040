#include "conformance/reports/plot_frame.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace samewise::conformance {
namespace {

std::string power_of_ten(int exponent) {
  return std::abs(exponent) <= 3 ? fmt::format("{}", std::pow(10.0, exponent))
                                 : fmt::format("1e{}", exponent);
}

std::string axis_rule(double y, std::string_view label) {
  return fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)"
                     R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                     plot_left, y, plot_right, plot_left - 8, y + 4, label);
}

}  // namespace

LogAxis::LogAxis(const std::vector<double>& values, int lowest, int highest_at_least)
    : low_(lowest), high_(highest_at_least) {
  for (const double value : values) {
    if (std::isfinite(value) && value > 0)
      high_ = std::max(high_, static_cast<int>(std::ceil(std::log10(value))));
  }
}

double LogAxis::y(double value) const {
  constexpr double gap = 20;
  if (!std::isfinite(value)) return plot_top;
  if (value <= 0) return plot_bottom;
  const double share = (std::clamp<double>(std::log10(value), low_, high_) - low_) / (high_ - low_);
  return plot_bottom - gap - share * (plot_bottom - plot_top - 2 * gap);
}

bool LogAxis::holds(double value) const {
  return std::log10(value) >= low_ && std::log10(value) <= high_;
}

std::string LogAxis::drawn(std::string_view title) const {
  std::string svg = axis_rule(plot_bottom, "0") + axis_rule(plot_top, "NaN, inf");
  for (int exponent = low_; exponent <= high_; exponent += (high_ - low_) / 7 + 1) {
    svg += axis_rule(y(std::pow(10.0, exponent)), power_of_ten(exponent));
  }
  return svg + fmt::format(R"svg(<text transform="translate(14 {:.0f}) rotate(-90)" )svg"
                           R"svg(text-anchor="middle">{}</text>)svg",
                           (plot_top + plot_bottom) / 2, title);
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

}  // namespace samewise::conformance
