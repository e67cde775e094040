#include "conformance/conversion/repair/overflow_risks.hpp"

#include <ranges>

namespace samewise::conformance::conversion {
namespace {

// So a number that is squared may double.
constexpr double least_headroom = 4;

// Skips what takes its size from a constant or an input, such as logits with a mask of -1e9.
std::set<std::string> tensors_near_overflow(const Alignment& alignment) {
  const SteppedModel& model = alignment.original();
  std::set<std::string> large;
  std::set<std::string> masked;
  for (const Step& step : model.steps()) {
    for (const std::string& name : step.outputs) {
      if (!is_float(model.split().dtype_of(name))) continue;
      const double largest = alignment.magnitudes(name).largest;
      if (largest * least_headroom <= highest(SW_F16)) continue;
      const auto is_as_large = [&](double x) { return 2 * std::abs(x) >= largest; };
      const auto is_mask = [&](const std::string& operand) {
        if (model.producer(operand)) return masked.contains(operand);
        return model.split().has_tensor(operand) &&
               std::ranges::any_of(numbers_of(model.value(operand)), is_as_large);
      };
      const bool has_mask = std::ranges::any_of(model.model().nodes()[step.node].inputs, is_mask);
      (has_mask ? masked : large).insert(name);
    }
  }
  return large;
}

}  // namespace

std::set<RegionSet> overflow_risks(const Alignment& alignment) {
  const std::vector<MatchedRegion>& regions = alignment.regions();
  const auto is_in_f16 = [&](size_t index) {
    return regions[index].roundoff == Format::of(SW_F16).roundoff();
  };
  if (std::ranges::none_of(std::views::iota(size_t{0}, regions.size()), is_in_f16)) return {};
  const std::set<std::string> large = tensors_near_overflow(alignment);
  std::map<std::string, RegionSet> users;
  for (size_t index = 0; index < regions.size(); ++index) {
    for (const size_t place : regions[index].original_nodes) {
      const onnx::Node& node = alignment.original().model().nodes()[place];
      for (const onnx::Names* names : {&node.inputs, &node.outputs}) {
        for (const std::string& name : *names) {
          if (large.contains(name)) users[name].insert(index);
        }
      }
    }
  }
  std::set<RegionSet> risks;
  for (const auto& [name, group] : users) {
    if (std::ranges::any_of(group, is_in_f16)) risks.insert(group);
  }
  return risks;
}

}  // namespace samewise::conformance::conversion
