// The errors and the ranges of a converted model's regions.
#include <fmt/format.h>

#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/html_parts.hpp"
#include "conformance/reports/plot_frame.hpp"
#include "conformance/reports/plots.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

class RegionPlots {
 public:
  explicit RegionPlots(const Report& report)
      : report_(report),
        regions_(report.conversion->regions),
        column_((plot_right - plot_left) / static_cast<double>(regions_.size())) {
    std::multimap<std::string_view, size_t> places;
    for (size_t i = 0; i < regions_.size(); ++i) places.emplace(regions_[i].node, i);
    std::vector<bool> is_marked(regions_.size());
    size_t rank = 0;
    for (const Finding& finding : report.findings) {
      if (!is_of_conversion(finding)) continue;
      ++rank;
      for (const std::string& node : finding.nodes) {
        for (auto [place, end] = places.equal_range(node); place != end; ++place) {
          if (!is_marked[place->second]) marks_.push_back({place->second, &finding, rank});
          is_marked[place->second] = true;
        }
      }
    }
  }

  std::string errors() const {
    const std::vector<double> all =
        values_of({&RegionProfile::own_error, &RegionProfile::accumulated_error});
    const LogAxis axis(all, lowest_decade(all, -8, -3), -2);
    std::string line;
    std::string dots;
    for (size_t i = 0; i < regions_.size(); ++i) {
      line += fmt::format("{}{:.1f} {:.1f}h0", i == 0 ? 'M' : 'L', x(i),
                          axis.y(regions_[i].accumulated_error));
      dots += fmt::format("M{:.1f} {:.1f}h0", x(i), axis.y(regions_[i].own_error));
    }
    const auto tip = [](const RegionProfile& r) {
      return fmt::format("own error {:.2g}, accumulated {:.2g}", r.own_error, r.accumulated_error);
    };
    return framed(
        axis.drawn("relative rms error") + path("total", line) + path("own", dots), axis,
        &RegionProfile::own_error, tip,
        "The line is the error so far, in a run of the converted model. Each point is the error "
        "that one region adds, alone on the original&#39;s values.");
  }

  std::string ranges() const {
    std::vector<double> all = values_of({&RegionProfile::largest, &RegionProfile::typical});
    // Neither a mask of -3e38 nor the ends of f32 must squeeze the rest.
    std::erase_if(all, [](double value) { return value > 1e12; });
    for (const double end :
         values_of({&RegionProfile::type_largest, &RegionProfile::type_smallest})) {
      if (end > 1e-12 && end < 1e12) all.push_back(end);
    }
    const LogAxis axis(all, lowest_decade(all, -12, -1), 1);
    std::string band;
    std::string ends;
    std::string bars;
    for (size_t i = 0; i < regions_.size(); ++i) {
      const RegionProfile& r = regions_[i];
      bars += fmt::format("M{:.1f} {:.1f}V{:.1f}", x(i), axis.y(r.typical), axis.y(r.largest));
      if (r.type.empty()) continue;
      const double top = axis.holds(r.type_largest) ? axis.y(r.type_largest) : plot_top;
      const double bottom = axis.holds(r.type_smallest) ? axis.y(r.type_smallest) : plot_bottom;
      const double left = x(i) - column_ / 2;
      band += fmt::format("M{:.2f} {:.1f}H{:.2f}V{:.1f}H{:.2f}z", left, top, left + column_, bottom,
                          left);
      if (top != plot_top) ends += fmt::format("M{:.2f} {:.1f}h{:.2f}", left, top, column_);
    }
    const auto tip = [](const RegionProfile& r) {
      return fmt::format("typical about {:.3g}, largest about {:.3g}", r.typical, r.largest) +
             (r.type.empty() ? ""
                             : fmt::format("; {} holds {:.3g} to {:.5g}", r.type, r.type_smallest,
                                           r.type_largest));
    };
    return framed(path("band", band) + axis.drawn("magnitude") + path("ends", ends) +
                      fmt::format(R"(<path class="bars" stroke-width="{:.2f}" d="{}"/>)",
                                  std::clamp(column_ * 0.6, 0.9, 5.0), bars),
                  axis, &RegionProfile::largest, tip,
                  "Each bar goes from the typical to the largest magnitude in the original. The "
                  "band is what the converted type holds, from its smallest normal number or its "
                  "step; a bar that rises past its edge overflows or is clipped.");
  }

