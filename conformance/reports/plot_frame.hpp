// The axes and the frame that the page's plots share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace samewise::conformance {

inline constexpr double plot_width = 760;
inline constexpr double plot_height = 280;
inline constexpr double plot_left = 78;
inline constexpr double plot_right = plot_width - 24;
inline constexpr double plot_top = 14;
inline constexpr double plot_bottom = plot_height - 44;

// A logarithmic axis, with a row for 0 below it and a row for non-numbers above it.
class LogAxis {
 public:
  // The two limits are powers of ten. The upper one grows to hold the values.
  LogAxis(const std::vector<double>& values, int lowest, int highest_at_least);

  double y(double value) const;
  // Whether the value is between the two ends, so that `y` does not clamp it.
  bool holds(double value) const;
  std::string drawn(std::string_view title) const;

 private:
  int low_;
  int high_;
};

std::string x_label(double x, std::string_view text);

// All texts are markup.
std::string figure(const std::string& svg, std::string_view x_title, std::string_view caption);

}  // namespace samewise::conformance
