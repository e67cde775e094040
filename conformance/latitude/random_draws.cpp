#include "conformance/latitude/random_draws.hpp"

#include <fmt/format.h>

#include <array>

#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

// The first draws estimate each element's mean, and the others how far the statistics scatter.
constexpr int draws_for_means = 8;
constexpr int draws_for_scatter = 24;
// Fewer elements say too little of a distribution, and more add only time.
constexpr int64_t fewest_drawn = 256;
constexpr int64_t most_drawn = 1 << 16;

constexpr const char* statistic_names[] = {"mean", "spread", "dependence on the operands"};
using DrawStatistics = std::array<double, std::size(statistic_names)>;

Numbers leading_numbers(const Tensor& tensor) {
  Numbers numbers = numbers_of(tensor);
  numbers.resize(std::min(tensor.count(), most_drawn));
  return numbers;
}

// What the reference's draws say of one output.
class DrawnOutput {
 public:
  explicit DrawnOutput(const std::vector<Numbers>& draws) : means_(draws[0].size()) {
    for (const Numbers& draw : std::span(draws).first(draws_for_means)) {
      for (size_t i = 0; i < draw.size(); ++i) means_[i] += draw[i] / draws_for_means;
    }
    for (const double mean : means_) centre_ += mean / count();
    std::vector<DrawStatistics> seen;
    for (const Numbers& draw : std::span(draws).subspan(draws_for_means)) {
      seen.push_back(statistics_of(draw, &largest_term_));
    }
    for (size_t k = 0; k < usual_.size(); ++k) {
      for (const DrawStatistics& one : seen) usual_[k] += one[k] / draws_for_scatter;
      for (const DrawStatistics& one : seen) {
        variance_[k] += std::pow(one[k] - usual_[k], 2) / (draws_for_scatter - 1);
      }
    }
  }

  // Empty if the sample fits.
  std::string misfit(const Numbers& sample) const {
    DrawStatistics unused{};
    const DrawStatistics got = statistics_of(sample, &unused);
    for (size_t k = 0; k < got.size(); ++k) {
      // Rare events are not normal, so a few of the largest terms are allowed on top.
      const double chance = 8 * std::sqrt(variance_[k]) + 4 * largest_term_[k] / count();
      const double error = std::abs(got[k] - usual_[k]);
      if (!std::isfinite(chance) || error <= chance) continue;
      return fmt::format("the {} of its numbers is off by {:.3g} times what chance explains",
                         statistic_names[k], error / chance);
    }
    return "";
  }

 private:
  double count() const { return static_cast<double>(means_.size()); }

  DrawStatistics statistics_of(const Numbers& sample, DrawStatistics* largest) const {
    DrawStatistics means{};
    for (size_t i = 0; i < sample.size(); ++i) {
      const double deviation = sample[i] - centre_;
      const DrawStatistics terms = {deviation, deviation * deviation,
                                    deviation * (means_[i] - centre_)};
      for (size_t k = 0; k < terms.size(); ++k) {
        means[k] += terms[k] / count();
        (*largest)[k] = std::max((*largest)[k], std::abs(terms[k]));
      }
    }
    return means;
  }

  Numbers means_;
  double centre_ = 0;
  DrawStatistics usual_{};
  DrawStatistics variance_{};
  DrawStatistics largest_term_{};
};

// A draw is a function of its position in an endless stream, so a later part of that is a new one.
Case drawn_again(Case c, int64_t draw) {
  for (Node& node : c.nodes) {
    if (record_of(node.op).has(Property::random)) node = node.with({"offset", (draw + 1) << 40});
  }
  return c;
}

}  // namespace

Judge::Results any_draw(const Judge& judge, const Node& node, const Tensors& operands) {
  Judge::Results results = list_of(judge.compute(node, operands), anything_like);
  if (node.op != SW_OP_UNIFORM && node.op != SW_OP_NORMAL) return results;
  // One normal number in 10^18 is further out.
  constexpr double normal_reach = 9;
  Expected& e = results[0];
  // Without its ends, a uniform number decides a probability of 0 or 1 for certain.
  const Format format = Format::of(e.value.dtype());
  std::ranges::fill(e.low, node.op == SW_OP_UNIFORM ? format.tiny() : -normal_reach);
  std::ranges::fill(e.high, node.op == SW_OP_UNIFORM ? 1 - format.roundoff() : normal_reach);
  std::ranges::fill(e.also, 0);
  return results;
}

SampleTest distribution_test(const Judge& judge, const Case& c) {
  std::map<size_t, std::vector<Numbers>> draws;
  for (int draw = 0; draw < draws_for_means + draws_for_scatter; ++draw) {
    const Tensors outputs = judge.compute(drawn_again(c, draw));
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].count() >= fewest_drawn) draws[k].push_back(leading_numbers(outputs[k]));
    }
    if (draws.empty()) return {};
  }
  std::map<size_t, DrawnOutput> drawn;
  for (const auto& [k, all] : draws) {
    // The bands judge an output that no draw changes.
    if (std::ranges::count(all, all[0]) < std::ssize(all)) drawn.emplace(k, all);
  }
  return [drawn = std::move(drawn)](const Tensors& outputs) {
    for (const auto& [k, output] : drawn) {
      std::string misfit = output.misfit(leading_numbers(outputs[k]));
      if (!misfit.empty()) return misfit;
    }
    return std::string();
  };
}

}  // namespace samewise::conformance