 private:
  using Field = double RegionProfile::*;
  using Tip = std::string (*)(const RegionProfile&);

  struct Mark {
    size_t region;
    const Finding* finding;
    size_t rank;
  };

  static std::string path(std::string_view style, const std::string& steps) {
    return fmt::format(R"(<path class="{}" d="{}"/>)", style, steps);
  }

  static int lowest_decade(const std::vector<double>& values, int least, int most) {
    double lowest = most;
    for (const double value : values) {
      if (value > 0) lowest = std::min(lowest, std::floor(std::log10(value)));
    }
    return std::max(static_cast<int>(lowest), least);
  }

  double x(size_t region) const {
    return plot_left + column_ * (static_cast<double>(region) + 0.5);
  }

  std::vector<double> values_of(std::initializer_list<Field> fields) const {
    std::vector<double> values;
    for (const RegionProfile& region : regions_) {
      for (const Field field : fields) values.push_back(region.*field);
    }
    return values;
  }

  std::string tooltip(size_t region, Tip tip) const {
    const RegionProfile& r = regions_[region];
    return fmt::format("{} ({}): {}", r.node, r.op, tip(r));
  }

  // The first findings have their ranks beside them, as far as there is room.
  std::string marks(const LogAxis& axis, Field field, Tip tip) const {
    constexpr size_t most_labels = 10;
    std::vector<std::pair<double, double>> labels;
    std::string svg;
    for (const auto& [region, finding, rank] : marks_) {
      const std::pair at(x(region), axis.y(regions_[region].*field));
      const auto is_near = [&](const std::pair<double, double>& other) {
        return std::abs(other.first - at.first) < 16 && std::abs(other.second - at.second) < 12;
      };
      std::string label;
      if (rank <= most_labels && std::ranges::none_of(labels, is_near)) {
        labels.push_back(at);
        label = fmt::format(R"(<text x="{:.1f}" y="{:.1f}">{}</text>)", at.first + 5, at.second - 4,
                            rank);
      }
      // A worse finding is drawn over a lesser one.
      svg.insert(0,
                 fmt::format(R"(<a href="#{}"><circle class="{}" cx="{:.1f}" cy="{:.1f}" )"
                             R"(r="{}"/>{}<title>{}</title></a>)",
                             anchor_of(report_, *finding),
                             passed(finding->verdict) || finding->in_baseline ? "noted" : "wrong",
                             at.first, at.second, rank <= most_labels ? 4.0 : 2.8, label,
                             escaped(fmt::format("{}. {}\n{}", rank, cause_text(finding->cause),
                                                 tooltip(region, tip)))));
    }
    return svg;
  }

  std::string framed(std::string svg, const LogAxis& axis, Field marked, Tip tip,
                     const std::string& caption) const {
    const size_t step = regions_.size() / 10 + 1;
    for (size_t i = 0; i < regions_.size(); ++i) {
      if (i % step == 0) svg += x_label(x(i), std::to_string(i + 1));
      svg += fmt::format(R"(<rect class="column" x="{:.2f}" y="{}" width="{:.2f}" height="{}">)"
                         "<title>{}</title></rect>",
                         x(i) - column_ / 2, plot_top, column_, plot_bottom - plot_top,
                         escaped(tooltip(i, tip)));
    }
    return figure(svg + marks(axis, marked, tip), "the regions, in the converted model&#39;s order",
                  caption + (marks_.empty() ? "" : " Large points link to their findings.") +
                      " Point at a region for its name.");
  }

  const Report& report_;
  const std::vector<RegionProfile>& regions_;
  double column_;            // The width of a region.
  std::vector<Mark> marks_;  // The worst first.
};

}  // namespace

std::string conversion_plots(const Report& report) {
  if (!report.conversion || report.conversion->regions.empty()) return "";
  const RegionPlots plots(report);
  return plots.errors() + plots.ranges();
}

}  // namespace samewise::conformance
